"""A table of posts, and the table of articles that may accompany it."""

import math
from typing import TYPE_CHECKING

from recommender.formats.dataset import ARTICLE_COLUMNS, Dataset
from recommender.formats.io.files import File
from recommender.formats.io.tables import Table, read_table
from recommender.formats.text.fields import (
    MAX_ID_LENGTH,
    RATING_BY_STARS,
    find_citeulike_id,
    find_doi,
)

if TYPE_CHECKING:
    import pandas as pd

_ITEM_NOUNS = ("item", "paper", "doc", "document", "movie", "book")
_ARTICLE_ALIASES = ["article id", *(f"{noun} id" for noun in _ITEM_NOUNS), *_ITEM_NOUNS, "iid"]
_PUBLIC_ID_ALIASES = ["arxiv id", "doi"]
USER_COLUMN = {"user": ["user id", "user name", "user hash", "uid", "reader"]}
ID_COLUMNS = USER_COLUMN | {"article": [*_ARTICLE_ALIASES, *_PUBLIC_ID_ALIASES]}
_METADATA_COLUMNS = {column: list[str]() for column in ARTICLE_COLUMNS} | {
    "title": ["article title"],
    "authors": ["author"],
    "year": ["publication year"],
    "venue": ["journal", "publication title"],
    "url": ["link"],
    "citeulike_id": ["citeulike article id", "citeulike url"],
}
_ANNOTATION_COLUMNS = {
    "priority": [],
    "rating": ["ratings"],
    "tags": ["keywords"],
    "tag": ["keyword"],
}


def read_posts(file: File) -> Dataset:
    columns = ID_COLUMNS | _ANNOTATION_COLUMNS | _METADATA_COLUMNS
    advice = "Works need a title column instead."
    table = read_table(file, columns, required=list(ID_COLUMNS), advice=advice)
    table.require_values(*ID_COLUMNS)
    rows = table.rows
    for column in ID_COLUMNS:
        if max(map(len, rows[column].to_numpy()), default=0) > MAX_ID_LENGTH:
            cause = f"is longer than the limit of {MAX_ID_LENGTH} characters."
            table.reject_rows(rows[column].str.len() > MAX_ID_LENGTH, column, cause)
    if "priority" in rows and "rating" in rows:
        raise file.make_error("it has both a priority and a rating column. Keep one.")
    dataset = Dataset(
        format="a posts table",
        posts=rows[list(ID_COLUMNS)].assign(rating=_parse_ratings(table), tags=_join_tags(table)),
        articles=[],
        unrated=None if "rating" in rows else 1,
    )
    _add_metadata(dataset, table)
    return dataset


def add_articles(dataset: Dataset, file: File) -> None:
    """Add the metadata in the articles table `file`, which overrides that of the posts."""
    id_column = {"article": [*_ARTICLE_ALIASES, "id", *_PUBLIC_ID_ALIASES]}
    table = read_table(file, id_column | _METADATA_COLUMNS, required=["article"])
    table.require_values("article")
    if len(table.rows.columns) == 1:
        raise file.make_error(f"it has none of the columns {', '.join(ARTICLE_COLUMNS)}.")
    is_posted = table.rows["article"].isin(dataset.posts["article"].unique())
    if not is_posted.any():
        raise file.make_error("none of its article ids is among the posts.")
    if count := (~is_posted).sum():
        dataset.notes.append(f"Rows of {file.name} omitted as nobody posted them: {count:,}.")
    _add_metadata(dataset, table)


def _parse_ratings(table: Table) -> pd.Series | float:
    if "priority" in table.rows:
        stars = table.parse_numbers("priority")
        is_invalid = stars.notna() & ~stars.isin(RATING_BY_STARS)
        table.reject_rows(is_invalid, "priority", "is not an integer from 0 to 5.")
        return stars.map(RATING_BY_STARS)
    if "rating" in table.rows:
        ratings = table.parse_numbers("rating")
        table.reject_rows(ratings.abs() > 1e15, "rating", "is too large.")
        return ratings
    return math.nan


def _join_tags(table: Table) -> pd.Series | str:
    """Return the columns `tags` and `tag` as one column, separated by ";"."""
    rows = table.rows
    if "tags" not in rows:
        return rows.get("tag", "")
    if not any(";" in cell for cell in rows["tags"].to_numpy()):
        is_ambiguous = rows["tags"].str.contains("[,|]")
        if is_ambiguous.sum() > max(2, (rows["tags"] != "").sum() / 4):
            cause = "may be one tag or several. Separate tags with “;”, or name the column “tag”."
            table.reject_rows(is_ambiguous, "tags", cause)
    return rows["tags"] + ";" + rows["tag"] if "tag" in rows else rows["tags"]


def _add_metadata(dataset: Dataset, table: Table) -> None:
    dataset.notes += table.describe_unread_columns()
    articles = table.rows.filter(["article", *ARTICLE_COLUMNS])
    if "year" in articles:  # pandas writes an integer column with missing values as 2009.0.
        articles["year"] = articles["year"].str.replace(r"^(\d{4})\.0$", r"\1", regex=True)
    for column, find_id in ("doi", find_doi), ("citeulike_id", find_citeulike_id):
        if column not in articles:
            continue
        cells = articles[column]
        articles[column] = cells.map({cell: find_id(cell) for cell in cells.unique()})
        if len(lines := cells.index[(cells != "") & (articles[column] == "")]):
            dataset.notes.append(
                f"Cells of {table.name} omitted as they have no valid {column}: "
                f"{len(lines):,}, the first on line {lines[0]}."
            )
    dataset.articles.append(articles)
