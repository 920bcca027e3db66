"""The one computation behind the results page, the export and `analyze`."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from survey.analysis.definitions import (
    LIST_PROPERTIES,
    MIN_PUBLIC_SUBJECTS,
    PAPER_LIST_LENGTH,
    Metric,
)
from survey.analysis.inference import compare_pairs, summarize_columns
from survey.analysis.metrics import compute_metrics

EXCLUDED = "excluded"
SCREENED_OUT = "screened_out"
WITHDRAWN = "withdrawn"


def get_natural_sort_key(name: str) -> tuple[list[str], str]:
    """Sort "user_2" before "user_10"."""
    return [part.zfill(30) for part in re.split(r"(\d+)", name)], name


@dataclass(frozen=True)
class StudySetup:
    """What the analysis needs of a study besides its answers."""

    methods: list[str]
    definitions: dict[str, Metric]
    primary_metric: str
    synthetic: bool
    absent_counts: Counter[str] | None  # Subjects without a row, by status. None if unknown.
    list_length: int = PAPER_LIST_LENGTH
    focal_method: str = ""
    margin: float | None = None  # Of equivalence, on the primary metric.
    open_data: bool = False
    caveats: tuple[str, ...] = ()  # Sentences about the file that was analyzed.

    def to_columns(self) -> dict[str, str | float]:
        """Return the values that an exported table repeats in every row."""
        absent = [f"{n} {status}" for status, n in sorted((self.absent_counts or {}).items()) if n]
        return {
            "primary_metric": self.primary_metric,
            "not_in_file": "" if self.absent_counts is None else "; ".join(absent) or "none",
            "list_length": self.list_length,
            "focal_method": self.focal_method,
            "margin": self.margin or "",
            "open_data": str(self.open_data).lower(),
        }


class MetricAnalysis:
    """Means and paired tests of per-subject metrics, computed on first use.

    `metrics` has a row for each counted subject and method, in the order of `setup.methods`.
    `is_full` has the same index: 1 for a full list, 0 for a short one, NaN if unknown.
    With `is_aggregate`, no subject's values may be shown, and estimates over fewer than
    `MIN_PUBLIC_SUBJECTS` subjects are NaN.
    """

    def __init__(
        self,
        metrics: pd.DataFrame,
        is_full: pd.Series,
        setup: StudySetup,
        is_aggregate: bool = False,
    ) -> None:
        self.metrics, self.is_full, self.setup = metrics, is_full, setup
        self.is_aggregate = is_aggregate
        self.methods, self.definitions = setup.methods, setup.definitions
        self.primary_metric = setup.primary_metric
        self.counted_subjects: list[str] = metrics.index.unique("subject").tolist()
        self._comparisons: dict[tuple[str, bool], pd.DataFrame] = {}

    @property
    def uncounted(self) -> Counter[str]:
        """The number of subjects who do not count, by status."""
        return Counter(self.setup.absent_counts)

    @property
    def metric_names(self) -> list[str]:
        """In display order: the primary metric first."""
        return sorted(self.definitions, key=lambda name: name != self.primary_metric)

    def get_scores(self, metric: str) -> pd.DataFrame:
        """Return `metric` as a subjects x methods frame."""
        return self._unstack_methods(self.metrics[metric])

    @cached_property
    def full_lists(self) -> pd.DataFrame:
        return self._unstack_methods(self.is_full != 0)

    @cached_property
    def means(self) -> dict[str, pd.DataFrame]:
        return {metric: self.compute_means(metric, metric) for metric in self.definitions}

    def compute_means(self, metric: str, required_metric: str) -> pd.DataFrame:
        """Summarize `metric` over the lists that have a value for `required_metric`."""
        has_value = self.get_scores(required_metric).notna()
        return self._withhold_small(summarize_columns(self.get_scores(metric).where(has_value)))

    def compare_methods(self, metric: str, full_only: bool = False) -> pd.DataFrame:
        """Return the paired tests; with `full_only`, over subjects with both lists full."""
        if (key := (metric, full_only)) not in self._comparisons:
            scores = self.get_scores(metric)
            scores = scores.where(self.full_lists) if full_only else scores
            margin = self.setup.margin if metric == self.primary_metric else None
            pairs = compare_pairs(scores, self.setup.focal_method, margin)
            self._comparisons[key] = self._withhold_small(pairs)
        return self._comparisons[key]

    def is_withheld(self, estimates: pd.DataFrame) -> pd.Series:
        """Return which rows of means or comparisons are over too few subjects to be shown."""
        return estimates["n"].between(1, MIN_PUBLIC_SUBJECTS - 1) & self.is_aggregate

    def _withhold_small(self, estimates: pd.DataFrame) -> pd.DataFrame:
        if not (is_withheld := self.is_withheld(estimates)).any():
            return estimates
        columns = estimates.columns.difference(["method_a", "method_b", "n", "planned"])
        return estimates.assign(**{name: estimates[name].mask(is_withheld) for name in columns})

    def _unstack_methods(self, column: pd.Series) -> pd.DataFrame:
        values = column.to_numpy().reshape(len(self.counted_subjects), len(self.methods))
        return pd.DataFrame(values, index=self.counted_subjects, columns=self.methods)


class JudgmentAnalysis(MetricAnalysis):
    """The analysis of a frame with the columns of judgments.csv. Blanks are "" or NaN."""

    def __init__(self, judgments: pd.DataFrame, setup: StudySetup) -> None:
        self.judgments = judgments
        self.subjects = _summarize_subjects(judgments)
        counted = self.subjects.index[self.subjects["counted"]].tolist()
        # The counted subjects' list entries.
        self.ranked = judgments[judgments["subject"].isin(counted) & judgments["rank"].notna()]
        metrics = compute_metrics(self.ranked, counted, setup.methods, setup.list_length)
        last_entries = self.ranked[self.ranked["rank"] == setup.list_length]
        is_full = metrics.index.isin(last_entries.set_index(["subject", "method"]).index)
        super().__init__(metrics, pd.Series(is_full, metrics.index, dtype=int), setup)

    @property
    def uncounted(self) -> Counter[str]:
        statuses = self.subjects.loc[~self.subjects["counted"], "status"]
        # A file from other software may have any status, or none, for an unfinished subject.
        is_known = statuses.isin(["invited", SCREENED_OUT, EXCLUDED])
        return super().uncounted + Counter(statuses.where(is_known, "started"))

    @cached_property
    def list_properties(self) -> pd.DataFrame:
        """The `LIST_PROPERTIES` of each list, with the index of `metrics`."""
        by_list = self.ranked.groupby(["subject", "method"])[list(LIST_PROPERTIES)]
        return by_list.first().reindex(self.metrics.index)

    @cached_property
    def partial_subjects(self) -> list[str]:
        """The subjects who rated only part of their pool, and are not excluded."""
        subjects = self.subjects[~self.subjects["status"].isin([EXCLUDED, SCREENED_OUT])]
        return subjects.index[~subjects["counted"] & (subjects["rated"] > 0)].tolist()

    def compare_mean_relevance(self, subjects: list[str]) -> pd.DataFrame:
        """Compare methods on the mean relevance of the articles that `subjects` have rated."""
        means = self.judgments.groupby(["subject", "method"])["relevance"].mean().unstack()
        scores = means.reindex(
            index=sorted(subjects, key=get_natural_sort_key), columns=self.methods
        )
        return compare_pairs(scores, self.setup.focal_method)

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """Each method's number of full lists, recommendations and distinct articles."""
        by_method = self.ranked.groupby("method")
        columns = {
            "full_lists": self.full_lists.sum(),
            "recommendations": by_method.size(),
            "distinct_articles": by_method["article"].nunique(),
        }
        return pd.DataFrame(columns).reindex(self.methods).fillna(0).astype(int)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        """The mean number of articles that two methods' lists for one subject share."""
        members = self.ranked.groupby(["subject", "article", "method"]).size().unstack(fill_value=0)
        members = members.reindex(columns=self.methods, fill_value=0)
        return members.T @ members / len(self.counted_subjects)


def _summarize_subjects(judgments: pd.DataFrame) -> pd.DataFrame:
    """Return each subject's status, progress, median time, and whether they count."""
    variants = judgments[["subject", "status", "flags", "exclusion_reason"]].drop_duplicates()
    pools = judgments.dropna(subset="rank").drop_duplicates(["subject", "article"])
    progress = pools.assign(rated=pools["relevance"] + pools["novelty"]).groupby("subject")
    # A subject's rows may disagree after a manual edit. Sorting lets a non-blank value win.
    subjects = variants.sort_values(list(variants)).drop_duplicates("subject", keep="last")
    subjects = subjects.set_index("subject")
    subjects = subjects.loc[sorted(subjects.index, key=get_natural_sort_key)]
    reasons = variants[variants["status"] == EXCLUDED].groupby("subject")["exclusion_reason"].max()
    status = subjects["status"].mask(subjects.index.isin(reasons.index), EXCLUDED)
    pool_size = progress.size().reindex(subjects.index, fill_value=0)
    rated_count = progress["rated"].count().reindex(subjects.index, fill_value=0)
    has_rated_pool = (pool_size > 0) & (rated_count == pool_size)
    return subjects.assign(
        status=status,
        exclusion_reason=reasons.reindex(subjects.index).fillna(subjects["exclusion_reason"]),
        articles=pool_size,
        rated=rated_count,
        median_seconds=progress["seconds"].median(),
        counted=has_rated_pool & ~status.isin([EXCLUDED, SCREENED_OUT]),
    )
