from recommender.engine.data.catalog import Text
from tests.recommender.engine.corpora import (
    build_posts,
    build_unrated_posts,
    generate_libraries,
    recommend_ids,
    recommend_list,
)


def test_popular_counts_posters():
    posts = build_unrated_posts(me="a", p="abc", q="abd", r="bd")
    result = recommend_list(posts, "Popular", "me")
    assert posts.articles[result.articles].tolist() == ["b", "d", "c"]
    assert result.scores.tolist() == [3, 2, 1]


def test_random_differs_between_users_and_between_seeds():
    posts = build_posts(generate_libraries(0, articles=500))
    lists = [
        recommend_ids(posts, m, user) for m in ("Random", "Random:seed=1") for user in ("u0", "u1")
    ]
    assert len({article for articles in lists for article in articles}) > 30


def test_random_differs_between_libraries_that_match_nothing():
    posts = build_posts(generate_libraries(0, articles=500))
    one, other = (posts.build_library([-1], [1], {}, [Text(title)]) for title in "AB")
    assert recommend_ids(posts, "Random", one) != recommend_ids(posts, "Random", other)
