"""RIS, and EndNote's and RefWorks' tagged formats, which are RIS with other tags."""

import re
from collections.abc import Iterator, Mapping

from recommender.formats.io.files import File
from recommender.formats.io.tagged import TaggedLines, TaggedRecord, group_records, tag_lines
from recommender.formats.readers import scopus
from recommender.formats.records import Record
from recommender.formats.text.bylines import split_han_names
from recommender.formats.text.fields import find_citeulike_id

SIGNATURE = re.compile(r"^[ \t]*TY[^\S\n]+[-–][^\S\n]*[A-Za-z]*\s*?$", re.MULTILINE)
REFERENCES_MARKER = re.compile(r"^(?:CR  - |N1  - (?:.*; )?References: )", re.MULTILINE)
ENDNOTE_SIGNATURE = re.compile(r"^%0\s[A-Z].*\n+%\S\s", re.MULTILINE)
REFWORKS_SIGNATURE = re.compile(r"^RT\s[A-Z].*\n+[A-Z][A-Z0-9]\s", re.MULTILINE)

_TAGGED_LINE = re.compile(r"\s*([A-Z][A-Z0-9])(\s{2,}[-–]|\s-(?!\S))(.*)")
_KNOWN_TAG = re.compile(r"A[1-4BDNUV]|C[1-8ANY]|D[ABOP]|E[DPT]|I[DS]|J[12AFO]|KW|L[1-4AB]|M[13]"
                        r"|N[12V]|OP|P[BY]|R[INP]|S[ENPT]|T[1-3AIT]|U[KR]|VL|Y[12]")  # fmt: skip
_ENDNOTE_LINE = re.compile(r"%(\S)(?:\s(.*)|$)")
_ENDNOTE_TAGS = {
    **{"0": "TY", "T": "TI", "A": "AU", "E": "ED", "D": "PY", "J": "JF", "B": "T2", "I": "PB"},
    **{"X": "AB", "R": "DO", "U": "UR", "K": "KW", "V": "VL", "P": "SP"},
}
_REFWORKS_LINE = re.compile(r"([A-Z][A-Z0-9])(?:\s(.*)|$)")
_REFWORKS_TAGS = {"RT": "TY", "YR": "PY", "K1": "KW", "UL": "UR", "LK": "L2", "VO": "VL"} | {
    tag: tag for tag in ("T1", "T2", "A1", "A2", "JF", "JO", "PB", "AB", "DO", "SP")
}


def read_records(file: File) -> Iterator[Record]:
    return _build_records(file, _tag_ris_lines(file))


def read_endnote_records(file: File) -> Iterator[Record]:
    return _build_records(file, _translate_tags(tag_lines(file, _ENDNOTE_LINE), _ENDNOTE_TAGS))


def read_refworks_records(file: File) -> Iterator[Record]:
    return _build_records(file, _translate_tags(tag_lines(file, _REFWORKS_LINE), _REFWORKS_TAGS))


def _translate_tags(lines: TaggedLines, ris_tags: Mapping[str, str]) -> TaggedLines:
    return ((number, tag and ris_tags.get(tag, "unread"), text) for number, tag, text in lines)


def _tag_ris_lines(file: File) -> TaggedLines:
    """Split each line into tag and text. A line of an abstract may start like a tag: "CI - "."""
    is_in_abstract, separator = False, ""
    for number, text in enumerate(file.iter_lines(), 1):
        match = _TAGGED_LINE.match(text.lstrip("\ufeff"))  # Concatenated files have a BOM each.
        if match and is_in_abstract and match[2] == " -" and match[1] not in ("TY", "ER"):
            match = match if separator == " -" and _KNOWN_TAG.fullmatch(match[1]) else None
        if match:
            is_in_abstract, separator = match[1] in ("AB", "N2"), match[2]
            yield number, match[1], match[3]
        else:
            yield number, "", text


def _build_records(file: File, lines: TaggedLines) -> Iterator[Record]:
    return map(_build_record, group_records(file, lines, start_tag="TY"))


def _build_record(tagged: TaggedRecord) -> Record:
    def get_all(*tags: str) -> list[str]:
        return [line for tag in tags for line in tagged.get_lines(tag)]

    def find_note(label: str) -> str:
        matches = (re.search(rf"(?:^|; ){label}: (.*)", note) for note in tagged.get_values("N1"))
        return next((match[1] for match in matches if match), "")

    ids = [find_citeulike_id(text) for text in get_all("L3", "ID", "UR") if "citeulike" in text]
    book_tags = ["BT"] if tagged.get_text("TI", "T1", "CT") else []  # Alone, BT is the title.
    authors = split_han_names(tagged.get_lines("AU", "A1", "ED", "A2"))
    return Record(
        tagged.line,
        title=tagged.get_text("TI", "T1", "CT", "BT"),
        authors=authors,
        date=tagged.get_text("PY", "Y1", "DA"),
        venue=tagged.get_text("JF", "T2", "C3", *book_tags, "JO", "JA", "J2", "PB"),
        abstract=tagged.get_text("AB", "N2"),
        dois=get_all("DO", "L3", "M3"),
        urls=get_all("UR", "L2"),
        tags=get_all("KW"),
        citeulike_id=next(filter(None, ids), ""),
        volume=tagged.get_text("VL"),
        first_page=tagged.get_text("SP", "C7"),
        references=get_all("CR") or scopus.split_references(find_note("References")),
        emails=scopus.parse_correspondence(authors, find_note("Correspondence Address")),
    )
