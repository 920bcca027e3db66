"""Web of Science's plain text, and the author fields that its tables and BibTeX share with it."""

import re
from collections.abc import Iterator, Sequence

from recommender.formats.io.files import File
from recommender.formats.io.tagged import TaggedRecord, group_records, tag_lines
from recommender.formats.records import Record, is_recommendable
from recommender.formats.text.bylines import (
    assign_emails,
    assign_values,
    find_emails,
    shorten_affiliation,
)
from recommender.formats.text.names import protect_name

SIGNATURE = re.compile(r"^(?:FN .*\nVR \d|PT [A-Z]\n[A-Z][A-Z0-9] )", re.MULTILINE)

_TAGGED_LINE = re.compile(r"([A-Z][A-Z0-9])(?: (.*)|$)")
_FILE_TAGS = {"FN", "VR", "EF"}
_NAMED_ORCID = re.compile(r"\s*(.+)/\s*(\d{4}-[\dX-]{14})\s*")
_NAMED_ADDRESS = re.compile(r"\[([^\[\]]+)\] ([^\[]+)")
_CORRESPONDING = re.compile(r"(?i) ?\((?:reprint|corresponding) author\),?")


def read_records(file: File) -> Iterator[Record]:
    lines = (line for line in tag_lines(file, _TAGGED_LINE) if line[1] not in _FILE_TAGS)
    return map(_build_record, group_records(file, lines, start_tag="PT"))


def add_author_details(
    record: Record, orcids: str, addresses: str, correspondence: str, emails: str
) -> None:
    """Set the per-author lists of `record` from the fields OI, C1, RP and EM."""
    authors = record.authors
    if orcids:
        matches = filter(None, map(_NAMED_ORCID.fullmatch, orcids.split(";")))
        record.orcids = assign_values(authors, ((match[1], match[2]) for match in matches))
    corresponding = list(_parse_correspondence(correspondence))
    if addresses or corresponding:
        record.affiliations = assign_values(
            authors,
            (
                (name.strip(), shorten_affiliation(address))
                for names, address in [*_NAMED_ADDRESS.findall(addresses), *corresponding]
                for name in names.split(";")
            ),
        )
    if found := find_emails(emails):
        # EM does not say whose each address is. A lone one is the corresponding author's.
        names = {name.strip() for names, _ in corresponding for name in names.split(";")}
        owner = names.pop() if len(names) == len(found) == 1 else ""
        record.emails = assign_emails(authors, ((owner, address) for address in found))


def convert_bibtex_addresses(lines: Sequence[str], authors: Sequence[str]) -> tuple[str, str]:
    """Return the lines of the BibTeX field `Affiliation` in the formats of C1 and RP."""
    addresses, correspondence = [], []
    for line in map(str.strip, lines):
        if _CORRESPONDING.search(line):
            correspondence.append(line)
        elif names := [name for name in authors if f"{name}," in line or f"{name};" in line]:
            end = max(line.rfind(name) + len(name) for name in names)
            addresses.append(f"[{'; '.join(names)}] {line[end + 1 :]}")
    return " ".join(addresses), "; ".join(correspondence)


def _parse_correspondence(text: str) -> Iterator[tuple[str, str]]:
    """Yield the names and the address of each "Names (corresponding author), Address.; ..."."""
    pieces = _CORRESPONDING.split(text)
    names = pieces[0]
    for piece in pieces[1:]:
        address, _, next_names = piece.partition("; ")
        yield names, address
        names = next_names


def _build_record(tagged: TaggedRecord) -> Record:
    groups = [protect_name(name) for name in tagged.get_lines("CA", "GP")]
    record = Record(
        tagged.line,
        id=tagged.get_text("UT"),
        title=tagged.get_text("TI"),
        authors=tagged.get_lines("AF", "AU", "BF", "BA") or groups,
        date=tagged.get_text("PY", "EY", "EA"),
        venue=tagged.get_text("SO"),
        abstract=tagged.get_text("AB"),
        dois=tagged.get_values("DI"),
        tags=tagged.get_text("DE", "ID").split(";"),
        volume=tagged.get_text("VL"),
        first_page=tagged.get_text("BP", "AR"),
        references=tagged.get_lines("CR"),
        recommendable=is_recommendable(tagged.get_text("DT").split(";")),
    )
    add_author_details(record, *map(tagged.get_text, ("OI", "C1", "RP", "EM")))
    return record
