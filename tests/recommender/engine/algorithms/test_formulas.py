import csv
from collections import Counter, defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from recommender.corpora.importing import import_corpus
from recommender.corpora.loading import load_posts
from recommender.engine.ranking import compute_tie_break_ranks
from recommender.engine.registry import parse_method
from tests.recommender.engine import reference
from tests.recommender.engine.corpora import (
    build_posts,
    build_works,
    corpora,
    generate_works,
    make_rated_libraries,
    recommend_list,
)

EXAMPLES = Path(__file__).parents[1] / "examples"
DEFINITIONS = {
    "CCF": (reference.compute_pearson, reference.make_nearest_rule(10), False),
    "NwCF": (reference.compute_pearson, reference.make_nearest_rule(10), True),
    "BM25_10": (reference.compute_bm25, reference.make_nearest_rule(10), True),
    "BM25_20": (reference.compute_bm25, reference.make_nearest_rule(20), True),
    "CCF_jaccard": (reference.compute_jaccard, reference.make_nearest_rule(10), False),
    "NwCF_jaccard": (reference.compute_jaccard, reference.make_nearest_rule(10), True),
    "BM25_threshold": (reference.compute_bm25, reference.make_threshold_rule(0.7), True),
    "NwCF_median": (reference.compute_jaccard, reference.apply_median_rule, True),
    "CCF:min_overlap=4,k=3": (
        partial(reference.compute_pearson, min_overlap=4),
        reference.make_nearest_rule(3),
        False,
    ),
    "CCF:similarity=cosine,ranking=weighted": (
        reference.compute_cosine,
        reference.make_nearest_rule(10),
        True,
    ),
    "BM25_10:k1=2,k3=0,b=0.3,neighborhood=median,ranking=classic": (
        partial(reference.compute_bm25, k1=2, k3=0, b=0.3),
        reference.apply_median_rule,
        False,
    ),
}


def assert_matches_reference(method, corpus, posts, user, own, library, candidates):
    similarity, rule, weighted = DEFINITIONS[method]
    tie_break_ranks = dict(zip(posts.articles, compute_tie_break_ranks(posts), strict=True))
    neighbors = reference.find_neighbors(corpus, user, own, similarity, rule)
    expected = reference.rank_articles(
        corpus, own, neighbors, weighted, tie_break_ranks, set(posts.articles[candidates])
    )

    result = recommend_list(posts, method, library, candidates)

    assert result.neighbors == [(name, pytest.approx(value)) for name, value in neighbors]
    assert posts.articles[result.articles].tolist() == [article for article, _ in expected]
    assert result.scores == pytest.approx([score for _, score in expected], abs=1e-9)


@pytest.mark.parametrize("method", DEFINITIONS)
@given(corpora, st.sampled_from([1, 3]))
def test_a_users_list_follows_the_formulas(method, corpus, step):
    posts = build_posts(corpus)
    candidates = np.arange(len(posts.articles)) % step == 0
    assume(not parse_method(method).algorithm.obstacle(posts))
    assert_matches_reference(
        method, corpus, posts, "u0", corpus["u0"], posts.get_library("u0"), candidates
    )


@pytest.mark.parametrize("method", ["CCF", "BM25_20", "NwCF_jaccard", *list(DEFINITIONS)[-2:]])
@given(corpora)
def test_an_outside_librarys_list_follows_the_formulas(method, corpus):
    own = corpus.pop("u0") | {"unknown": (2, ["unheard-of", "web"])}
    posts = build_posts(corpus)
    assume(not parse_method(method).algorithm.obstacle(posts))
    ratings = [rating for rating, _ in own.values()]
    library = posts.build_library(
        posts.get_article_numbers(list(own)), ratings, reference.count_tags(own)
    )
    assert_matches_reference(
        method, corpus, posts, None, own, library, np.ones(len(posts.articles), bool)
    )


def test_more_posters_than_a_byte_can_count_are_all_counted():
    common = {"mine": 1, "everywhere": 1}
    others = {f"u{n}": common | {f"a{n}-{i}": 2 for i in range(12)} for n in range(257)}
    posts = build_posts(make_rated_libraries(me={"mine": 2}, **others))
    result = recommend_list(posts, "NwCF_jaccard:k=257", "me")
    assert posts.articles[result.articles[0]] == "everywhere"
    assert result.scores[0] == pytest.approx(np.log10(258) * (2 + 1 - 26 / 14))


def read_example(name, *key):
    groups = defaultdict(list)
    for row in csv.DictReader((EXAMPLES / name).read_text().splitlines()):
        groups[tuple(row[column] for column in key)].append(row)
    return groups


@pytest.fixture
def posts(db):
    return load_posts(import_corpus("example", EXAMPLES / "posts.csv"))


def test_the_worked_examples_neighbors_are_reproduced(posts):
    methods = {"pearson": "CCF", "bm25": "BM25_20", "jaccard": "CCF_jaccard"}
    for (user, similarity), rows in read_example("neighbors.csv", "user", "similarity").items():
        expected = [(row["neighbor"], pytest.approx(float(row["value"]), abs=1e-6)) for row in rows]
        assert recommend_list(posts, methods[similarity], user).neighbors == expected


def test_the_worked_examples_lists_are_reproduced(posts):
    lists = read_example("lists.csv", "user", "method")
    for user in {user for user, _ in lists}:
        for method in list(DEFINITIONS)[:6]:
            rows, result = lists[user, method], recommend_list(posts, method, user)
            assert result.scores == pytest.approx([float(row["score"]) for row in rows], abs=1e-6)
            for article, row in zip(posts.articles[result.articles], rows, strict=True):
                assert article in row["one_of"].split()


def infer_libraries(works):
    """Return {user: {article: (rating, tags)}}, with a post for every reference."""
    weights, tags = defaultdict(Counter), defaultdict(set)
    for work, (_, authors, keywords, references) in works.items():
        for author, article in product(authors, [work, *references]):
            weights[author][article] += 2 if article == work else 1
            tags[author, article].update(keywords)
    return {
        user: {article: (min(weight, 2), tags[user, article]) for article, weight in posts.items()}
        for user, posts in weights.items()
    }


@pytest.mark.parametrize("method", DEFINITIONS)
def test_an_authors_list_follows_the_formulas_with_external_articles_as_posts(method):
    works = generate_works(0, works=60, authors=12, external_count=9)
    posts, corpus = build_works(works), infer_libraries(works)
    candidates = np.ones(len(posts.articles), bool)
    for user in "u0", "u1":
        library = posts.get_library(user)
        assert_matches_reference(method, corpus, posts, user, corpus[user], library, candidates)
