"""Draw the figures. Rendering is deterministic: equal judgments give equal bytes."""

import io
import math
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from survey.analysis.definitions import (
    ALPHA,
    MAX_LEGIBLE_SUBJECTS,
    SYNTHETIC_NOTICE,
    choose_relevance_metric,
)
from survey.analysis.reporting.formatting import (
    strip_control_characters,
)
from survey.analysis.reporting.verdict import get_planned_pairs, orient_pairs
from survey.analysis.scores import MetricAnalysis

# Okabe and Ito's colors, with gray for their yellow. Seven colors and twelve markers give 84
# combinations.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
MARKERS = "osD^vPX<>*ph"
MAX_LABELED_SUBJECTS = 40
MAX_PLOTTED_PAIRS = 28
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#888888",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 10,
    "grid.color": "#E4E4E4",
    "legend.frameon": False,
    "lines.markeredgewidth": 0,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "citestudy",
    "text.parse_math": False,  # A "$" in a method's name is a dollar sign.
}
METADATA_WITHOUT_DATE: dict[str, dict[str, Any]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}

PlotFunction = Callable[[MetricAnalysis, str], Figure]
_style_lock = threading.Lock()  # Matplotlib's style is global.


def finalize_figure(figure: Figure, is_synthetic: bool = False, is_empty: bool = False) -> Figure:
    """Add the notices and compute the layout, which is slow, once for all file formats."""
    if is_synthetic:
        figure.suptitle(SYNTHETIC_NOTICE, fontsize=9, color="#8A4B00")
    if is_empty:
        figure.text(0.5, 0.5, "No results yet", ha="center", backgroundcolor="white")
    ConstrainedLayoutEngine(hspace=0.07).execute(figure)
    return figure


def render_figure(figure: Figure, file_format: str) -> bytes:
    file, title = io.BytesIO(), figure.get_suptitle()
    with apply_style():
        figure.savefig(
            file,
            format=file_format,
            metadata=METADATA_WITHOUT_DATE[file_format] | ({"Title": title} if title else {}),
        )
    return file.getvalue()


@contextmanager
def apply_style() -> Iterator[None]:
    """Plotting, layout and rendering must all happen in this context."""
    with _style_lock, mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def plot_figure1(analysis: MetricAnalysis, _: str) -> Figure:
    """Plot the paper's panels: subjects along x, and a line for each method."""
    metrics = [
        name
        for name in analysis.definitions
        if name in ("ndcg", "novelty") or name.startswith("precision")
    ]
    column_count = 2 if len(metrics) == 4 else math.ceil(len(metrics) / 2)
    figure = Figure(figsize=(4 * max(column_count, 3), 6.6 + len(analysis.methods) / 20))
    subjects = analysis.counted_subjects
    # Methods often tie, and would hide each other's markers.
    dodge = np.linspace(-0.25, 0.25, len(analysis.methods) + 2)[1:-1]
    size = {"markersize": 5.5, "linewidth": 1.3}
    if len(subjects) > MAX_LEGIBLE_SUBJECTS:
        size = {"markersize": 2.5, "linewidth": 0.4, "alpha": 0.6}
    if len(subjects) > MAX_LABELED_SUBJECTS:  # So many lines hide each other, and are slow to draw.
        size["linewidth"] = 0
    panels = figure.subplots(2, column_count).flat
    for axes, letter, metric in zip(panels, ascii_lowercase, metrics, strict=False):
        for index, scores in enumerate(analysis.get_scores(metric).to_numpy().T):
            axes.plot(
                np.arange(len(subjects)) + dodge[index], scores, **_get_line_style(index), **size
            )
        _label_subjects(axes, subjects)
        axes.set(xlim=(-0.5, max(len(subjects), 1) - 0.5), ylim=_get_axis_limits(analysis, metric))
        axes.set_title(f"({letter}) {analysis.definitions[metric].label}", loc="left")
        axes.grid(axis="y")
    _add_legend(figure, [_wrap_label(method) for method in analysis.methods], columns=5)
    return figure


def _label_subjects(axes: Axes, subjects: list[str]) -> None:
    """Label every subject or none: pseudonyms have gaps, so a skipped label cannot be inferred."""
    if len(subjects) > MAX_LABELED_SUBJECTS:
        axes.set(xticks=[], xlabel=f"{len(subjects):,} subjects, in the order of metrics.csv")
        return
    style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "size": 9}
    if len(subjects) > 14:
        style = {"rotation": 90, "size": min(9, 230 / len(subjects))}
    axes.set_xticks(
        range(len(subjects)), [_wrap_label(name, max_lines=1) for name in subjects], **style
    )


def plot_means(analysis: MetricAnalysis, metric: str) -> Figure:
    """Plot each method's mean and interval over the subjects' values."""
    methods, scores = analysis.methods, analysis.get_scores(metric)
    figure = Figure(figsize=(6, 1.2 + 0.6 * len(methods)))
    axes = figure.subplots()
    # The golden ratio spreads the points evenly, and keeps each subject at one height.
    jitter = (np.arange(len(scores)) * 0.618034 + 0.5) % 1 * 0.6 - 0.3
    size, alpha = (5, 0.55) if len(scores) <= 60 else (3, 0.35)
    for index, (method, row) in enumerate(analysis.means[metric].iterrows()):
        style = _get_line_style(index)
        if not analysis.is_aggregate:
            axes.plot(scores[method], index + jitter, "o", c=style["color"], ms=size, alpha=alpha)
        axes.plot([row["ci_low"], row["ci_high"]], [index] * 2, "|-", c="#111111", ms=13, mew=1.4)
        axes.plot(row["mean"], index, **style, ms=8, mec="#111111", mew=1)
    axes.set_yticks(range(len(methods)), _get_method_labels(analysis, metric))
    axes.set(xlim=_get_axis_limits(analysis, metric), ylim=(len(methods) - 0.5, -0.5))
    points = "" if analysis.is_aggregate else "subjects, "
    axes.set_xlabel(f"{analysis.definitions[metric].label}: {points}mean and 95% interval")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure


def plot_relevance_novelty(analysis: MetricAnalysis, metric: str) -> Figure:
    """Plot each method's mean novelty against its mean relevance, with intervals."""
    metric = choose_relevance_metric(metric)
    figure = Figure(figsize=(6, 3.8 + len(analysis.methods) / 10))
    axes = figure.subplots()
    relevance = analysis.compute_means(metric, "novelty")
    for index, method in enumerate(analysis.methods):
        x, y = relevance.loc[method], analysis.means["novelty"].loc[method]
        style = _get_line_style(index)
        axes.plot([x["ci_low"], x["ci_high"]], [y["mean"]] * 2, c=style["color"], lw=1.2)
        axes.plot([x["mean"]] * 2, [y["ci_low"], y["ci_high"]], c=style["color"], lw=1.2)
        axes.plot(x["mean"], y["mean"], **style, ms=9, mec="white", mew=1, zorder=3)
    axes.margins(0.12)
    axes.set(
        xlabel=analysis.definitions[metric].label, ylabel=analysis.definitions["novelty"].label
    )
    axes.grid()
    columns = 4 if max(map(len, analysis.methods)) < 13 else 2
    _add_legend(figure, _get_method_labels(analysis, "novelty"), columns)
    return figure


def plot_differences(analysis: MetricAnalysis, metric: str) -> Figure:
    """Plot each planned difference with its interval, and the margin of equivalence."""
    pairs, label = get_planned_pairs(analysis, metric), ""
    if len(pairs) > MAX_PLOTTED_PAIRS and not analysis.setup.focal_method:
        leader = analysis.means[metric]["mean"].fillna(-math.inf).idxmax()
        pairs, label = orient_pairs(pairs, str(leader)), ", the leader’s pairs"
    figure = Figure(figsize=(6, 1.1 + 0.34 * len(pairs)))
    axes = figure.subplots()
    axes.axvline(0, c="#555555", lw=1)
    if margin := metric == analysis.primary_metric and analysis.setup.margin:
        axes.axvspan(-margin, margin, color=COLORS[2], alpha=0.14, lw=0)
    names = []
    for index, (_, pair) in enumerate(pairs.iterrows()):
        fill = COLORS[0] if pair["p_holm"] <= ALPHA else "white"
        axes.plot([pair["ci_low"], pair["ci_high"]], [index] * 2, c=COLORS[0], lw=1.8)
        axes.plot(pair["difference"], index, "o", ms=8, mfc=fill, mec=COLORS[0], mew=1.8)
        names.append(" − ".join(_wrap_label(pair[side], 1) for side in ("method_a", "method_b")))
    axes.set_yticks(range(len(pairs)), names)
    axes.set_ylim(len(pairs) - 0.5, -0.5)
    axes.set_xlabel(f"{analysis.definitions[metric].label}{label}: difference and 95% interval")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.use_sticky_edges = False
    axes.grid(axis="x")
    return figure


def plot_funnel(stages: list[dict[str, Any]]) -> Figure:
    """Plot the number of people at each stage of recruitment."""
    figure = Figure(figsize=(6, 0.6 + 0.4 * len(stages)))
    axes = figure.subplots()
    counts = [stage["count"] for stage in stages]
    bars = axes.barh([stage["label"] for stage in stages], counts, color=COLORS[0])
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=4)
    axes.set(xticks=[], xlim=(0, 1.12 * max(*counts, 1)), ylim=(len(stages) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.spines["bottom"].set_visible(False)
    return figure


PLOT_FUNCTIONS: dict[str, PlotFunction] = {
    "differences": plot_differences,
    "figure1": plot_figure1,
    "means": plot_means,
    "relevance_novelty": plot_relevance_novelty,
}


def _get_line_style(index: int) -> dict[str, Any]:
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)]}


def _get_axis_limits(analysis: MetricAnalysis, name: str) -> tuple[float, float]:
    metric = analysis.definitions[name]
    margin = 0.04 * (metric.best - metric.worst)
    return metric.worst - margin, metric.best + margin


def _get_method_labels(analysis: MetricAnalysis, metric: str) -> list[str]:
    """Return the method names, each with its n if any value of `metric` is missing."""
    counts = analysis.means[metric]["n"]
    if (counts == len(analysis.counted_subjects)).all():
        return [_wrap_label(method) for method in analysis.methods]
    return [f"{_wrap_label(str(method))}\nn = {n:,}" for method, n in counts.items()]


def _wrap_label(name: str, max_lines: int = 3) -> str:
    """Wrap after a space or punctuation where possible, as in BM25_10:k=30,b=0.5."""
    wrapped = re.findall(r".{1,22}(?:$|(?<=[ ,:_-]))|.{22}", strip_control_characters(name))
    return "\n".join(wrapped[:max_lines]) + ("…" if wrapped[max_lines:] else "")


def _add_legend(figure: Figure, labels: list[str], columns: int) -> None:
    handles = [Line2D([], [], **_get_line_style(index)) for index in range(len(labels))]
    figure.legend(handles, labels, loc="outside lower left", ncols=columns, columnspacing=1.4)
