"""Looks up methods by name, among the built-in ones and the installed plug-ins."""

import logging
from collections.abc import Collection, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from recommender.engine.algorithms.baselines import Popular, Random
from recommender.engine.algorithms.embedding import DEFAULT_MODEL, FULL_PRECISION_MODEL, Embedding
from recommender.engine.algorithms.hybrid import Hybrid
from recommender.engine.algorithms.tfidf import TextProfile
from recommender.engine.algorithms.user_knn import (
    BM25,
    Classic,
    InterestKNN,
    Jaccard,
    Median,
    Nearest,
    Pearson,
    Tagged,
    Threshold,
    UserKNN,
    Weighted,
)
from recommender.engine.base import Algorithm, Method
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import (
    ParameterValue,
    apply_overrides,
    format_value,
    get_parameters,
)
from recommender.errors import InputError

logger = logging.getLogger(__name__)

PLUGIN_GROUP = "citestudy.methods"

BUILT_IN_METHODS = {
    method.name: method
    for method in [
        Method(
            "CCF",
            UserKNN(Pearson(), Nearest(10), Classic()),
            "Classic collaborative filtering: the favorites of people who rate alike.",
        ),
        Method(
            "NwCF",
            UserKNN(Pearson(), Nearest(10), Weighted()),
            "As CCF, but preferring articles that several of those people have.",
        ),
        Method(
            "BM25_10",
            UserKNN(BM25(), Nearest(10), Weighted()),
            "As NwCF, but from the 10 people with the most similar tags.",
        ),
        Method(
            "BM25_20",
            UserKNN(BM25(), Nearest(20), Weighted()),
            "As BM25_10, with twice as many people.",
        ),
        Method(
            "CCF_jaccard",
            UserKNN(Jaccard(), Nearest(10), Classic()),
            "As CCF, without ratings: people are alike if they have the same articles.",
            is_variant=True,
        ),
        Method(
            "NwCF_jaccard",
            UserKNN(Jaccard(), Nearest(10), Weighted()),
            "As NwCF, without ratings: it has the neighbors of CCF_jaccard.",
            is_variant=True,
        ),
        Method(
            "BM25_threshold",
            UserKNN(BM25(), Threshold(), Weighted()),
            "As BM25_10, with everyone who is nearly as close as the closest.",
            is_variant=True,
        ),
        Method(
            "NwCF_median",
            UserKNN(Jaccard(), Median(), Weighted()),
            "CiteULike's own rule: all who share at least the median number of articles.",
            is_variant=True,
        ),
        Method(
            "BM25_tags",
            UserKNN(BM25(), Nearest(10), Tagged()),
            "As BM25_10, but boosting articles whose own tags match the library's.",
            is_variant=True,
        ),
        Method(
            "BM25_interests",
            InterestKNN(BM25(), Nearest(10), Weighted()),
            "A list by BM25_10 for each of the library's main interests, interleaved.",
            is_variant=True,
        ),
        Method("Random", Random()),
        Method("Popular", Popular()),
        Method("Hybrid", Hybrid()),
        Method("Text", TextProfile()),
        Method("Embedding", Embedding(), legacy_parameters={"max_entries": 200}),
    ]
}


def parse_method(spec: str) -> Method:
    """Parse `NAME` or `NAME:parameter=value,…`.

    The method's name includes the parameters that differ from their defaults.
    """
    name, _, overrides_text = spec.partition(":")
    default = _get_method(name.strip())
    try:
        overrides = _parse_overrides(overrides_text)
        algorithm = _configure_algorithm(default.algorithm, overrides)
    except InputError as error:
        raise InputError(f"{default.name}: {error}") from error
    changes = ",".join(
        f"{parameter}={format_value(value)}"
        for parameter, value in get_parameters(algorithm).items()
        if parameter in overrides and not _is_redundant(default.algorithm, overrides, parameter)
    )
    return Method(f"{default.name}:{changes}", algorithm) if changes else default


def restore_method(name: str, spec: str, parameters: Mapping[str, ParameterValue]) -> Method:
    """Rebuild a method from a study's stored `parameters`, which override today's defaults."""
    default = _get_method(spec.partition(":")[0].strip())
    stored = {**default.legacy_parameters, **parameters}
    overrides = {parameter: format_value(value) for parameter, value in stored.items()}
    try:
        return Method(name, _configure_algorithm(default.algorithm, overrides))
    except InputError as error:
        raise InputError(f"{name} has changed since the study was checked: {error}") from error


def list_methods() -> list[Method]:
    """Return all methods. A plug-in that fails to load is logged and left out."""
    methods = list(BUILT_IN_METHODS.values())
    for entry_point in _discover_plugins().values():
        try:
            methods.append(_load_plugin(entry_point))
        except InputError as error:
            logger.warning("%s", error)
    return methods


def get_default_methods(posts: Posts, newcomers: bool = False) -> tuple[list[str], list[str]]:
    """Return the names of the default methods, and a note on each difference from the paper's."""
    if not posts.has_posts:
        return ["Text"], ["The corpus has no posts, so Text replaces the paper's methods."]
    if posts.literature and not posts.literature.has_references:
        return ["Text"], [
            "The works cite none of each other, so Text replaces the paper's methods."
        ]
    names, notes = ["CCF", "NwCF"], []
    if newcomers or not posts.has_ratings:
        names = ["CCF_jaccard", "NwCF_jaccard"]
        reason = "Outside libraries seldom have" if posts.has_ratings else "The corpus has no"
        notes.append(f"{reason} ratings, so CCF_jaccard and NwCF_jaccard replace CCF and NwCF.")
    if posts.has_tags:
        names += ["BM25_10", "BM25_20"]
    else:
        notes.append("The corpus has no tags, so BM25_10 and BM25_20 are left out.")
    return names, notes


def validate_model(method: Method, allowed_models: Collection[str]) -> None:
    """Raise InputError if `method` uses a model that is neither the default nor allowed.

    Loading a model downloads and runs it, so the admin offers only the operator's.
    """
    models = [DEFAULT_MODEL, FULL_PRECISION_MODEL, *allowed_models]
    if (model := method.algorithm.get_pretrained_model()) and model not in models:
        raise InputError(
            f"This site does not allow the model {model}. Its operator can add it to "
            f"CITESTUDY_MODELS. It allows: {', '.join(models)}."
        )


def _configure_algorithm(default: Algorithm, overrides: dict[str, str]) -> Algorithm:
    algorithm = apply_overrides(default, overrides)
    parameters = get_parameters(algorithm)
    if unknown := [name for name in overrides if name not in parameters]:
        known = ", ".join(parameters) or "none"
        raise InputError(f"there is no parameter “{unknown[0]}”. Its parameters: {known}.")
    return algorithm


def _is_redundant(default: Algorithm, overrides: dict[str, str], parameter: str) -> bool:
    """Return True if the other overrides give the same parameters without `parameter`."""
    others = {name: text for name, text in overrides.items() if name != parameter}
    reduced, complete = apply_overrides(default, others), apply_overrides(default, overrides)
    return get_parameters(reduced) == get_parameters(complete)


def _parse_overrides(text: str) -> dict[str, str]:
    overrides: dict[str, str] = {}
    for pair in filter(None, map(str.strip, text.split(","))):
        name, separator, value = map(str.strip, pair.partition("="))
        if not separator:
            raise InputError(f"“{pair}” is not parameter=value. Write it as in k=30,b=0.5.")
        if name in overrides:
            raise InputError(f"{name} is given twice.")
        overrides[name] = value
    return overrides


def _get_method(name: str) -> Method:
    """Return the method with its default parameters. `name` is case-insensitive."""
    for method in BUILT_IN_METHODS.values():
        if method.name.lower() == name.lower():
            return method
    for entry_point in _discover_plugins().values():
        if entry_point.name.lower() == name.lower():
            return _load_plugin(entry_point)
    known = ", ".join([*BUILT_IN_METHODS, *_discover_plugins()])
    raise InputError(f"There is no method named “{name}”. The methods: {known}.")


@cache
def _discover_plugins() -> dict[str, EntryPoint]:
    reserved = {name.lower() for name in BUILT_IN_METHODS}
    plugins = sorted(entry_points(group=PLUGIN_GROUP), key=lambda plugin: plugin.name)
    return {plugin.name: plugin for plugin in plugins if plugin.name.lower() not in reserved}


def _load_plugin(entry_point: EntryPoint) -> Method:
    try:
        algorithm = entry_point.load()()
    except Exception as error:
        raise InputError(f"The plug-in {entry_point.name} does not load: {error!r}") from error
    if not isinstance(algorithm, Algorithm):
        raise InputError(f"The plug-in {entry_point.name} is not a subclass of Algorithm.")
    return Method(entry_point.name, algorithm)
