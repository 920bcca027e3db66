import io

import numpy as np
import pytest
from hypothesis import given

from recommender.engine.data.posts import Posts
from recommender.errors import InputError
from tests.recommender.engine.corpora import (
    build_posts,
    build_unrated_posts,
    corpora,
    label_duplicates,
    make_rated_libraries,
    make_tagged_libraries,
)


@given(corpora)
def test_the_hash_survives_serialization_and_another_file_order(corpus):
    posts = build_posts(corpus)
    assert Posts.from_bytes(posts.to_bytes()).compute_content_hash() == posts.compute_content_hash()
    assert build_posts(corpus, shuffle=1).compute_content_hash() == posts.compute_content_hash()


def test_any_change_changes_the_hash():
    plain = build_posts(make_rated_libraries(me={"a": 1, "b": 1}))
    others = [
        plain.with_work_ids([7, 7]),
        build_posts(make_rated_libraries(me={"a": 1, "b": 0})),
        build_posts(make_rated_libraries(you={"a": 1, "b": 1})),
        build_posts(make_tagged_libraries(me={"a": "t", "b": ""})),
        build_posts(make_tagged_libraries(me={"a": "", "b": "t"})),
    ]
    assert len({posts.compute_content_hash() for posts in [plain, *others]}) == 6


def test_stored_posts_keep_odd_ids_zero_ratings_and_works():
    ids = ["007", "1e5", "NA", "Müller\n", "😀"]
    posts = build_posts(make_rated_libraries(me=dict.fromkeys(ids, 0))).with_work_ids(
        [5, 2, 5, 3, 2]
    )
    stored = Posts.from_bytes(posts.to_bytes())
    assert stored.articles.tolist() == sorted(ids)
    assert stored.get_library("me").ratings.tolist() == [0] * 5
    assert stored.work_ids.tolist() == [0, 1, 0, 3, 1]


def test_arrays_of_another_version_are_refused():
    stored = io.BytesIO()
    np.savez(stored, version=99)
    with pytest.raises(InputError, match="Another version"):
        Posts.from_bytes(stored.getvalue())


def test_a_post_cannot_repeat_but_a_tag_may():
    with pytest.raises(ValueError, match="twice"):
        Posts.from_columns(["me", "me"], ["a", "a"], [1, 2])
    library = Posts.from_columns(["me"], ["a"], [1], [0, 0], ["t", "t"]).get_library("me")
    assert library.tag_counts.tolist() == [1]


def test_an_unknown_user_is_named():
    with pytest.raises(InputError, match="no user named “you”"):
        build_posts(make_rated_libraries(me={"a": 1})).get_library("you")


def test_an_outside_library_counts_unmatched_posts_in_its_mean_and_size():
    posts = build_posts(make_tagged_libraries(me={"a": "web", "b": "ir"}))
    library = posts.build_library([1, -1, 1, -1], [0, 1, 2, 0], {"web": 2, "new": 3})
    assert library.articles.tolist() == [1]
    assert library.ratings.tolist() == [2]
    assert library.size == 3
    assert library.mean_rating == 1
    assert posts.tags[library.tags].tolist() == ["web"]
    assert library.unknown_tags == {"new": 3}


def test_picked_articles_bring_each_of_their_tags_once():
    posts = build_posts(
        make_tagged_libraries(p={"a": "web ir", "b": "web", "c": "dna"}, q={"a": "web"})
    )
    library = posts.build_picked_library([1, 0])
    assert dict(zip(posts.tags[library.tags], library.tag_counts, strict=True)) == {
        "ir": 1,
        "web": 2,
    }


def test_picks_extend_a_users_library():
    posts = build_posts(make_tagged_libraries(me={"b": "web"}, you={"a": "web ir", "b": "dna"}))
    library = posts.extend_library(posts.get_library("me"), [0, 1])
    assert library.articles.tolist() == [0, 1]
    assert library.size == 2
    assert library.user == 0
    assert dict(zip(posts.tags[library.tags], library.tag_counts, strict=True)) == {
        "ir": 1,
        "web": 2,
    }


def test_duplicate_labels_join_work_ids_and_the_catalogs_labels_transitively():
    posts = label_duplicates(build_unrated_posts(me="abcde").with_work_ids([0, 1, 2, 1, 4]), [3, 4])
    assert posts.duplicate_labels.tolist() == [0, 1, 2, 1, 1]
