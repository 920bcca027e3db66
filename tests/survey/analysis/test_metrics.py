import math

import pandas as pd
import pytest

from survey.analysis.definitions import METRICS
from survey.analysis.readers import read_analysis
from tests.survey.analysis.factories import PAPER_DIRECTORY, analyze_rows, make_list


def compute_list_metrics(rows, method="A"):
    return analyze_rows(rows).metrics.loc["s", method]


def test_the_definitions_name_exactly_the_metrics_that_are_computed():
    assert list(compute_list_metrics(make_list("A", [1])).index) == list(METRICS)


def test_all_168_points_of_the_papers_figure_1_come_out():
    points = pd.read_csv(PAPER_DIRECTORY / "figure1.csv", index_col=["subject", "method"])
    actual = read_analysis(PAPER_DIRECTORY / "figure1-judgments.csv").metrics[points.columns]
    assert points.size == 168
    assert actual["ndcg"].tolist() == pytest.approx(points["ndcg"].tolist(), abs=0.006)
    assert actual.drop(columns="ndcg").to_dict() == points.drop(columns="ndcg").to_dict()


def test_the_two_ndcgs_have_different_discounts_and_ideals():
    metrics = compute_list_metrics(make_list("A", [1, 0, 2]) + make_list("B", [2]))
    assert metrics["ndcg"] == pytest.approx(0.75395, abs=5e-6)
    assert metrics["ndcg_pooled"] == pytest.approx(0.53165, abs=5e-6)


def test_the_pooled_ideal_is_not_cut_to_a_short_list():
    metrics = compute_list_metrics(make_list("A", [1]) + make_list("B", [1]))
    assert metrics["ndcg_pooled"] == pytest.approx(0.6131, abs=5e-5)


def test_precision_divides_by_k_even_for_a_short_list():
    metrics = compute_list_metrics(make_list("A", [2, 1, 0]))
    assert metrics.filter(like="precision").tolist() == [0.2, 0.1, 0.4, 0.2]


def test_ndcg_is_0_when_nothing_is_relevant():
    metrics = compute_list_metrics(make_list("A", [0] * 10))
    assert metrics["ndcg"] == 0
    assert metrics["ndcg_pooled"] == 0
    assert metrics["novelty"] == 1
    assert math.isnan(metrics["novelty_relevant"])


def test_novelty_of_relevant_articles_leaves_out_the_others():
    metrics = compute_list_metrics([["s", "A", 1, "x", 0, 2], ["s", "A", 2, "y", 1, 1]])
    assert metrics["novelty"] == 1.5
    assert metrics["novelty_relevant"] == 1


def test_two_methods_with_one_list_get_the_same_metrics_and_share_the_pool():
    first = make_list("A", [2, 1, 1])
    analysis = analyze_rows(first + [["s", "B", *row[2:]] for row in first])
    assert analysis.metrics.loc["s", "A"].tolist() == analysis.metrics.loc["s", "B"].tolist()
    assert analysis.metrics.loc[("s", "A"), "ndcg_pooled"] == 1
    assert analysis.overlap.loc["A", "B"] == analysis.subjects.loc["s", "articles"] == 3


@pytest.mark.parametrize("empty", [[["s", "B", "", "", "", ""]], make_list("B", [1], subject="t")])
def test_an_empty_list_scores_0_and_has_no_novelty(empty):
    metrics = compute_list_metrics(make_list("A", [2]) + empty, "B")
    assert metrics.dropna().to_dict() == {name: 0 for name in METRICS if "novelty" not in name}


@pytest.mark.parametrize("unrated", [["", ""], [2, ""], ["", 2]])
def test_a_subject_counts_only_with_both_answers_for_every_article(unrated):
    rows = make_list("A", [2]) + make_list("A", [2], "t") + [["t", "A", 2, "x", *unrated]]
    assert analyze_rows(rows).counted_subjects == ["s"]


def test_a_subject_with_nothing_to_rate_does_not_count():
    assert analyze_rows([*make_list("A", [2]), ["t", "A", "", "", "", ""]]).counted_subjects == [
        "s"
    ]


def test_coverage_counts_full_lists_and_distinct_articles():
    rows = make_list("A", [1] * 10) + make_list("A", [1] * 4, "t") + [["t", "B", "", "", "", ""]]
    assert analyze_rows(rows).coverage.to_numpy().tolist() == [[1, 14, 10], [0, 0, 0]]
