import math

import numpy as np
import pytest

from recommender.engine.algorithms import user_knn
from recommender.engine.base import Query
from recommender.engine.ranking import Recommender
from recommender.engine.registry import parse_method
from tests.recommender.engine.corpora import (
    build_posts,
    generate_libraries,
    make_rated_libraries,
    make_tagged_libraries,
    recommend_ids,
    recommend_list,
)


def compute_similarities(similarity, posts, library):
    library = posts.get_library(library) if isinstance(library, str) else library
    query = Query(posts, library, np.ones(len(posts.articles), bool))
    return dict(zip(posts.users, similarity(query), strict=True))


def get_neighbor_names(posts, method, library="me"):
    return [name for name, _ in recommend_list(posts, method, library).neighbors]


def test_pearson_takes_each_mean_over_the_whole_library():
    posts = build_posts(
        make_rated_libraries(me={"a": 2, "b": 1, "c": 0}, you={"a": 1, "b": 2, "d": 0})
    )
    assert compute_similarities(user_knn.Pearson(), posts, "me")["you"] == 0


def test_one_shared_article_makes_no_pearson_neighbor_unless_asked():
    posts = build_posts(make_rated_libraries(me={"a": 2, "b": 0}, you={"a": 2, "c": 0, "d": 1}))
    assert get_neighbor_names(posts, "CCF") == []
    assert get_neighbor_names(posts, "CCF:min_overlap=1") == ["you"]


def test_equal_ratings_make_no_pearson_neighbor_whatever_their_mean_rounds_to():
    assert sum([0.1] * 3) / 3 != 0.1
    same = dict.fromkeys("abc", 0.1)
    posts = build_posts(make_rated_libraries(me=same, you=same, other={"a": 1, "b": 2, "z": 9}))
    assert [get_neighbor_names(posts, "CCF", user) for user in posts.users] == [[], [], []]


def test_a_negative_similarity_makes_no_neighbor():
    posts = build_posts(
        make_rated_libraries(
            me={"a": 2, "b": 1, "c": 0},
            like={"a": 2, "b": 0, "c": 1, "x": 1},
            unlike={"a": 0, "b": 2, "c": 1, "y": 1},
        )
    )
    assert compute_similarities(user_knn.Pearson(), posts, "me")["unlike"] == pytest.approx(-0.5)
    assert recommend_list(posts, "CCF", "me").neighbors == [("like", pytest.approx(0.5))]
    assert recommend_ids(posts, "CCF", "me") == ["x"]


def test_the_neighborhood_is_chosen_once_and_not_for_each_article():
    posts = build_posts(
        make_tagged_libraries(
            me={"a": "", "b": ""}, near={"a": "", "b": "", "x": ""}, far={"a": "", "y": ""}
        )
    )
    assert recommend_ids(posts, "CCF_jaccard:k=1", "me") == ["x"]


def test_a_tag_of_half_the_users_still_counts_in_bm25():
    posts = build_posts(
        make_tagged_libraries(p={"1": "a"}, q={"2": "a"}, r={"3": "b"}, s={"4": "c"})
    )
    scores = compute_similarities(user_knn.BM25(), posts, posts.build_library([], [], {"a": 1}))
    assert list(scores.values()) == pytest.approx([0.6931, 0.6931, 0, 0], abs=1e-4)


def test_a_tag_that_every_user_has_adds_nothing_to_bm25():
    posts = build_posts(
        make_tagged_libraries(me={"1": "all"}, you={"2": "all b"}, untagged={"3": ""})
    )
    assert compute_similarities(user_knn.BM25(), posts, "me") == {"me": 0, "you": 0, "untagged": 0}


def test_a_rating_of_zero_counts_as_a_post_but_makes_no_candidate():
    posts = build_posts(
        make_rated_libraries(me={"a": 1}, p={"a": 1, "x": 2, "y": 0}, q={"a": 1, "x": 0, "z": 2})
    )
    result = recommend_list(posts, "NwCF_jaccard", "me")
    assert posts.articles[result.articles].tolist() == ["z", "x"]
    assert result.scores == pytest.approx([math.log10(2) * 2, math.log10(3) * 1])


def test_tied_articles_are_ordered_by_the_nearer_neighbor_and_never_by_the_number_of_posters():
    far = dict.fromkeys(["a", "popular"], 1)
    near = dict.fromkeys(["a", "b", "rare"], 1)
    posts = build_posts(make_rated_libraries(me={"a": 1, "b": 1}, near=near, far1=far, far2=far))
    assert recommend_ids(posts, "CCF_jaccard", "me") == ["rare", "popular"]
    assert recommend_ids(posts, "NwCF_jaccard", "me") == ["popular", "rare"]


def test_tied_neighbors_are_ordered_by_shared_articles_and_then_by_name():
    posts = build_posts(
        make_tagged_libraries(
            me={"a": "t"}, z={"a": "t"}, u9={"b": "t"}, u10={"c": "t"}, other={"d": "s"}
        )
    )
    assert get_neighbor_names(posts, "BM25_10") == ["z", "u10", "u9"]
    assert get_neighbor_names(posts, "BM25_10:min_overlap=1") == ["z"]


def test_the_last_ties_are_ordered_by_an_order_that_other_articles_do_not_change():
    articles = [f"a{n:02}" for n in range(10)]
    libraries = make_rated_libraries(me={"own": 1}, you=dict.fromkeys(["own", *articles], 1))
    order = recommend_ids(build_posts(libraries), "CCF_jaccard", "me")
    assert sorted(order) == articles
    assert order not in (articles, articles[::-1])
    assert (
        recommend_ids(
            build_posts(libraries | make_rated_libraries(new={"a": 1, "a055": 1})),
            "NwCF_jaccard",
            "me",
        )
        == order
    )


def test_ratings_that_differ_by_rounding_noise_give_the_same_list():
    def recommend_with_rating(noisy):
        theirs = {f"a{n}": noisy if n % 2 else 0.3 for n in range(30)}
        return recommend_ids(
            build_posts(make_rated_libraries(me={"own": 1}, you=theirs | {"own": 1})),
            "CCF_jaccard",
            "me",
        )

    assert recommend_with_rating(0.1 + 0.2) == recommend_with_rating(0.3)


def test_methods_that_share_a_similarity_compute_it_once(monkeypatch):
    calls, compute = [], user_knn.BM25.__call__
    monkeypatch.setattr(user_knn.BM25, "__call__", lambda *a: calls.append(a) or compute(*a))
    posts = build_posts(generate_libraries(0))
    Recommender(posts, [*map(parse_method, ["BM25_10", "BM25_20"])]).recommend(
        posts.get_library("u1")
    )
    assert len(calls) == 1


def test_ranking_by_tags_boosts_an_article_with_the_subjects_tags():
    mine = {"a": "web"}
    others = {f"off{n}": "gene" for n in range(30)}
    posts = build_posts(
        make_tagged_libraries(me=mine, you=mine | others | {"x": "web"}, other={"z": "ir"})
    )
    result = recommend_list(posts, "BM25_tags", "me")
    assert posts.articles[result.articles[0]] == "x"
    assert result.scores[:2] == pytest.approx([3 * math.log10(2), math.log10(2)])
    assert recommend_ids(posts, "BM25_tags:tag_weight=0", "me") == recommend_ids(
        posts, "BM25_10", "me"
    )


def test_a_list_by_interest_covers_the_interest_that_a_plain_list_leaves_out():
    def make_posts(topic, numbers, tags):
        return {f"{topic}{n}": tags for n in numbers}

    web, genes = "web search links", "gene dna"
    posts = build_posts(
        make_tagged_libraries(
            me=make_posts("web", range(8), web) | make_posts("gene", range(2), genes),
            **{f"web_reader{n}": make_posts("web", range(30), web) for n in range(3)},
            biologist=make_posts("gene", range(30), genes)
            | make_posts("cooking", range(30), "soup"),
        )
    )

    def recommend_topics(method):
        return [article.rstrip("0123456789") for article in recommend_ids(posts, method, "me")]

    assert recommend_topics("BM25_10") == ["web"] * 10
    assert recommend_topics("BM25_interests:interests=2") == ["web", "gene"] * 5
    assert recommend_topics("BM25_interests") == ["web", "gene"] * 5
