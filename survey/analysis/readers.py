"""Read judgments.csv or metrics.csv, as exported or as saved again by a spreadsheet."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from recommender.engine import MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.errors import InputError
from recommender.formats.io.files import File, LazyFile, open_members
from recommender.formats.io.tables import Table, has_columns, read_table
from survey.analysis.definitions import (
    DEFAULT_PRIMARY_METRIC,
    LIST_PROPERTIES,
    PAPER_LIST_LENGTH,
    SCALE_PREFIX,
    build_metrics,
    build_scale_metric,
)
from survey.analysis.reporting.codebook import DESIGN_COLUMNS, JUDGMENT_COLUMNS
from survey.analysis.scores import (
    EXCLUDED,
    JudgmentAnalysis,
    MetricAnalysis,
    StudySetup,
    get_natural_sort_key,
)

TABLE_NAMES = ["judgments.csv", "metrics.csv"]
"""In order of preference."""
SETUP_COLUMNS = ["primary_metric", "not_in_file", "synthetic", "rounded", *DESIGN_COLUMNS]
"""Columns that repeat one value of the `StudySetup` in every row."""
MAX_METHODS = 100
MAX_SCALES = 100
DEFAULT_SCALE_POINTS = 5
ABSENT_PATTERN = r"(\d{1,9}) (invited|started|screened_out|excluded|withdrawn)"


@dataclass(frozen=True)
class DesignOverrides:
    """Values that replace the file's own, where given."""

    list_length: int | None = None
    focal_method: str = ""
    margin: float | None = None


NO_OVERRIDES = DesignOverrides()


def read_analysis(path: Path, overrides: DesignOverrides = NO_OVERRIDES) -> MetricAnalysis:
    """Analyze the table at `path`, or the one in the export directory or zip at `path`."""
    with open_members(path) as members:
        file = find_table(path, members).load()
    if has_columns(file, {"ndcg": ()}) and not has_columns(file, {"rank": ()}):
        return _read_metrics(file, overrides)
    return _read_judgments(file, overrides)


def find_table(path: Path, members: list[LazyFile]) -> LazyFile:
    """Return the most informative table in `members`, preferring a private one to a public one."""
    if len(members) == 1:
        return members[0]
    for name in TABLE_NAMES:
        matches = [member for member in members if PurePosixPath(member.name).name == name]
        private = [match for match in matches if PurePosixPath(match.name).parent.name != "public"]
        matches = private or matches
        if len(matches) > 1:
            raise InputError(f"{path.name}: it holds {len(matches)} files named {name}. Give one.")
        if matches:
            return matches[0]
    raise InputError(
        f"{path.name}: it holds neither {' nor '.join(TABLE_NAMES)}. The public part of an export "
        "has them only if the study is open data or its subjects brought their own libraries."
    )


def _read_judgments(file: File, overrides: DesignOverrides) -> JudgmentAnalysis:
    columns = [*JUDGMENT_COLUMNS, *LIST_PROPERTIES]
    table = _read_rows(file, columns, columns[:6], "judgments")
    ranks = _parse_integers(table, "rank", range(1, MAX_LIST_LENGTH + 1))
    setup = _parse_setup(table, overrides, int(max(PAPER_LIST_LENGTH, ranks.max())))
    status = table.rows["status"].str.casefold()
    judgments = table.rows[columns].assign(
        rank=_parse_integers(table, "rank", range(1, setup.list_length + 1)),
        relevance=_parse_integers(table, "relevance", range(3)),
        novelty=_parse_integers(table, "novelty", range(3)),
        status=status.mask(status.str.startswith("exclu"), EXCLUDED),
        position=table.parse_numbers("position"),
        seconds=table.parse_numbers("seconds"),
        has_abstract=_parse_integers(table, "has_abstract", range(2)),
        library=table.rows["library"].str.casefold(),
        **{name: table.parse_numbers(name) for name in LIST_PROPERTIES},
        **{name: _parse_integers(table, name, range(1, 101)) for name in _get_scale_columns(table)},
    )
    _validate_lists(table, judgments)
    _validate_pools(table, judgments)
    return JudgmentAnalysis(judgments, setup)


def _validate_lists(table: Table, judgments: pd.DataFrame) -> None:
    has_rank, has_article = judgments["rank"].notna(), judgments["article"] != ""
    table.reject_rows(has_article & ~has_rank, "rank", "is empty, but the row names an article.")
    table.reject_rows(has_rank & ~has_article, "article", "is empty, but the row has a rank.")
    for column in ("rank", "article"):
        duplicates = has_rank & judgments.duplicated(["subject", "method", column])
        table.reject_rows(duplicates, column, "comes twice in this subject's list for this method.")
    after_gap = judgments["rank"] > judgments.groupby(["subject", "method"])["rank"].transform(
        "count"
    )
    table.reject_rows(after_gap, "rank", "follows a gap: a row is missing or misspelled.")


def _validate_pools(table: Table, judgments: pd.DataFrame) -> None:
    """Require the same answer in every list of a subject that holds the same article."""
    is_repeat = judgments.duplicated(["subject", "article"]) & judgments["rank"].notna()
    for column in ("relevance", "novelty", "position"):
        differs = is_repeat & ~judgments.duplicated(["subject", "article", column])
        cause = (
            f"has another {column} in this subject's list above. One answer counts for every "
            "list. If these are two articles, a spreadsheet may have rounded their ids."
        )
        table.reject_rows(differs, "article", cause)


def _read_metrics(file: File, overrides: DesignOverrides) -> MetricAnalysis:
    # The private metrics.csv has no list_length, but a precision at that cutoff.
    lengths = range(MIN_LIST_LENGTH, MAX_LIST_LENGTH + 1)
    precisions = {f"precision_2_at_{length}": length for length in lengths}
    present = read_table(file, dict.fromkeys(precisions, ()), ()).rows.columns
    list_length = max((precisions[name] for name in present), default=PAPER_LIST_LENGTH)
    required = ["subject", "method", *build_metrics(list_length)]
    table = _read_rows(file, [*required, "full_list"], required, "metrics")
    setup, rows, keys = (
        _parse_setup(table, overrides, list_length),
        table.rows,
        ["subject", "method"],
    )
    if setup.list_length != list_length:
        raise InputError(f"{table.name}: its metrics are those of lists of {list_length}.")
    table.reject_rows(rows.duplicated(keys), "method", "comes twice for this subject.")
    is_incomplete = rows.groupby("subject")["method"].transform("size") < len(setup.methods)
    table.reject_rows(is_incomplete, "subject", "lacks a row for one of the methods.")
    values = {name: table.parse_numbers(name) for name in setup.definitions}
    for name, metric in setup.definitions.items():
        out_of_range = (values[name] < metric.worst) | (values[name] > metric.best)
        table.reject_rows(out_of_range, name, f"is not from {metric.worst} to {metric.best}.")
    is_full = _parse_integers(table, "full_list", range(2))
    subjects = sorted(rows["subject"].unique(), key=get_natural_sort_key)
    index = pd.MultiIndex.from_product([subjects, setup.methods], names=keys)
    frame = rows[keys].assign(**values, is_full=is_full).set_index(keys).reindex(index)
    return MetricAnalysis(frame[list(values)], frame["is_full"], setup)


def _read_rows(file: File, columns: Sequence[str], required: Sequence[str], noun: str) -> Table:
    """Return `columns`, blank where the file lacks them, with the setup and scale columns."""
    expected = list(dict.fromkeys([*columns, *SETUP_COLUMNS]))
    table = read_table(file, dict.fromkeys(expected, ()), required)
    others = (re.sub(r"\W+", "_", name.casefold()) for name in table.other_columns)
    if scales := [name for name in dict.fromkeys(others) if name.startswith(SCALE_PREFIX)]:
        if len(scales) > MAX_SCALES:
            raise InputError(f"{table.name}: {len(scales):,} scales; the limit is {MAX_SCALES}.")
        expected += scales
        table = read_table(file, dict.fromkeys(expected, ()), required)
    if table.rows.empty:
        raise InputError(f"{table.name}: there are no {noun} below the header.")
    table = Table(table.name, table.rows.reindex(columns=expected, fill_value=""))
    table.require_values("subject", "method")
    # A second spelling would become a subject or method with empty lists, and lower the means.
    for column in ("subject", "method"):
        names = table.rows[column].drop_duplicates()
        variants = names[names.str.normalize("NFKC").str.casefold().duplicated()]
        table.reject_rows(
            table.rows[column].isin(variants), column, "is spelled another way above."
        )
    return table


def _parse_setup(table: Table, overrides: DesignOverrides, default_length: int) -> StudySetup:
    methods = table.rows["method"].drop_duplicates().tolist()
    if len(methods) > MAX_METHODS:
        raise InputError(f"{table.name}: {len(methods):,} methods; the limit is {MAX_METHODS}.")
    lengths = _parse_integers(table, "list_length", range(MIN_LIST_LENGTH, MAX_LIST_LENGTH + 1))
    list_length = int(
        overrides.list_length or _get_constant(table, "list_length", lengths) or default_length
    )
    definitions = build_metrics(list_length)
    for name in _get_scale_columns(table):
        # The file lacks the scale's number of points, which only sets a figure's axis.
        point_count = max(DEFAULT_SCALE_POINTS, table.parse_numbers(name).max())
        definitions[name] = build_scale_metric(name, math.ceil(point_count))
    primary_metric = _parse_constant(
        table, "primary_metric", "|".join(definitions), f"one of {', '.join(definitions)}"
    )
    absent_pattern = f"none|{ABSENT_PATTERN}(; *{ABSENT_PATTERN})*"
    absent = _parse_constant(table, "not_in_file", absent_pattern, "like “2 withdrawn”")
    absent_counts = Counter({status: int(n) for n, status in re.findall(ABSENT_PATTERN, absent)})
    open_data = _parse_constant(table, "open_data", "true|false|1|0", "true or false")
    planned_method = _get_constant(
        table, "focal_method", table.rows["focal_method"].replace("", None)
    )
    planned_margin = _get_constant(table, "margin", table.parse_numbers("margin"))
    focal_method = overrides.focal_method or planned_method or ""
    margin = planned_margin if overrides.margin is None else overrides.margin
    _validate_hypothesis(focal_method, margin, methods)
    caveats = []
    # Only a file that citestudy exported states a plan.
    if primary_metric and (focal_method, margin) != (planned_method or "", planned_margin):
        caveats.append(
            "The focal method or the margin was chosen for this analysis, and is not the one in "
            "the study’s design."
        )
    if (table.rows["rounded"] != "").any():  # A public metrics.csv of an earlier release.
        caveats.append(
            "This file has the two nDCGs rounded, so their means and tests here only approximate "
            "the study’s. Those of the other metrics are exact."
        )
    return StudySetup(
        methods,
        definitions,
        primary_metric or DEFAULT_PRIMARY_METRIC,
        synthetic=not table.rows["synthetic"].str.casefold().isin(["", "0", "false", "no"]).all(),
        absent_counts=absent_counts if absent else None,
        list_length=list_length,
        focal_method=focal_method,
        margin=margin,
        open_data=open_data in ("true", "1"),
        caveats=tuple(caveats),
    )


def _validate_hypothesis(focal_method: str, margin: float | None, methods: list[str]) -> None:
    if focal_method and focal_method not in methods:
        raise InputError(f"The focal method “{focal_method}” is none of {', '.join(methods)}.")
    if margin is not None and not focal_method:
        raise InputError("A margin needs a focal method.")
    if margin is not None and not 0 < margin < math.inf:
        raise InputError(f"The margin must be a number above 0, not {margin:g}.")


def _get_scale_columns(table: Table) -> list[str]:
    return [name for name in table.rows if name.startswith(SCALE_PREFIX)]


def _parse_integers(table: Table, column: str, allowed: range) -> pd.Series:
    values = table.parse_numbers(column)
    cause = f"is not a whole number from {allowed[0]} to {allowed[-1]}."
    table.reject_rows(values.notna() & ~values.isin(allowed), column, cause)
    return values


def _parse_constant(table: Table, column: str, pattern: str, expected: str) -> str:
    """Return the case-folded constant in `column`, which must match `pattern`, or else ""."""
    cells = table.rows[column].str.casefold()
    invalid = [cell for cell in cells.unique() if cell and not re.fullmatch(pattern, cell)]
    table.reject_rows(cells.isin(invalid), column, f"is not {expected}.")
    return _get_constant(table, column, cells.replace("", None)) or ""


def _get_constant(table: Table, column: str, values: pd.Series) -> Any:
    """Return the one distinct value among the non-missing `values` of `column`, or None."""
    distinct = values.dropna().unique().tolist()
    table.reject_rows(values.isin(distinct[1:]), column, "differs from the rows above.")
    return distinct[0] if distinct else None
