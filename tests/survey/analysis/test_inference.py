from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from survey.analysis.inference import (
    apply_holm_correction,
    compare_pairs,
    run_sign_flip_test,
    summarize_columns,
)


def compare_scores(first, second):
    return compare_pairs(pd.DataFrame({"A": first, "B": second}, dtype=float)).iloc[0]


def enumerate_p(differences):
    flips = product([1, -1], repeat=len(differences))
    sums = [sum(s * d for s, d in zip(signs, differences, strict=True)) for signs in flips]
    return sum(abs(total) >= abs(sum(differences)) for total in sums) / len(sums)


SCORES = st.fractions(0, 2, max_denominator=10)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=9))
@example([(Fraction(1, 3), 0), (Fraction(1, 3), 0), (0, Fraction(2, 3)), (0, 1)])
@example([(Fraction(3, 10), Fraction(2, 10)), (0, Fraction(1, 10)), (Fraction(1, 2), 0)])
def test_exact_p_values_equal_enumeration_in_exact_fractions(scores):
    assert compare_scores(*zip(*scores, strict=True))["p"] == enumerate_p(
        [a - b for a, b in scores]
    )


def test_16_subjects_are_still_enumerated_and_17_are_sampled():
    assert compare_scores([1] * 16, [0] * 16)["p"] == 2 / 2**16
    assert compare_scores([1] * 40, [0] * 40)["p"] == 1 / 10_000
    assert compare_scores([1] * 17, [0] * 17)["p"] * 10_000 in {1, 2, 3}


def test_a_sampled_p_is_repeatable_and_close_to_the_exact_one():
    differences = np.array([[1.0]] * 20 + [[-1.0]] * 10)
    assert run_sign_flip_test(differences) == run_sign_flip_test(differences)
    assert run_sign_flip_test(differences)[0] == pytest.approx(
        stats.binomtest(20, 30).pvalue, abs=0.01
    )


def test_the_interval_and_the_effect_size_agree_with_scipy():
    first, second = np.random.default_rng(1).random((2, 12))
    actual, expected = compare_scores(first, second), stats.ttest_rel(first, second)
    assert [actual["ci_low"], actual["ci_high"]] == pytest.approx(expected.confidence_interval())
    assert actual["d_z"] == pytest.approx(expected.statistic / 12**0.5)


def test_float_noise_is_a_tie():
    assert compare_scores([0.1 + 0.2, 1, 0], [0.3, 0, 1])[["wins", "ties", "losses"]].tolist() == [
        1,
        1,
        1,
    ]


def test_a_pair_leaves_out_only_the_subjects_that_it_lacks():
    scores = pd.DataFrame({"A": [1, 1, 1], "B": [0, np.nan, 0], "C": [0, 0, 0], "D": np.nan})
    pairs = compare_pairs(scores).set_index(["method_a", "method_b"])
    assert pairs.loc["A", ["n", "p", "p_holm"]].fillna(-1).to_numpy().tolist() == [
        [2, 0.5, 1],
        [3, 0.25, 0.75],
        [0, -1, -1],
    ]


def test_one_subject_has_a_difference_but_no_interval():
    result = compare_scores([0.9], [0.4])
    assert result[["difference", "p", "p_holm"]].tolist() == [0.5, 1, 1]
    assert result[["ci_low", "ci_high", "d_z"]].isna().all()


@pytest.mark.parametrize(("difference", "p"), [(0, 1), (0.1, 2 / 2**7)])
def test_differences_that_do_not_vary_have_no_effect_size_and_no_p_of_0(difference, p):
    second = np.arange(7) / 10
    result = compare_scores(second + difference, second)
    assert result["p"] == p
    assert result["ci_low"] == result["ci_high"] == pytest.approx(difference)
    assert np.isnan(result["d_z"])


def test_no_subjects_give_blank_means():
    assert summarize_columns(pd.DataFrame({"A": []}, dtype=float)).dropna(axis=1).to_dict() == {
        "n": {"A": 0}
    }


def test_holm_steps_down_never_falls_and_stops_at_1():
    corrected = apply_holm_correction(np.array([0.04, 0.01, 0.011, 0.6, 0.7]))
    assert corrected.tolist() == pytest.approx([0.12, 0.05, 0.05, 1, 1])


@pytest.mark.parametrize(("subjects", "studies"), [(12, 1500), (24, 500)])
def test_with_no_true_difference_few_studies_find_one(subjects, studies):
    rng = np.random.default_rng(subjects)
    first, second = np.triu_indices(4, 1)
    false_positives = 0
    for _ in range(studies):
        scores = rng.random((subjects, 1)) + rng.random((subjects, 4))
        false_positives += (
            apply_holm_correction(run_sign_flip_test(scores[:, first] - scores[:, second])).min()
            <= 0.05
        )
    assert 0.02 < false_positives / studies < 0.06
