import json
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from recommender.engine import registry
from recommender.engine.ranking import Recommender
from recommender.engine.registry import (
    get_default_methods,
    list_methods,
    parse_method,
    restore_method,
)
from recommender.errors import InputError
from tests.recommender.engine.corpora import (
    build_posts,
    build_works,
    generate_libraries,
    make_rated_libraries,
    make_tagged_libraries,
)

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (" ccf ", "CCF"),
        ("CCF:", "CCF"),
        ("CCF:k=10,similarity=pearson", "CCF"),
        ("BM25_10: k = 30 , b=.50,", "BM25_10:b=0.5,k=30"),
        ("BM25_10:k1=2.0,conflate=Yes", "BM25_10:k1=2,conflate=true"),
        ("CCF:similarity=BM25,k1=1.2", "CCF:similarity=bm25"),
        ("CCF:similarity=jaccard,min_overlap=2", "CCF:similarity=jaccard,min_overlap=2"),
        ("BM25_20:neighborhood=nearest", "BM25_20"),
        ("NwCF:threshold=0.5,neighborhood=threshold", "NwCF:neighborhood=threshold,threshold=0.5"),
        ("AlsoPosted:damping=1", "AlsoPosted:damping=1"),
    ],
)
def test_a_name_holds_exactly_the_changed_parameters_and_reads_back(spec, name):
    assert parse_method(spec).name == name
    assert parse_method(name) == parse_method(spec)


def test_a_method_lists_all_of_its_parameters():
    assert parse_method("NwCF:k=5").parameters == {
        "similarity": "pearson",
        "min_overlap": 2,
        "neighborhood": "nearest",
        "k": 5,
        "ranking": "weighted",
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("SVD", "no method named “SVD”. The methods: CCF, NwCF.*AlsoPosted"),
        ("CCF:k1=2", "CCF: there is no parameter “k1”. Its parameters: similarity, min_overlap"),
        ("Popular:k=2", "Its parameters: none"),
        ("BM25_threshold:k=2", "no parameter “k”"),
        ("CCF:k=0", "k must be an integer from 1 to"),
        ("CCF:k=2.5", "k must be an integer"),
        ("BM25_10:b=nan", "b must be a number from 0 to 1, not “nan”"),
        ("AlsoPosted:damping=inf", "damping must be a number, not “inf”"),
        ("BM25_10:b=0,5", "“5” is not parameter=value"),
        ("BM25_10:conflate=maybe", "conflate must be one of true"),
        ("CCF:ranking=best", "ranking must be one of classic, weighted, tagged"),
        ("CCF:k=2,k=3", "k is given twice"),
    ],
)
def test_an_invalid_spec_is_named(spec, message):
    with pytest.raises(InputError, match=message):
        parse_method(spec)


def test_every_method_is_described_in_one_sentence_and_documented():
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    for method in list_methods():
        assert method.description.index(". " if ". " in method.description else ".") > 20
        assert method.description.endswith(".")
        for word in method.name, *method.parameters:
            assert f"`{word}`" in docs


RATED, TAGGED = (
    build_posts(make_rated_libraries(me={"a": 1, "b": 2})),
    build_posts(make_tagged_libraries(me={"a": "t", "b": ""})),
)


def test_the_defaults_are_the_papers_as_far_as_they_can_run():
    both, jaccard = build_posts(generate_libraries(0)), ["CCF_jaccard", "NwCF_jaccard"]
    assert get_default_methods(both) == (["CCF", "NwCF", "BM25_10", "BM25_20"], [])
    for (names, (note,)), expected, reason in [
        (get_default_methods(both, newcomers=True), [*jaccard, "BM25_10", "BM25_20"], "seldom"),
        (get_default_methods(TAGGED), [*jaccard, "BM25_10", "BM25_20"], "no ratings"),
        (get_default_methods(RATED), ["CCF", "NwCF"], "no tags"),
    ]:
        assert names == expected
        assert reason in note


@pytest.mark.parametrize(
    ("posts", "specs", "message"),
    [
        (TAGGED, ["NwCF"], "NwCF cannot run on this corpus: its ratings are all equal"),
        (RATED, ["BM25_10"], "it has no tags"),
        (RATED, ["CCF:ranking=tagged"], "it has no tags"),
        (RATED, ["BM25_interests:similarity=jaccard"], "it has no tags"),
        (RATED, ["CCF", "ccf:k=10"], "CCF is given twice"),
    ],
)
def test_methods_that_cannot_run_are_refused_with_the_reason(posts, specs, message):
    with pytest.raises(InputError, match=message):
        Recommender(posts, [parse_method(spec) for spec in specs])


@pytest.mark.parametrize("target", ["no_such_module:Method", "collections:Counter"])
def test_a_broken_plugin_is_named_and_leaves_the_others_working(monkeypatch, caplog, target):
    monkeypatch.setattr(
        registry, "_discover_plugins", lambda: {"Mine": EntryPoint("Mine", target, "")}
    )
    with pytest.raises(InputError, match="The plug-in Mine"):
        parse_method("Mine")
    assert [method.name for method in list_methods()] == list(registry.BUILT_IN_METHODS)
    assert "The plug-in Mine" in caplog.text


@pytest.mark.parametrize(("authors", "reason"), [([], "no posts"), (["ann"], "cite none")])
def test_works_without_posts_or_citations_get_text(authors, reason):
    names, (note,) = get_default_methods(build_works({"a": (2020, authors, [], [])}))
    assert names == ["Text"]
    assert reason in note


def test_no_two_methods_have_one_summary():
    summaries = [method.summary for method in list_methods()]
    assert len(set(summaries)) == len(summaries)


@pytest.mark.parametrize(
    "spec",
    [
        *registry.BUILT_IN_METHODS,
        "AlsoPosted:damping=0.25",
        "CCF:similarity=bm25,conflate=true,b=0.1",
    ],
)
def test_a_method_is_rebuilt_from_its_stored_parameters(spec):
    method = parse_method(spec)
    assert restore_method(method.name, spec, json.loads(json.dumps(method.parameters))) == method


def test_a_changed_default_does_not_change_a_stored_method(monkeypatch):
    stored = parse_method("BM25_10:b=0.5")
    changed = replace(parse_method("NwCF_median"), name="BM25_10")
    monkeypatch.setitem(registry.BUILT_IN_METHODS, "BM25_10", changed)
    assert restore_method(stored.name, "BM25_10:b=0.5", stored.parameters) == stored


def test_a_stored_parameter_that_is_gone_is_an_error_not_another_method():
    with pytest.raises(InputError, match=r"AlsoPosted has changed since.*no parameter “depth”"):
        restore_method("AlsoPosted", "AlsoPosted", {"damping": 0.5, "depth": 2})


@pytest.mark.parametrize(
    ("capability", "expected"),
    [
        ("needs_ratings", {"CCF", "NwCF"}),
        ("get_pretrained_model", {"Embedding"}),
    ],
)
def test_methods_state_their_capabilities(capability, expected):
    methods = registry.BUILT_IN_METHODS.values()
    assert {m.name for m in methods if getattr(m.algorithm, capability)()} == expected


def test_needs_posts_agrees_with_the_obstacle_on_a_corpus_without_posts():
    posts = build_works({"a": (2020, [], [], [])})
    for method in registry.BUILT_IN_METHODS.values():
        is_refused = method.algorithm.obstacle(posts) == "it has no posts"
        assert method.algorithm.needs_posts() == is_refused
