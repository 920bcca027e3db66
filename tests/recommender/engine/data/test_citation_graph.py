"""The posts that are inferred from works."""

from collections import Counter, defaultdict

import pytest

from recommender.engine.data.posts import Posts
from tests.recommender.engine.corpora import (
    build_works,
    generate_works,
    recommend_ids,
    recommend_list,
)

WORKS = generate_works(0)


def get_post_table(posts):
    """Return {(user, article): (rating, tags)}."""
    entries, tags = posts.ratings.tocoo(), posts.annotations.tolil().rows
    return {
        (posts.users[user], posts.articles[article]): (rating, set(posts.tags[numbers]))
        for user, article, rating, numbers in zip(*entries.coords, entries.data, tags, strict=True)
    }


def test_posts_follow_their_definition():
    weights, tags = Counter(), defaultdict(set)
    for work, (_, authors, keywords, references) in WORKS.items():
        for post in ((author, article) for author in authors for article in [work, *references]):
            weights[post] += 2 if post[1] == work else 1
            tags[post].update(keywords)
    assert get_post_table(build_works(WORKS)) == {
        post: (min(weights[post], 2), tags[post]) for post in tags
    }


def test_repeats_and_large_collaborations_make_no_posts():
    posts = build_works(
        {
            "a": (2020, ["ann", "ann"], ["web", "web"], ["b", "b", "a"]),
            "b": (2019, [], ["unseen"], ["a"]),
            "large": (2020, [f"u{n}" for n in range(51)], ["physics"], ["a"]),
        }
    )
    assert get_post_table(posts) == {("ann", "a"): (2, {"web"}), ("ann", "b"): (1, {"web"})}
    assert posts.tags.tolist() == ["web"]
    assert posts.popularity.tolist() == [1, 1, 0]
    assert len(build_works({"a": (2020, [f"u{n}" for n in range(50)], [], [])}).users) == 50


@pytest.mark.parametrize(
    "works",
    [generate_works(0, external_count=3), {"a": (0, [], [], [])}],
    ids=["authors", "no users"],
)
def test_works_survive_serialization_and_another_file_order(works):
    posts = build_works(works)
    for again in Posts.from_bytes(posts.to_bytes()), build_works(works, shuffle=1):
        assert again.compute_content_hash() == posts.compute_content_hash()
        assert get_post_table(again) == get_post_table(posts)


EXTERNAL = {
    "a": (2020, ["ann"], ["web"], ["b", "x", "y"]),
    "b": (2019, ["ann"], ["web", "ir"], ["x"]),
    "c": (2019, ["bob"], [], ["y", "z"]),
}


def test_references_to_other_works_are_posts_that_are_not_articles():
    posts = Posts.from_bytes(build_works(EXTERNAL).to_bytes())
    library = posts.get_library("ann")
    ratings = dict(zip(library.external_articles, library.external_ratings, strict=True))
    x, y = posts.get_external_numbers(["x", "y"])
    assert ratings == {x: 2, y: 1}
    assert posts.articles.tolist() == ["a", "b", "c"]
    assert posts.library_sizes.tolist() == [4, 3]
    assert dict(zip(posts.tags[library.tags], library.tag_counts, strict=True)) == {
        "web": 4,
        "ir": 2,
    }


def test_a_newcomer_is_matched_by_external_articles():
    posts = build_works(EXTERNAL)
    external = posts.get_external_numbers(["z", "unknown"])
    library = posts.build_library([-1, -1], [1, 1], {}, external_articles=external)
    assert recommend_list(posts, "CCF_jaccard", library).neighbors == [("bob", 1 / 4)]


def test_a_legacy_corpus_stays_without_external_articles():
    posts = Posts.from_bytes(build_works(EXTERNAL, is_legacy=True).to_bytes())
    assert posts.literature.is_legacy
    assert posts.library_sizes.tolist() == [2, 1]


@pytest.mark.parametrize("method", ["CCF_jaccard", "BM25_10", "Hybrid"])
@pytest.mark.parametrize(
    ("is_legacy", "expected"), [(False, {"p1"}), (True, {"coauthor", "p1", "p2"})]
)
def test_users_with_the_same_library_are_one_neighbor(method, is_legacy, expected):
    works = {
        "base": (2018, [], [], []),
        "mine": (2020, ["coauthor", "me"], ["web"], ["base"]),
        "theirs": (2020, ["p1", "p2"], ["web"], ["base"]),
        "other": (2020, ["far"], ["dna"], []),
    }
    neighbors = recommend_list(build_works(works, is_legacy=is_legacy), method, "me").neighbors
    assert {user for user, _ in neighbors} == expected


def test_a_work_whose_byline_may_be_the_authors_is_never_recommended():
    works = {
        "mine": (2020, ["chau.a"], [], []),
        "namesake": (2020, ["chau.b"], [], []),
        "large": (2020, ["chau.c", *(f"u{n}" for n in range(50))], [], []),
        "other": (2020, ["lee"], [], []),
    }
    posts = Posts.from_bytes(build_works(works).to_bytes())
    assert recommend_ids(posts, "Popular", "chau.a") == ["other"]


def test_merged_entries_have_the_library_of_one_author_of_all_their_works():
    works = generate_works(0, works=60, authors=10, external_count=9)
    renamed = {
        work: (year, ["u0" if name == "u1" else name for name in authors], *rest)
        for work, (year, authors, *rest) in works.items()
    }
    posts = build_works(works)
    merged, expected = posts.get_library("u0", "u1"), build_works(renamed).get_library("u0")
    for name in "articles", "all_ratings", "external_articles", "tags", "tag_counts":
        assert getattr(merged, name).tolist() == getattr(expected, name).tolist()
    assert not {"u0", "u1"} & dict(recommend_list(posts, "CCF_jaccard", merged).neighbors).keys()
