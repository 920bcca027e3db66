import pytest

from recommender.corpora import eligibility
from tests.recommender.helpers import get_report_text, import_content, run_command

pytestmark = pytest.mark.django_db

# Two users overlap and can offer each other 20 articles. The third shares nothing.
LIBRARIES = {
    "a": range(50),
    "b": range(20, 70),
    "disjoint": range(100, 150),
    "small": range(200, 203),
}
POSTS = "user,article\n" + "".join(
    f"{u},{a}\n" for u, articles in LIBRARIES.items() for a in articles
)


def test_the_report_says_who_can_be_a_subject_and_which_methods_run():
    text = get_report_text(import_content(POSTS))
    assert "Users with 50 posts or more: 3 of 4." in text
    assert "a full list from CCF_jaccard, NwCF_jaccard: 2. If short lists are allowed: 2." in text
    assert "It can serve CCF_jaccard, NwCF_jaccard" in text
    assert "It cannot serve CCF, NwCF: its ratings are all equal" in text
    assert "It cannot serve BM25_10, BM25_20" in text


def test_a_count_from_a_sample_says_so(monkeypatch):
    monkeypatch.setattr(eligibility, "get_sample_size", lambda posts: 2)
    assert "estimates from a sample of 2 users." in get_report_text(import_content(POSTS))


@pytest.mark.parametrize(
    ("ratings", "distribution"),
    [
        ([1, 1, 4.5], "Posts: 2 rated 1; 1 rated 4.5."),
        (range(21), "From 0 to 20, with a median of 10."),
    ],
)
def test_the_report_gives_the_distribution_of_ratings(ratings, distribution):
    rows = "".join(f"u,{article},{rating}\n" for article, rating in enumerate(ratings))
    assert distribution in get_report_text(import_content(f"user,article,rating\n{rows}"))


def test_the_command_lists_what_it_skipped_and_counts_the_rest(tmp_path):
    (tmp_path / "me.bib").write_text("@misc{a, title = {A}}\n" + "@misc{b, year = 1}\n" * 102)
    _, stderr = run_command("import_corpus", "c", tmp_path / "me.bib")
    assert "me.bib, line 2: it has no title, DOI or id." in stderr
    assert stderr.endswith("And 2 more.\n")


def test_an_import_reports_its_stages():
    stages = []
    import_content(POSTS, progress=lambda stage, done, total: stages.append(stage))
    assert list(dict.fromkeys(stages)) == [
        "Reading",
        "Building posts",
        "Storing articles",
        "Storing users",
        "Indexing",
        "Making lists",
    ]
