"""Resolve a reference to a work of the corpus, or else to the key of an external article.

A reference is a DOI, an id of the source, or a citation in Web of Science's or Scopus's style.
An external key is a DOI, an id, or one of these, and resolves to itself:

    cite:FAMILY-YEAR-VOLUME-PAGE    title:FAMILY-YEAR-TITLE    text:NORMALIZED
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from recommender.formats.identity import get_first_author, get_title_key
from recommender.formats.text.fields import MAX_ID_LENGTH, find_doi, find_dois
from recommender.formats.text.markup import apply_until_stable
from recommender.formats.text.names import parse_name
from recommender.formats.words import plain_words

MAX_CITATION_LENGTH = 2000
MAX_TITLE_SEGMENTS = 8

_PLAIN_DOI = re.compile(r"10\.[0-9]{1,20}/[a-z0-9_./:-]{0,159}[0-9]")
_IDENTIFIER = re.compile(r"[^\W_][\w.:/%-]*")
_WOS_CITATION = re.compile(
    r"(?:([^,]{1,100}), )?([12]\d{3})(?:, (?!DOI |[VP]\d)[^,]*)*(?:, V([^,]+))?(?:, [Pp]([^,]+))?"
    r"(?:, (?:ARTN|UNSP) ([^,]+))?(?:, DOI .*|\.)?"
)
# "Testa A.B., ", "Testa, A.-B., ", "Testa AB, " or "et al., ".
_LEADING_AUTHOR = re.compile(
    r"([^,()]{2,60}?),? (?:(?:[^\W\d_a-z]|Yu|[CPT]h)\.[ -]?){1,6}"
    r"(?:,? [JS]r\.?|,? I{2,3})?(?:, ?|$)"
    r"|([^\s,()]{2,40}),? (?:[A-Z][. -]{0,2}){1,3}, |[Ee]t al\.?,? ?"
)
_YEAR = re.compile(r"\(([12]\d{3})[a-z]?\)")
_BARE_YEAR = re.compile(r"(?<![\d-])((?:19|20)\d\d)(?![\d-])")
_SEGMENT_SEPARATOR = re.compile(r" ?\([12]\d{3}[a-z]?\),? ?|[,.] | ?\[")
_VOLUME_AND_PAGE = re.compile(r", (\d+)(?: \([^()]*\)|, [\d-]+)?, pp?\. (\w+)")
_PLACEHOLDER = re.compile(r"(?i)\[?(?:anonymous|no title captured|no author name available)\]?")


class Citation(NamedTuple):
    """The parts of a reference's text. A part that it lacks is empty."""

    authors: str = ""
    """The authors' names as written, the first one first."""
    family_name: str = ""
    year: str = ""
    volume: str = ""
    page: str = ""
    segments: Sequence[str] = ()
    """The text after the authors, split at commas and periods. The title starts it."""

    @property
    def locator(self) -> tuple[str, str, str]:
        return self.year, _normalize_number(self.volume), _normalize_number(self.page)

    @property
    def keys(self) -> list[str]:
        """The external keys that the parts give, the most reliable first."""
        if not (self.family_name and self.year):
            return []
        keys = []
        if self.segments and (title := _remove_spaces(self.segments[0])):
            keys.append(f"title:{self.family_name}-{self.year}-{title}")
        if all(locator := self.locator):
            keys.append(f"cite:{self.family_name}-{'-'.join(locator)}")
        return [key[:MAX_ID_LENGTH] for key in keys]


def parse_citation(text: str) -> Citation:
    if match := _WOS_CITATION.fullmatch(text):
        author, year, volume, page, article_number = match.groups("")
        family_name = _parse_family_name(author)
        return Citation(author, family_name, year, volume, page or article_number)
    end, family_name = 0, ""
    while match := _LEADING_AUTHOR.match(text, end):
        end, family_name = match.end(), family_name or _parse_family_name("".join(match.groups("")))
    years = _YEAR.findall(text) or _BARE_YEAR.findall(text) or [""]
    match = _VOLUME_AND_PAGE.search(text, end)
    volume, page = match.groups() if match else ("", "")
    segments = _split_segments(text[end:])
    if segments and segments[0].isdigit():  # A year: the citation has no title.
        segments = []
    return Citation(text[:end], family_name, years[-1], volume, page, segments)


def get_external_keys(
    doi: str, title: str, year: str, authors: str = "", volume: str = "", first_page: str = ""
) -> list[str]:
    """Return the keys that a cited work with these fields may have, the most reliable first."""
    family_name = parse_name(get_first_author(authors)).family
    citation = Citation(authors, family_name, year, volume, first_page, _split_segments(title))
    return [_get_doi_key(doi), *citation.keys] if doi else citation.keys


def escape_id(work_id: str) -> str:
    """Return `work_id` as a reference, which holds no list separator."""
    return work_id.replace(";", "%3B")


class ReferenceResolver:
    """Resolves references by id or DOI, else by title and year, else by volume and page."""

    def __init__(self, works: Sequence[dict[str, Any]], aliases: Mapping[str, str]) -> None:
        """`aliases` maps the id of each dropped duplicate to the id of its work in `works`."""
        self._works = works
        self._ids = {_get_doi_key(work["doi"]): work["id"] for work in works if work["doi"]}
        self._ids |= {escape_id(work["id"]): work["id"] for work in works}
        self._ids |= {escape_id(alias): work_id for alias, work_id in aliases.items()}
        self._dois_by_key: defaultdict[str, set[str]] = defaultdict(set)
        self.text_matches: dict[str, str] = {}
        """The work id of each reference that was resolved without an id or DOI."""

    def resolve_references(self) -> Counter[str]:
        """Split the `references` of each work into work ids and `external_references`.

        Return the number of references that are "internal", "external" and "unusable".
        """
        counts: Counter[str] = Counter()
        resolve_reference = cache(self._resolve_reference)
        for work in self._works:
            work["references"] = [*chain.from_iterable(map(resolve_reference, work["references"]))]
        # A work that is cited both with and without its DOI is one external article.
        dois = {key: found.pop() for key, found in self._dois_by_key.items() if len(found) == 1}
        for work in self._works:
            keys = work["references"]
            counts["unusable"] += keys.count("")
            unique_keys = {dois.get(key, key) for key in keys} - {""}
            internal_keys = unique_keys & self._ids.keys()
            work["references"] = sorted({self._ids[key] for key in internal_keys} - {work["id"]})
            work["external_references"] = sorted(unique_keys - internal_keys)
            counts["internal"] += len(work["references"])
            counts["external"] += len(work["external_references"])
        return counts

    def _resolve_reference(self, text: str) -> Sequence[str]:
        """Return a key of `_ids`, an external key or "" for each work that `text` cites."""
        if _PLAIN_DOI.fullmatch(text) or (text := text.strip()) in self._ids:
            return (text,)
        if not text:
            return ()
        dois = _find_doi_keys(text)
        if not dois and _IDENTIFIER.fullmatch(text):
            return (text[:MAX_ID_LENGTH],)
        if len(dois) == 1 and (dois[0] in self._ids or " " not in text):
            return dois
        citation = parse_citation(text[:MAX_CITATION_LENGTH])
        if len(dois) > 1 and not (citation.authors and citation.year):
            return dois
        return (self._resolve_citation(text, citation, dois),)

    def _resolve_citation(self, text: str, citation: Citation, dois: Sequence[str]) -> str:
        if known_doi := next((doi for doi in dois if doi in self._ids), None):
            return known_doi
        if work_id := self._match_citation(citation, has_doi=bool(dois)):
            self.text_matches[text] = work_id
            return escape_id(work_id)
        keys = citation.keys
        if dois:
            for key in keys:
                self._dois_by_key[key].add(dois[0])
            return dois[0]
        return keys[0] if keys else _get_text_key(text)

    def _match_citation(self, citation: Citation, has_doi: bool) -> str:
        """Return the id of the only work that `citation` describes, or ""."""
        by_title: list[Mapping[str, Any]] = []
        for title in accumulate(map(_remove_spaces, citation.segments[:MAX_TITLE_SEGMENTS])):
            by_title += self._works_by_title.get((citation.year, title), ())
        by_locator = self._works_by_locator.get(citation.locator, [])
        for works in filter(None, (by_title, by_locator)):
            matches = [
                work["id"]
                for work in works
                # The citation's DOI is not in the corpus, so a work with a DOI is another work.
                if not (has_doi and work["doi"])
                and _is_author_consistent(work, citation, is_required=works is by_locator)
            ]
            if len(matches) == 1:
                return matches[0]
        return ""

    @cached_property
    def _works_by_title(self) -> dict[tuple[str, str], list[Mapping[str, Any]]]:
        return _group_by_key(
            ((work["year"], words.replace(" ", "")), work)
            for work in self._works
            if get_title_key(words := plain_words(work["title"]), work["authors"])
        )

    @cached_property
    def _works_by_locator(self) -> dict[tuple[str, str, str], list[Mapping[str, Any]]]:
        return _group_by_key(
            (Citation("", "", work["year"], work["volume"], work["first_page"]).locator, work)
            for work in self._works
        )


def _group_by_key[K: tuple[str, ...], V](pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Group the values by key, and omit keys with an empty part."""
    groups = defaultdict(list)
    for key, value in pairs:
        if all(key):
            groups[key].append(value)
    return groups


def _is_author_consistent(work: Mapping[str, Any], citation: Citation, is_required: bool) -> bool:
    """Return True if `citation` names the first author of `work`.

    If either names no author, return True only if the title alone identifies the work.
    """
    if not (work["author_names"] and citation.authors):
        title_key = get_title_key(plain_words(work["title"]), "")
        return not is_required and bool(title_key) and " " not in title_key
    family_name = parse_name(work["author_names"][0]).family
    cited_words = plain_words(citation.authors.replace("'", "")).split()
    # Web of Science may run a compound name together, as in VANDEPOL.
    return family_name in cited_words or (
        len(family_name) > 2 and citation.family_name.endswith(family_name)
    )


@lru_cache(maxsize=2**16)
def _parse_family_name(author: str) -> str:
    """Return the last word before the initials in "Testa AB" or "van de Pol M."."""
    if _PLACEHOLDER.fullmatch(author):
        return ""
    words = author.split()
    while len(words) > 1 and words[-1].isupper() and (len(words[-1]) < 5 or "." in words[-1]):
        words.pop()
    word = words[-1] if words else ""
    return word.lower() if word.isascii() and word.isalpha() else parse_name(word).family


def _find_doi_keys(text: str) -> list[str]:
    before, prefix, after = text.partition("10.")
    if not prefix:
        return []
    if before[-1:] in " " and _PLAIN_DOI.fullmatch(doi := f"10.{after.lower()}"):
        return [doi]  # The common case: the text ends with its only DOI.
    return list(dict.fromkeys(map(_get_doi_key, find_dois(text))))


def _get_doi_key(doi: str) -> str:
    key = apply_until_stable(find_doi, doi.lower()).lower() or doi.lower()
    return escape_id(key).replace("|", "%7C").replace(",", "%2C")


def _get_text_key(text: str) -> str:
    """Return the key of an unparsed citation, or "" if it has nothing but placeholders."""
    words = _remove_spaces(_PLACEHOLDER.sub("", text[:MAX_CITATION_LENGTH]))
    return f"text:{words}"[:MAX_ID_LENGTH] if words and not words.isdigit() else ""


def _split_segments(text: str) -> list[str]:
    return [segment for segment in _SEGMENT_SEPARATOR.split(text) if segment]


def _remove_spaces(text: str) -> str:
    return re.sub(r"\W", "", plain_words(text))


@lru_cache(maxsize=2**14)
def _normalize_number(text: str) -> str:
    """Return the volume or first page in `text`, such as "e12" for "E12-E19"."""
    match = re.search(r"[^\W_]+", text)
    return match[0].lower().lstrip("0") if match else ""
