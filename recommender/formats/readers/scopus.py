"""The fields that Scopus writes the same way in its CSV, RIS and BibTeX."""

import re
from collections.abc import Sequence

from recommender.formats.text.bylines import assign_emails, find_emails
from recommender.formats.text.fields import escape_doi_semicolons
from recommender.formats.text.names import SUFFIX

_AUTHOR = rf"[^\d,;:()]{{2,40}}?,? (?:[A-ZÀ-Þ][a-z]?\.[ -]?){{1,5}}(?:,? (?:{SUFFIX}))?"
_LONE_AUTHOR = re.compile(rf"{_AUTHOR}|(?i:et al\.)")
_LEADING_AUTHOR = re.compile(rf"{_AUTHOR}(?:,|$)")
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d\b")


def split_references(text: str) -> list[str]:
    """Split `text` at each ";" that ends a reference.

    One also occurs between authors in the newest layout, in some titles, and in old DOIs.
    """
    references: list[str] = []
    previous, is_incomplete = "", False
    for piece in filter(None, map(str.strip, escape_doi_semicolons(text).split(";"))):
        if is_incomplete and _LONE_AUTHOR.fullmatch(previous):
            references[-1] += f", {piece}"
        elif is_incomplete and not _LEADING_AUTHOR.match(piece) and not piece.startswith("("):
            references[-1] += f"; {piece}"
        else:
            references.append(piece)
            is_incomplete = bool(_LEADING_AUTHOR.match(piece))
        previous, is_incomplete = piece, is_incomplete and not _YEAR.search(piece)
    return references


def parse_correspondence(authors: Sequence[str], text: str) -> list[str]:
    """Return each author's e-mail address from "Name; Institution; email: address; Name; ..."."""
    pairs, name = [], ""
    for piece in map(str.strip, text.split(";")):
        if addresses := find_emails(piece):
            pairs.append((name, addresses[0]))
            name = ""
        else:
            name = name or piece
    return assign_emails(authors, pairs) if pairs else []
