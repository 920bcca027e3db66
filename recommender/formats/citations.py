"""BibTeX output, for a participant to download."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Protocol
from urllib.parse import quote

from recommender.formats.text.bylines import split_names
from recommender.formats.text.names import ET_AL, SUFFIX, strip_homonym_numbers
from recommender.formats.words import plain_words

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_"}
    | {
        "\\": r"\textbackslash{}",
        "{": r"\textbraceleft{}",  # BibTeX counts a brace even after a backslash.
        "}": r"\textbraceright{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
    }
)
# A corpus stores no document type, so the venue's name determines the entry type.
_CONFERENCE = re.compile(
    r"(?i)\b(?:proc(?:eedings|\.)|conf(?:erence|\.)|symp(?:osium|\.)|workshops?\b|congress\b"
    r"|colloquium|annual meeting|extended abstracts|lecture notes in|advances in neural)"
    r"|\b(?:19|20)\d\d\b|['’]\d\d\b"
)
_JOURNAL = re.compile(
    r"(?i)\b(?:journal|transactions|arxiv)\b|^proc(?:eedings|\.) (?:of )?(?:the )?"
    r"(?:ieee$|acm on|vldb endowment|(?:(?!conf|meeting|annual|sympos)\D)*\b(?:acad|soc)\D*$)"
)


class Citable(Protocol):
    title: str
    authors: str
    year: str
    venue: str
    abstract: str
    doi: str
    citeulike_id: str

    @property
    def safe_url(self) -> str: ...


def format_bibtex(articles: Iterable[Citable]) -> str:
    key_counts: Counter[str] = Counter()
    entries = []
    for article in articles:
        key_counts[key := _build_key(article)] += 1
        unique_key = key if key_counts[key] == 1 else f"{key}-{key_counts[key]}"
        entries.append(_format_entry(unique_key, article))
    return "\n".join(entries)


def _format_entry(key: str, article: Citable) -> str:
    entry_type, venue_field = "article" if article.venue else "misc", "journal"
    if _CONFERENCE.search(article.venue) and not _JOURNAL.search(article.venue):
        entry_type, venue_field = "inproceedings", "booktitle"
    fields = {
        "title": article.title and f"{{{_escape_text(article.title)}}}",  # Braces keep capitals.
        "author": " and ".join(map(_format_name, _split_authors(article.authors))),
        "year": _escape_text(article.year),
        venue_field: _escape_text(article.venue),
        "doi": _escape_url(article.doi),
        "url": _escape_url(article.safe_url),
        "abstract": _escape_text(article.abstract),
        "citeulike-article-id": article.citeulike_id,
    }
    body = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{entry_type}{{{key},\n{body}}}\n"


def _build_key(article: Citable) -> str:
    """Return a citation key such as `parra2009evaluation`."""
    first_author = "".join(_split_authors(article.authors)[:1]).partition(",")[0]
    long_words = [word for word in plain_words(article.title).split() if len(word) > 3]
    parts = [*plain_words(first_author).split()[-1:], article.year, *long_words[:1]]
    return re.sub("[^a-z0-9]", "", "".join(parts))[:60] or "article"


def _split_authors(byline: str) -> list[str]:
    names = byline.split(";") if ";" in byline else split_names(byline)
    return [strip_homonym_numbers(name) for name in map(str.strip, names) if name]


def _format_name(name: str) -> str:
    if name == ET_AL:
        return "others"
    name = _escape_text(name)
    if " and " in name or name.count(",") > 1:
        return f"{{{name}}}"
    # BibTeX takes the last word for the family name, unless a suffix stands between commas.
    return re.sub(rf"^([^,]+) ([^\s,]+) ({SUFFIX})$", r"\2, \3, \1", name)


def _escape_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _escape_url(text: str) -> str:
    """Percent-encode only what would break the entry, since styles print URLs verbatim."""
    return re.sub(r"[\\{}]", lambda match: quote(match[0]), text)
