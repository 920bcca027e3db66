"""Compute the metrics of all subjects' lists at once."""

import numpy as np
import pandas as pd

from recommender.engine.arrays import FloatArray
from recommender.engine.evaluation.metrics import (
    compute_ndcg,
    compute_paper_discount,
    compute_precision,
)
from survey.analysis.definitions import PRECISION_LEVELS, SCALE_PREFIX, get_precision_cutoffs


def compute_metrics(
    ranked: pd.DataFrame, subjects: list[str], methods: list[str], list_length: int
) -> pd.DataFrame:
    """Return a row for each subject and method. `ranked` has a row for each rated list entry."""
    index = pd.MultiIndex.from_product([subjects, methods], names=["subject", "method"])
    row_indexes = index.get_indexer(pd.MultiIndex.from_frame(ranked[["subject", "method"]]))

    def pivot_by_rank(column: str) -> FloatArray:
        """Return a lists x ranks matrix, with NaN past the end of a list."""
        matrix = np.full((len(index), list_length), np.nan)
        matrix[row_indexes, ranked["rank"].to_numpy(int) - 1] = ranked[column]
        return matrix

    novelty, gains = pivot_by_rank("novelty"), np.nan_to_num(pivot_by_rank("relevance"))
    ideal_gains = np.repeat(_get_ideal_gains(ranked, subjects, list_length), len(methods), axis=0)
    scales = [column for column in ranked.columns if column.startswith(SCALE_PREFIX)]
    columns = {
        "ndcg": compute_ndcg(gains, gains, list_length, compute_paper_discount),
        "novelty": _compute_row_means(novelty),
        **{
            f"precision_{level}_at_{k}": compute_precision(gains >= min_gain, k)
            for level, min_gain in PRECISION_LEVELS.items()
            for k in get_precision_cutoffs(list_length)
        },
        "ndcg_pooled": compute_ndcg(gains, ideal_gains, list_length),
        "novelty_relevant": _compute_row_means(np.where(gains >= 1, novelty, np.nan)),
        # A reply about a whole list is repeated in each of its rows, so its mean is that reply.
        **{name: _compute_row_means(pivot_by_rank(name)) for name in scales},
    }
    return pd.DataFrame(columns, index=index)


def _get_ideal_gains(ranked: pd.DataFrame, subjects: list[str], list_length: int) -> FloatArray:
    """Return the `list_length` highest relevance values of each subject's pool."""
    pool = ranked.drop_duplicates(["subject", "article"]).sort_values("relevance", ascending=False)
    best = pool.groupby("subject").head(list_length)
    gains = np.zeros((len(subjects), list_length))
    row_indexes = pd.Index(subjects).get_indexer(best["subject"])
    gains[row_indexes, best.groupby("subject").cumcount()] = best["relevance"]
    return gains


def _compute_row_means(matrix: FloatArray) -> FloatArray:
    """Skip NaN. A row without values has the mean NaN, not 0."""
    return pd.DataFrame(matrix).mean(axis=1).to_numpy()
