"""`Text`, on synthetic articles."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from recommender.engine.algorithms.tfidf import (
    build_profile,
    find_similar_articles,
    load_term_vectors,
)
from recommender.engine.data.catalog import InMemoryCatalog, Text
from recommender.errors import InputError
from tests.recommender.engine.corpora import build_posts, make_rated_libraries, recommend_ids

ARTICLES = {
    "bees": Text("How bees find flowers", "A study of foraging in hives."),
    "hives": Text("Winter in the hives", "A study of how bees keep warm."),
    "moths": Text("Moths at night", "A study of wings.", ["flowers"]),
    "parsers": Text("Faster parsers", "A study of grammars and compilers."),
    "types": Text("Types for compilers", "A study of Gödel’s proofs."),
    "unknown": Text(),
    "zh": Text("蜜蜂的舞蹈"),
}


def build_text_corpus(articles=ARTICLES, **libraries):
    posts = build_posts(make_rated_libraries(everyone=dict.fromkeys(articles, 1), **libraries))
    return posts.with_catalog(InMemoryCatalog([articles[name] for name in posts.articles]))


def build_text_library(posts, *entries):
    return posts.build_library([-1] * len(entries), [1] * len(entries), {}, entries)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (Text("Bees and their flowers"), ["bees", "moths", "hives"]),
        (Text("Notes", "On GRAMMARS"), ["parsers"]),
        (Text("Notes", keywords=["godel"]), ["types"]),
        (Text("蜜蜂"), ["zh"]),
        (Text("The volcanoes of Io"), []),
        (Text(), []),
    ],
)
def test_a_library_without_matches_gets_the_articles_that_share_its_words(entry, expected):
    posts = build_text_corpus()
    ids = recommend_ids(posts, "Text", build_text_library(posts, entry))
    assert ids[:1] == expected[:1]
    assert set(ids) == set(expected)


def test_a_user_and_a_newcomer_with_the_same_articles_get_the_same_list():
    posts = build_text_corpus(ann={"bees": 1, "types": 1})
    picks = posts.build_picked_library(posts.get_library("ann").articles)
    assert recommend_ids(posts, "Text", "ann") == recommend_ids(posts, "Text", picks) != []


def test_an_article_that_a_user_disliked_does_not_stand_for_them():
    posts = build_text_corpus(ann={"bees": 1, "types": -1}, bob={"bees": 1})
    assert recommend_ids(posts, "Text", "ann") == [
        a for a in recommend_ids(posts, "Text", "bob") if a != "types"
    ]


def test_the_weights_are_sublinear_tf_idf():
    texts = ["bees bees bees hives", "hives flowers", "moths flowers flowers"]
    posts = build_text_corpus({f"a{n}": Text(text) for n, text in enumerate(texts)})
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray()
    profiles = [build_profile(posts, build_text_library(posts, Text(text))) for text in texts]
    for vectors in load_term_vectors(posts).toarray(), np.array(profiles):
        np.testing.assert_allclose(vectors[:, :4], expected, atol=1e-6)


def test_titles_without_a_term_give_an_empty_list():
    assert (
        recommend_ids(
            build_text_corpus({"a": Text("A"), "b": Text("The")}, ann={"a": 1}), "Text", "ann"
        )
        == []
    )


def test_a_corpus_without_text_is_refused():
    with pytest.raises(InputError, match="no titles or abstracts"):
        recommend_ids(build_text_corpus({"a": Text()}), "Text", "everyone")


def test_suggestions_come_nearest_first_and_leave_out_what_the_library_has():
    posts = build_text_corpus()
    picks = posts.build_picked_library(posts.get_article_numbers(["bees"]))
    assert posts.articles[find_similar_articles(posts, picks, 2)].tolist() == ["hives", "moths"]
