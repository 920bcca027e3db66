"""The input of the page, the export and `analyze`: an analysis with its metadata."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import pandas as pd

from recommender.engine.data.catalog import parse_year
from survey.analysis.confounds import ListedArticle, find_confounds
from survey.analysis.definitions import MIN_PUBLIC_SUBJECTS
from survey.analysis.public import build_public_analysis
from survey.analysis.readers import NO_OVERRIDES, DesignOverrides, read_analysis
from survey.analysis.reporting.tables import TextTable
from survey.analysis.scores import (
    EXCLUDED,
    SCREENED_OUT,
    WITHDRAWN,
    JudgmentAnalysis,
    MetricAnalysis,
)
from survey.results.metadata import Disclosures, Metadata, read_disclosures, select_public_metadata

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_SUBJECTS_FOR_LIST_STATISTICS = 10
"""Over fewer subjects, a public statistic such as the mean overlap could identify their lists."""


class ReplyCounts(NamedTuple):
    table: TextTable
    respondent_count: int


@dataclass
class StudyResults:
    analysis: MetricAnalysis
    metadata: Metadata | None = None  # None for an analyzed file.
    disclosures: Disclosures | None = None
    reply_counts: list[ReplyCounts] = field(default_factory=list)
    # The rows of subjects.csv and questionnaire.csv. Public results have neither.
    subjects: pd.DataFrame | None = None
    replies: pd.DataFrame | None = None
    source: StudyResults | None = None  # The private results from which public ones are derived.
    _figures: dict[tuple[str, str], Figure] = field(default_factory=dict)
    _images: dict[tuple[str, str, str], bytes] = field(default_factory=dict)

    @classmethod
    def from_path(cls, path: Path, overrides: DesignOverrides = NO_OVERRIDES) -> Self:
        analysis = read_analysis(path, overrides)
        subjects = analysis.subjects if isinstance(analysis, JudgmentAnalysis) else None
        return cls(analysis, disclosures=read_disclosures(path), subjects=subjects)

    @property
    def is_private(self) -> bool:
        return self.subjects is not None

    @cached_property
    def public(self) -> StudyResults | None:
        """The part that may be published, or None if these results are not private."""
        if not (self.is_private and isinstance(self.analysis, JudgmentAnalysis)):
            return None
        return StudyResults(
            build_public_analysis(self.analysis),
            self.metadata and select_public_metadata(self.metadata),
            self.disclosures and self.disclosures.to_public(),
            [
                ReplyCounts(table if n >= MIN_PUBLIC_SUBJECTS else replace(table, rows=[]), n)
                for table, n in self.reply_counts
            ],
            source=self,
        )

    @property
    def judgment_analysis(self) -> JudgmentAnalysis | None:
        """The analysis of all subjects' judgments, which is private."""
        analysis = (self.source or self).analysis
        return analysis if isinstance(analysis, JudgmentAnalysis) else None

    @property
    def list_analysis(self) -> JudgmentAnalysis | None:
        """`judgment_analysis`, if these results may show statistics of the lists."""
        has_enough = len(self.analysis.counted_subjects) >= MIN_SUBJECTS_FOR_LIST_STATISTICS
        shows_lists = isinstance(self.analysis, JudgmentAnalysis)
        return self.judgment_analysis if shows_lists or has_enough else None

    @cached_property
    def confounds(self) -> list[str]:
        """The warnings of the draft's check, computed on the counted subjects' lists."""
        if self.source:
            return self.source.confounds
        if not (analysis := self.judgment_analysis):
            return []
        shares = analysis.list_properties["coauthor_share"].groupby("method").mean().dropna()
        coauthor_shares = {method: shares.get(method) for method in analysis.methods}
        lists = _group_lists_by_subject(analysis.ranked)
        return find_confounds(analysis.methods, lists, coauthor_shares)

    @cached_property
    def turnout(self) -> dict[str, int]:
        """The number of all subjects ("invited"), and of each outcome."""
        counted_count, uncounted = len(self.analysis.counted_subjects), self.analysis.uncounted
        return {
            "invited": counted_count + uncounted.total(),
            "counted": counted_count,
            "unfinished": uncounted["invited"] + uncounted["started"],
            **{status: uncounted[status] for status in (SCREENED_OUT, EXCLUDED, WITHDRAWN)},
        }

    @property
    def still_answering_count(self) -> int:
        """The number of counted subjects who have required questions left."""
        if not (analysis := self.judgment_analysis):
            return 0
        return int(
            (analysis.subjects["counted"] & (analysis.subjects["status"] == "started")).sum()
        )

    def format_turnout(self) -> list[tuple[str, int]]:
        labels = {"invited": "in the file"} if self.analysis.setup.absent_counts is None else {}
        if "funnel" in self.figure_names:  # Its "Invited" includes those who never consented.
            labels = {"invited": "subjects"}
        return [
            (labels.get(key, key).replace("_", " ").capitalize(), count)
            for key, count in self.turnout.items()
            if count or key not in (SCREENED_OUT, WITHDRAWN)
        ]

    @property
    def figure_names(self) -> list[str]:
        availability = {
            "differences": len(self.analysis.methods) > 1,
            "figure1": not self.analysis.is_aggregate,
            "means": True,
            "relevance_novelty": True,
            "funnel": bool(self.metadata and self.metadata["recruitment"]),
        }
        return [name for name, is_available in availability.items() if is_available]

    def render_figure(self, name: str, file_format: str, metric: str = "") -> bytes:
        # Imported here, so that only requests for images wait for matplotlib.
        from survey.analysis.reporting import figures

        metric = metric or self.analysis.primary_metric
        if self.source and self._shares_figure(name, metric):
            return self.source.render_figure(name, file_format, metric)
        if (name, metric) not in self._figures:
            with figures.apply_style():
                if name == "funnel" and self.metadata:
                    figure = figures.plot_funnel(self.metadata["recruitment"]["funnel"])
                else:
                    figure = figures.PLOT_FUNCTIONS[name](self.analysis, metric)
                is_empty = name != "funnel" and not self.analysis.counted_subjects
                figures.finalize_figure(figure, self.analysis.setup.synthetic, is_empty)
            self._figures[name, metric] = figure
        if (key := (name, metric, file_format)) not in self._images:
            self._images[key] = figures.render_figure(self._figures[name, metric], file_format)
        return self._images[key]

    def _shares_figure(self, name: str, metric: str) -> bool:
        """Return True if the public figure is the same as the private one."""
        analysis = self.analysis
        estimates = [analysis.compare_methods(metric), analysis.means["novelty"]]
        withholds = any(analysis.is_withheld(frame).any() for frame in estimates)
        return name in ("differences", "relevance_novelty", "funnel") and not withholds


def _group_lists_by_subject(rows: pd.DataFrame) -> list[dict[str, list[ListedArticle]]]:
    distinct = rows[["article", "year", "has_abstract"]].drop_duplicates("article").to_numpy()
    articles = {
        key: ListedArticle(key, parse_year(year), has_abstract != 0)
        for key, year, has_abstract in distinct
    }
    lists: dict[str, dict[str, list[ListedArticle]]] = defaultdict(lambda: defaultdict(list))
    columns = (rows[name].tolist() for name in ("subject", "method", "article"))
    for subject, method, key in zip(*columns, strict=True):
        lists[subject][method].append(articles[key])
    return list(lists.values())
