import pytest
from django.core.paginator import Paginator
from django.db import connection

from recommender.corpora import search, storage
from tests.recommender.helpers import import_content

POSTS = """user,article,title,authors,doi,abstract
u,theory,Graph theory,Ann Müller,10.1/AB,
u,random,Random GRAPHS: 100% proof,Bo Li,,
v,random,,,,
u,drawing,Drawing a graph in C++,,,
v,drawing,,,,
w,drawing,,,,
u,layout,Layouts,,,We draw a graph with AI.
u,brain,Change Your Brain,,,
v,brain,,,,
u,aid,First aid in archives,,,
u,ai,AI and HIV in C,,,
u,zh,协同过滤推荐算法,,,
"""


def search_keys(corpus, text):
    return [article.key for article in search.search_articles([corpus], text)]


def list_index_tables():
    return [name for name in connection.introspection.table_names() if name.startswith("search")]


def test_whole_words_of_titles_come_first_then_abstracts_then_starts_of_words(db):
    corpus = import_content(POSTS)
    assert search_keys(corpus, "graph") == ["drawing", "theory", "layout", "random"]
    assert search_keys(corpus, "AI") == ["ai", "layout"]
    assert search_keys(corpus, "HIV") == ["ai"]
    assert search_keys(corpus, "layouts draw") == ["layout"]


def test_search_takes_what_people_type_and_stays_within_its_corpus(db):
    import_content(POSTS)
    corpus = import_content(POSTS)
    expected = {
        "MULLER graph": ["theory"],
        "müller random": [],
        " zh ": ["zh"],
        "https://doi.org/10.1/ab": ["theory"],
        "c++": ["drawing"],
        "推荐": ["zh"],
        "theory\0": ["theory"],
        '"theory" (graph)* -': ["theory"],
        "theory' | !brain:*": [],
        "theory OR brain": [],
        "%": [],
        "": [],
        "x" * 5000: [],
    }
    assert {text: search_keys(corpus, text) for text in expected} == expected


def test_results_are_counted_and_paged_up_to_a_limit(db, monkeypatch):
    corpus = import_content(POSTS)
    pages = Paginator(search.search_articles([corpus], "graph"), 3)
    assert pages.count == 4
    assert [article.key for article in pages.page(2)] == ["random"]
    monkeypatch.setattr(search, "MAX_RESULTS", 3)
    assert search_keys(corpus, "graph") == ["drawing", "theory", "layout"]


WORKS = """id,title,authors,year,venue
nested,A Nested Model for Synthetic Design and Validation,Tara Munro,2009,Examples
later,Nested Blocks in Synthetic Design,Tara Munro; Jo Herr,2015,Examples
color,Good Color Maps,Jo Herr; Bo Li,2018,Examples
compound,Evaluating a Colormap,Bo Li,2019,Examples
modelling,Modelling Behaviour in Visualisation,Al Zhang,2020,Examples
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Munro 2009", ["nested"]),
        ("Herr et al.", ["color", "later"]),
        ("Herr and Li (2018)", ["color"]),
        ("colour maps", ["color", "compound"]),
        ("modeling behavior visualization", ["modelling"]),
        ("Shang", []),
        (
            "Munro, T. (2009). A nested model for synthetic design and validation. Journal of "
            "Examples, 15(6), 921-928. https://doi.org/10.5555/unknown",
            ["nested"],
        ),
        ("[3] J. Herr and B. Li, “Good color maps,” in Proc. EX, pp. 1–9, 2017.", ["color"]),
        ("Munro, T. (2009). Nested designs that nobody wrote. Examples, 1(2), 3-4.", []),
    ],
)
def test_search_takes_authors_with_years_other_spellings_and_citations(db, text, expected):
    assert sorted(search_keys(import_content(WORKS), text)) == expected


def test_shards_do_not_change_the_results(db, monkeypatch):
    monkeypatch.setattr(search, "FIRST_SHARD_SIZE", 1)
    corpus = import_content(POSTS)
    assert search_keys(corpus, "graph") == ["drawing", "theory", "layout", "random"]
    monkeypatch.setattr(search, "MAX_RESULTS", 2)
    assert search_keys(corpus, "gra") == ["drawing", "random"]


def test_an_index_of_the_previous_format_is_replaced(db):
    corpus = import_content(POSTS)
    search.drop_search_index(corpus)
    old_table = f"search1_{corpus.pk}_{corpus.content_hash[:12]}"
    connection.cursor().execute(f"CREATE TABLE {old_table} (words text)")
    assert search_keys(corpus, "brain") == ["brain"]
    assert old_table not in list_index_tables()


@pytest.mark.django_db
def test_a_missing_index_is_made_on_first_use_and_goes_with_its_corpus():
    before = list_index_tables()
    corpus = import_content(POSTS)
    search.drop_search_index(corpus)
    assert list_index_tables() == before
    assert search_keys(corpus, "brain") == ["brain"]
    storage.unpublish_corpus(corpus)
    storage.delete_unpublished_corpora()
    assert list_index_tables() == before
