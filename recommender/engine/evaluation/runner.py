"""Measures how well each method finds the articles that a split hides."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from recommender.engine.arrays import FloatArray, IntArray
from recommender.engine.base import Method
from recommender.engine.evaluation import metrics
from recommender.engine.evaluation.splits import Split
from recommender.engine.ranking import Recommender, validate_methods
from recommender.progress import ProgressCallback, ignore_progress

CUTOFF = 10
MIN_RELIABLE_USERS = 30
POOLED_TAGS_WARNING = (
    "The tags of this corpus were pooled over all users before publication. An article keeps "
    "the tags of its hidden posts, which may inflate the scores marked “pooled tags”."
)


class Accuracy(NamedTuple):
    """Means over the tested users, where an empty list scores 0."""

    method: str
    users: int
    precision_at_10: float
    ndcg_at_10: float
    map_at_10: float
    mrr: float
    coverage: float
    """The share of the users with a full list."""
    article_coverage: float
    """The share of the visible articles that are in any list."""
    seconds: float
    note: str = ""
    ndcg_low: float | None = None
    """With `ndcg_high`, the 95% t interval of `ndcg_at_10` over users. None for one user."""
    ndcg_high: float | None = None


def evaluate_methods(
    split: Split, methods: Sequence[Method], progress: ProgressCallback = ignore_progress
) -> list[Accuracy]:
    validate_methods(split.visible, methods)  # Fail before any method has run.
    return [_evaluate_method(method, split, progress) for method in methods]


def format_sample_warning(user_count: int) -> str:
    """Return the warning for an evaluation of fewer than `MIN_RELIABLE_USERS` users."""
    users = "1 user was" if user_count == 1 else f"{user_count} users were"
    return (
        f"Only {users} tested, which is too few to compare methods. An evaluation needs about "
        f"{MIN_RELIABLE_USERS}: use a larger corpus or, on works, another split year."
    )


def _evaluate_method(method: Method, split: Split, progress: ProgressCallback) -> Accuracy:
    start = time.perf_counter()
    lists = _compute_lists(method, split, progress)
    seconds = time.perf_counter() - start
    ids = split.visible.articles[lists]
    hits = (lists >= 0) & [np.isin(*pair) for pair in zip(ids, split.hidden, strict=True)]
    ideal = np.arange(CUTOFF) < [[len(hidden)] for hidden in split.hidden]
    ndcg = metrics.compute_ndcg(hits, ideal, CUTOFF)
    ndcg_low, ndcg_high = _compute_interval(ndcg) if len(ndcg) > 1 else (None, None)
    return Accuracy(
        method=method.name,
        users=len(lists),
        precision_at_10=float(metrics.compute_precision(hits, CUTOFF).mean()),
        ndcg_at_10=float(ndcg.mean()),
        map_at_10=float(metrics.compute_average_precision(hits, ideal.sum(axis=1), CUTOFF).mean()),
        mrr=float(metrics.compute_reciprocal_rank(hits, CUTOFF).mean()),
        coverage=float((lists >= 0).all(axis=1).mean()),
        article_coverage=len(np.unique(lists[lists >= 0])) / len(split.visible.articles),
        seconds=seconds,
        ndcg_low=ndcg_low,
        ndcg_high=ndcg_high,
    )


def _compute_interval(values: FloatArray) -> tuple[float, float]:
    """Return the 95% t interval of the mean, clipped to [0, 1]."""
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return max(float(values.mean() - margin), 0.0), min(float(values.mean() + margin), 1.0)


def _compute_lists(method: Method, split: Split, progress: ProgressCallback) -> IntArray:
    """Return a row of article numbers for each tested user, padded with -1."""
    posts = replace(split.visible)  # A copy has empty caches, so each method is timed in full.
    recommender = Recommender(posts, [method], list_length=CUTOFF)
    recommender.prepare(progress)
    lists = np.full((len(split.users), CUTOFF), -1)
    for row, user in enumerate(split.users):
        if row % 100 == 0:
            progress(f"Evaluating {method.name}", row, len(lists))
        articles = recommender.recommend(posts.get_library(user))[method.name].articles
        lists[row, : len(articles)] = articles
    return lists
