"""Planned comparisons, equivalence and the robustness check. All answers are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recommender.errors import InputError
from survey.analysis.inference import apply_holm_correction, compare_pairs
from survey.analysis.power import compute_equivalence_sample_size
from survey.analysis.readers import DesignOverrides, read_analysis
from survey.analysis.reporting import figures, tables
from survey.analysis.reporting.verdict import (
    describe_planned_pairs,
    describe_robustness,
    format_verdict,
)
from tests.survey.analysis.factories import analyze_rows, make_list, make_random_rows, write_rows

METRIC = "precision_2_at_10"
SCORES = pd.DataFrame(np.random.default_rng(0).random((12, 4)), columns=list("ABCD"))


def make_rows(**hit_counts):
    return [
        row
        for method, counts in hit_counts.items()
        for subject, count in enumerate(counts)
        for row in make_list(method, [2] * count + [0] * (10 - count), f"s{subject}")
    ]


def analyze_hypothesis(margin="", **hit_counts):
    rows = [[*row, METRIC, "Mine", margin] for row in make_rows(**hit_counts)]
    return analyze_rows(rows, ["primary_metric", "focal_method", "margin"])


@pytest.fixture(scope="module")
def mixed_analysis():
    return analyze_hypothesis(
        0.1, Best=[9] * 12, Weak=[1, 2] * 6, Mine=[5] * 12, Twin=[4, 5, 5, 6] * 3, Noisy=[0, 10] * 6
    )


def test_only_the_focal_methods_pairs_are_corrected():
    pairs = compare_pairs(SCORES, "B")
    planned = pairs[pairs["planned"]]
    assert (planned["method_a"] + planned["method_b"]).tolist() == ["AB", "BC", "BD"]
    assert planned["p_holm"].tolist() == apply_holm_correction(planned["p"].to_numpy()).tolist()
    assert pairs["p_holm"].count() == 3
    assert pairs["p"].equals(compare_pairs(SCORES)["p"])


def test_without_a_focal_method_all_pairs_are_planned():
    assert compare_pairs(SCORES)["planned"].all()


def test_equivalence_agrees_with_two_one_sided_tests_of_scipy():
    pairs = compare_pairs(SCORES, "A", 0.3)
    expected = [
        max(
            stats.ttest_1samp(SCORES["A"] - SCORES[rival], -0.3, alternative="greater").pvalue,
            stats.ttest_1samp(SCORES["A"] - SCORES[rival], 0.3, alternative="less").pvalue,
        )
        for rival in "BCD"
    ]
    assert pairs["p_equivalence"].dropna().tolist() == pytest.approx(expected)
    corrected = apply_holm_correction(np.array(expected))
    assert pairs["p_equivalence_holm"].dropna().tolist() == pytest.approx(corrected)


@pytest.mark.parametrize(
    ("subject_count", "difference", "p"),
    [(1, 0, 0.5), (3, 0, 0.125), (40, 0, 0.00005), (6, 0.1, 1), (6, 0.2, 1)],
)
def test_differences_without_variance_give_no_nan_and_no_p_of_0(subject_count, difference, p):
    scores = pd.DataFrame({"A": [0.2 + difference] * subject_count, "B": 0.2})
    assert compare_pairs(scores, "A", 0.1)["p_equivalence"].tolist() == [p]


def test_the_margin_applies_to_the_primary_metric_alone(mixed_analysis):
    assert mixed_analysis.compare_methods(METRIC)["p_equivalence"].count() == 4
    assert mixed_analysis.compare_methods("ndcg")["p_equivalence"].count() == 0


def test_the_headline_is_about_the_focal_method_whichever_leads(mixed_analysis):
    assert format_verdict(mixed_analysis, METRIC) == (
        "On Precision_2 @ 10, with 12 subjects, the verdict for Mine is: better than Weak; worse "
        "than Best; equivalent to Twin within the margin of 0.1; inconclusive against Noisy."
    )
    assert describe_planned_pairs(mixed_analysis, METRIC).startswith("Mine minus Best is −0.400")


def test_without_a_margin_a_null_result_is_inconclusive():
    analysis = analyze_hypothesis(Mine=[5] * 12, Twin=[4, 5, 5, 6] * 3)
    assert format_verdict(analysis, METRIC).endswith("is: inconclusive against Twin.")


def test_a_significant_difference_within_the_margin_is_equivalent():
    analysis = analyze_hypothesis(0.3, Mine=[6, 7] * 6, Close=[5] * 12)
    assert analysis.compare_methods(METRIC)["p_holm"].item() < 0.05
    assert "is: equivalent to Close" in format_verdict(analysis, METRIC)


def test_the_table_leads_with_the_planned_pairs_as_the_focal_method_minus_its_rival(mixed_analysis):
    rows = tables.build_comparisons_table(mixed_analysis, METRIC).rows
    assert rows[0][:3] == ["Mine", "Best", "−0.400"]
    assert rows[0][5] == "0 / 0 / 12"
    assert [row[0] == "Mine" for row in rows] == [True] * 4 + [False] * 6
    assert {row[-2] for row in rows[4:]} == {"–"}


def test_the_plot_has_each_planned_difference_and_the_margin(mixed_analysis):
    [axes] = figures.plot_differences(mixed_analysis, METRIC).axes
    assert axes.get_yticklabels()[1].get_text() == "Mine − Weak"
    points = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "o"]
    assert points == pytest.approx([-0.4, 0.35, 0, 0])
    assert axes.patches[0].get_width() == pytest.approx(0.2)


def test_the_primary_metric_comes_first_in_every_table(mixed_analysis):
    summary = tables.build_summary_table(mixed_analysis)
    assert summary.header[1] == "Precision_2 @ 10"
    assert summary.rows[0][1] == "0.900"
    subjects = tables.build_subjects_table(mixed_analysis, ["s0"])
    assert subjects.header[2] == "Precision_2 @ 10"
    assert subjects.rows[0][2] == "0.900"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"focal_method": "Z"}, "“Z” is none of A, B, C"),
        ({"margin": 0.1}, "needs a focal method"),
        ({"focal_method": "A", "margin": 0}, "above 0"),
        ({"focal_method": "A", "margin": float("nan")}, "above 0"),
        ({"list_length": 5}, "is not a whole number from 1 to 5"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(tmp_path, overrides, message):
    path = write_rows(tmp_path / "in.csv", make_random_rows(0, 3))
    with pytest.raises(InputError, match=message):
        read_analysis(path, DesignOverrides(**overrides))


@pytest.mark.parametrize(("focal_method", "caveat_count"), [("A", 0), ("B", 1)])
def test_a_hypothesis_other_than_the_studys_is_disclosed(tmp_path, focal_method, caveat_count):
    rows = [[*row, "ndcg", "A"] for row in make_random_rows(0, 3)]
    path = write_rows(tmp_path / "in.csv", rows, ["primary_metric", "focal_method"])
    analysis = read_analysis(path, DesignOverrides(focal_method=focal_method))
    assert len(analysis.setup.caveats) == caveat_count


def test_the_sample_for_equivalence_has_its_power_in_simulation():
    n = compute_equivalence_sample_size(0.5, 0.05, 0.8)
    samples = np.random.default_rng(0).normal(size=(20_000, n))
    bounds = abs(samples.mean(1)) + stats.t.isf(0.05, n - 1) * stats.sem(samples, axis=1)
    assert 0.8 <= (bounds < 0.5).mean() < 0.83


class TestRobustness:
    def describe(self, counted_count, partial_count, status=""):
        rows = make_rows(A=[6] * counted_count, B=[5] * counted_count)
        rows = [[*row, ""] for row in rows]
        for subject in (f"t{n}" for n in range(partial_count)):
            rows += [[subject, "A", 1, "x", 2, 1, status], [subject, "A", 2, "z", "", "", status]]
            rows += [[subject, "B", 1, "y", 1, 1, status]]
        return describe_robustness(analyze_rows(rows, ["status"]))

    def test_it_says_when_unfinished_subjects_change_the_verdict(self):
        assert self.describe(4, 3) == (
            "Robustness: with the ratings of three unfinished subjects included, the planned "
            "comparisons on mean relevance show A ahead of B, and no other significant "
            "difference. Including them changes the verdict."
        )

    @pytest.mark.parametrize("counted_count", [2, 8])
    def test_it_says_when_they_do_not(self, counted_count):
        assert self.describe(counted_count, 1).endswith("That does not change the verdict.")

    def test_it_is_absent_if_everyone_finished_or_is_excluded(self):
        assert self.describe(8, 0) == ""
        assert self.describe(8, 3, "excluded") == ""
