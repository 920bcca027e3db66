"""The check of a draft: its arms, its report and its validation."""

from dataclasses import dataclass

import pytest
from django.core.management import CommandError

from recommender.engine.algorithms.baselines import Popular
from recommender.engine.base import Method
from recommender.engine.registry import BUILT_IN_METHODS
from recommender.errors import InputError
from survey.models import Judgment, ListProperties, Recommendation, Study
from survey.studies.arms import build_study_recommender
from survey.studies.check import check_draft
from survey.studies.pools import estimate_minutes
from tests.factories import get_author_name, make_draft, make_study, make_works
from tests.recommender.helpers import import_content
from tests.survey.studies.commands import call_create_study, call_table_command


def get_arm_names(study):
    return [arm.name for arm in study.arms.all()]


def test_default_methods_depend_on_the_enrollment(db):
    make_works("corpus")
    [row], _ = call_create_study("--authors", 7, name="authors", min_posts=50)
    study = Study.objects.get()
    assert row == {"subject": "", "user": "", "link": study.join_link}
    assert study.accepts_authors
    assert not study.accepts_libraries
    assert study.enrollment_cap == 7
    assert get_arm_names(study) == ["CCF", "NwCF", "BM25_10", "BM25_20"]
    call_create_study("--public", 3, name="public")
    study = Study.objects.get_by_name("public")
    assert not study.accepts_authors
    assert study.accepts_libraries
    assert study.enrollment_cap == 3
    assert get_arm_names(study)[:2] == ["CCF_jaccard", "NwCF_jaccard"]


def test_study_without_eligible_authors_is_rejected(db):
    with pytest.raises(InputError, match=r"No author can take part.* With 100: 0\."):
        make_study("study", make_works(), [], enrollment="public", open_to="authors", min_posts=200)


def test_since_applies_to_every_arm(db):
    make_works("corpus")
    call_create_study(
        "--subject", get_author_name(3), "--since", 2015, "--method", "Text", "--method", "Popular"
    )
    years = Judgment.objects.values_list("article__year", flat=True)
    assert len(years) > 10
    assert min(years) >= "2015"


def test_pools_are_estimated_on_a_corpus_without_users(db):
    study = make_draft(
        corpus=make_works(authors=0), invitees="", enrollment="public", methods=["Text", "Random"]
    )
    check_draft(study)
    report = study.check_report
    assert report["users"] == 0
    assert report["pools"] == 30
    assert report["pool_sizes"][2] == 20
    assert report["minutes"] == 15


def test_check_reports_confounds(db):
    make_works("corpus")
    _, stderr = call_create_study(
        "--random", 5, *(f"--method={m}" for m in ["Popular", "CCF", "CCF:k=11"])
    )
    assert "CCF and CCF:k=11 give nearly the same lists" in stderr


def test_deferred_arm_counts_toward_the_pool_and_rejects_named_users(corpus):
    draft = make_draft(corpus=corpus, enrollment="public", methods=[])
    draft.runs.create(name="mine", to_come=True)
    with pytest.raises(InputError, match="cannot be named or drawn"):
        check_draft(draft)
    Study.objects.update(invitees="")
    check_draft(draft)
    assert get_arm_names(draft) == ["mine"]
    assert draft.check_report["pool_sizes"] == [10, 10, 10]


def test_changed_default_does_not_affect_an_open_study(corpus, monkeypatch):
    study = make_study(corpus=corpus, methods=["BM25_10"])
    monkeypatch.setitem(
        BUILT_IN_METHODS, "BM25_10", Method("BM25_10", BUILT_IN_METHODS["BM25_20"].algorithm)
    )
    assert build_study_recommender(study).methods[0].parameters["k"] == 10


@dataclass(frozen=True)
class Unpinned(Popular):
    revision: str = ""

    def pinned(self):
        return Unpinned(self.revision or "today")

    def prepare(self, posts, progress):
        progress(f"Preparing {self.revision}", 0, 1)


def test_method_is_pinned_before_it_is_prepared(corpus, monkeypatch):
    monkeypatch.setitem(BUILT_IN_METHODS, "Unpinned", Method("Unpinned", Unpinned()))
    draft, stages = make_draft(corpus=corpus, methods=["Unpinned"]), []
    check_draft(draft, lambda stage, done, total: stages.append(stage))
    assert stages[0] == "Preparing today"
    assert draft.arms.get().parameters == {"revision": "today"}


def test_primary_metric_can_be_an_existing_scale_question(corpus):
    draft = make_draft(corpus=corpus, primary_metric="scale_surprise")
    with pytest.raises(InputError, match="primary metric"):
        check_draft(draft)
    draft.questions.create(text="Surprised?", name="surprise", kind="scale", stage="article")
    check_draft(draft)
    assert draft.check_report["invited"] == 2


def test_duration_includes_questions_lists_and_attention_checks(study):
    assert estimate_minutes(study, 40) == 30
    study.attention_checks = 4
    assert estimate_minutes(study, 36) == 30
    study.questions.create(text="Surprised?", kind="scale", stage="article")
    assert estimate_minutes(study, 41) == 40  # 45 pages of 53 seconds.
    study.questions.create(text="Varied?", kind="scale", stage="list")
    assert estimate_minutes(study, 41) == 42  # And four lists of 28.


def test_hypothesis_options_reach_the_lists_and_the_study(corpus):
    methods = ["--method", "CCF", "--method", "bm25_10: k=5"]
    hypothesis = ["--focal-method", "bm25_10:k=5", "--margin", 0.05, "--open-data"]
    call_create_study("--random", 2, "--list-length", 5, *methods, *hypothesis)
    study = Study.objects.get()
    assert Recommendation.objects.count() == 2 * 2 * 5
    assert study.focal_method == "BM25_10:k=5"
    assert study.margin == 0.05
    assert study.open_data
    assert "precision_2_at_10" not in study.get_metrics()


def test_two_records_of_one_work_are_one_article_of_the_pool(db, tmp_path):
    title = "Collaborative filtering for social tagging systems"
    corpus = import_content(
        "id,doi,title,authors,year\nown,,Kelp forests,Ann Roe,2020\n"
        f"conference,10.5555/a,{title},Bo Li,2019\njournal,10.5555/b,{title},Bo Li,2020\n"
    )
    runs = [tmp_path / "one.csv", tmp_path / "two.csv"]
    for path, article in zip(runs, ["conference", "journal"], strict=True):
        path.write_text(f"user,article,rank,explanation\nAnn Roe,{article},1,From {path.stem}\n")
    options = {"methods": [], "min_posts": 1, "allow_short_lists": True}
    make_study(corpus=corpus, subjects=["Ann Roe"], runs=runs, **options)
    assert Judgment.objects.count() == 1
    explanations = Recommendation.objects.values_list("arm__name", "explanation")
    assert dict(explanations) == {"one": "From one", "two": "From two"}


@pytest.mark.parametrize("sample_size", [1, 24])
@pytest.mark.parametrize("author_number", [0, 1])  # A sample of 1 misses at least one of them.
def test_check_counts_the_authors_that_a_run_file_lacks(
    db, tmp_path, monkeypatch, sample_size, author_number
):
    corpus = make_works("corpus")
    monkeypatch.setattr("recommender.engine.eligibility.get_sample_size", lambda _: sample_size)
    author = get_author_name(author_number)
    rows = [f"{author},{key},1" for key in corpus.articles.values_list("key", flat=True)]
    (tmp_path / "mine.csv").write_text("\n".join(["user,article,score", *rows]))
    _, stderr = call_create_study("--authors", 5, "--seed", 1, "--run", tmp_path / "mine.csv")
    assert "for 23 of the 24 authors with enough posts. They will be turned away." in stderr
    assert "Authors who can take part: only 1. Add lists for more authors" in stderr
    assert "Pools hold" in stderr


def test_check_names_the_method_that_excludes_most_and_an_alternative(db):
    make_works("corpus")
    with pytest.raises(
        CommandError, match=r"CCF:min_overlap=99 excludes the most.*Text and Hybrid"
    ):
        call_create_study("--authors", 5, "--method", "CCF:min_overlap=99", "--method", "Popular")


def test_check_counts_active_authors_only(db):
    corpus = make_works("corpus")
    corpus.users.filter(number__lt=4).update(last_year=2010)
    call_create_study("--authors", 5)
    assert Study.objects.get().eligible_count == 20


def test_coauthor_share_is_stored_warned_of_and_can_be_excluded(db, tmp_path):
    works = [f"near{n},Kelp survey {n},Bo Li,2020" for n in range(3)]
    works += [f"far{n},Moss survey {n},Cy Wu,2020" for n in range(6)]
    corpus = import_content(
        "\n".join(["id,title,authors,year", "own,Tide pools,Ann Roe;Bo Li,2020", *works])
    )
    lists = {
        "a": ["near0", "near1", "near2", "far0", "far1", "far2"],
        "b": ["far3", "far4", "far5"],
    }
    for name, articles in lists.items():
        rows = [f"Ann Roe,{article},{rank}" for rank, article in enumerate(articles)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["user,article,rank", *rows]))
    options = {
        "runs": sorted(tmp_path.glob("*.csv")),
        "methods": [],
        "min_posts": 1,
        "list_length": 3,
    }
    study = make_study("with", corpus, ["Ann Roe"], **options)
    assert "co-author: 0% for b, 100% for a" in study.check_report["confounds"][0]
    shares = ListProperties.objects.values_list("arm__name", "coauthor_share")
    assert dict(shares) == {"a": 1, "b": 0}
    study = make_study("without", corpus, ["Ann Roe"], exclude_coauthors=True, **options)
    assert dict(shares.filter(arm__study=study)) == {"a": 0, "b": 0}


def test_list_authors_uses_the_defaults_or_a_studys_settings(db):
    corpus = make_works("corpus")
    rows, _ = call_table_command("list_authors", "corpus")
    assert list(rows[0]) == ["user", "name", "orcid", "email", "posts", "last_year", "eligible"]
    assert [row["eligible"] for row in rows] == ["true"] * 24
    median = int(rows[12]["posts"])
    make_study(corpus=corpus, subjects=[], random_subjects=1, min_posts=median)
    rows, _ = call_table_command("list_authors", "corpus", "--study", "study")
    assert {row["eligible"] for row in rows if int(row["posts"]) >= median} == {"true"}
    assert {row["eligible"] for row in rows if int(row["posts"]) < median} == {"false"}
