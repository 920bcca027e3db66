"""CSL-JSON, and a saved page of Crossref's API, whose items have the same fields."""

import re
from collections.abc import Iterator
from typing import Any

from recommender.formats.dataset import Skipped
from recommender.formats.io.files import File
from recommender.formats.io.json_items import collect_texts, get_list, get_text, parse_items
from recommender.formats.records import Record
from recommender.formats.text.names import protect_name

CROSSREF_MARKER = re.compile(r'"message-type"\s*:\s*"work(?:-list)?"')

_NAME_PARTS = ("given", "dropping-particle", "non-dropping-particle", "family", "suffix")
_CSL_FIELDS = {"author", "editor", "issued"}
_FOREIGN_FIELDS = {"authors", "creators", "data", "hits", "message", "paperid", "results"}


def read_records(file: File) -> Iterator[Record | Skipped]:
    for line, item in parse_items(file):
        yield _parse_item(file, line, item)


def read_crossref_records(file: File) -> Iterator[Record | Skipped]:
    for line, page in parse_items(file):
        message = page.get("message") if isinstance(page, dict) else None
        is_list = get_text(page, "message-type") == "work-list"
        for item in get_list(message, "items") if is_list else [message]:
            yield _parse_item(file, line, item)


def _parse_item(file: File, line: int, item: Any) -> Record | Skipped:
    if not isinstance(item, dict):
        return Skipped(file.name, line, "it is not a CSL item.")
    fields = {name.lower(): value for name, value in item.items()}
    if (foreign := fields.keys() & _FOREIGN_FIELDS) and not fields.keys() & _CSL_FIELDS:
        cause = f"this JSON is not CSL, OpenAlex's or arXiv's: it has a field “{min(foreign)}”."
        raise file.make_error(cause, line)

    def get_first(*names: str) -> str:
        return next(
            (text for name in names for text in collect_texts(fields.get(name)) if text), ""
        )

    authors = fields.get("author") or fields.get("editor") or []
    authors = authors if isinstance(authors, list) else [authors]
    keywords = fields.get("keyword") or fields.get("keywords") or fields.get("categories")
    if isinstance(keywords, str) and ";" not in keywords:
        keywords = keywords.split(",")
    return Record(
        line,
        title=get_first("title"),
        authors=list(map(_format_name, authors)),
        orcids=[get_text(author, "ORCID") for author in authors],
        date=" ".join(collect_texts(fields.get("issued"))),
        venue=get_first("container-title", "event-title", "publisher"),
        abstract=get_first("abstract"),
        dois=[get_first("doi")],
        urls=[get_first("url")],
        tags=collect_texts(keywords),
        volume=get_first("volume"),
        first_page=get_first("page"),
        references=list(map(_format_reference, get_list(fields, "reference"))),
    )


def _format_name(author: Any) -> str:
    if not isinstance(author, dict):
        return " ".join(collect_texts(author))
    parts = collect_texts(author.get("literal")) or collect_texts(
        list(map(author.get, _NAME_PARTS))
    )
    return protect_name(" ".join(parts))


def _format_reference(reference: Any) -> str:
    """Return one of Crossref's references as its DOI, or else as a citation."""
    keys = ("author", "article-title", "volume-title", "journal-title", "year")
    citation = ", ".join(filter(None, (get_text(reference, key) for key in keys)))
    return get_text(reference, "DOI") or get_text(reference, "unstructured") or citation
