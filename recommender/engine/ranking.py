"""Runs methods and turns their scores into lists, by the rules that hold for every method."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from recommender.engine import DEFAULT_LIST_LENGTH, MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.engine.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    argsort_descending,
    freeze_arrays,
    select_top_k_with_ties,
)
from recommender.engine.base import Method, Query, Scores, once
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.errors import InputError
from recommender.progress import ProgressCallback, ignore_progress

type RankedLists = dict[str, RankedList]
"""One person's lists, by method name."""


class MethodError(InputError):
    """A method failed. The message names the method, so a participant must not see it."""


@dataclass(frozen=True, eq=False)
class RankedList:
    """At most `list_length` article numbers, best first, with one record of each work."""

    articles: IntArray
    scores: FloatArray
    neighbors: Sequence[tuple[str, float]] = ()
    list_length: int = DEFAULT_LIST_LENGTH
    explanations: Sequence[str] = ()

    @property
    def is_full(self) -> bool:
        return len(self.articles) == self.list_length

    def to_pairs(self) -> list[tuple[int, float]]:
        return list(zip(self.articles.tolist(), self.scores.tolist(), strict=True))


class Recommender:
    """Runs several methods on one corpus. `candidates` restricts the articles before ranking."""

    def __init__(
        self,
        posts: Posts,
        methods: Sequence[Method],
        candidates: BoolArray | None = None,
        *,
        list_length: int = DEFAULT_LIST_LENGTH,
        exclude_coauthors: bool = False,
    ):
        if not MIN_LIST_LENGTH <= list_length <= MAX_LIST_LENGTH:
            raise InputError(
                f"The list length must be from {MIN_LIST_LENGTH} to {MAX_LIST_LENGTH}, "
                f"not {list_length}."
            )
        validate_methods(posts, methods)
        self.posts, self.methods = posts, methods
        self.list_length, self.exclude_coauthors = list_length, exclude_coauthors
        self.candidates = posts.catalog.recommendable & (True if candidates is None else candidates)
        if posts.literature:  # In a corpus of posts, every id that users posted stays a candidate.
            self.candidates = _mask_duplicate_articles(posts, self.candidates)

    def with_methods(self, methods: Sequence[Method]) -> Recommender:
        return Recommender(
            self.posts,
            methods,
            self.candidates,
            list_length=self.list_length,
            exclude_coauthors=self.exclude_coauthors,
        )

    def prepare(self, progress: ProgressCallback = ignore_progress) -> None:
        _find_secondary_records(self.posts)
        for method in self.methods:
            with _wrap_errors(method):
                method.algorithm.prepare(self.posts, progress)

    def recommend(
        self, library: Library, progress: ProgressCallback = ignore_progress
    ) -> RankedLists:
        allowed = mask_unknown_articles(self.posts, library) & self.candidates
        if self.exclude_coauthors:
            coauthored = self.posts.find_coauthored_articles(library)
            labels = self.posts.duplicate_labels
            allowed &= ~np.isin(labels, labels[coauthored])
        query = Query(self.posts, library, freeze_arrays(allowed), self.list_length)
        lists = {}
        for index, method in enumerate(self.methods):
            progress(method.name, index, len(self.methods))
            lists[method.name] = _run_method(method, query)
        return lists


def validate_methods(posts: Posts, methods: Sequence[Method]) -> None:
    """Raise InputError if a method is given twice or cannot run on `posts`."""
    names = [method.name for method in methods]
    for method in methods:
        if names.count(method.name) > 1:
            raise InputError(f"{method.name} is given twice.")
        with _wrap_errors(method):
            obstacle = method.algorithm.obstacle(posts)
        if obstacle:
            raise MethodError(f"{method.name} cannot run on this corpus: {obstacle}.")


def rank_articles(query: Query, scores: Scores) -> RankedList:
    """Return the best allowed articles with finite scores, skipping further records of a work.

    Ties are broken by `scores.precedence`, then by `compute_tie_break_ranks`.
    """
    scores = _normalize_scores(scores)
    articles, posts = scores.articles, query.posts
    is_valid = query.allowed.take(articles) & np.isfinite(scores.values)
    values = np.where(is_valid, scores.values, -np.inf)
    precedence = [] if scores.precedence is None else [scores.precedence]
    for count in query.list_length, get_ranking_depth(query):
        top = select_top_k_with_ties(values, count)
        top = top[is_valid[top]]
        tie_breakers = *(p[top] for p in precedence), compute_tie_break_ranks(posts)[articles[top]]
        top = top[argsort_descending(values[top], *tie_breakers)[:count]]
        labels = posts.duplicate_labels[articles[top]]
        if len(set(labels.tolist())) == len(top):
            break
        if len(np.unique(articles[top])) < len(top):
            raise ValueError("an article is scored twice")
        top = top[np.sort(np.unique(labels, return_index=True)[1])]
    top = top[: query.list_length]
    return RankedList(articles[top], values[top], scores.neighbors, query.list_length)


def get_ranking_depth(query: Query) -> int:
    """Return how many allowed articles always fill a list, whichever of them are duplicates."""
    return query.list_length + len(_find_secondary_records(query.posts))


def unify_duplicates(
    posts: Posts, lists: RankedLists, fixed_articles: Iterable[int] = ()
) -> RankedLists:
    """Return `lists` with the same record of a work in every list that contains the work.

    That record is the one in `fixed_articles`, or else the most posted one in `lists`.
    """
    pool = {article for ranked in lists.values() for article in ranked.articles.tolist()}
    by_priority = [*fixed_articles, *sorted(pool, key=lambda a: (-posts.popularity[a], a))]
    labels = posts.duplicate_labels
    records = {labels[article]: article for article in reversed(by_priority)}
    return {
        name: replace(ranked, articles=np.array([records[labels[a]] for a in ranked.articles], int))
        for name, ranked in lists.items()
    }


def get_known_work_ids(posts: Posts, library: Library) -> IntArray:
    """Return the work ids of the library's articles and of its excluded articles."""
    excluded = np.asarray(library.excluded_articles, np.intp)
    return posts.work_ids.take(np.concatenate([library.articles, excluded]))


def mask_unknown_articles(posts: Posts, library: Library) -> BoolArray:
    """Return, for each article, True if `library` neither contains nor excludes its work."""
    is_unknown = np.ones(len(posts.articles), bool)
    labels, secondary = posts.duplicate_labels, _find_secondary_records(posts)
    is_unknown.put(labels.take(get_known_work_ids(posts, library)), False)
    is_unknown[secondary] = is_unknown[labels[secondary]]
    return is_unknown


@once
def compute_tie_break_ranks(posts: Posts) -> IntArray:
    """Return each article's rank in a pseudo-random order that depends only on the ids."""
    ids = map(str.encode, posts.articles)
    hashes = np.fromiter(map(zlib.crc32, ids), np.uint64, len(posts.articles))
    # CRC is linear, so similar ids have similar values. Multiply and shift to mix the bits.
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        hashes *= multiplier
        hashes ^= hashes >> 32
    ranks = np.empty(len(hashes), np.int32)
    ranks[np.argsort(hashes, kind="stable")] = np.arange(len(hashes))
    return ranks


def _run_method(method: Method, query: Query) -> RankedList:
    with _wrap_errors(method):
        scores = method.algorithm.score(query)
    try:
        ranked = rank_articles(query, scores)
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        raise MethodError(f"{method.name} gave scores that cannot be ranked: {error}") from error
    with _wrap_errors(method):
        explanations = method.algorithm.explain(query, freeze_arrays(ranked.articles))
        if isinstance(explanations, str) or len(explanations) != len(ranked.articles):
            raise ValueError("explain() must return one string for each article")
        return replace(ranked, explanations=tuple(map(str.strip, explanations)))


@contextmanager
def _wrap_errors(method: Method) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise MethodError(f"{method.name} failed: {cause}") from error


def _normalize_scores(scores: Scores) -> Scores:
    """Validate what an algorithm returned, and convert its fields to their declared types."""
    if not isinstance(scores, Scores):
        raise TypeError(f"it returned {type(scores).__name__}, not Scores")
    articles, values = np.asarray(scores.articles), np.asarray(scores.values, float)
    precedence = None if scores.precedence is None else np.asarray(scores.precedence)
    if articles.ndim != 1 or values.shape != articles.shape:
        raise ValueError("there must be one value for each article")
    if precedence is not None and precedence.shape != articles.shape:
        raise ValueError("there must be one precedence for each article")
    if len(articles) and (articles.dtype.kind not in "iu" or articles.min() < 0):
        raise ValueError("articles must be non-negative integers")
    neighbors = [(str(user), float(similarity)) for user, similarity in scores.neighbors]
    if not math.isfinite(sum(similarity for _, similarity in neighbors)):
        raise ValueError("a neighbor's similarity is not finite")
    return Scores(articles.astype(np.intp, copy=False), values, precedence, neighbors)


def _mask_duplicate_articles(posts: Posts, candidates: BoolArray) -> BoolArray:
    """Return `candidates` with only the most posted candidate of each work id."""
    secondary = _find_secondary_records(posts)
    records = np.union1d(secondary, posts.work_ids[secondary])
    records = records[candidates[records]]
    records = records[np.argsort(-posts.popularity[records], kind="stable")]
    mask = candidates.copy()
    mask[np.delete(records, np.unique(posts.work_ids[records], return_index=True)[1])] = False
    return mask


@once
def _find_secondary_records(posts: Posts) -> IntArray:
    """Return the articles that are a duplicate of an article with a lower number."""
    return (posts.duplicate_labels != np.arange(len(posts.articles))).nonzero()[0]
