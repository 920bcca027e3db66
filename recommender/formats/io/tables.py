"""Tables in CSV, TSV, xls or xlsx, with every cell read as text."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from functools import lru_cache, reduce
from itertools import batched, chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from recommender.errors import InputError
from recommender.formats.io.csv_writer import unescape_formula
from recommender.formats.io.files import (
    FIELD_TOO_LONG,
    MAX_FIELD_LENGTH,
    File,
    extract_zip,
    load_file,
    make_file_error,
)

if TYPE_CHECKING:
    import pandas as pd

type Columns = Mapping[str, Sequence[str]]
"""Column names with their aliases. Matching ignores case, spaces and punctuation."""

type NumberedRows = Iterator[tuple[int, list[str]]]

DELIMITERS = ",;\t|"
MAX_HEADER_ROW = 50
MAX_SHEET_CELLS = 20_000_000
MAX_COLUMN_NAME_LENGTH = 100
ROW_BATCH_SIZE = 500  # Small batches are freed before the garbage collector promotes them.

_MISPLACED_QUOTE = "a quote is misplaced or never closed."
_UNCLOSED_QUOTE = re.compile(r'(?:^|\t)"[^\t]*[^"\s]\s*?(?:\t|$)')
_ROW_NUMBER = re.compile(rb'<row r="(\d{1,9})"[^>]*(?<!/)>')
_COLUMN_LETTERS = re.compile(rb'<c r="([A-Z]{1,3})[^>]*(?<!/)>')
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")

csv.field_size_limit(MAX_FIELD_LENGTH)


@dataclass(frozen=True)
class Table:
    name: str
    rows: pd.DataFrame
    """The requested columns that the file has, as stripped text, indexed by line number."""
    other_columns: Sequence[str] = ()

    def make_error(self, cause: str, line: int) -> InputError:
        return make_file_error(self.name, cause, line)

    def describe_unread_columns(self) -> list[str]:
        """Return the report's note on `other_columns`, if there are any."""
        names = ", ".join(self.other_columns)
        names = names if len(names) <= 300 else f"{names[:300]}…"
        return [f"Columns of {self.name} that were not read: {names}."] if names else []

    def get_cells(self, column: str) -> list[str]:
        """Return the cells of `column`, or empty strings if the table lacks it."""
        return self.rows[column].tolist() if column in self.rows else [""] * len(self.rows)

    def reject_rows(self, is_invalid: pd.Series, column: str, cause: str) -> None:
        """Raise InputError for the first row where `is_invalid`, quoting its cell in `column`."""
        if is_invalid.any():
            index = int(is_invalid.to_numpy().argmax())
            cell = self.rows[column].iloc[index]
            quoted = f" “{cell[:40]}”" if cell else ""
            raise self.make_error(f"{column}{quoted} {cause}", self.rows.index[index])

    def require_values(self, *columns: str) -> None:
        for column in columns:
            self.reject_rows(self.rows[column] == "", column, "is empty.")

    def parse_numbers(self, column: str) -> pd.Series:
        """Return `column` as floats, from decimal points or commas. An empty cell is NaN."""
        cells = self.rows[column]
        distinct = cells.unique()
        with_commas = [cell for cell in distinct if "," in cell]
        if all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas):
            cause = "could have a decimal comma or a thousands separator. Use a decimal point."
            self.reject_rows(cells.isin(with_commas), column, cause)
        values = cells.map({cell: _parse_number(cell) for cell in distinct}).astype(float)
        self.reject_rows(values.abs() == math.inf, column, "is not a number.")
        return values


@dataclass
class _Header:
    line: int
    cells: list[str]
    indexes: dict[str, list[int]]
    """For each column that was found, the indexes of the cells that name it."""
    score: tuple[int, int, bool]
    """The counts of required and of all columns found, and whether the row exists."""
    rows: NumberedRows


def read_table(
    source: Path | str | File,
    columns: Columns,
    required: Sequence[str],
    strict: bool = True,
    advice: str = "",
) -> Table:
    """Read `columns` from the rows below the first row that names all of `required`.

    With `strict=False`, misplaced quotes are tolerated. `advice` is appended to the error for a
    header that lacks `required[0]`.
    """
    file = source if isinstance(source, File) else load_file(source)
    headers = [_find_header(rows, columns, required) for rows in _open_candidates(file, strict)]
    header = max(headers, key=lambda header: header.score)
    if missing := [name for name in required if name not in header.indexes]:
        names = " ".join(", ".join(filter(str.strip, header.cells))[:200].split())
        if not names.isprintable():
            raise file.make_error("this is not a table, nor any other supported format.")
        if not names:
            is_empty = file.is_workbook or not file.text.strip(f'{DELIMITERS} "\n')
            raise file.make_error("the file is empty." if is_empty else _MISPLACED_QUOTE)
        cause = f"no column is named {' or '.join(missing)}. The header has: {names}"
        if advice and required[0] in missing:
            cause = f"{cause}. {advice}"
        raise file.make_error(cause, header.line)
    if file.is_workbook and sum(other.score[0] == len(required) for other in headers) > 1:
        raise file.make_error("several sheets have such a table. Keep one, or save it as CSV.")
    for name, indexes in header.indexes.items():
        if len(indexes) > 1:
            names = " and ".join(f"“{header.cells[index].strip()}”" for index in indexes)
            raise file.make_error(f"{names} both name the {name} column. Keep one.", header.line)
    return _build_table(file, header, _list_other_columns(header, columns))


def has_columns(file: File, columns: Columns) -> bool:
    return match_header(file, [columns]) is not None


def match_header(file: File, alternatives: Sequence[Columns]) -> int | None:
    """Return the index of the first of `alternatives` whose columns are all in one row."""
    rows = [cells for rows in _open_candidates(file) for _, cells in _read_leading_rows(rows)]
    for index, columns in enumerate(alternatives):
        if any(len(_locate_columns(cells, columns)) == len(columns) for cells in rows):
            return index
    return None


def estimate_row_count(file: File) -> int:
    """Return a lower bound of the number of rows, without parsing them."""
    if file.is_workbook:
        return 0
    row_count = quote_count = 0
    for line in io.BytesIO(file.utf8):
        quote_count += line.count(b'"')
        row_count += quote_count % 2 == 0 and bool(line.strip(b' \t\n,;|"'))
    return row_count - MAX_HEADER_ROW


def _open_candidates(file: File, strict: bool = True) -> list[NumberedRows]:
    """Return each way to split `file` into rows: by sheet, or by each of `DELIMITERS`."""
    if file.is_workbook:
        return [_read_sheet(file, sheet) for sheet in _load_sheets(file)] or [iter(())]
    return [_read_delimited(file, delimiter, strict) for delimiter in DELIMITERS]


def _read_delimited(file: File, delimiter: str, strict: bool) -> NumberedRows:
    """Yield each row with the number of its first line."""
    last_line = ""
    reader = csv.reader(
        (last_line := text for text in file.iter_lines()),
        delimiter=delimiter,
        quotechar=None if delimiter == "\t" and _is_unquoted_tsv(file) else '"',
        skipinitialspace=True,
        strict=strict,
    )
    line, row = 1, list[str]()
    while True:
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise file.make_error(f"{FIELD_TOO_LONG} Is a quote never closed?", line) from error
            # IEEE Xplore quotes every cell, but does not double the quotes inside one.
            quoted = re.fullmatch(r'"(.*)"\s*', last_line) if reader.line_num == line else None
            cells = quoted[1].split(f'"{delimiter}"') if quoted else []
            if len(cells) < 2 or len(cells) != len(row):
                raise file.make_error(_MISPLACED_QUOTE, line) from error
            yield line, cells
            line += 1
        else:
            return


def _is_unquoted_tsv(file: File) -> bool:
    """Return True if quotes are plain text, as in Web of Science's tab-delimited export.

    That is so if all lines have the same number of tabs, and some cell has an unclosed quote.
    """
    lines = filter(str.strip, file.iter_lines())
    header_tab_count, tab_count, has_unclosed_quote = next(lines, "").count("\t"), 0, False
    for line in lines:
        tab_count = tab_count or line.count("\t")
        if not 0 < header_tab_count <= tab_count == line.count("\t"):
            return False
        if not has_unclosed_quote and '"' in line:
            has_unclosed_quote = bool(_UNCLOSED_QUOTE.search(line))
    return has_unclosed_quote


def _load_sheets(file: File) -> list[CalamineSheet]:
    if file.is_zip:
        _check_sheet_sizes(file)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        return [
            workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
    except CalamineError as error:
        cause = f"this workbook cannot be read ({error}). Save it as CSV, or without a password."
        raise file.make_error(cause) from error


def _check_sheet_sizes(file: File) -> None:
    """Reject an xlsx with a distant cell, for which calamine would allocate the whole range."""
    for part in extract_zip(file):
        if "worksheets/" in part.name:
            last_row = max((int(match[1]) for match in _ROW_NUMBER.finditer(part.data)), default=0)
            columns = {match[1] for match in _COLUMN_LETTERS.finditer(part.data)}
            if last_row * max(map(_parse_column_letters, columns), default=0) > MAX_SHEET_CELLS:
                cause = f"a sheet spans more than the limit of {MAX_SHEET_CELLS:,} cells."
                raise file.make_error(f"{cause} Delete its empty rows and columns.")


def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)


def _read_sheet(file: File, sheet: CalamineSheet) -> NumberedRows:
    for line, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        if row.count("") == len(row):  # One stray cell may be a million rows below the table.
            continue
        cells = [_format_cell(value) for value in row]
        if any(len(cell) > MAX_FIELD_LENGTH for cell in cells):
            raise file.make_error(FIELD_TOO_LONG, line)
        yield line, cells


def _format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).replace("\0", "")


def _read_leading_rows(rows: NumberedRows) -> NumberedRows:
    """Yield the non-empty rows that may be the header."""
    try:
        yield from islice((row for row in rows if any(row[1])), MAX_HEADER_ROW)
    except InputError:  # With the wrong delimiter, valid quotes appear misplaced.
        return


def _find_header(rows: NumberedRows, columns: Columns, required: Sequence[str]) -> _Header:
    """Consume `rows` up to the first that names all of `required`, or return the closest one."""
    best = _Header(0, [], {}, (0, 0, False), rows)
    for line, cells in _read_leading_rows(rows):
        indexes = _locate_columns(cells, columns)
        score = (len(indexes.keys() & required), len(indexes), True)
        if score > best.score:
            best = _Header(line, cells, indexes, score, rows)
        if score[0] == len(required):
            break
    return best


def _locate_columns(cells: list[str], columns: Columns) -> dict[str, list[int]]:
    """Return the indexes of each column, under the first of its names that `cells` has."""
    keys = [_normalize_name(cell) if len(cell) <= MAX_COLUMN_NAME_LENGTH else "" for cell in cells]
    indexes = {}
    for name, aliases in columns.items():
        candidates = map(_normalize_name, chain([name], aliases))
        if key := next((key for key in candidates if key in keys), None):
            indexes[name] = [index for index, other in enumerate(keys) if other == key]
    return indexes


@lru_cache(maxsize=1000)
def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _list_other_columns(header: _Header, columns: Columns) -> list[str]:
    """Name the columns that are not read, and for an alias the column that is read instead."""
    cells = [cell.strip() for cell in header.cells]
    read_indexes = {index for (index,) in header.indexes.values()}
    suffixes = {
        _normalize_name(alias): f" (“{cells[index]}” was read instead)"
        for name, (index,) in header.indexes.items()
        for alias in columns[name]
    }
    return [
        cell + suffixes.get(_normalize_name(cell[:MAX_COLUMN_NAME_LENGTH]), "")
        for index, cell in enumerate(cells)
        if cell and index not in read_indexes
    ]


def _build_table(file: File, header: _Header, other_columns: list[str]) -> Table:
    import pandas as pd  # Not at module level: detecting a format does not need it.

    indexes = {name: index for name, (index,) in header.indexes.items()}
    lines: list[int] = []
    columns: dict[str, list[str]] = {name: [] for name in indexes}
    for batch in batched(_read_body(file, header), ROW_BATCH_SIZE, strict=False):
        lines += [line for line, _ in batch]
        for name, index in indexes.items():
            cells = [row[index].strip() for _, row in batch]
            columns[name] += [unescape_formula(cell) if cell[:1] == "'" else cell for cell in cells]
    frame = pd.DataFrame(columns, index=pd.Index(lines, dtype=int), dtype=object)
    return Table(file.name, frame, other_columns)


def _read_body(file: File, header: _Header) -> NumberedRows:
    """Yield rows padded to the header's width, without blank rows and repeats of the header."""
    width = max(number for number, cell in enumerate(header.cells, 1) if cell.strip())
    for line, row in header.rows:
        if len(row) > width and "".join(row[width:]).strip():
            cause = f"the row has more than the header's {width} cells. Is a separator unquoted?"
            raise file.make_error(cause, line)
        if row != header.cells and any(map(str.strip, row)):
            yield line, row if len(row) >= width else row + [""] * (width - len(row))


def _parse_number(cell: str) -> float:
    """Return NaN for an empty cell, and infinity for one that is not a number."""
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return float(text)
    return math.nan if text.casefold() in {"", "na", "n/a", "#n/a", "nan", "null"} else math.inf
