import pytest

from survey.analysis.reporting import figures, tables
from survey.analysis.reporting.verdict import (
    explain_unreachable_significance,
    format_verdict,
    list_caveats,
)
from tests.survey.analysis.factories import analyze_rows, make_list

METRIC = "precision_2_at_10"


def analyze_hits(**hits):
    """`hits` has, for each method, each subject's number of relevant articles."""
    return analyze_rows(
        row
        for method, counts in hits.items()
        for subject, count in enumerate(counts)
        for row in make_list(method, [2] * count + [0] * (10 - count), f"s{subject}")
    )


@pytest.mark.parametrize(
    ("hits", "ending"),
    [
        ({"A": [5]}, "A averaged 0.500 over one subject, with no other method to compare."),
        (
            {"A": [2], "B": [5]},
            "B had the highest mean, 0.500, ahead of A by 0.300; "
            "one subject cannot show significance.",
        ),
        (
            {"A": [2, 3] * 4, "B": [5] * 8},
            "B had the highest mean, 0.500, ahead of A by 0.250 (uncorrected 95% interval 0.205 "
            "to 0.295); with eight subjects, its lead is significant (Holm-corrected p = 0.0078) "
            "over every rival.",
        ),
        (
            {"A": [1] * 10, "B": [5] * 10, "C": [6, 3] * 5},
            "significant (Holm-corrected p = 0.0059) over A, but not over C.",
        ),
        (
            {"A": [5] * 12, "B": [6, 3] * 6} | {name: [1] * 12 for name in "CDEF"},
            "over four rivals, but not over B.",
        ),
        ({"A": [5] * 10, "B": [6, 3] * 5}, "its lead is not significant over any method."),
        (
            {"A": [1, 2] * 5, "B": [2, 1] * 5},
            "A and B tied for the highest mean, 0.150; "
            "there is no single winner among 10 subjects.",
        ),
    ],
)
def test_the_verdict_claims_what_the_tests_show(hits, ending):
    assert format_verdict(analyze_hits(**hits), METRIC).endswith(ending)


def test_a_leader_by_other_subjects_means_does_not_hide_a_significant_loss():
    def make_rows(method, subjects, novelty):
        return [[f"s{n}", method, 1, method, 2, novelty] for n in subjects]

    both, others = range(9), range(9, 20)
    analysis = analyze_rows(
        make_rows("A", both, 1) + make_rows("B", both, 2) + make_rows("B", others, 0)
    )
    verdict = format_verdict(analysis, "novelty")
    assert "A had the highest mean" in verdict
    assert "nine subjects with a value for both, B is significantly ahead of A, by 1.000" in verdict
    fewer = analyze_rows(
        make_rows("A", both, 2) + make_rows("B", both, 1) + make_rows("B", others, 0)
    )
    assert "among the nine subjects with a value for both;" in format_verdict(fewer, "novelty")


def test_the_verdict_says_when_there_is_nothing_to_go_on():
    assert format_verdict(analyze_rows([["s", "A", 1, "x", "", ""]]), METRIC).startswith(
        "There are no results yet"
    )
    assert "is undefined" in format_verdict(analyze_hits(A=[0], B=[0]), "novelty_relevant")
    apart = analyze_hits(A=[0, 1], B=[1, 0])
    assert format_verdict(apart, "novelty_relevant").endswith(
        "no subject has a value for two methods."
    )


@pytest.mark.parametrize(
    ("subjects", "methods", "is_unreachable"),
    [(5, 2, True), (6, 2, False), (7, 4, True), (8, 4, False), (10, 8, True), (11, 8, False)],
)
def test_reachable_significance_depends_on_the_number_of_pairs(subjects, methods, is_unreachable):
    analysis = analyze_hits(**{f"M{method}": [method] * subjects for method in range(methods)})
    pairs = analysis.compare_methods(METRIC)
    assert bool(explain_unreachable_significance(pairs)) == is_unreachable
    assert is_unreachable == (pairs["p_holm"].min() > 0.05)


def test_jaccard_is_not_passed_off_as_the_papers_ccf():
    [caveat] = list_caveats(["CCF", "CCF_jaccard", "NwCF_jaccard"])
    assert caveat.startswith("CCF_jaccard is not a replication")


def analyze_short_lists(full_count):
    """B finds more only because A is empty for all but some subjects."""
    rows = [row for s in range(20) for row in make_list("B", [2] * 5 + [0] * 5, f"s{s}")]
    for s in range(20):
        rows += (
            make_list("A", [2] * (6 + s % 2) + [0] * (4 - s % 2), f"s{s}", 2)
            if s < full_count
            else []
        )
    return analyze_rows([*rows, ["s19", "A", "", "", "", ""]])


def test_a_lead_from_short_lists_comes_with_the_comparison_of_full_ones():
    assert format_verdict(analyze_short_lists(4), METRIC).endswith(
        "Short lists contribute to the lead over A (fewer than 10 articles from A for 16 of 20 "
        "subjects): among the four subjects with both lists full, B minus A is −0.150 "
        "(uncorrected 95% interval −0.242 to −0.058), with a Holm-corrected p of 0.1250."
    )
    assert format_verdict(analyze_short_lists(0), METRIC).endswith(
        "has a value with both lists full."
    )


def test_short_lists_that_work_against_the_leader_are_not_blamed():
    assert "Short" not in format_verdict(analyze_short_lists(19), METRIC)


def test_a_mean_over_fewer_subjects_says_so_wherever_it_stands():
    analysis = analyze_short_lists(4)
    assert "A had the highest mean, 2.000 over four subjects" in format_verdict(analysis, "novelty")
    means = tables.build_summary_table(analysis)
    assert "or over the n of them who have a value" in means.caption
    assert [row[3] for row in means.rows] == ["1.000", "2.000 (n = 4)"]
    _, row = tables.build_relevance_novelty_table(analysis).rows
    assert row[1].startswith(f"{analysis.get_scores('ndcg_pooled')['A'][:4].mean():.3f}")
    assert row[3] == "4"
    plot = figures.plot_relevance_novelty(analysis, METRIC)
    assert plot.axes[0].lines[-1].get_xydata().tolist() == [[pytest.approx(0.65), 2]]
    assert [text.get_text() for text in plot.legends[0].texts] == ["B\nn = 20", "A\nn = 4"]
