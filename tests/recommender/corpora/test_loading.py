import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from recommender.corpora.lists import build_recommender
from recommender.corpora.loading import StoredCatalog, load_posts
from recommender.engine.data.catalog import SubsetCatalog, Text
from recommender.engine.registry import parse_method
from tests.factories import make_corpus
from tests.recommender.helpers import import_content

pytestmark = pytest.mark.django_db
WORKS = """id,title,abstract,keywords,year,authors
b,Protein folding,,,,Bob Stone
a,Graph drawing,With springs.,layout;springs,2019,Ann Lee
c,Syntax trees,,,2021,
"""
TEXTS = [
    Text("Graph drawing", "With springs.", ("layout", "springs")),
    Text("Protein folding"),
    Text("Syntax trees"),
]


def test_every_article_has_its_text_and_year_whether_or_not_it_was_posted():
    posts = load_posts(import_content(WORKS))
    catalog = posts.catalog
    assert posts.popularity.tolist() == [1, 1, 0]
    assert list(catalog.texts) == TEXTS
    assert catalog.texts[-1] == TEXTS[2]
    assert list(catalog.texts[1:]) == TEXTS[1:]
    assert list(catalog.texts_of([2, 0, 2])) == [TEXTS[2], TEXTS[0], TEXTS[2]]
    assert catalog.years.tolist() == [2019, 0, 2021]
    assert catalog.has_abstract.tolist() == [True, False, False]
    assert list(posts.get_library("Bob Stone").entries) == [TEXTS[1]]
    assert list(posts.build_picked_library([2, 0]).entries) == [TEXTS[0], TEXTS[2]]


def test_text_is_read_only_for_a_method_that_asks():
    corpus = make_corpus()

    def is_text_read(method):
        posts = load_posts(corpus)
        build_recommender(corpus, [])  # This computes and stores the metadata.
        with CaptureQueriesContext(connection) as queries:
            build_recommender(corpus, [parse_method(method)], True).recommend(
                posts.get_library("u00")
            )
        return any('"abstract"' in query["sql"] for query in queries)

    assert not any(map(is_text_read, ["CCF", "BM25_10", "Hybrid", "Random", "AlsoPosted"]))
    with CaptureQueriesContext(connection) as queries:
        assert load_posts(corpus).get_library("u00").entries[0].title
    assert '"abstract"' in queries[0]["sql"]


def test_derived_arrays_are_computed_once_for_all_processes():
    corpus, calls = import_content(WORKS), []

    def compute_lengths(texts):
        calls.append(len(texts))
        return np.array([len(text.title) for text in texts])

    for catalog in StoredCatalog(corpus), StoredCatalog(corpus):
        assert catalog.stored_rows("lengths-1", compute_lengths).tolist() == [13, 15, 12]
    subset = SubsetCatalog(catalog, np.array([0, 2]))
    assert subset.stored_rows("lengths-1", compute_lengths).tolist() == [13, 12]
    assert calls == [3]
    assert catalog.stored("size-1", lambda: {"size": np.array(3)})["size"] == 3
    assert subset.stored("size-1", lambda: {"size": np.array(2)})["size"] == 2
