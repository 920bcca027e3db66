"""OpenAlex's works in JSON: from its snapshot, saved pages of its API, or the API itself."""

import re
from collections.abc import Iterator
from sys import intern
from typing import Any

from recommender.formats.dataset import Skipped
from recommender.formats.io.json_items import JsonItems, collect_texts, get_list, get_text
from recommender.formats.records import Record, is_recommendable
from recommender.formats.text.bylines import shorten_affiliation
from recommender.formats.text.fields import OPENALEX_PREFIX

MARKER = re.compile(r'"(?:authorships|abstract_inverted_index|display_name|publication_year)"\s*:')
FIELDS = (
    "id,doi,title,type,publication_year,primary_location,authorships,abstract_inverted_index,"
    "keywords,referenced_works,is_retracted,is_pulled"
)
"""The fields to request from the API."""

_ID = re.compile(r"[A-Z][0-9]{1,20}")
_EXCLUSION_FLAGS = ("is_retracted", "is_pulled", "is_paratext")  # Only older files have the last.


def read_items(filename: str, items: JsonItems) -> Iterator[Record | Skipped]:
    for line, item in items:
        is_page = isinstance(item, dict) and "results" in item
        for work in get_list(item, "results") if is_page else [item]:
            if parse_id(get_text(work, "id")).startswith("W"):
                yield parse_work(work, line)
            else:
                yield Skipped(filename, line, "it has no id of an OpenAlex work.")


def parse_id(url: str) -> str:
    """Return "W123" for https://openalex.org/W123, and "" if `url` is not an id."""
    short_id = url.removeprefix(OPENALEX_PREFIX)
    return intern(short_id) if _ID.fullmatch(short_id) else ""


def parse_work(work: dict[str, Any], line: int = 0) -> Record:
    authorships = get_list(work, "authorships")
    return Record(
        line,
        id=parse_id(get_text(work, "id")),
        title=get_text(work, "title") or get_text(work, "display_name"),
        authors=list(map(_get_author_name, authorships)),
        author_ids=[parse_id(get_text(authorship, "author", "id")) for authorship in authorships],
        orcids=[get_text(authorship, "author", "orcid") for authorship in authorships],
        affiliations=list(map(_get_affiliation, authorships)),
        date=str(work.get("publication_year") or ""),
        venue=get_text(work, "primary_location", "source", "display_name")
        or get_text(work, "primary_location", "raw_source_name"),
        abstract=_rebuild_abstract(work.get("abstract_inverted_index"))
        or get_text(work, "abstract"),
        dois=[get_text(work, "doi")],
        urls=[get_text(work, "primary_location", "landing_page_url")],
        tags=[get_text(keyword, "display_name") for keyword in get_list(work, "keywords")],
        references=list(map(parse_id, collect_texts(work.get("referenced_works")))),
        recommendable=is_recommendable([get_text(work, "type")])
        and not any(map(work.get, _EXCLUSION_FLAGS)),
    )


def _get_author_name(authorship: Any) -> str:
    return get_text(authorship, "author", "display_name") or get_text(authorship, "raw_author_name")


def _get_affiliation(authorship: Any) -> str:
    names = (get_text(entry, "display_name") for entry in get_list(authorship, "institutions"))
    return shorten_affiliation(next(names, ""))


def _rebuild_abstract(inverted_index: Any) -> str:
    """Return the text from a mapping of each word to its positions, or "" if it is malformed."""
    try:
        words = {int(index): word for word, indexes in inverted_index.items() for index in indexes}
    except AttributeError, TypeError, ValueError, OverflowError:
        return ""
    return " ".join(words[index] for index in sorted(words))
