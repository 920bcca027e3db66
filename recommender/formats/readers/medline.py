"""MEDLINE's tagged lines, which PubMed saves as .nbib or .txt."""

import re
from collections.abc import Iterator

from recommender.formats.io.files import File
from recommender.formats.io.tagged import TaggedRecord, group_records, tag_lines
from recommender.formats.records import Record, is_recommendable
from recommender.formats.text.bylines import (
    assign_emails,
    find_emails,
    move_initials_first,
    shorten_affiliation,
)
from recommender.formats.text.names import protect_name

SIGNATURE = re.compile(r"^PMID- *\d+\s*?$", re.MULTILINE)

_TAGGED_LINE = re.compile(r"(?=.{4}-)([A-Z]{2,4}) *-(.*)")


def read_records(file: File) -> Iterator[Record]:
    lines = tag_lines(file, _TAGGED_LINE)
    return map(_build_record, group_records(file, lines, start_tag="PMID"))


def _build_record(tagged: TaggedRecord) -> Record:
    def get_first(*tags: str) -> str:
        return next(iter(tagged.get_values(*tags)), "")

    # A MeSH heading may have qualifiers after slashes, and an asterisk if it is a major one.
    headings = [heading.partition("/")[0] for heading in tagged.get_values("MH")]
    ids = tagged.get_values("LID") + tagged.get_values("AID")
    record = Record(
        tagged.line,
        id=get_first("PMID"),
        title=get_first("TI", "BTI"),
        authors=tagged.get_values("FAU")
        or move_initials_first(tagged.get_values("AU"))
        or list(map(protect_name, tagged.get_values("CN"))),
        date=get_first("DP"),
        venue=get_first("JT", "TA", "BTI"),
        abstract=get_first("AB", "OAB"),
        dois=[text for text in ids if text.endswith("[doi]")],
        urls=[f"https://pubmed.ncbi.nlm.nih.gov/{get_first('PMID')}/"],
        tags=[tag.lstrip("*") for tag in tagged.get_values("OT") or headings],
        volume=get_first("VI"),
        first_page=get_first("PG"),
        recommendable=is_recommendable(tagged.get_values("PT")),
    )
    _add_author_details(record, tagged)
    return record


def _add_author_details(record: Record, tagged: TaggedRecord) -> None:
    """Read the fields AUID and AD, which follow the name of the author that they describe."""
    orcids, affiliations = [""] * len(record.authors), [""] * len(record.authors)
    emails, author_count, index = [], 0, None
    for tag, lines in tagged.fields:
        text = " ".join(lines)
        if tag == "FAU" and text:
            index, author_count = author_count, author_count + 1
        elif tag in ("CN", "FIR", "FED"):  # What follows describes someone who is no author.
            index = None
        elif tag == "AUID" and index is not None and text.startswith("ORCID:"):
            orcids[index] = text.removeprefix("ORCID:")
        elif tag == "AD" and index is not None:
            affiliations[index] = affiliations[index] or shorten_affiliation(text)
            emails += [(record.authors[index], address) for address in find_emails(text)]
    record.orcids, record.affiliations = orcids, affiliations
    record.emails = assign_emails(record.authors, emails)
