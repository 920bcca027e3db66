"""The contract of every method: built in, with other parameters, a plug-in or a run file."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings

from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.engine.data.catalog import InMemoryCatalog, Text
from recommender.engine.registry import parse_method
from recommender.progress import ignore_progress
from tests.recommender.engine.corpora import METHODS as REGISTERED
from tests.recommender.engine.corpora import (
    build_posts,
    build_works,
    corpora,
    generate_libraries,
    generate_works,
    label_duplicates,
    recommend_ids,
    recommend_list,
)

RUN = {f"u{user}": [[f"a{n}", -n] for n in range(80)] for user in range(30)}
METHODS = [
    *REGISTERED,
    pytest.param(parse_method("BM25_20:conflate=true"), marks=pytest.mark.extra("krovetzstemmer")),
    parse_method("BM25_interests:similarity=pearson,ranking=tagged"),
    Method("run", RunFileAlgorithm(RUN)),
]
pytestmark = [
    pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name),
    pytest.mark.filterwarnings("error"),
]


@pytest.fixture(scope="module", params=["posts", "works"])
def posts(request):
    if request.param == "works":
        edge_cases = {
            "b": (2010, ["untagged"], [], ["a1", "a2"]),
            "only": (0, ["alone"], ["own"], []),
            "unposted": (2999, [], [], []),
        }
        return build_works(generate_works(1, works=80, external_count=2) | edge_cases)
    untagged = {"untagged": {f"a{n}": (n % 3, []) for n in range(20)}}
    return build_posts(generate_libraries(1) | untagged | {"alone": {"only": (1, ["own"])}})


def assert_valid_list(result, library):
    articles = result.articles.tolist()
    assert len(set(articles)) == len(articles) == len(result.scores) <= 10
    assert not set(articles) & set(library.articles.tolist())
    assert np.isfinite(result.scores).all()
    assert (np.diff(result.scores.round(9)) <= 0).all()


@settings(max_examples=15)
@given(corpus=corpora)
def test_a_list_is_valid_repeatable_and_independent_of_file_order(method, corpus):
    posts, shuffled = build_posts(corpus), build_posts(corpus, shuffle=1)
    assume(not method.algorithm.obstacle(posts))
    assume(method.name != "Embedding" or len(posts.articles) <= 60)  # It is slow.
    first = recommend_list(posts, method, "u0")
    assert_valid_list(first, posts.get_library("u0"))
    recommend_list(posts, method, "u1")
    for again in recommend_list(posts, method, "u0"), recommend_list(shuffled, method, "u0"):
        assert again.to_pairs() == first.to_pairs()
        assert again.neighbors == first.neighbors


def test_a_typical_user_gets_a_full_list(method, posts):
    assert len(recommend_ids(posts, method, "u2")) == 10


def test_empty_untagged_and_outside_libraries_are_safe(method, posts):
    everything = range(len(posts.articles))
    for library in [
        posts.get_library("untagged"),
        posts.get_library("alone"),
        posts.build_library([], [], {}),
        posts.build_library([-1, -1], [0, 2], {"unheard-of": 2}),
        posts.build_library([-1], [1], {"web": 1, "gene": 3}),
        posts.build_library([0, 5, 9, -1], [2, 0, 1, 1], {}),
        posts.build_library([-1, -1], [1, 1], {}, [Text("Protein markets"), Text()]),
        posts.build_picked_library([]),
        posts.build_picked_library([3, 4, 5, 5]),
        posts.build_picked_library(everything),
    ]:
        assert_valid_list(recommend_list(posts, method, library), library)


def test_no_duplicate_of_an_article_in_the_library_is_recommended(method, posts):
    own, first = posts.get_library("u2").articles, recommend_list(posts, method, "u2").articles
    labels = np.arange(len(posts.articles))
    labels[first[0]], labels[first[1:3]] = own[0], own[-1]
    again = recommend_list(posts.with_work_ids(labels), method, "u2").articles
    assert len(again) == 10
    assert not set(again) & set(first[:3])


def test_a_limit_on_articles_applies_before_ranking(method, posts):
    candidates = np.ones(len(posts.articles), bool)
    candidates[recommend_list(posts, method, "u2").articles] = False
    articles = recommend_list(posts, method, "u2", candidates).articles
    assert len(articles) == 10
    assert candidates[articles].all()
    assert recommend_ids(posts, method, "u2", np.zeros(len(candidates), bool)) == []


def test_a_retracted_work_is_never_recommended(method, posts):
    recommendable = np.ones(len(posts.articles), bool)
    recommendable[recommend_list(posts, method, "u2").articles[:3]] = False
    catalog = InMemoryCatalog(list(posts.catalog.texts), posts.catalog.years, recommendable)
    articles = recommend_list(posts.with_catalog(catalog), method, "u2").articles
    assert len(articles) == 10
    assert recommendable[articles].all()


def test_a_corpus_without_users_is_served_or_refused_with_the_reason(method):
    posts = build_works({f"a{n}": (2020, [], [], []) for n in range(40)})
    library = posts.build_library([0, -1], [1, 1], {}, [Text("Protein"), Text("Syntax")])
    if obstacle := method.algorithm.obstacle(posts):
        assert obstacle == "it has no posts"
    else:
        assert_valid_list(recommend_list(posts, method, library), library)


def test_preparing_changes_no_list(method, posts):
    prepared = replace(posts)
    method.algorithm.prepare(prepared, ignore_progress)
    assert (
        recommend_list(prepared, method, "u2").to_pairs()
        == recommend_list(posts, method, "u2").to_pairs()
    )


@pytest.mark.parametrize("list_length", [3, 20])
def test_a_list_has_the_requested_length(method, posts, list_length):
    ranked = recommend_list(posts, method, "u2", list_length=list_length)
    assert len(ranked.articles) == list_length
    assert len(ranked.explanations) == list_length


def test_a_list_has_one_record_of_a_work_and_stays_full(method, posts):
    first = recommend_list(posts, method, "u2").articles.tolist()
    again = recommend_list(label_duplicates(posts, first[:3]), method, "u2").articles.tolist()
    assert len(again) == 10
    assert len(set(again) & set(first[:3])) == 1
