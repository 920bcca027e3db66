"""Ratings, tags and identifiers, whose rules are the same in every format."""

import re
import unicodedata
from urllib.parse import unquote

RATING_BY_STARS = {0: 2.0, 1: 0.0, 2: 1.0, 3: 2.0, 4: 2.0, 5: 2.0}
"""The paper's three-point scale. CiteULike's 0 means "already read"."""
MAX_ID_LENGTH = 200
OPENALEX_PREFIX = "https://openalex.org/"

_AUTOMATIC_TAG = re.compile(r"no-tag|bibtex-import|\*?file-import-.*")
_DOI = re.compile(r"\b10\.[0-9.]{1,20}/[^\s\0\u200b-\u200f\u2060\ufeff]{1,160}")
_DOI_SEPARATOR = re.compile(r"[\s,;|](?=[^\s,;|]*?10\.[0-9.]{1,20}/)")
# Trailing punctuation and URL parts, which are copied along with a DOI.
_DOI_TRAILER = re.compile(
    r"""(?<=[^/])(?:[?&]\w+=.*|#[a-z].*|(?:[/.](?:abstract|full|e?pdf)|[.,;>\]"'”])+)$"""
)
_BARE_DOI = re.compile(r"10\.[0-9]{1,20}/[\w.()/:-]{0,159}[0-9]")
_SEMICOLON_IN_DOI = re.compile(r";(?=2\b)(?<=\.[cC][oO];)")
_ARXIV_ID = re.compile(
    r"arxiv(?:\.org/(?:abs|pdf)/|[.: ] ?)"
    r"(\d{4}\.\d{4,5}|[a-z-]+(?:\.[a-z]{2})?/\d{7})(?!\d)"
)
_ORCID = re.compile(r"(?:(?:https?://)?orcid\.org/)?(\d{4})-?(\d{4})-?(\d{4})-?(\d{3}[\dX])")
_CITEULIKE_ID = re.compile(
    r"citeulike(?:-article-id)?:\s*([0-9]{1,18})|citeulike\.org/(?:[^/\s]+/){0,2}article/([0-9]{1,18})"
)


def clean_tag(tag: str) -> str:
    """Return `tag` stripped and case-folded, or "" if CiteULike generated it."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", tag).casefold())
    tag = " ".join(folded.split())
    return "" if _AUTOMATIC_TAG.fullmatch(tag) else tag


def find_doi(text: str) -> str:
    """Return the bare DOI in `doi:10.1/a`, `https://doi.org/10.1/a` and the like, or ""."""
    if _BARE_DOI.fullmatch(text):  # Fast path: a corpus of works cites millions.
        return text
    match = _DOI.search(unquote(text))
    doi = _DOI_TRAILER.sub("", match[0]) if match else ""
    return find_doi(doi[:-1]) if doi.endswith(")") and doi.count(")") > doi.count("(") else doi


def find_dois(text: str) -> list[str]:
    return list(filter(None, map(find_doi, _DOI_SEPARATOR.split(text))))


def escape_doi_semicolons(text: str) -> str:
    """Percent-encode the ";" of old DOIs that end in ".CO;2-X", so that it separates nothing."""
    return _SEMICOLON_IN_DOI.sub("%3B", text)


def find_arxiv_id(*texts: str) -> str:
    """Return the unversioned id in `arXiv:2101.00001v2` or in an arXiv URL or DOI, or ""."""
    match = _ARXIV_ID.search("\n".join(texts).lower())
    return re.sub(r"\.[a-z]{2}/", "/", match[1]) if match else ""


def find_orcid(text: str) -> str:
    """Return the bare ORCID if `text` is an ORCID or its URL, or else ""."""
    match = _ORCID.fullmatch(text.strip())
    return "-".join(match.groups()) if match else ""


def find_citeulike_id(text: str) -> str:
    """Return the id if `text` is one, or is a CiteULike URL or citation key, or else ""."""
    # pandas writes an integer column with missing values as 42.0.
    match = re.fullmatch(r"([0-9]{1,18})(?:\.0)?", text) or _CITEULIKE_ID.search(text)
    return "".join(match.groups("")) if match else ""
