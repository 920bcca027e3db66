"""The interface that built-in algorithms and plug-ins implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, Self, cast

import numpy as np

from recommender.engine import DEFAULT_LIST_LENGTH
from recommender.engine.arrays import BoolArray, FloatArray, IntArray, freeze_arrays
from recommender.engine.data.catalog import Catalog
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import ParameterValue, format_value, get_parameters
from recommender.progress import ProgressCallback

_MISSING = object()


@dataclass(frozen=True, eq=False)
class Query:
    """A request for one person's list."""

    posts: Posts
    library: Library
    allowed: BoolArray
    """For each article, whether it may be recommended. The ranking enforces this."""
    list_length: int = DEFAULT_LIST_LENGTH
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def catalog(self) -> Catalog:
        return self.posts.catalog


@dataclass(frozen=True, eq=False)
class Scores:
    """Distinct article numbers in any order, and their values. Higher is better."""

    articles: IntArray
    values: FloatArray
    precedence: IntArray | None = None
    """Among articles with equal values, the lower precedence ranks first."""
    neighbors: Sequence[tuple[str, float]] = ()
    """The users that the scores derive from, with their similarity. Researchers see them."""


class Algorithm(ABC):
    """Subclass this as a frozen dataclass. Its fields are the method's parameters."""

    @abstractmethod
    def score(self, query: Query) -> Scores:
        """Score any of the corpus's articles for `query.library`."""

    def explain(self, query: Query, articles: IntArray) -> Sequence[str]:
        """Return a text for each of the list's `articles`, which participants will read."""
        return [""] * len(articles)

    def obstacle(self, posts: Posts) -> str:
        """Return the reason why this method cannot run on `posts`, or "" if it can."""
        return ""

    def prepare(self, posts: Posts, progress: ProgressCallback) -> None:  # noqa: B027
        """Precompute what the first call of `score` would otherwise compute."""

    def pinned(self) -> Self:
        """Return a copy whose parameters fix external state, such as a model's revision."""
        return self

    def needs_matches(self) -> bool:
        """Return True if a library must contain articles of the corpus, not only text."""
        return True

    def needs_posts(self) -> bool:
        """Return True if the corpus must have posts."""
        return self.needs_matches()

    def needs_ratings(self) -> bool:
        """Return True if a library whose ratings are all equal gets an empty list."""
        return False

    def uses_tags(self) -> bool:
        """Return True if tags affect the scores, so that pooled tags may bias an evaluation."""
        return False

    def get_pretrained_model(self) -> str:
        """Return the model that the parameters select, if the site's operator must allow it."""
        return ""

    def get_weights(self, posts: Posts) -> Mapping[str, float]:
        """Return the fitted weights that a report of the method on `posts` should state."""
        return {}

    def get_unused_parameters(self, posts: Posts) -> set[str]:
        """Return the names of the parameters that have no effect on `posts`."""
        return set()

    def describe(self) -> str:
        """Return one sentence for the admin and the report."""
        return " ".join((self.__doc__ or "").strip().partition("\n\n")[0].split())


@dataclass(frozen=True)
class Method:
    """A named algorithm."""

    name: str
    algorithm: Algorithm
    short_description: str = field(default="", compare=False)
    is_variant: bool = field(default=False, compare=False)
    """Whether it is a minor variant of the paper's methods, which forms list separately."""
    legacy_parameters: Mapping[str, ParameterValue] = field(default_factory=dict, compare=False)
    """The values of parameters for studies that were stored before those parameters existed."""

    @property
    def parameters(self) -> dict[str, ParameterValue]:
        return get_parameters(self.algorithm)

    @property
    def formatted_parameters(self) -> str:
        pairs = (f"{name}={format_value(value)}" for name, value in self.parameters.items())
        return ", ".join(pairs) or "none"

    @property
    def description(self) -> str:
        return self.algorithm.describe()

    @property
    def summary(self) -> str:
        """The text that a researcher chooses a method by."""
        return self.short_description or self.description

    def pinned(self) -> Method:
        return replace(self, algorithm=self.algorithm.pinned())


def warm_caches(algorithm: Algorithm, posts: Posts) -> None:
    """Score the library with most articles, which calls every `@once` function of `algorithm`."""
    library = posts.get_library(posts.users[np.diff(posts.ratings.indptr).argmax()])
    algorithm.score(Query(posts, library, np.ones(len(posts.articles), bool)))


def once[F: Callable[..., Any]](function: F) -> F:
    """Cache the result of `function` on its first argument, a `Posts` or a `Query`.

    Further arguments must be hashable. Arrays in the result become read-only.
    """

    @wraps(function)
    def wrapper(owner: Posts | Query, *arguments: Hashable) -> Any:
        key = function, arguments
        if (result := owner.cache.get(key, _MISSING)) is _MISSING:
            result = owner.cache[key] = freeze_arrays(function(owner, *arguments))
        return result

    return cast(F, wrapper)
