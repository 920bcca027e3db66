from xml.etree import ElementTree

import pytest

from survey.analysis.readers import read_analysis
from survey.analysis.reporting import figures
from tests.survey.analysis.factories import PAPER_DIRECTORY, analyze_rows, make_random_rows


def test_figure_1_draws_the_metrics_in_the_papers_six_panels():
    analysis = read_analysis(PAPER_DIRECTORY / "figure1-judgments.csv")
    panels = figures.plot_figure1(analysis, "ndcg").axes
    assert [axes.get_title("left") for axes in panels] == [
        "(a) nDCG (order only)",
        "(b) Average novelty",
        "(c) Precision_2 @ 5",
        "(d) Precision_2 @ 10",
        "(e) Precision_2_1 @ 5",
        "(f) Precision_2_1 @ 10",
    ]
    assert panels[1].lines[0].get_ydata().tolist() == [1.6, 0.5, 0.6, 1.3, 1.7, 1.9, 1.1]
    assert [label.get_text() for label in panels[0].get_xticklabels()] == analysis.counted_subjects


def test_twelve_methods_have_twelve_markers():
    analysis = analyze_rows(make_random_rows(0, 2, methods="ABCDEFGHIJKL"))
    assert (
        len({line.get_marker() for line in figures.plot_figure1(analysis, "").axes[0].lines}) == 12
    )


@pytest.mark.parametrize("plot", figures.PLOT_FUNCTIONS.values())
def test_a_methods_name_is_drawn_as_it_is_written(plot):
    names = ["_mine", "$\\frac$", "<b>&", "推薦"]
    analysis = analyze_rows(make_random_rows(0, 2, methods=[*names, "bell\a"]))
    with figures.apply_style():
        figure = figures.finalize_figure(plot(analysis, "ndcg"))
    text = "".join(ElementTree.fromstring(figures.render_figure(figure, "svg")).itertext())
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize(("list_length", "panel_count"), [(3, 4), (5, 4), (7, 6), (20, 8)])
def test_figure_1_has_the_panels_that_exist(list_length, panel_count):
    rows = [[*row, list_length] for row in make_random_rows(0, 2, list_length=list_length)]
    panels = figures.plot_figure1(analyze_rows(rows, ["list_length"]), "").axes
    assert [bool(axes.lines) for axes in panels] == [True] * panel_count


@pytest.mark.parametrize(("subjects", "is_labeled"), [(13, True), (40, True), (41, False)])
def test_figure_1_names_every_subject_or_none(subjects, is_labeled):
    analysis = analyze_rows(make_random_rows(0, subjects))
    labels = figures.plot_figure1(analysis, "ndcg").axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == (
        analysis.counted_subjects if is_labeled else []
    )
