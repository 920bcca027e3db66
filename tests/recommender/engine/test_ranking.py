import pytest

from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.engine.data.catalog import InMemoryCatalog, Text
from recommender.engine.eligibility import IneligibleError, is_eligible, validate_lists
from recommender.engine.properties import ListProperties, compute_list_properties
from recommender.engine.ranking import Recommender, unify_duplicates
from recommender.errors import InputError
from tests.recommender.engine.corpora import (
    build_unrated_posts,
    build_works,
    label_duplicates,
    recommend_ids,
    recommend_list,
)

POSTS = build_unrated_posts(me="a", p="bcdef", q="c")
WORKS = {
    "joint": (2020, ["me", "ann"], [], []),
    "anns": (2018, ["ann", "bob"], [], []),
    "bobs": (2016, ["bob"], [], []),
    "other": (0, ["eve"], [], []),
}


def make_run(name, articles):
    rows = [[article, -rank, f"Because {article}"] for rank, article in enumerate(articles)]
    return Method(name, RunFileAlgorithm({"me": rows}))


@pytest.mark.parametrize("list_length", [2, 21])
def test_a_list_length_out_of_range_is_refused(list_length):
    with pytest.raises(InputError, match=f"from 3 to 20, not {list_length}"):
        Recommender(POSTS, [], list_length=list_length)


def test_eligibility_follows_the_list_length():
    methods, library = [make_run("run", "bcd")], POSTS.get_library("me")
    assert is_eligible(Recommender(POSTS, methods, list_length=3).recommend(library), False)
    with pytest.raises(IneligibleError, match="run finds 3 of 4 articles"):
        validate_lists(Recommender(POSTS, methods, list_length=4).recommend(library), False)


def test_another_version_of_a_posted_work_is_not_recommended():
    assert set(recommend_ids(label_duplicates(POSTS, [0, 2]), "Popular", "me")) == set("bdef")


def test_the_next_row_of_a_run_replaces_a_second_record_with_its_own_explanation():
    posts = label_duplicates(POSTS, [1, 2])
    ranked = recommend_list(posts, make_run("run", "bcdef"), "me", list_length=3)
    assert posts.articles[ranked.articles].tolist() == ["b", "d", "e"]
    assert ranked.explanations == ("Because b", "Because d", "Because e")


@pytest.mark.parametrize(("fixed_articles", "expected"), [([], "c"), ([1], "b")])
def test_all_lists_of_a_pool_get_the_same_record_of_a_work(fixed_articles, expected):
    posts = label_duplicates(POSTS, [1, 2])
    recommender = Recommender(posts, [make_run("one", "bd"), make_run("other", "ec")])
    lists = unify_duplicates(posts, recommender.recommend(posts.get_library("me")), fixed_articles)
    assert posts.articles[lists["one"].articles].tolist() == [expected, "d"]
    assert posts.articles[lists["other"].articles].tolist() == ["e", expected]


@pytest.mark.parametrize("method", ["Popular", "Hybrid", make_run("run", WORKS)])
def test_works_by_coauthors_can_be_excluded(method):
    posts = build_works(WORKS)
    assert set(recommend_ids(posts, method, "me")) == {"anns", "bobs", "other"}
    assert set(recommend_ids(posts, method, "me", exclude_coauthors=True)) == {"bobs", "other"}


def test_list_properties_follow_their_definitions():
    posts = build_works(WORKS)
    texts = [Text("bees"), Text("bees"), Text("moths"), Text("parsers")]
    posts = posts.with_catalog(InMemoryCatalog(texts, posts.catalog.years))
    articles = posts.get_article_numbers(["anns", "bobs", "other"])
    properties = compute_list_properties(Recommender(posts, []), posts.get_library("me"), articles)
    assert properties.popularity == pytest.approx((75 + 25 + 25) / 3)
    assert properties.diversity == pytest.approx(2 / 3)
    assert properties.median_year == 2016
    assert properties.coauthor_share == pytest.approx(1 / 3)


def test_undefined_list_properties_are_none():
    recommender, library = Recommender(POSTS, []), POSTS.get_library("me")
    assert compute_list_properties(recommender, library, []) == ListProperties()
    assert compute_list_properties(recommender, library, [2]) == (
        pytest.approx(275 / 3),
        *[None] * 3,
    )
