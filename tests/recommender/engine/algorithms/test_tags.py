import pytest

from recommender.engine.algorithms import tags
from recommender.engine.algorithms.tags import conflate_tags
from recommender.errors import InputError
from tests.recommender.engine.corpora import (
    build_posts,
    make_tagged_libraries,
    recommend_ids,
    recommend_list,
)

requires_stemmer = pytest.mark.extra("krovetzstemmer")


@requires_stemmer
def test_plurals_hyphens_and_underscores_are_one_tag():
    variants = ["social-networks", "social_network", "social networks", "socialnetwork"]
    assert len(set(conflate_tags(variants))) == 1
    assert len(set(conflate_tags(["ontology", "ontologies"]))) == 1


@requires_stemmer
def test_different_tags_stay_apart():
    names = ["c", "c++", "web2.0", "müller", "数据", "\ud83d", "-", "__", "x" * 5000, "network"]
    assert len(set(conflate_tags(names))) == len(names)


@requires_stemmer
def test_conflating_gives_the_lists_of_a_corpus_with_one_spelling():
    def build_corpus(one, other):
        return build_posts(
            make_tagged_libraries(
                me={"a": one, "b": other}, you={"x": other}, her={"y": one}, him={"z": "dna"}
            )
        )

    conflated = recommend_list(build_corpus("graphs", "graph"), "BM25_10:conflate=true", "me")
    assert (
        conflated.neighbors
        == recommend_list(build_corpus("graph", "graph"), "BM25_10", "me").neighbors
    )


@requires_stemmer
def test_an_outside_librarys_spelling_matches_only_with_conflation():
    posts = build_posts(make_tagged_libraries(you={"x": "ontology"}, him={"z": "dna"}))
    library = posts.build_library([-1], [1], {"ontologies": 1, "unheard-of": 1})
    assert recommend_ids(posts, "BM25_10", library) == []
    assert recommend_ids(posts, "BM25_10:conflate=yes", library) == ["x"]


def test_a_missing_stemmer_is_named(monkeypatch):
    monkeypatch.setattr(tags, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install krovetzstemmer"):
        recommend_ids(
            build_posts(make_tagged_libraries(me={"a": "t"})), "BM25_10:conflate=true", "me"
        )
    with pytest.raises(InputError, match="pip install krovetzstemmer"):
        conflate_tags(["t"])
