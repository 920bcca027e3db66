"""Author lists: splitting them, and assigning ORCIDs, affiliations and addresses to authors."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from recommender.formats.text.markup import strip_markup
from recommender.formats.text.names import (
    SUFFIX,
    PersonName,
    are_names_compatible,
    normalize_name,
    parse_name,
)
from recommender.formats.words import plain_words

_SUFFIX = f"(?:{SUFFIX})"
_AND = re.compile(r",? (?:and|&) ")
_COMMA = re.compile(rf",(?! ?{_SUFFIX}(?:,|$))")
_INITIALS = re.compile(rf"(?:\w\.[ -]?)+(?:, ?{_SUFFIX})?")
_INITIALS_LAST = re.compile(  # Griffin DK, or McNamara M.E.
    rf"([^,]{{2,60}}?) (?!(?:I{{2,3}}|IV)$)((?:[A-ZÀ-Þ]\.? ?-?){{1,4}})(?:,? ({_SUFFIX}))?"
)
_HAN_NAMES = re.compile(r"(?:[\u3400-\u9fff·]{2,}+(?:[;；，、] ?|,|$)){2,}")
# A capital that follows one of these is inside a name, as in McDonald or LeCun.
_NAME_PREFIX = re.compile(r"\b(?:Ma?c|D[aei]|De[ls]|L[ae]|V[ao]n|Vander|Fitz|[AE]l|d)$")

_EMAIL = re.compile(r"(?<![\w.%+'-])[\w.%+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_INSTITUTION = re.compile(r"(?i)\b(?:univ|(?:ho|o)?spital)")
_ORGANIZATION = re.compile(r"(?i)\b(?:inst|coll|academ|polytech|museum|ecole|école)")
_SUBUNIT = re.compile(r"(?i)d[eé]p(?:t|art)|div|fac|school of|lab")


def split_names(text: str, at_commas: bool = True) -> list[str]:
    """Split `text` at "and" and "&", and at commas that separate names.

    With `at_commas=False`, up to two commas are assumed to be part of one name.
    """
    if _HAN_NAMES.fullmatch(text):
        return re.findall(r"[^;；,，、 ]+", text)
    names: list[str] = []
    for part in _AND.split(text):
        pieces = [piece.strip() for piece in _COMMA.split(part)]
        if len(pieces) % 2 == 0 and all(map(_INITIALS.fullmatch, pieces[1::2])):
            names += map(", ".join, zip(pieces[::2], pieces[1::2], strict=True))
        elif len(pieces) > 3 or (at_commas and _is_comma_list(part)):
            names += pieces
        else:
            names.append(part.strip())
    return names


def split_han_names(names: list[str]) -> list[str]:
    """Split a lone element of `names` that is a list of Chinese names, as CNKI writes it."""
    return split_names(names[0]) if len(names) == 1 and _HAN_NAMES.fullmatch(names[0]) else names


def split_author_column(cells: list[str], separator: str) -> Iterator[list[str]]:
    """Return the names in each cell, split at `separator`.

    The column as a whole determines whether commas separate names too, whether names are
    concatenated, and whether trailing capitals are initials.
    """
    sample = list(filter(None, cells[:: len(cells) // 1000 + 1]))
    if not any(separator in cell or "," in cell for cell in sample) and (
        2 * sum(len(_split_concatenated(cell)) > 1 for cell in sample) > len(sample)
    ):
        return map(_split_concatenated, cells)
    at_commas = sum(-1 if separator in cell else _vote_for_commas(cell) for cell in cells) > 0

    def split_cell(cell: str) -> list[str]:
        names = list(map(str.strip, cell.split(separator)))
        if at_commas or len(names) == 1:
            names = [name for part in names for name in split_names(part, at_commas)]
        elif last_two := re.fullmatch(r"([^{&]+ [^&]+) & (\S+ [^&]+)", names[-1]):  # JabRef
            names[-1:] = last_two.groups()
        return names if names[-1] else names[:-1]

    sample_names = [name for cell in sample for name in split_cell(cell)]
    if move_initials_first(sample_names) == sample_names:
        return map(split_cell, cells)
    return map(move_initials_first, map(split_cell, cells))


def move_initials_first(names: list[str]) -> list[str]:
    """Turn "Griffin DK" into "D.K. Griffin", if at least half of `names` have that form."""
    if not any(name[-1:].isupper() or name.endswith(".") for name in names):
        return names
    matches = [None if name.isupper() else _INITIALS_LAST.fullmatch(name) for name in names]
    if 2 * matches.count(None) > len(names):
        return names
    return [
        _format_with_initials(*match.groups("")) if match else name
        for name, match in zip(names, matches, strict=True)
    ]


def assign_values(authors: Sequence[str], pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return for each author the first value in `pairs` of (name, value) that names them alone."""
    values, author_index = [""] * len(authors), _AuthorIndex(authors)
    for name, value in pairs:
        if (index := author_index.find_author(name)) is not None:
            values[index] = values[index] or value
    return values


def find_emails(text: str) -> list[str]:
    return list(dict.fromkeys(_EMAIL.findall(text))) if "@" in text else []


def assign_emails(authors: Sequence[str], emails: Iterable[tuple[str, str]]) -> list[str]:
    """Return each author's address or "", from pairs of (claimed owner's name or "", address).

    An address goes to the one author whose name its local part matches best. The claim decides
    only among equal matches or if there is none. Any other address is dropped, since a wrong
    assignment would send one person's link to another.
    """
    claims: dict[str, set[int | None]] = {}
    author_index = _AuthorIndex(authors)
    for name, address in emails:
        claims.setdefault(address, set()).add(author_index.find_author(name) if name else None)
    addresses, best_scores = [""] * len(authors), [-1] * len(authors)
    for address, claimants in claims.items() if authors else ():
        tokens = re.findall("[a-z]+", plain_words(address.partition("@")[0]))
        scores = [_score_email(tokens, _parse_author(name)) for name in authors]
        score = max(scores)
        candidates = [index for index, other in enumerate(scores) if other == score]
        if len(candidates) > 1:
            candidates = [index for index in candidates if index in claimants]
        if len(candidates) == 1 and score > best_scores[owner := candidates[0]]:
            addresses[owner], best_scores[owner] = address, score
    return addresses


@lru_cache(maxsize=2**14)
def shorten_affiliation(address: str) -> str:
    """Return the institution's name in a postal `address`, without any e-mail address."""
    address = re.sub(r"(?i)(?:electronic address|e-?mail):", "", _EMAIL.sub("", address))
    address = strip_markup(re.split("[;|]", strip_markup(address))[0].strip(" ."))
    parts = [part.strip() for part in address.split(",")]
    if len(parts) < 3:  # Such as "University of California, Davis".
        return "" if address == "NA" else address
    for pattern in _INSTITUTION, _ORGANIZATION:
        if name := next(filter(pattern.search, parts[:-1]), None):
            return name.strip(" .")
    return next((part for part in parts if not _SUBUNIT.match(part)), parts[0]).strip(" .")


def _is_comma_list(text: str) -> bool:
    """Return True for "Ann Müller, Bo Li", and False for "Müller, Ann"."""
    pieces = _COMMA.split(text)
    return len(pieces) > 1 and all(" " in piece.strip() for piece in pieces)


def _vote_for_commas(cell: str) -> int:
    """Return 1 if the commas in `cell` separate names, -1 if they do not, and 0 if unclear."""
    if _is_comma_list(cell):
        return 0 if cell[0].islower() else 1  # As in "van Dam, Al B.".
    return -1 if "," in cell else 0


def _split_concatenated(cell: str) -> list[str]:
    """Split "Ann K. TestaBo Mock", as Springer writes it, where a capital follows a word."""
    names, start = [], 0
    for index in range(1, len(cell)):
        if cell[index].isupper() and cell[index - 1].isalpha() and not cell[index - 1].isupper():
            name = cell[start:index]
            if " " in name and cell.find(" ", index) > 0 and not _NAME_PREFIX.search(name):
                names.append(name)
                start = index
    return [*names, cell[start:]] if cell else []


def _format_with_initials(family_name: str, initials: str, suffix: str) -> str:
    dotted = re.sub(r"(\w)\.? ?", r"\1.", initials)
    return f"{dotted} {family_name} {suffix}".strip()


@lru_cache(maxsize=2**16)
def _parse_author(name: str) -> PersonName:
    return parse_name(normalize_name(name))


class _AuthorIndex:
    """Finds names in one byline, which may have thousands of authors."""

    def __init__(self, authors: Sequence[str]) -> None:
        self.authors = authors
        self.by_name: defaultdict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(authors):
            self.by_name[name].append(index)

    @cached_property
    def by_family_name(self) -> dict[str, list[tuple[int, PersonName]]]:
        groups = defaultdict(list)
        for index, person in enumerate(map(_parse_author, self.authors)):
            groups[person.family].append((index, person))
        return groups

    def find_author(self, name: str) -> int | None:
        """Return the index of the only author whom `name` can denote."""
        if not (indexes := self.by_name.get(name)):
            person = _parse_author(name)
            namesakes = self.by_family_name[person.family]
            indexes = [index for index, other in namesakes if are_names_compatible(person, other)]
        return indexes[0] if len(indexes) == 1 else None


def _score_email(tokens: list[str], person: PersonName) -> int:
    """Return how well the `tokens` of a local part match `person`, from 0 (not at all) to 4."""
    local_part = "".join(tokens)
    initials = "".join(name[0] for name in person.given)
    has_given_name = any(
        name in tokens if len(name) < 5 else name in local_part
        for name in person.given
        if len(name) > 1
    )
    prefixes = {initials, initials[:1], "".join(person.given), *person.given[:1]}
    family = person.family
    if any(local_part in (prefix + family, family + prefix) for prefix in prefixes):
        return 4
    if family in tokens or (len(family) > 3 and family in local_part):
        return 3 if has_given_name else 2
    abbreviations = {prefix + family[:length] for prefix in prefixes for length in (1, 4, 5, 6, 7)}
    return int(has_given_name or (len(local_part) > 2 and local_part in abbreviations))
