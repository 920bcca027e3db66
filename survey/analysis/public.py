"""Reduce an analysis to what may be published.

Anyone who holds the corpus can compute its users' lists, and recognize a user by the pattern in
which those lists overlap. Even rounded per-subject metrics reveal that pattern.
"""

from dataclasses import replace

from survey.analysis.scores import JudgmentAnalysis, MetricAnalysis

PRIVATE_LIBRARIES = ["uploaded", "picked", "suggested"]
"""Library sources whose lists nobody outside the study can compute."""


def build_public_analysis(analysis: JudgmentAnalysis) -> MetricAnalysis:
    """Return the judgments of open data, the metrics of private libraries, or else aggregates.

    Subjects are renamed but keep their order, on which a sampled p-value depends.
    """
    names = {name: f"subject_{n}" for n, name in enumerate(analysis.counted_subjects, 1)}
    is_known = analysis.setup.absent_counts is not None
    setup = replace(analysis.setup, absent_counts=analysis.uncounted if is_known else None)
    if setup.open_data:
        judgments = analysis.judgments[analysis.judgments["subject"].isin(names)]
        return JudgmentAnalysis(judgments.assign(subject=judgments["subject"].map(names)), setup)
    has_private_libraries = bool(names) and analysis.ranked["library"].isin(PRIVATE_LIBRARIES).all()
    return MetricAnalysis(
        analysis.metrics.rename(index=names, level="subject"),
        analysis.is_full.rename(index=names, level="subject"),
        setup,
        is_aggregate=not has_private_libraries,
    )
