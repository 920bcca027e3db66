"""A bibliographic record as a reader parses it, and as a cleaned entry."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from recommender.formats.dataset import Skipped
from recommender.formats.identity import label_duplicates
from recommender.formats.text.fields import clean_tag, find_arxiv_id, find_doi
from recommender.formats.text.markup import apply_until_stable, strip_markup, unescape_identifier
from recommender.formats.text.names import normalize_name
from recommender.formats.words import plain_words

_YEAR = re.compile(r"(?<!\d)\d{4}(?=(?:[01]\d[0-3]\d)?(?!\d))")
_GROUPED_YEAR = re.compile(r"([12])[,.\s]([0-9]{3})")  # Formatted as a number by a spreadsheet.
_DOI_IN_ID = re.compile(r"\b10\.[0-9.]+/.+")
_URL = re.compile(r"https?://\S*[^\s;]")
# Oxford's URLs continue after the DOI, so its end cannot be determined.
_URL_WITH_DOI = re.compile(r"[/.]doi\.|(?<!oup\.com)/doi/|springer\.com/(?:article|chapter)/")
# The names that OpenAlex, Web of Science, Scopus and MEDLINE give to what is not an article.
_EXCLUDED_TYPES = {
    *("erratum", "retraction", "peer-review", "paratext", "supplementary-materials", "editorial"),
    *("dataset", "correction", "retracted", "retracted publication", "conference review"),
    *("published erratum", "retraction of publication", "retraction notice"),
}


@dataclass(slots=True)
class Record:
    """Raw field values. Notes and file paths have no field, so they never leave the reader."""

    line: int
    title: str = ""
    authors: Sequence[str] = ()
    date: str = ""
    venue: str = ""
    abstract: str = ""
    dois: Sequence[str] = ()
    urls: Sequence[str] = ()
    tags: Sequence[str] = ()
    citeulike_id: str = ""
    arxiv_id: str = ""
    rating: float | None = None
    is_latex: bool = False
    """True if the format defines its text as LaTeX."""
    # The remaining fields are used only in a corpus of works.
    id: str = ""
    volume: str = ""
    first_page: str = ""
    references: Sequence[str] = ()
    """One string for each reference: an id, a DOI or a citation."""
    recommendable: bool = True
    outside: bool = False
    # Each of these is empty, or parallel to `authors` with "" for an unknown value.
    author_ids: Sequence[str] = ()
    orcids: Sequence[str] = ()
    affiliations: Sequence[str] = ()
    emails: Sequence[str] = ()

    @property
    def year(self) -> str:
        if match := _YEAR.search(self.date):
            return match[0] if match[0].isascii() else f"{int(match[0]):04}"
        match = _GROUPED_YEAR.fullmatch(self.date)
        return match[1] + match[2] if match else ""


type ReaderItem = Record | Skipped | str
"""What a reader yields. A string is a note for the import report."""


@dataclass(slots=True)
class Entry:
    """The cleaned fields of a `Record` that describe an article in a library."""

    line: int
    title: str
    authors: str
    year: str
    venue: str
    abstract: str
    doi: str
    url: str
    citeulike_id: str
    rating: float | None
    tags: list[str]
    arxiv_id: str = ""


def is_recommendable(document_types: Iterable[str]) -> bool:
    """Return False if one of `document_types` marks a retracted work, a notice or paratext."""
    return _EXCLUDED_TYPES.isdisjoint(name.strip().lower() for name in document_types)


def clean_record(record: Record) -> Entry:
    """Return the entry of `record`. Clean values stay unchanged, so an export imports the same."""
    urls = [url for text in record.urls if (url := apply_until_stable(_extract_url, text))]
    dois = [*record.dois, *filter(_URL_WITH_DOI.search, urls), *_DOI_IN_ID.findall(record.id)]
    doi = next(filter(None, (apply_until_stable(_extract_doi, text) for text in dois)), "")
    venue = strip_markup(record.venue, record.is_latex)
    arxiv_id = record.arxiv_id or find_arxiv_id(doi, *urls, venue)
    if arxiv_id and not doi:
        urls.append(f"https://arxiv.org/abs/{arxiv_id}")
    return Entry(
        line=record.line,
        title=strip_markup(record.title, record.is_latex),
        authors="; ".join(filter(None, map(normalize_name, record.authors))),
        year=record.year,
        venue=venue,
        abstract=strip_markup(record.abstract, record.is_latex),
        doi=doi,
        # A CiteULike URL contains its owner's account name.
        url=next((url for url in urls if "citeulike.org" not in url), ""),
        citeulike_id=record.citeulike_id,
        rating=record.rating,
        tags=sorted({tag for text in record.tags for tag in _parse_tags(text)}),
        arxiv_id=arxiv_id,
    )


def group_entries(entries: Sequence[Entry]) -> list[int]:
    """Return a label for each entry, equal for entries of one work and independent of order."""
    keys = [
        (entry.doi, entry.citeulike_id, plain_words(entry.title), entry.authors, entry.year)
        for entry in entries
    ]
    order = sorted(range(len(entries)), key=keys.__getitem__)
    labels = label_duplicates(*([keys[index][column] for index in order] for column in range(4)))
    return [label for _, label in sorted(zip(order, labels, strict=True))]


def _extract_url(text: str) -> str:
    match = _URL.match(unescape_identifier(text))
    return match[0] if match else ""


def _extract_doi(text: str) -> str:
    return find_doi(unescape_identifier(text))


@lru_cache(maxsize=2**16)
def _parse_tags(text: str) -> tuple[str, ...]:
    return tuple(filter(None, apply_until_stable(_clean_tags, text).split(";")))


def _clean_tags(text: str) -> str:
    stripped = "--".join(map(strip_markup, text.split("--")))  # In a tag, -- is not a dash.
    return ";".join(map(clean_tag, re.split("[;；]", stripped)))
