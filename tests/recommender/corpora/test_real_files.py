"""Other people's files, as they saved them. These tests skip where that data is absent."""

import re

import pytest

from recommender.corpora.importing import import_corpus
from recommender.corpora.lists import build_recommender
from recommender.corpora.loading import load_posts
from recommender.engine.registry import get_default_methods, parse_method
from recommender.errors import InputError
from survey.studies.creation import create_study
from tests.recommender.helpers import match_library

pytestmark = pytest.mark.django_db

ENTRY_COUNTS = {
    "citeulike-libraries/reader1.bib": 670,
    "citeulike-libraries/reader2.bib": 224,
    "citeulike-libraries/reader3.bib": 36,
    "citeulike-libraries/reader4.bib": 213,
    "citeulike-libraries/reader5.bib": 156,
    "citeulike-libraries/reader6.bib": 123,
    "citeulike-libraries/reader7.bib": 81,
    "exports/better-bibtex.bib": 36,
    "exports/better-csl-json.json": 1018,
    "exports/bibsonomy-bibtex.bib": 141,
    "exports/endnote-bibtex.txt": 363,
    "exports/endnote-ris.ris": 426,
    "exports/jabref-cp1252.bib": 136,
    "exports/jabref-ranked.bib": 212,
    "exports/mendeley-bibtex.bib": 317,
    "exports/zotero-bibtex.bib": 232,
    "exports/zotero-csv.csv": 217,
    "exports/zotero-ris.ris": 10,
}
MARKUP = re.compile(r"[\\{}]|</?(i|b|p|sub|sup)>|&amp;|â€|Ã©", re.IGNORECASE)


def find_markup(corpus):
    texts = (text for row in corpus.articles.values_list("title", "authors") for text in row)
    return list(filter(MARKUP.search, texts))


@pytest.mark.parametrize("name", ENTRY_COUNTS)
def test_every_entry_is_read_without_markup(shared_data, name):
    corpus = import_corpus("c", shared_data / name)
    merged, skipped = corpus.report["merged"], corpus.report["skipped"]
    assert corpus.post_count + merged == ENTRY_COUNTS[name]
    assert skipped == 0
    assert find_markup(corpus) == []


def test_seven_citeulike_libraries_make_a_corpus_on_which_a_study_runs(shared_data):
    corpus = import_corpus("c", shared_data / "citeulike-libraries")
    assert load_posts(corpus).users.tolist() == [f"reader{number}" for number in range(1, 8)]
    subjects = ["reader1", "reader2", "reader4"]
    with pytest.raises(InputError, match="CCF finds nothing for 3 of 3"):
        create_study("s", corpus, subjects=subjects, allow_short_lists=True)
    methods = ["BM25_10", "Popular"]
    study = create_study("s", corpus, subjects=subjects, methods=methods, allow_short_lists=True)
    assert [subject.pool_size >= 10 for subject in study.subjects.all()] == [True] * 3


def test_citeulike_a_imports_as_published_and_serves_an_outside_library(shared_data):
    corpus = import_corpus("c", shared_data / "citeulike-a")
    assert corpus.user_count == 5551
    assert corpus.article_count == 16980
    assert corpus.post_count == 204986
    assert corpus.articles.get(key="0").citeulike_id == "42"
    assert find_markup(corpus) == []
    library, _ = match_library(
        corpus, (shared_data / "citeulike-libraries/reader7.bib").read_bytes()
    )
    methods = [parse_method(name) for name in get_default_methods(load_posts(corpus))[0]]
    lists = build_recommender(corpus, methods).recommend(library)
    assert library.size == 81
    assert len(library.articles) == 32
    assert [len(ranked.articles) for ranked in lists.values()] == [10] * 4


def test_movielens_has_its_published_counts(shared_data):
    directory = shared_data / "movielens"
    corpus = import_corpus("c", directory / "posts.csv", directory / "articles.csv")
    assert corpus.user_count == 610
    assert corpus.article_count == 9742
    assert corpus.post_count == 100976
    assert corpus.annotation_count == 3683
