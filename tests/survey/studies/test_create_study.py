import csv
import io

import pytest
from django.core.management import CommandError, call_command

from recommender.corpora.importing import import_corpus
from recommender.corpora.loading import load_posts
from recommender.engine import eligibility
from survey.models import Judgment, Recommendation, Study, Subject
from tests.factories import make_study, rate_pool, write_posts
from tests.survey.studies.commands import call_create_study


def get_stored_lists(study):
    rows = Recommendation.objects.filter(arm__study=study)
    return sorted(
        rows.values_list("judgment__subject__user", "arm__name", "rank", "judgment__article__key")
    )


def get_pools(study):
    rows = Judgment.objects.filter(subject__study=study).order_by("subject__number", "position")
    return list(rows.values_list("subject__user", "article__key"))


@pytest.fixture
def uneven_corpus(db, tmp_path):
    """Besides thirty ordinary users: one without tags, and one who shares nothing."""
    path = write_posts(tmp_path / "posts.csv")
    rows = [row for row in csv.reader(path.open()) if row[0] == "u00"]
    with path.open("a", newline="") as file:
        csv.writer(file).writerows(["untagged", *row[1:3], "", *row[4:]] for row in rows)
        csv.writer(file).writerows(["isolated", f"h{n}", 2, "", "", "", ""] for n in range(12))
    return import_corpus("corpus", path)


def test_prints_a_pseudonym_and_link_per_subject(corpus, client):
    rows, _ = call_create_study("--subject", "u07", "--subject", "u03")
    assert [(row["subject"], row["user"]) for row in rows] == [("user_1", "u07"), ("user_2", "u03")]
    assert [client.get(row["link"], follow=True).status_code for row in rows] == [200, 200]


def test_stored_lists_equal_the_output_of_recommend(study):
    out = io.StringIO()
    call_command("recommend", "corpus", "--user", "u00", "--user", "u01", stdout=out)
    printed = csv.DictReader(io.StringIO(out.getvalue()))
    expected = sorted((r["user"], r["method"], int(r["rank"]), r["article"]) for r in printed)
    assert get_stored_lists(study) == expected
    assert sorted(get_pools(study)) == sorted({(user, article) for user, _, _, article in expected})


def test_seed_determines_draw_and_order_but_not_tokens(corpus):
    first, again, other = (
        make_study(name, corpus, subjects=["u00"], random_subjects=3, seed=seed)
        for name, seed in [("first", 5), ("again", 5), ("other", 6)]
    )
    assert get_pools(first) == get_pools(again)
    assert get_pools(first)[:20] != get_pools(other)[:20]
    assert len({subject.token for subject in Subject.objects.all()}) == 12


def test_default_seed_is_random(corpus):
    call_create_study("--random", 1, name="one")
    call_create_study("--random", 1, name="two")
    assert len({study.seed for study in Study.objects.all() if study.seed > 2**32}) == 2


def test_random_subjects_are_eligible_and_coverage_is_reported(uneven_corpus):
    rows, stderr = call_create_study("--random", 30)
    assert sorted(row["user"] for row in rows) == [f"u{n:02}" for n in range(30)]
    assert "Eligible: 30 of 32 examined" in stderr
    assert " CCF has no full list for 1\n" in stderr
    assert " BM25_10 has no full list for 2\n" in stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--subject", "untagged"], "BM25_10 finds 0, BM25_20 finds 0 of 10"),
        (["--subject", "isolated", "--allow-short-lists"], "no method finds an article"),
        (["--subject", "untagged", "--allow-short-lists"], "BM25_10 finds nothing for 1 of 1"),
        (["--public", 5, "--method", "CCF", "--allow-short-lists"], "empty for most subjects"),
        (["--authors", 5], "nobody may look them up"),
        (["--public", 0], "not a number of people"),
        (["--random", 1, "--since", 2020], "It gives no years"),
        (["--subject", "u00", "--min-posts", 26], "they have 25 posts"),
        (["--subject", "nobody"], 'no user named "nobody"'),
        (["--random", 31], "Only 30 of 31 .* BM25_20 has no full list for 2"),
        (["--random", 1, "--min-posts", 99], "No user has 99 posts[^-]*$"),
        (["--random", -1], "Subjects at random: .* greater than or equal to 0"),
        (["--random", 1, "--seed", 2**70], "Seed: "),
        (["--random", 1, "--list-length", 2], "List length: .* 3"),
        (["--random", 1, "--focal-method", "Oracle"], "not one of the arms: CCF; "),
        (["--random", 1, "--margin", 0.1], "Equivalence margin: .* needs a focal method"),
        (["--random", 1, "--focal-method", "CCF", "--margin", "inf"], "above 0"),
        (["--random", 1, "--exclude-coauthors"], "has no authors"),
        (["--random", 1, "--contact", "nobody"], "Contact: "),
        (["--random", 1, "--method", "Oracle"], "no method named"),
        (["--random", 1, "--only-runs"], "no method"),
        ([], "no subjects"),
    ],
)
def test_invalid_options_are_rejected_and_store_nothing(uneven_corpus, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        call_create_study(*arguments)
    assert Study.objects.count() == 0
    assert Subject.objects.count() == 0


def test_duplicate_name_is_rejected(study):
    before = get_pools(study)
    with pytest.raises(CommandError, match="already exists"):
        call_create_study("--random", 1)
    assert get_pools(study) == before


def test_allowed_short_lists_are_not_padded(uneven_corpus):
    call_create_study("--subject", "untagged", "--subject", "u01", "--allow-short-lists")
    lists = get_stored_lists(Study.objects.get())
    assert {method for user, method, _, _ in lists if user == "untagged"} == {"CCF", "NwCF"}


def test_sampled_check_still_completes_the_draw(uneven_corpus, monkeypatch):
    monkeypatch.setattr(eligibility, "get_sample_size", lambda posts: 5)
    assert (
        make_study("few", uneven_corpus, subjects=[], random_subjects=2).check_report["examined"]
        == 5
    )
    assert make_study("many", uneven_corpus, subjects=[], random_subjects=20).subjects.count() == 20


def test_abstracts_only_gives_full_lists(corpus):
    study = make_study(corpus=corpus, abstracts_only=True)
    assert len(get_stored_lists(study)) == 80
    assert Judgment.objects.filter(article__abstract="").count() == 0
    assert [method["abstracts"] for method in study.check_report["methods"]] == [1, 1, 1, 1]


def test_check_report_matches_the_stored_lists(study):
    lists = {}
    for user, method, _, article in get_stored_lists(study):
        lists.setdefault(method, set()).add((user, article))
    ccf = study.check_report["methods"][0]
    assert ccf["overlap"] == [len(lists["CCF"] & lists[arm.name]) / 2 for arm in study.arms.all()]
    assert ccf["abstracts"] == sum(int(article[1:]) % 5 > 0 for _, article in lists["CCF"]) / 20
    sizes = sorted(subject.pool_size for subject in study.subjects.all())
    assert study.check_report["pool_sizes"] == [sizes[0], sizes[0], sizes[1]]


def write_run(path, corpus, users):
    posts = load_posts(corpus)
    lines = ["stranger Q0 a001 1 9 mine"]
    for user in users:
        unseen = sorted(set(posts.articles) - set(posts.articles[posts.get_library(user).articles]))
        lines += [f"{user} Q0 {key} {n} {-n} mine" for n, key in enumerate(unseen[:10], 1)]
    path.write_text("\n".join(lines))
    return path


def test_built_in_run_file_and_plugin_arms_are_exported(corpus, tmp_path):
    run = write_run(tmp_path / "mine.run", corpus, ["u04", "u05"])
    methods = ["--method", "CCF", "--method", "BM25_10:k=5", "--method", "AlsoPosted"]
    rows, stderr = call_create_study("--random", 2, "--run", run, *methods)
    assert sorted(row["user"] for row in rows) == ["u04", "u05"]
    assert "a user that the corpus does not have" in stderr

    mine = set(Recommendation.objects.filter(arm__name="mine").values_list("judgment", flat=True))
    for subject in Subject.objects.all():
        rate_pool(subject, lambda judgment: (2 * (judgment.pk in mine), 1))
    call_command("close_study", "study", stderr=io.StringIO())
    call_command("export_results", out=tmp_path / "out", stderr=io.StringIO())
    metrics = list(csv.DictReader((tmp_path / "out" / "metrics.csv").open(encoding="utf-8-sig")))
    assert [row["method"] for row in metrics] == ["CCF", "BM25_10:k=5", "AlsoPosted", "mine"] * 2
    assert [float(row["ndcg_pooled"]) for row in metrics if row["method"] == "mine"] == [1, 1]


def test_identical_lists_share_articles_and_metrics(corpus, tmp_path):
    runs = [write_run(tmp_path / name, corpus, ["u00"]) for name in ["one.run", "two.run"]]
    subject = make_study(corpus=corpus, subjects=["u00"], runs=runs, methods=[]).subjects.get()
    assert subject.judgments.count() == 10
    rate_pool(subject)
    call_command("export_results", out=tmp_path / "out", stderr=io.StringIO())
    one, two = csv.DictReader((tmp_path / "out" / "metrics.csv").open(encoding="utf-8-sig"))
    assert one | {"method": "two"} == two


def test_run_file_is_rejected_for_newcomers_or_a_duplicate_name(corpus, tmp_path):
    run = write_run(tmp_path / "ccf.run", corpus, ["u00"])
    with pytest.raises(CommandError, match="outside the corpus"):
        call_create_study("--subject", "new@example.org", "--run", run)
    with pytest.raises(CommandError, match='Two arms are named "ccf"'):
        call_create_study("--subject", "u00", "--run", run)


def test_newcomer_is_printed_with_their_address(corpus):
    rows, _ = call_create_study("--subject", "one@example.org", "--subject", "u03, two@example.org")
    assert [row["user"] for row in rows] == ["one@example.org", "u03"]


@pytest.mark.parametrize(("method", "warned"), [("NwCF:k=30", True), ("BM25_10", False)])
def test_check_warns_of_a_method_that_needs_ratings(corpus, method, warned):
    _, stderr = call_create_study("--subject", "one@example.org", "--method", method)
    assert (f"{method} finds nothing for a newcomer without ratings" in stderr) == warned
