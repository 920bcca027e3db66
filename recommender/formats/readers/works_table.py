"""A table with one row for each work, under our column names or those of a database's export."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from recommender.formats.io.files import File
from recommender.formats.io.tables import Table, read_table
from recommender.formats.readers import scopus, web_of_science
from recommender.formats.records import Record, is_recommendable
from recommender.formats.text.bylines import shorten_affiliation, split_author_column
from recommender.formats.text.fields import (
    OPENALEX_PREFIX,
    escape_doi_semicolons,
    find_citeulike_id,
)

# Each column is read under the first of its names that the table has. The two-letter names are
# Web of Science's.
_ALIASES = {
    "work id": "ut, ut (unique wos id), id, openalex id, lens id, eid, publication id, pmid",
    "title": "article title, document title, item title, paper title, display name, ti",
    "author full names": "af, authorships.author.display_name, authors, author, author names, au",
    "editors": "editor",
    "author ids": "author(s) id, authorships.author.id",
    "orcids": "authorships.author.orcid, oi",
    "author affiliations": "",
    "year": "publication year, pubyear, py, date, publication date, date published",
    "early access date": "ea",
    "venue": "source title, publication title, primary_location.source.display_name, journal,"
    " journal/book, publication, source, so",
    "volume": "vl, journal volume",
    "first page": "page start, start page, bp, pagination, pages",
    "article number": "art. no., ar",
    "abstract": "abstract note, ab",
    "doi": "item doi, di",
    "url": "primary_location.landing_page_url, article url, external url, full text link, link,"
    " pdf link",
    "citeulike id": "citeulike article id",
    "keywords": "author keywords, manual tags, keywords.display_name, tags, de",
    "index keywords": "automatic tags, keywords plus, mesh terms, ieee terms,"
    " emtree medical index terms (major focus)",
    "references": "referenced works, cited references, cr",
    "document type": "dt, type",
    "recommendable": "",
    "is retracted": "retracted",
    "is paratext": "",
    "outside": "",
    # Web of Science. Where a table has UT, its ID column has the index's keywords.
    "ut": "",
    "id": "",
    "addresses": "c1",
    "reprint addresses": "rp",
    "email addresses": "em",
    # Scopus and Dimensions.
    "authors with affiliations": "",
    "authors affiliations": "authors (raw affiliation)",
    "correspondence address": "",
}
COLUMNS = {name: aliases.split(", ") if aliases else [] for name, aliases in _ALIASES.items()}
TITLE_COLUMN = {"title": COLUMNS["title"]}

_MISSING_VALUES = [
    *("NA", "N/A", "#N/A", "NaN", "NULL", "[]"),
    *("[No abstract available]", "[No author id available]"),
]
_BOOLEANS = dict.fromkeys(["true", "yes", "1"], True) | dict.fromkeys(["false", "no", "0"], False)
_ET_AL = re.compile(r"[,;|]? ?\bet al\.?$")
_NAMED_ORCID = re.compile(r"(?<!orcid\.org)/\d{4}-")
_SCOPUS_YEAR = re.compile(r"(?<!\S)\(\d{4}\)")
_SCOPUS_NAME = re.compile(r"^[^,]*(?:, (?:\w\.[ -]?)+)?(?:, |$)")
# Each reference is authors|author ids|source|year|volume|issue|pages|DOI|id|times cited.
_DIMENSIONS_REFERENCE = re.compile(r"\|([^|]*)\|(pub\.\d+)\|")


def read_records(file: File) -> Iterator[Record | str]:
    table = read_table(file, COLUMNS, required=["title"])
    table = replace(table, rows=table.rows.mask(table.rows.isin(_MISSING_VALUES), ""))
    yield from table.describe_unread_columns()
    get_cells = table.get_cells

    def get_ids(column: str) -> list[str]:
        return [cell.replace(OPENALEX_PREFIX, "") for cell in get_cells(column)]

    index_keywords = get_cells("id" if "ut" in table.rows else "index keywords")
    columns: dict[str, Iterable[Any]] = {
        "line": table.rows.index.tolist(),
        "id": get_ids("work id"),
        "title": get_cells("title"),
        "authors": _split_authors(
            _fill_blanks(get_cells("author full names"), get_cells("editors"))
        ),
        "author_ids": _split_lists(get_ids("author ids")),
        "date": _fill_blanks(get_cells("year"), get_cells("early access date")),
        "venue": get_cells("venue"),
        "volume": get_cells("volume"),
        "first_page": _fill_blanks(get_cells("first page"), get_cells("article number")),
        "abstract": get_cells("abstract"),
        "dois": ((cell,) if cell else () for cell in get_cells("doi")),
        "urls": ((cell,) if cell else () for cell in get_cells("url")),
        "tags": _fill_blanks(_split_lists(get_cells("keywords")), _split_lists(index_keywords)),
        "citeulike_id": (cell and find_citeulike_id(cell) for cell in get_cells("citeulike id")),
        "references": _split_references(get_ids("references")),
        "recommendable": _parse_recommendable(table),
        "outside": map(bool, _parse_booleans(table, "outside")),
    }
    records = (
        Record(**dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    )
    yield from _add_author_details(records, table)


def _add_author_details(records: Iterable[Record], table: Table) -> Iterator[Record]:
    """Set the lists that are parallel to each record's authors, from whichever columns exist."""
    names = [
        *("orcids", "author affiliations", "addresses", "reprint addresses", "email addresses"),
        *("authors with affiliations", "authors affiliations", "correspondence address"),
    ]
    orcid_lists = _split_lists(table.get_cells("orcids"))
    rows = zip(*map(table.get_cells, names), strict=True)
    for record, orcids, row in zip(records, orcid_lists, rows, strict=True):
        if any(row):
            cells = dict(zip(names, row, strict=True))
            named_orcids = cells["orcids"] if _NAMED_ORCID.search(cells["orcids"]) else ""
            record.orcids = () if named_orcids else orcids
            record.affiliations = _parse_affiliations(record.authors, cells)
            record.emails = scopus.parse_correspondence(
                record.authors, cells["correspondence address"]
            )
            web_of_science.add_author_details(
                record,
                named_orcids,
                cells["addresses"],
                cells["reprint addresses"],
                cells["email addresses"],
            )
        yield record


def _parse_affiliations(authors: Sequence[str], cells: dict[str, str]) -> list[str]:
    if cell := cells["authors with affiliations"]:  # Scopus: "Name, Address; ..."
        addresses = [_SCOPUS_NAME.sub("", text.strip()) for text in cell.split(";")]
    elif cell := cells["authors affiliations"]:  # Dimensions: "Name (Address; Address); ..."
        addresses = [cell.partition(f"{name} (")[2].partition(")")[0] for name in authors]
    else:
        addresses = cells["author affiliations"].split(";")
    return list(map(shorten_affiliation, addresses))


def _detect_separator(cells: list[str]) -> str:
    """Return ";" or OpenAlex's "|" if the column uses them, else a newline, else a comma."""
    counts = {separator: sum(separator in cell for cell in cells) for separator in ";|\n,"}
    if counts[";"]:
        return max(";|", key=counts.__getitem__)
    # A rare one in a column of commas is not a separator.
    return next((separator for separator in "|\n" if counts[separator] > counts[","] / 10), ",")


def _split_lists(cells: list[str]) -> Iterator[Sequence[str]]:
    separator = _detect_separator(cells)
    return (cell.split(separator) if cell else () for cell in cells)


def _split_authors(cells: Iterable[str]) -> Iterator[list[str]]:
    bylines = [_ET_AL.sub("", cell) if "et al" in cell else cell for cell in cells]
    return split_author_column(bylines, _detect_separator(bylines).replace(",", ";"))


def _split_references(cells: list[str]) -> Iterable[Sequence[str]]:
    sample = "\n".join(cell[:1000] for cell in islice(filter(None, cells), 100))
    if _DIMENSIONS_REFERENCE.search(sample):
        return ([doi or id for doi, id in _DIMENSIONS_REFERENCE.findall(cell)] for cell in cells)
    if _SCOPUS_YEAR.search(sample):
        return map(scopus.split_references, cells)
    cells = list(map(escape_doi_semicolons, cells))
    if re.search(r", \d{4}, ", sample):  # Web of Science. A lone reference has only commas.
        return (cell.split(";") if cell else () for cell in cells)
    return _split_lists(cells)


def _fill_blanks[T](values: Iterable[T], fallbacks: Iterable[T]) -> Iterator[T]:
    return (value or fallback for value, fallback in zip(values, fallbacks, strict=True))


def _parse_recommendable(table: Table) -> Iterator[bool]:
    columns = ("recommendable", "is retracted", "is paratext")
    flags = (_parse_booleans(table, column) for column in columns)
    for types, is_allowed, *exclusions in zip(
        table.get_cells("document type"), *flags, strict=True
    ):
        if is_allowed is None:
            is_allowed = not types or is_recommendable(types.split(";"))
        yield is_allowed and not any(exclusions)


def _parse_booleans(table: Table, column: str) -> list[bool | None]:
    """Return `column` as booleans, with None for an empty cell."""
    if column in table.rows:
        is_invalid = ~table.rows[column].str.lower().isin(["", *_BOOLEANS])
        table.reject_rows(is_invalid, column, "is neither true nor false.")
    return [_BOOLEANS.get(cell.lower()) for cell in table.get_cells(column)]
