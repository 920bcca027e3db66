"""CSV output that a spreadsheet opens with text as text and numbers as numbers."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import Protocol

BOM = "\ufeff"
LINE_BATCH_SIZE = 500

# Text that already starts with apostrophes gets one more, so that escaping is reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")

type Rows = Iterable[Sequence[object]]


class TextWriter(Protocol):
    def write(self, text: str, /) -> object: ...


class _EchoWriter:
    """A file whose `write()` returns its argument."""

    write = str


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA.match(text, 1) else text


def stream_csv(header: Sequence[str], rows: Rows, *, bom: bool = False) -> Iterator[str]:
    """Yield a table in chunks. None and NaN are empty cells. Excel needs `bom` to detect UTF-8."""
    # With this terminator, the csv module also quotes cells that contain a lone CR.
    writer = csv.writer(_EchoWriter(), lineterminator="\r\n")
    lines = (writer.writerow(map(_format_cell, row))[:-2] for row in chain([header], rows))
    prefix = BOM if bom else ""
    for batch in batched(lines, LINE_BATCH_SIZE, strict=False):
        yield prefix + "\n".join(batch) + "\n"
        prefix = ""


def write_csv(stream: TextWriter, header: Sequence[str], rows: Rows, *, bom: bool = False) -> None:
    for chunk in stream_csv(header, rows, bom=bom):
        stream.write(chunk)


def encode_csv(header: Sequence[str], rows: Rows) -> bytes:
    """Return a table as UTF-8 with a BOM, for a file or a download."""
    return "".join(stream_csv(header, rows, bom=True)).encode(errors="replace")


def _format_cell(value: object) -> object:
    if isinstance(value, str):
        return value if value[:1].isalnum() else escape_formula(value)  # Skips most regex calls.
    return "" if isinstance(value, float) and value != value else value
