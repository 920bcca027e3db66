"""The data frames that reading a source produces."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

ARTICLE_COLUMNS = ("title", "authors", "year", "venue", "abstract", "doi", "url", "citeulike_id")
WORK_LISTS = (
    "author_names",
    "author_ids",
    "orcids",
    "keywords",
    "references",
    "affiliations",
    "external_references",
)
WORK_COLUMNS = ("id", *ARTICLE_COLUMNS, "recommendable", "outside", *WORK_LISTS)


class Skipped(NamedTuple):
    file: str
    line: int | None
    reason: str

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.reason}"


@dataclass
class Dataset:
    format: str
    """The format's name, as the report prints it."""
    posts: pd.DataFrame
    """`user`, `article`, `rating` (NaN for none) and `tags` (separated by `;`). Rows may repeat."""
    articles: list[pd.DataFrame]
    """Each has `article` and any of ARTICLE_COLUMNS. The last non-empty cell takes precedence."""
    unit: str = "rows"
    unrated: float | None = 1
    """The rating of a post that has none. None stands for the median."""
    tags_by_article: bool = False
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Works:
    format: str
    """The format's name, as the report prints it."""
    works: pd.DataFrame
    """WORK_COLUMNS, with a row for each id. An `outside` work is present only because it is cited.

    `author_ids`, `orcids` and `affiliations` are parallel to `author_names`, with "" if unknown.
    `references` are ids of other rows, and `external_references` are keys of works that have no
    row. Both are sorted, as are `keywords`.
    """
    emails: dict[str, Sequence[str]] = field(default_factory=dict)
    """By work id, addresses parallel to `author_names`. Not in `works`, which is hashed."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
