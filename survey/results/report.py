"""Build the template context that the results page and report.html share."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string

from survey.analysis.definitions import (
    LIST_PROPERTIES,
    MAX_LEGIBLE_SUBJECTS,
    MIN_PUBLIC_SUBJECTS,
    SYNTHETIC_NOTICE,
)
from survey.analysis.reporting import tables, verdict
from survey.analysis.reporting.formatting import format_count, format_number
from survey.analysis.scores import JudgmentAnalysis, MetricAnalysis
from survey.models import Question
from survey.models.subject import FLAG_LABELS
from survey.results import paragraph
from survey.results.results import StudyResults

type Context = dict[str, Any]
type ImageUrlGetter = Callable[[str, str], str]
"""Takes a figure's name and a metric, and returns the image's URL."""


def build_context(
    results: StudyResults, metric: str, subjects: Iterable[str], get_image_url: ImageUrlGetter
) -> Context:
    """Return the context with the comparisons on `metric`, and the rows of `subjects`."""
    analysis, primary = results.analysis, results.analysis.primary_metric
    context = _build_private_context(results) | {
        "metadata": results.metadata,
        "disclosures": results.disclosures,
        "synthetic": analysis.setup.synthetic and SYNTHETIC_NOTICE,
        "verdict": verdict.format_verdict(analysis, primary),
        "notes": list_notes(results),
        "turnout": results.format_turnout(),
        "recruitment": results.metadata and paragraph.describe_recruitment(results.metadata),
        "images": {
            name: get_image_url(name, metric if name == "means" else primary)
            for name in results.figure_names
            if analysis.counted_subjects or name == "funnel"
        },
    }
    if not analysis.is_aggregate:
        context["per_subject"] = tables.build_subjects_table(analysis, subjects)
    if not analysis.counted_subjects:
        return context
    return context | {
        "is_legible": len(analysis.counted_subjects) <= MAX_LEGIBLE_SUBJECTS,
        "margin": analysis.setup.margin,
        "section": _build_metric_section(analysis, metric),
        "metrics": {name: analysis.definitions[name] for name in analysis.metric_names},
        "list_properties": LIST_PROPERTIES,
        "tables": build_overview_tables(results),
        "reply_counts": [counts.table for counts in results.reply_counts],
        "paragraph": paragraph.write_methods_paragraph(results),
    }


def build_overview_tables(results: StudyResults) -> dict[str, tables.TextTable]:
    """Return the tables that belong to no single metric, by the name of their LaTeX file."""
    analysis, metadata = results.analysis, results.metadata
    overview = {
        "means": tables.build_summary_table(analysis),
        "relevance_novelty": tables.build_relevance_novelty_table(analysis),
    }
    if lists := results.list_analysis:
        methods = metadata["methods"] if metadata else []
        ruled_out = {method["name"]: method["users_ruled_out"] for method in methods}
        examined_count = metadata["eligibility"]["examined"] if metadata else 0
        overview["coverage"] = tables.build_coverage_table(lists, examined_count, ruled_out)
        if len(analysis.methods) > 1:
            overview["overlap"] = tables.build_overlap_table(lists)
        if lists.list_properties.notna().any(axis=None):
            min_count = MIN_PUBLIC_SUBJECTS if results.source else 1
            overview["list_properties"] = tables.build_properties_table(lists, min_count)
    return overview


def list_notes(results: StudyResults) -> list[str]:
    """Return the details and qualifications of the verdict."""
    analysis, primary = results.analysis, results.analysis.primary_metric
    notes = [*analysis.setup.caveats]
    if analysis.counted_subjects:
        notes.append(verdict.describe_planned_pairs(analysis, primary))
        notes.append(verdict.explain_unreachable_significance(analysis.compare_methods(primary)))
        notes += verdict.list_caveats(analysis.methods)
    if count := results.still_answering_count:
        is_open = results.disclosures and results.disclosures.is_open
        notes.append(
            f"{'Still answering' if is_open else 'Not finished'}: {format_count(count, 'subject')} "
            "who rated every article, and so count, but have questions left."
        )
    is_testable = results.is_private or len(analysis.counted_subjects) >= MIN_PUBLIC_SUBJECTS
    if results.judgment_analysis and is_testable:
        notes.append(verdict.describe_robustness(results.judgment_analysis))
    if results.list_analysis:
        notes += results.confounds
    elif results.confounds:
        notes.append(
            "The comparison may be confounded by the lists’ similarity, age, abstracts or authors. "
            "Over so few subjects the figures could identify them, so only the team’s report has "
            "them."
        )
    if results.disclosures:
        notes.append(paragraph.describe_changes_after_look(results.disclosures))
    if results.metadata:
        notes.append(paragraph.describe_registration(results.metadata))
    return [note for note in notes if note]


def _build_private_context(results: StudyResults) -> Context:
    """Return the part of the context that has pseudonyms or free text."""
    if (subjects := results.subjects) is None:
        return {}
    seconds = subjects.loc[subjects["counted"], "median_seconds"].dropna()
    excluded_after_look = results.disclosures.excluded_after_look if results.disclosures else []
    comments = []
    if (replies := results.replies) is not None:
        comments = replies[replies["kind"] == Question.Kind.TEXT].to_dict("records")
    return {
        "private": True,
        "seconds": len(seconds) and [format_number(s, 1) for s in seconds.quantile([0, 0.5, 1])],
        "flagged": tables.build_flags_table(subjects, FLAG_LABELS),
        "exclusions": tables.build_exclusions_table(subjects, excluded_after_look),
        "comments": comments,
    }


def _build_metric_section(analysis: MetricAnalysis, metric: str) -> Context:
    return {
        "name": metric,
        "metric": analysis.definitions[metric],
        "is_primary": metric == analysis.primary_metric,
        "verdict": verdict.format_verdict(analysis, metric),
        "means": tables.build_means_table(analysis, metric),
        "comparisons": tables.build_comparisons_table(analysis, metric),
    }


def render_report(results: StudyResults) -> str:
    """Render report.html, with its styles and images embedded."""

    def build_data_url(name: str, metric: str) -> str:
        encoded = b64encode(results.render_figure(name, "svg", metric)).decode()
        return f"data:image/svg+xml;base64,{encoded}"

    analysis = results.analysis
    primary, *secondary = analysis.metric_names
    context = build_context(results, primary, analysis.counted_subjects, build_data_url)
    if analysis.counted_subjects:
        context["other_sections"] = [_build_metric_section(analysis, name) for name in secondary]
    context["css"] = Path(str(finders.find("results.css"))).read_text(encoding="utf-8")
    context["has_judgments"] = isinstance(analysis, JudgmentAnalysis)
    context["min_public_subjects"] = MIN_PUBLIC_SUBJECTS
    return render_to_string("results/report.html", context)
