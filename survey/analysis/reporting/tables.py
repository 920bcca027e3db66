"""Build the formatted tables that the page, the report and the LaTeX files share."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from survey.analysis.definitions import ALPHA, LIST_PROPERTIES, choose_relevance_metric
from survey.analysis.reporting.formatting import (
    MISSING,
    format_count,
    format_interval,
    format_number,
    format_p,
)
from survey.analysis.reporting.verdict import explain_unreachable_significance, get_planned_pairs
from survey.analysis.scores import EXCLUDED, JudgmentAnalysis, MetricAnalysis


@dataclass(frozen=True)
class TextTable:
    caption: str
    header: list[str]
    rows: list[list[str]]
    label_column_count: int = 1  # The leading columns that hold text, not numbers.


def build_summary_table(analysis: MetricAnalysis) -> TextTable:
    """Return every method's mean on every metric."""
    subject_count = len(analysis.counted_subjects)
    all_means = [analysis.means[name] for name in analysis.metric_names]

    def format_cell(row: pd.Series) -> str:
        suffix = "" if row["n"] == subject_count else f" (n = {row['n']:,.0f})"
        return format_number(row["mean"]) + suffix

    caption = f"Each method’s means over {format_count(subject_count, 'subject')}"
    if any((means["n"] < subject_count).any() for means in all_means):
        caption += ", or over the n of them who have a value"
    return TextTable(
        f"{caption}.",
        ["Method", *_get_metric_labels(analysis)],
        [
            [method, *(format_cell(means.loc[method]) for means in all_means)]
            for method in analysis.methods
        ],
    )


def _get_metric_labels(analysis: MetricAnalysis) -> list[str]:
    return [analysis.definitions[name].label for name in analysis.metric_names]


def build_means_table(analysis: MetricAnalysis, metric: str) -> TextTable:
    return TextTable(
        f"{analysis.definitions[metric].label} of each method. The t intervals are uncorrected.",
        ["Method", "Mean", "95% interval", "SD", "n"],
        [
            [
                str(method),
                format_number(row["mean"]),
                format_interval(row),
                format_number(row["sd"]),
                format_number(row["n"], 0),
            ]
            for method, row in analysis.means[metric].iterrows()
        ],
    )


def build_comparisons_table(analysis: MetricAnalysis, metric: str) -> TextTable:
    """Return the planned pairs, and then the exploratory ones."""
    header = ["A", "B", "A − B", "95% interval", "d_z", "Wins / ties / losses", "n", "p", "Holm p"]
    pairs, setup = analysis.compare_methods(metric), analysis.setup
    family = "these pairs"
    if not pairs["planned"].all():
        family = f"the pairs with {setup.focal_method}; the others are exploratory"
    caption = (
        f"Paired comparisons on {analysis.definitions[metric].label}. The t intervals are "
        "uncorrected. p is from a two-sided sign-flip permutation test, and Holm p corrects it "
        f"over {family}. "
    )
    p_columns = ["p_holm"]
    if setup.margin and metric == analysis.primary_metric:
        header.append("Equivalence p")
        p_columns.append("p_equivalence_holm")
        caption += (
            "Equivalence p is Holm-corrected, from two one-sided t tests against the margin of "
            f"{setup.margin:g}. "
        )
    legend = explain_unreachable_significance(pairs) or f"A star marks a Holm p of {ALPHA} or less."
    ordered = pd.concat([get_planned_pairs(analysis, metric), pairs[~pairs["planned"]]])
    rows = [_format_comparison(pair, p_columns) for _, pair in ordered.iterrows()]
    return TextTable(caption + legend, header, rows, label_column_count=2)


def _format_comparison(pair: pd.Series, p_columns: list[str]) -> list[str]:
    return [
        pair["method_a"],
        pair["method_b"],
        format_number(pair["difference"]),
        format_interval(pair),
        format_number(pair["d_z"], 2),
        " / ".join(format_number(pair[name], 0) for name in ("wins", "ties", "losses")),
        format_number(pair["n"], 0),
        format_p(pair["p"]),
        *(("* " if pair[name] <= ALPHA else "") + format_p(pair[name]) for name in p_columns),
    ]


def build_relevance_novelty_table(analysis: MetricAnalysis) -> TextTable:
    metric = choose_relevance_metric(analysis.primary_metric)
    relevance, novelty = analysis.compute_means(metric, "novelty"), analysis.means["novelty"]
    return TextTable(
        "Relevance against novelty: means over the n subjects to whom the method recommended "
        "anything, with uncorrected 95% intervals.",
        ["Method", analysis.definitions[metric].label, analysis.definitions["novelty"].label, "n"],
        [
            [
                str(method),
                _format_estimate(relevance.loc[method]),
                _format_estimate(row),
                format_number(row["n"], 0),
            ]
            for method, row in novelty.iterrows()
        ],
    )


def _format_estimate(row: pd.Series) -> str:
    interval = "" if pd.isna(row["ci_low"]) else f" ({format_interval(row)})"
    return format_number(row["mean"]) + interval


def build_coverage_table(
    analysis: JudgmentAnalysis, examined_count: int, ruled_out: dict[str, int | None]
) -> TextTable:
    """`ruled_out` counts the examined users of the corpus to whom a method gave no full list."""
    subject_count, list_length = len(analysis.counted_subjects), analysis.setup.list_length
    caption = f"The lists of the subjects who count. A full list has {list_length} articles."
    header = ["Method", "Full lists", "Mean length", "Distinct articles"]
    rows = [
        [
            method,
            f"{full} of {subject_count}",
            format_number(total / subject_count, 1),
            f"{distinct:,}",
        ]
        for method, full, total, distinct in analysis.coverage.itertuples()
    ]
    if examined_count:
        caption += (
            f" Coverage is the share of {examined_count:,} examined users of the corpus, all with "
            "enough posts, for whom the method has a full list."
        )
        header += ["Users ruled out", "Coverage"]
        for row in rows:
            count = ruled_out[row[0]]
            row += (
                [MISSING] * 2
                if count is None
                else [f"{count:,}", f"{1 - count / examined_count:.1%}"]
            )
    return TextTable(caption, header, rows)


def build_overlap_table(analysis: JudgmentAnalysis) -> TextTable:
    names = header = analysis.methods
    if sum(map(len, names)) > 60:  # Too wide for column headings.
        header = [f"({number})" for number in range(1, len(names) + 1)]
        names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
    shared = analysis.overlap.mask(np.eye(len(names), dtype=bool)).to_numpy()
    return TextTable(
        "Overlap: the mean number of articles that two of a subject’s lists share.",
        ["Method", *header],
        [
            [name, *(format_number(n, 1) for n in row)]
            for name, row in zip(names, shared, strict=True)
        ],
    )


def build_properties_table(analysis: JudgmentAnalysis, min_count: int) -> TextTable:
    """Return each method's mean of each known list property, if `min_count` lists have it."""
    by_method = analysis.list_properties.dropna(axis=1, how="all").groupby("method")
    means = by_method.mean().where(by_method.count() >= min_count).reindex(analysis.methods)
    formats = {
        "popularity": ".0f",
        "diversity": ".2f",
        "median_year": ".0f",
        "coauthor_share": ".0%",
    }
    return TextTable(
        "Properties of the lists, which need no ratings: means over the subjects who count.",
        ["Method", *(LIST_PROPERTIES[name].label for name in means.columns)],
        [
            [
                str(method),
                *(
                    MISSING if pd.isna(row[name]) else format(row[name], formats[name])
                    for name in means.columns
                ),
            ]
            for method, row in means.iterrows()
        ],
    )


def build_subjects_table(analysis: MetricAnalysis, subjects: Iterable[str]) -> TextTable:
    metrics = analysis.metrics[analysis.metrics.index.isin(list(subjects), "subject")]
    return TextTable(
        "Every metric of every list: the points behind the figures.",
        ["Subject", "Method", *_get_metric_labels(analysis)],
        [
            [*names, *map(format_number, values)]
            for names, *values in metrics[analysis.metric_names].itertuples()
        ],
        label_column_count=2,
    )


def build_flags_table(subjects: pd.DataFrame, labels: Mapping[str, str]) -> TextTable:
    return TextTable(
        "Flagged subjects. A flag does not keep anyone from counting.",
        ["Subject", "Flags", "Status", "Rated", "Median seconds"],
        [
            [
                row.Index,
                ", ".join(labels.get(flag, flag) for flag in row.flags.split(";")),
                row.status.replace("_", " "),
                f"{row.rated} of {row.articles}",
                format_number(row.median_seconds, 1),
            ]
            for row in subjects[subjects["flags"] != ""].itertuples()
        ],
        label_column_count=3,
    )


def build_exclusions_table(
    subjects: pd.DataFrame, excluded_after_look: Container[str]
) -> TextTable:
    reasons = subjects.loc[subjects["status"] == EXCLUDED, "exclusion_reason"]
    suffix = " (after a look at the results)"
    return TextTable(
        "Excluded subjects. Their answers stay in judgments.csv, and in no result.",
        ["Subject", "Reason"],
        [
            [
                str(subject),
                (reason or "Not recorded") + (suffix if subject in excluded_after_look else ""),
            ]
            for subject, reason in reasons.items()
        ],
        label_column_count=2,
    )
