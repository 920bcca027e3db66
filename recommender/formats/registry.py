"""The table of file formats, and detection by content. A new reader needs one entry here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from recommender.formats.dataset import Dataset
from recommender.formats.io import json_items
from recommender.formats.io.files import MB, File, LazyFile
from recommender.formats.io.tables import Columns, estimate_row_count, match_header
from recommender.formats.readers import (
    arxiv,
    bibtex,
    citeulike,
    csl,
    dois,
    medline,
    openalex,
    posts,
    ris,
    web_of_science,
    works_table,
)
from recommender.formats.records import ReaderItem

SIGNATURE_WINDOW = MB
WEAK_SIGNATURE_WINDOW = 2000


@dataclass(frozen=True, eq=False)
class Format:
    """How to detect a format, and how to read it. An entry has one reader, or else `advice`."""

    name: str
    signature: re.Pattern[str] | None = None
    """Matches the start of a record. The format whose signature comes first in a file wins."""
    marker: re.Pattern[str] | None = None
    """Must also occur in the file. It distinguishes formats that share a signature."""
    is_weak: bool = False
    """True if other formats may contain the signature, so that it counts only as a last resort."""
    headers: Sequence[Columns] = ()
    """For a table, the alternative sets of columns that identify it."""
    read_file: Callable[[File], Iterable[ReaderItem]] | None = None
    read_json: Callable[[str, json_items.JsonItems], Iterable[ReaderItem]] | None = None
    """A reader that can also stream JSON Lines."""
    read_posts: Callable[[File], Dataset] | None = None
    advice: str = ""
    """For an unsupported format, the export to choose instead."""
    is_library: bool = False
    """True if an import takes the file for one user's library by default, and not for works."""
    count_records: Callable[[File], int] | None = None
    """A quick lower bound, for a reader that parses the whole file before it yields a record."""

    @property
    def has_records(self) -> bool:
        return bool(self.read_file or self.read_json)

    @property
    def rejection(self) -> str:
        return f"this is {self.name}, which is not supported. {self.advice}"

    def read_records(self, file: File) -> Iterable[ReaderItem]:
        if self.read_json:
            return self.read_json(file.name, json_items.parse_items(file))
        if self.read_file:
            return self.read_file(file)
        raise file.make_error(self.rejection)

    def locate_signature(self, prefix: str) -> int | None:
        """Return the offset of the signature in `prefix`, or None if the format does not match."""
        window = WEAK_SIGNATURE_WINDOW if self.is_weak else len(prefix)
        match = self.signature.search(prefix, 0, window) if self.signature else None
        return match.start() if match and (not self.marker or self.marker.search(prefix)) else None


def _define_xml(name: str, root: str, advice: str) -> Format:
    return Format(name, re.compile(r"\A\s*<[?!a-zA-Z]"), re.compile(root), advice=advice)


POSTS_TABLE = Format(
    "a posts table",
    headers=[posts.ID_COLUMNS, posts.USER_COLUMN | works_table.TITLE_COLUMN],
    read_posts=posts.read_posts,
)
WORKS_TABLE = Format(
    "a works table",
    headers=[works_table.TITLE_COLUMN],
    read_file=works_table.read_records,
    count_records=estimate_row_count,
)
ARXIV = Format("arXiv's snapshot", json_items.SIGNATURE, arxiv.MARKER, read_json=arxiv.read_items)

FORMATS = [  # Among formats that match equally well, the first wins.
    POSTS_TABLE,
    Format(
        "Zotero's CSV",
        headers=[{"item type": [], "title": []}],
        read_file=works_table.read_records,
        count_records=estimate_row_count,
        is_library=True,
    ),
    WORKS_TABLE,
    Format(
        "BibTeX with references",
        bibtex.SIGNATURE,
        bibtex.REFERENCES_MARKER,
        read_file=bibtex.read_records,
        count_records=bibtex.count_entries,
    ),
    Format(
        "BibTeX",
        bibtex.SIGNATURE,
        read_file=bibtex.read_records,
        count_records=bibtex.count_entries,
        is_library=True,
    ),
    Format("RIS with references", ris.SIGNATURE, ris.REFERENCES_MARKER, read_file=ris.read_records),
    Format("RIS", ris.SIGNATURE, read_file=ris.read_records, is_library=True),
    Format(
        "EndNote's tagged format",
        ris.ENDNOTE_SIGNATURE,
        read_file=ris.read_endnote_records,
        is_library=True,
    ),
    Format(
        "RefWorks' tagged format",
        ris.REFWORKS_SIGNATURE,
        read_file=ris.read_refworks_records,
        is_library=True,
    ),
    Format("MEDLINE", medline.SIGNATURE, read_file=medline.read_records),
    Format(
        "Web of Science's plain text",
        web_of_science.SIGNATURE,
        read_file=web_of_science.read_records,
    ),
    Format("OpenAlex's JSON", json_items.SIGNATURE, openalex.MARKER, read_json=openalex.read_items),
    ARXIV,
    Format(
        "Crossref's JSON",
        json_items.SIGNATURE,
        csl.CROSSREF_MARKER,
        read_file=csl.read_crossref_records,
    ),
    Format(
        "Semantic Scholar's JSON",
        json_items.SIGNATURE,
        re.compile(r'"paperId"\s*:'),
        advice="Export BibTeX instead, or fetch the works from OpenAlex.",
    ),
    Format("CSL-JSON", json_items.SIGNATURE, read_file=csl.read_records, is_library=True),
    _define_xml("EndNote's XML", "<records>", "Export RIS instead: choose the style RefMan (RIS)."),
    _define_xml("PubMed's XML", "<PubmedArticle", "Save in the format PubMed (MEDLINE) instead."),
    _define_xml("XML or HTML", r"(?i)<\?xml|<html|<rdf:", "Export RIS, BibTeX or CSV instead."),
    Format(
        "Scopus's plain text",
        re.compile(r"\AScopus\s+EXPORT DATE"),
        advice="Export CSV instead.",
    ),
    Format(
        "a who-posted-what dump",
        citeulike.DUMP_SIGNATURE,
        is_weak=True,
        read_posts=citeulike.read_dump,
    ),
    Format(
        "a list of DOIs",
        dois.SIGNATURE,
        is_weak=True,
        read_file=dois.read_records,
        is_library=True,
    ),
]


def detect_format(file: File) -> Format | None:
    """Return the format of `file` by its content, or None. Raise InputError for a binary file."""
    if file.is_workbook:
        return _detect_table(file)
    if file.is_zip:
        return None
    prefix = file.utf8[:SIGNATURE_WINDOW].decode(errors="ignore")
    format, offset = _match_signatures(prefix)
    # A table may quote BibTeX in a cell, so a header above the first signature takes precedence.
    # A comment is not a header.
    preamble = re.sub(r"(?m)^%.*", "", prefix[:offset]) if format else prefix
    if not preamble.strip():
        return format
    return _detect_table(File.from_text(file.name, preamble)) or format


def detect_stream_format(file: LazyFile) -> Format | None:
    """Return the format of `file` if it is JSON Lines that a reader can stream."""
    first_line = json_items.read_first_object(file) if file.size else ""  # A pipe is read once.
    format, _ = _match_signatures(first_line)
    return format if format and format.read_json else None


def _match_signatures(prefix: str) -> tuple[Format | None, int]:
    """Return the format whose signature comes first in `prefix`, and that offset."""
    best, best_offset = None, len(prefix)
    for format in FORMATS:
        if best and (best_offset == 0 or (format.is_weak and not best.is_weak)):
            break
        offset = format.locate_signature(prefix)
        if offset is not None and offset < best_offset:
            best, best_offset = format, offset
    return best, best_offset


def _detect_table(file: File) -> Format | None:
    candidates = [(format, columns) for format in FORMATS for columns in format.headers]
    index = match_header(file, [columns for _, columns in candidates])
    return None if index is None else candidates[index][0]
