import csv
import hashlib
import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from recommender.corpora.importing import import_corpus
from recommender.corpora.loading import StoredCatalog, load_posts
from recommender.engine.data.catalog import Catalog
from tests.factories import build_library_export, get_title, make_corpus, make_works
from tests.recommender.helpers import build_bibtex, import_content

pytestmark = pytest.mark.django_db
JACCARD = ["CCF_jaccard", "NwCF_jaccard"]
BM25 = ["BM25_10", "BM25_20"]
ENGINE = Path(__file__).parent / "engine"
RELEASED = json.loads((ENGINE / "released_lists.json").read_text())


def run_command(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    call_command(*map(str, arguments), stdout=stdout, stderr=stderr)
    return list(csv.DictReader(io.StringIO(stdout.getvalue()))), stderr.getvalue()


def get_distinct(rows, column):
    return list(dict.fromkeys(row[column] for row in rows))


def test_every_user_gets_the_papers_four_lists():
    make_corpus(users=60)
    rows, _ = run_command("recommend", "corpus")
    assert list(rows[0]) == ["user", "method", "rank", "article", "score", "title"]
    assert get_distinct(rows, "user") == [f"u{n:02}" for n in range(60)]
    assert get_distinct(rows, "method") == ["CCF", "NwCF", *BM25]
    assert [row["rank"] for row in rows] == [str(rank) for rank in range(1, 11)] * 240
    assert all(row["title"] == get_title(int(row["article"][1:])) for row in rows)


def test_the_list_length_can_be_chosen():
    make_corpus()
    rows, _ = run_command("recommend", "corpus", "--user=u02", "--list-length=5")
    assert [row["rank"] for row in rows] == list("12345") * 4


def test_evaluate_says_when_it_tested_too_few_users():
    posts = [f"me,a{n}" for n in range(20)] + [f"u{n},a{n}" for n in range(20)]
    import_content("\n".join(["user,article", *posts]), name="small")
    (row,), messages = run_command("evaluate", "small", "--method=Popular")
    assert "Only 1 user was tested" in messages
    assert row["ndcg_at_10"] == "1.00"
    assert row["ndcg_low"] == ""


def test_users_and_methods_can_be_chosen():
    make_corpus()
    options = ["--user=u07", "--user=u02", "--user=u07", "--method=ccf:k=3", "--method=AlsoPosted"]
    rows, _ = run_command("recommend", "corpus", *options)
    assert len(rows) == 40
    assert get_distinct(rows, "user") == ["u07", "u02"]
    assert get_distinct(rows, "method") == ["CCF:k=3", "AlsoPosted"]


def test_a_negative_score_stays_a_number_and_a_formula_stays_text(tmp_path):
    posts = "user,article,rating,title\nme,a,0,\nyou,a,2.5,\nyou,b,2,=1+1\n"
    (tmp_path / "posts.csv").write_text(posts)
    import_corpus("corpus", tmp_path / "posts.csv")
    (row,), messages = run_command("recommend", "corpus", "--method=CCF_jaccard")
    assert row["score"] == "-0.250000"
    assert row["title"] == "'=1+1"
    assert "CCF_jaccard has no list for 1 of 2" in messages


def test_lists_can_be_limited_to_articles_with_an_abstract():
    corpus = make_corpus()
    rows, _ = run_command("recommend", "corpus", "--abstracts-only")
    assert len(rows) == 30 * 40
    assert not corpus.articles.filter(key__in=get_distinct(rows, "article"), abstract="").exists()


def test_a_library_file_gets_lists_of_what_it_lacks(tmp_path):
    make_corpus()
    (tmp_path / "mine.bib").write_bytes(build_library_export([*range(15), 999]))
    rows, messages = run_command("recommend", "corpus", "--library", tmp_path / "mine.bib")
    assert "mine.bib: 15 of 16 articles and 16 of 16 tags are in the corpus." in messages
    assert "CCF_jaccard and NwCF_jaccard replace CCF and NwCF" in messages
    assert get_distinct(rows, "user") == ["mine"]
    assert get_distinct(rows, "method") == JACCARD + BM25
    assert len(rows) == 40
    assert min(get_distinct(rows, "article")) >= "a015"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "nothing"], "No corpus is named"),
        (["recommend", "corpus", "--user=nobody"], "no user named “nobody”"),
        (["recommend", "corpus", "--library=missing.bib"], "missing.bib"),
        (["recommend", "corpus", "--method=CCF:k=0"], "k must be"),
        (["recommend", "corpus", "--list-length=21"], "from 3 to 20, not 21"),
        (["recommend", "corpus", "--exclude-coauthors"], "is for works"),
        (["recommend", "corpus", "--since=2999"], "no article from 2999 or later"),
        (["evaluate", "corpus", "--split-year=2020"], "--split-year is for works"),
        (["evaluate", "corpus", "--method=SVD"], "no method named “SVD”"),
    ],
)
def test_invalid_arguments_get_a_message(arguments, message):
    make_corpus()
    with pytest.raises(CommandError, match=message):
        run_command(*arguments)


def test_evaluate_marks_the_scores_that_rest_on_tags_by_article():
    corpus = make_corpus()
    rows, messages = run_command("evaluate", "corpus")
    assert get_distinct(rows, "method") == ["CCF", "NwCF", *BM25]
    assert get_distinct(rows, "users") == ["30"]
    assert get_distinct(rows, "note") == [""]
    assert messages == ""
    corpus.tags_by_article = True
    corpus.save()
    marked, messages = run_command("evaluate", "corpus")
    assert [row["note"] for row in marked] == ["", "", "pooled tags", "pooled tags"]
    assert "pooled over all users" in messages
    assert get_distinct(marked, "ndcg_at_10") == get_distinct(rows, "ndcg_at_10")
    assert (
        run_command("evaluate", "corpus", "--seed=1")[0][0]["ndcg_at_10"] != rows[0]["ndcg_at_10"]
    )


def test_since_limits_every_method_to_recent_articles():
    corpus = make_works()
    years = dict(corpus.articles.values_list("key", "year"))
    since = sorted(years.values())[len(years) // 2]
    options = [f"--method={name}" for name in ("CCF", "BM25_10", "Random", "Hybrid", "Text")]
    unlimited, _ = run_command("recommend", "works", *options)
    recent, _ = run_command("recommend", "works", *options, "--since", since)
    assert get_distinct(recent, "method") == get_distinct(unlimited, "method")
    assert min(years[row["article"]] for row in unlimited) < since
    assert min(years[row["article"]] for row in recent) == since
    with pytest.raises(
        CommandError, match=f"no article from 2999.*newest is from {max(years.values())}"
    ):
        run_command("recommend", "works", "--since=2999")


def test_a_corpus_without_users_serves_a_library_by_its_text(tmp_path):
    import_content("title\nGraph drawing by springs\nProtein folding at home\n", name="texts")
    (tmp_path / "mine.bib").write_text(build_bibtex({"title": "Drawing a planar graph"}))
    (row,), _ = run_command("recommend", "texts", "--library", tmp_path / "mine.bib")
    assert row["method"] == "Text"
    assert row["title"] == "Graph drawing by springs"
    with pytest.raises(CommandError, match=r"no users.*--library"):
        run_command("recommend", "texts")


def test_a_user_is_not_recommended_another_edition_of_what_they_have():
    book = "The Elements of Statistical Learning"
    rows = [f"me,short,{book}", f"you,long,{book}: Data Mining (2nd ed.)", "you,new,Pattern Theory"]
    import_content(
        "\n".join(["user,article,title,authors", *(f"{r},T. Hastie" for r in rows)]), name="c"
    )
    rows, _ = run_command("recommend", "c", "--user=me", "--method=Popular")
    assert get_distinct(rows, "article") == ["new"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--seed=1", "a seed does nothing"),
        ("--split-year=1900", "No author has 20 posts .* by 1900"),
    ],
)
def test_works_are_split_by_time_only(option, message):
    make_works()
    with pytest.raises(CommandError, match=message):
        run_command("evaluate", "works", option)


@pytest.mark.any_database
def test_on_vis_the_scores_are_the_documented_ones(shared_data):
    import_corpus("vis", shared_data / "vis" / "works.csv.gz")
    expected = {"CCF": 0.030, "NwCF": 0.052, "BM25_10": 0.079, "BM25_20": 0.083, "Hybrid": 0.185}
    rows, messages = run_command("evaluate", "vis", *(f"--method={name}" for name in expected))
    assert "up to 2021" in messages
    assert int(rows[0]["users"]) == pytest.approx(332, abs=3)
    scores = {row["method"]: float(row["ndcg_at_10"]) for row in rows}
    assert scores == pytest.approx(expected, abs=0.005)


@pytest.fixture
def no_versions(monkeypatch):
    """The first release did not recognize versions of a work, such as two editions."""
    monkeypatch.setattr(StoredCatalog, "read_duplicate_labels", Catalog.read_duplicate_labels)


def assert_released_lists(corpus, name):
    """Compare with digests of the output of version 0.1.0, for every n-th user."""
    digests, users = RELEASED[name]["digests"], load_posts(corpus).users[:: RELEASED[name]["every"]]
    options = [*(f"--user={user}" for user in users), *(f"--method={m}" for m in digests)]
    actual = {method: hashlib.sha256() for method in digests}
    for row in run_command("recommend", corpus.name, *options)[0]:
        actual[row["method"]].update("{user},{rank},{article},{score}\n".format(**row).encode())
    assert {method: digest.hexdigest()[:12] for method, digest in actual.items()} == digests


def test_the_example_corpus_keeps_the_lists_of_the_first_release():
    assert_released_lists(import_corpus("corpus", ENGINE / "examples" / "posts.csv"), "example")


@pytest.mark.any_database
@pytest.mark.usefixtures("no_versions")
def test_on_citeulike_a_the_lists_stay_hybrid_leads_and_a_real_library_is_served(shared_data):
    assert_released_lists(import_corpus("corpus", shared_data / "citeulike-a"), "citeulike-a")
    (bm25, hybrid), _ = run_command("evaluate", "corpus", "--method=BM25_20", "--method=Hybrid")
    assert float(bm25["ndcg_at_10"]) == pytest.approx(0.142, abs=0.005)
    assert float(hybrid["ndcg_at_10"]) >= 0.28
    library = shared_data / "citeulike-libraries" / "reader7.bib"
    rows, _ = run_command("recommend", "corpus", "--library", library)
    assert get_distinct(rows, "method") == JACCARD + BM25


@pytest.mark.any_database
def test_on_movielens_the_lists_stay_and_the_papers_four_run(shared_data):
    files = (shared_data / "movielens" / name for name in ("posts.csv", "articles.csv"))
    assert_released_lists(import_corpus("corpus", *files), "movielens")
    rows, messages = run_command("recommend", "corpus")
    assert get_distinct(rows, "method") == ["CCF", "NwCF", *BM25]
    assert "BM25_10 has no list for" in messages
