"""Ranking metrics, shared by the offline evaluation and a study's analysis.

Arrays have a row for each list and a column for each rank. A short list is padded with zeros.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from recommender.engine.arrays import FloatArray, divide_or_zero

type Discount = Callable[[FloatArray], FloatArray]


def compute_trec_discount(rank: FloatArray) -> FloatArray:
    """Return log2(rank + 1), as in trec_eval."""
    return np.log2(rank + 1)


def compute_paper_discount(rank: FloatArray) -> FloatArray:
    """Return log2(max(rank, 2)), which is equal for the first two ranks."""
    return np.log2(np.maximum(rank, 2))


def compute_dcg(gains: ArrayLike, k: int, discount: Discount = compute_trec_discount) -> FloatArray:
    top, ranks = _truncate_lists(gains, k)
    return (top / discount(ranks)).sum(axis=1)


def compute_ndcg(
    gains: ArrayLike, pool: ArrayLike, k: int, discount: Discount = compute_trec_discount
) -> FloatArray:
    """Return DCG over the DCG of the best `k` gains in each row of `pool`, or 0 if that is 0."""
    ideal = -np.sort(-np.asarray(pool, float), axis=1)
    return divide_or_zero(compute_dcg(gains, k, discount), compute_dcg(ideal, k, discount))


def compute_precision(hits: ArrayLike, k: int) -> FloatArray:
    """Return the hits in the top `k` over `k`, also for a short list."""
    return _truncate_lists(hits, k)[0].sum(axis=1) / k


def compute_average_precision(hits: ArrayLike, relevant_counts: ArrayLike, k: int) -> FloatArray:
    """Return the sum of the precision at each hit in the top `k`, over `relevant_counts`."""
    top, ranks = _truncate_lists(hits, k)
    totals = (top * top.cumsum(axis=1) / ranks).sum(axis=1)
    return divide_or_zero(totals, np.asarray(relevant_counts))


def compute_reciprocal_rank(hits: ArrayLike, k: int) -> FloatArray:
    """Return 1 over the rank of the first hit, or 0 without a hit in the top `k`."""
    top, ranks = _truncate_lists(hits, k)
    return (top / ranks).max(axis=1, initial=0)


def _truncate_lists(lists: ArrayLike, k: int) -> tuple[FloatArray, FloatArray]:
    """Return the first `k` columns, and their ranks."""
    top = np.asarray(lists, float)[:, :k]
    return top, np.arange(1.0, top.shape[1] + 1)
