import pytest

from recommender.corpora import matching
from recommender.corpora.loading import load_posts
from recommender.engine.ranking import mask_unknown_articles
from recommender.errors import InputError
from tests.recommender.engine.corpora import recommend_ids
from tests.recommender.helpers import build_bibtex, import_content, match_library

POSTS = """user,article,tags,title,authors,doi,citeulike_id
u,a,web,A theory of tagging systems,,10.1/A,
u,b,graphs,,,,42
u,c,,Random forests,,,
u,d,,Introduction,,,
u,e,,Machine learning,Ann Li,,
"""


@pytest.fixture
def match_bibtex(db):
    corpus = import_content(POSTS)

    def match_fields(*entries, more=""):
        return match_library(corpus, build_bibtex(*entries) + more)

    return match_fields


@pytest.mark.parametrize(
    ("fields", "numbers"),
    [
        ({"doi": "doi:10.1/a"}, [0]),
        ({"title": "A {T}heory of Tagging-Systems."}, [0]),
        ({"citeulike-article-id": 42}, [1]),
        ({"title": "Random Forests", "author": "Bo Wu"}, [2]),
        ({"title": "Machine Learning", "author": "Li, A."}, [4]),
        ({"title": "Machine Learning", "author": "Bo Wu"}, []),
        ({"title": "A theory of tagging systems", "doi": "10.1/other"}, []),
        ({"title": "Introduction"}, []),
    ],
)
def test_an_entry_is_matched_by_doi_id_or_title(match_bibtex, fields, numbers):
    assert match_bibtex(fields)[0].articles.tolist() == numbers


def test_each_article_counts_once_whether_it_matched_or_not(match_bibtex, monkeypatch):
    monkeypatch.setattr(matching, "QUERY_BATCH_SIZE", 2)
    library, numbers = match_bibtex(
        {"doi": "10.1/a", "keywords": "web", "priority": 5},
        {"title": "A theory of tagging systems", "keywords": "web, mine"},
        {"title": "Something that nobody posted", "keywords": "web", "priority": 1},
        {"title": "Something that nobody posted!"},
        more="@misc{broken",
    )
    assert library.size == 2
    assert library.articles.tolist() == [0]
    assert library.unknown_tags == {"mine": 1}
    assert library.ratings.tolist() == [2]
    assert library.mean_rating == 1
    assert library.tag_counts.tolist() == [2]
    assert numbers == [0, 0, -1, -1]


def test_an_entry_matches_a_work_that_the_corpus_only_cites(db):
    corpus = import_content(
        "id,title,authors,year,references\n"
        "w1,A synthetic work on graphs,Ann Roe,2020,10.5555/cited;10.5555/other\n"
    )
    library, numbers = match_library(
        corpus, build_bibtex({"doi": "10.5555/CITED"}, {"doi": "10.5555/unknown"})
    )
    assert numbers == [-1, -1]
    assert library.size == 2
    expected = load_posts(corpus).get_external_numbers(["10.5555/cited"])
    assert library.external_articles.tolist() == expected.tolist()
    assert expected[0] >= 0


def test_a_library_with_no_readable_entry_is_refused(match_bibtex):
    with pytest.raises(InputError, match=r"mine\.bib: it has no entry that could be read"):
        match_bibtex(more="@misc{broken")


@pytest.mark.parametrize("fields", [{}, {"citeulike-article-id": 42}])
def test_no_article_that_an_entry_may_be_is_recommended(db, fields):
    title = "A theory of tagging systems"
    rows = ["u,a,,,42", f"u,b,{title},10.1/preprint,", f"u,c,{title},10.1/journal,", "u,d,,,"]
    corpus = import_content("\n".join(["user,article,title,doi,citeulike_id", *rows]))
    library, _ = match_library(corpus, build_bibtex({"title": title} | fields))
    assert library.size == 1
    assert len(library.articles) == 1
    assert set(recommend_ids(load_posts(corpus), "Popular", library)) - {"a"} == {"d"}


BOOK = "The Elements of Statistical Learning"
EDITIONS = f"""user,article,title,doi,url
u,book,{BOOK},,
v,second,{BOOK} (2nd ed.),,
v,paper,Attention is all that we tested,10.1/journal,
v,renamed,The title that it got in the end,10.1/late,https://arxiv.org/abs/2101.00002
v,other,The Elements of Style,,
"""


@pytest.mark.parametrize(
    ("fields", "excluded"),
    [
        ({"title": f"{BOOK}: Data Mining, Inference, and Prediction"}, {"book", "second"}),
        ({"title": f"{BOOK}, Second Printing"}, {"book", "second"}),
        ({"title": "Attention is all that we tested", "doi": "10.48550/arXiv.2101.1"}, {"paper"}),
        ({"title": "A working title", "doi": "10.48550/arXiv.2101.00002"}, {"renamed"}),
    ],
)
def test_no_preprint_edition_or_subtitle_of_an_entry_is_recommended(db, fields, excluded):
    corpus = import_content(EDITIONS)
    stored, library = load_posts(corpus), match_library(corpus, build_bibtex(fields))[0]
    assert set(stored.articles[~mask_unknown_articles(stored, library)]) == excluded


def test_near_duplicates_are_excluded_for_picks_and_for_users_only_where_authors_are_named(db):
    plain = load_posts(import_content(EDITIONS))
    named = load_posts(import_content(EDITIONS, articles="article,authors\nbook,Cy Old\n"))
    assert "second" not in recommend_ids(plain, "Popular", plain.build_picked_library([0]))
    assert "second" not in recommend_ids(named, "Popular", named.get_library("u"))
    assert plain.get_library("u").excluded_articles == []


def test_a_library_has_the_text_of_every_entry_and_a_bare_doi_that_of_its_article(match_bibtex):
    library, _ = match_bibtex(
        {"doi": "10.1/a"}, {"title": "Unknown", "abstract": "Text.", "keywords": "k"}
    )
    assert [(text.title, text.abstract, *text.keywords) for text in library.entries] == [
        ("A theory of tagging systems", ""),
        ("Unknown", "Text.", "k"),
    ]
