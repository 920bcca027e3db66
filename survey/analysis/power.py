"""Sample size and detectable effect of a paired t test."""

from bisect import bisect_left
from math import sqrt

from scipy.optimize import brentq
from scipy.stats import nct, t

from survey.analysis.definitions import MAX_EXACT_SUBJECTS
from survey.analysis.inference import get_min_p

MAX_SAMPLE_SIZE = 10_000_000


def compute_power(effect: float, subject_count: int, alpha: float) -> float:
    """Return the probability that a two-sided test detects a true `effect` (d_z)."""
    df, noncentrality = subject_count - 1, effect * sqrt(subject_count)
    critical = t.isf(alpha / 2, df)
    # The lower tail is mirrored, because nct.cdf can return NaN.
    return float(nct.sf(critical, df, noncentrality) + nct.sf(critical, df, -noncentrality))


def get_min_sample_size(alpha: float) -> int:
    """Return the smallest n at which the sign-flip test can reach `alpha`."""
    sizes = range(2, MAX_EXACT_SUBJECTS + 1)
    return next((n for n in sizes if get_min_p(n) <= alpha), MAX_EXACT_SUBJECTS + 1)


def compute_sample_size(effect: float, alpha: float, power: float) -> int:
    sizes = range(get_min_sample_size(alpha), MAX_SAMPLE_SIZE)
    return sizes[bisect_left(sizes, power, key=lambda n: compute_power(effect, n, alpha))]


def compute_equivalence_sample_size(margin: float, alpha: float, power: float) -> int:
    """Return the n that shows equivalence of equal methods. `margin` is in standard deviations."""

    def compute_equivalence_power(n: int) -> float:
        # Both one-sided tests must reject. This lower bound is tight at any useful power.
        return float(2 * nct.sf(t.isf(alpha, n - 1), n - 1, margin * sqrt(n)) - 1)

    sizes = range(2, MAX_SAMPLE_SIZE)
    return sizes[bisect_left(sizes, power, key=compute_equivalence_power)]


def compute_detectable_effect(subject_count: int, alpha: float, power: float) -> float | None:
    """Return the smallest d_z detected with `power`, or None if `alpha` is unreachable."""
    if subject_count < get_min_sample_size(alpha):
        return None
    return float(brentq(lambda effect: compute_power(effect, subject_count, alpha) - power, 0, 10))
