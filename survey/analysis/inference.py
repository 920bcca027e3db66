"""Confidence intervals and paired tests. Every frame and array has one row per subject."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from recommender.engine.arrays import BoolArray, FloatArray
from survey.analysis.definitions import ALPHA, MAX_EXACT_SUBJECTS, PERMUTATION_COUNT

SEED = 2009
DECIMALS = 9
"""Differences are rounded to this precision, so that floating-point error changes no p-value."""
MIN_REPORTED_P = 1e-15
"""A smaller p-value would be exported as 0."""


def summarize_columns(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each column's n, mean, standard deviation and t interval."""
    n, mean = scores.count(), scores.mean()
    # A constant column has a standard deviation of exactly 0, despite floating-point error.
    sd = scores.std().mask((n > 1) & (scores.max() == scores.min()), 0)
    half_width = stdtrit(n - 1.0, 1 - ALPHA / 2) * sd / np.sqrt(n)
    return pd.DataFrame(
        {"n": n, "mean": mean, "sd": sd, "ci_low": mean - half_width, "ci_high": mean + half_width}
    )


def compare_pairs(
    scores: pd.DataFrame, focal_method: str = "", margin: float | None = None
) -> pd.DataFrame:
    """Compare every pair of columns (methods), as `method_a` minus `method_b`.

    The planned pairs are those with `focal_method`, or all if it is empty. Only they are
    corrected for multiplicity, and tested for equivalence within `margin`.
    """
    pairs = pd.DataFrame(combinations(scores.columns, 2), columns=["method_a", "method_b"])
    first, second = (scores[pairs[side]].to_numpy() for side in pairs)
    differences = pd.DataFrame(first - second).round(DECIMALS)
    summary = summarize_columns(differences)
    p = run_sign_flip_test(differences.to_numpy())
    is_planned = (pairs == focal_method).any(axis=1) | (not focal_method)
    p_equivalence = np.full(len(pairs), np.nan)
    if margin:
        p_equivalence = np.where(is_planned, run_equivalence_test(summary, margin), np.nan)
    return pairs.assign(
        n=summary["n"],
        difference=summary["mean"],
        ci_low=summary["ci_low"],
        ci_high=summary["ci_high"],
        d_z=summary["mean"] / summary["sd"].replace(0, np.nan),
        wins=(differences > 0).sum(),
        ties=(differences == 0).sum(),
        losses=(differences < 0).sum(),
        p=p,
        p_holm=apply_holm_correction(np.where(is_planned, p, np.nan)),
        planned=is_planned,
        p_equivalence=p_equivalence,
        p_equivalence_holm=apply_holm_correction(p_equivalence),
    )


def run_equivalence_test(summary: pd.DataFrame, margin: float) -> FloatArray:
    """Return the larger p-value of the two one-sided t tests against -`margin` and `margin`.

    `summary` is `summarize_columns` of the differences. Where they have no variance, t is
    undefined, and the p-value is that of the one-sided sign-flip test.
    """
    n, distance = summary["n"], (margin - summary["mean"].abs()).round(DECIMALS)
    has_variance = summary["sd"] > 0
    p = stdtr(n - 1.0, -distance * np.sqrt(n) / summary["sd"].where(has_variance))
    sign_flip_p = (n.map(get_min_p) / 2).where(distance > 0, 1.0).where(n > 0)
    return np.where(has_variance, p, sign_flip_p).clip(min=MIN_REPORTED_P)


def run_sign_flip_test(differences: FloatArray) -> FloatArray:
    """Return each column's two-sided permutation p-value, skipping NaN."""
    # Integers sum exactly, in whichever order the platform multiplies matrices.
    units = np.rint(differences * 10**DECIMALS)
    is_present = ~np.isnan(units)
    n = is_present.sum(axis=0)
    p = np.full(len(n), np.nan)
    for column in np.flatnonzero((n > 0) & (n <= MAX_EXACT_SUBJECTS)):
        p[column] = _compute_exact_p(units[is_present[:, column], column])
    if (is_sampled := n > MAX_EXACT_SUBJECTS).any():
        p[is_sampled] = _compute_sampled_p(np.nan_to_num(units[:, is_sampled]))
    return p


def _compute_exact_p(units: FloatArray) -> float:
    sums = np.zeros(1)
    for unit in units:
        sums = np.concatenate([sums + unit, sums - unit])
    return float(_is_as_extreme(sums, units).mean())


def _compute_sampled_p(units: FloatArray) -> FloatArray:
    rng = np.random.default_rng(SEED)
    flips = rng.integers(2, size=(PERMUTATION_COUNT, len(units)), dtype=bool)
    total = units.sum(axis=0)
    # Batches limit memory: the product converts `flips` to floats.
    sums = np.vstack([total - 2 * (batch @ units) for batch in np.array_split(flips, 40)])
    return (_is_as_extreme(sums, units).sum(axis=0) + 1) / (PERMUTATION_COUNT + 1)


def _is_as_extreme(sums: FloatArray, units: FloatArray) -> BoolArray:
    # Rounding moved each difference by up to half a unit; 1/3 + 1/3 must still tie with 2/3.
    return np.abs(sums) >= np.abs(units.sum(axis=0)) - np.count_nonzero(units, axis=0)


def apply_holm_correction(p: FloatArray) -> FloatArray:
    """Return Holm's step-down adjusted p-values. NaN is not part of the family."""
    order = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    corrected = p.copy()
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


def get_min_p(subject_count: int) -> float:
    """Return the sign-flip test's p-value when every subject favors the same method."""
    if subject_count <= MAX_EXACT_SUBJECTS:
        return 2.0 ** (1 - subject_count)
    return 1 / (PERMUTATION_COUNT + 1)
