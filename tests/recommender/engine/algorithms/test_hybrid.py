from dataclasses import replace
from math import sqrt

import numpy as np
import pytest

from recommender.engine.algorithms.hybrid import LEGACY_WEIGHTS, WEIGHTS
from recommender.engine.data.catalog import InMemoryCatalog, Text
from recommender.errors import InputError
from tests.recommender.engine.corpora import (
    build_posts,
    build_unrated_posts,
    build_works,
    generate_works,
    make_tagged_libraries,
    recommend_ids,
    recommend_list,
)


def test_hybrid_follows_its_formula():
    posts = build_unrated_posts(me="ab", p="abx", q="axy", far="y")
    p, q = 2 / sqrt(2 * 3), 1 / sqrt(2 * 3)
    shares = {"x": 1, "y": q**1.5 / (p**1.5 + q**1.5)}  # The two are equally redundant.
    result = recommend_list(posts, "Hybrid:rarity=0", "me")
    assert posts.articles[result.articles].tolist() == list(shares)
    assert result.scores == pytest.approx([share / 2**0.25 for share in shares.values()])


def test_copies_of_one_library_do_not_outvote_a_different_one_in_hybrid():
    posts = build_unrated_posts(me="abcd", copy1="abx", copy2="abx", copy3="abx", other="cdy")
    assert recommend_ids(posts, "Hybrid:rarity=0,damping=0", "me") == ["y", "x"]


def test_hybrid_puts_an_untagged_article_between_a_match_and_a_mismatch():
    you = {"a": "web", "match": "web", "untagged": "", "mismatch": "dna"}
    posts = build_posts(make_tagged_libraries(me={"a": "web"}, you=you))
    assert recommend_ids(posts, "Hybrid", "me") == ["match", "untagged", "mismatch"]


def test_hybrid_serves_a_library_that_shares_only_tags():
    posts = build_posts(make_tagged_libraries(you={"x": "web"}, him={"z": "dna"}))
    assert recommend_ids(posts, "Hybrid", posts.build_library([-1], [1], {"web": 1})) == ["x"]


def test_hybrid_follows_its_formula_on_works():
    posts = build_works(
        {
            "base": (2018, ["bob"], [], []),
            "mine": (2020, ["me"], [], ["base"]),
            "sibling": (2020, ["you"], [], ["base"]),
            "far": (2017, ["him"], [], []),
        },
        is_legacy=True,
    )
    posts = posts.with_catalog(InMemoryCatalog([Text()] * 4, posts.catalog.years))
    result = recommend_list(posts, "Hybrid", "me")
    # Only the sibling has votes and shared references, so it has 4 times their mean.
    sibling = (LEGACY_WEIGHTS["votes"] + LEGACY_WEIGHTS["shared_references"]) * np.log(1 + 4)
    assert posts.articles[result.articles].tolist() == ["sibling", "far"]
    assert result.scores == pytest.approx([sibling, LEGACY_WEIGHTS["age"] * np.log(1 + 3)])
    assert {user for user, _ in result.neighbors} == {"you", "bob"}


def test_hybrid_serves_an_authors_library_alike_when_it_comes_from_outside():
    posts = build_works(generate_works(0))
    own = posts.get_library("u0")
    unrated = replace(posts.build_picked_library(own.articles), users=own.users)
    assert (
        recommend_list(posts, "Hybrid", unrated).to_pairs()
        == recommend_list(posts, "Hybrid", own).to_pairs()
    )


def test_hybrid_reads_the_entries_that_the_corpus_lacks():
    posts = build_works({f"a{n}": (2020, [f"u{n}"], [], []) for n in range(40)})
    for word in "protein", "syntax":
        library = posts.build_library([-1], [1], {}, [Text(word)])
        texts = posts.catalog.texts_of(recommend_list(posts, "Hybrid", library).articles[:5])
        assert [word in text.title for text in texts] == [True] * 5


def test_hybrid_refuses_parameters_that_do_nothing_on_works():
    with pytest.raises(InputError, match="only its parameters k and power"):
        recommend_ids(build_works(generate_works(0)), "Hybrid:damping=0", "u0")


def test_hybrid_scores_the_external_references_shared_with_a_library():
    posts = build_works({name: (2020, [name], [], [f"x{name}"]) for name in "abcd"})
    posts = posts.with_catalog(InMemoryCatalog([Text()] * 4, posts.catalog.years))
    external = posts.get_external_numbers(["xc"])
    library = posts.build_library([-1], [1], {}, external_articles=external)
    ranked = recommend_list(posts, "Hybrid", library)
    assert posts.articles[ranked.articles[0]] == "c"
    weight = WEIGHTS["shared_external_references"]
    assert ranked.scores == pytest.approx([weight * np.log(1 + 4), 0, 0, 0])
