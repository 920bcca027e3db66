"""Run files: TREC's six columns, or a table of user, article, and rank or score."""

import re
from pathlib import Path
from sys import intern

import pandas as pd

from recommender.formats.io.files import File, load_file
from recommender.formats.io.tables import Table, read_table

COLUMNS = {
    "user": ["user_id", "query", "query_id", "qid", "author", "subject"],
    "article": ["article_id", "item", "item_id", "doc_id", "docno", "doi"],
    "rank": [],
    "score": ["prediction"],
    "explanation": [],
}

_TREC_START = re.compile(r"(?i)\s*(?:\S+[ \t]+Q?0[ \t]|[^\n]*?[ \t]Q0[ \t])")


def read_run_file(path: Path | str) -> Table:
    """Return a table with `COLUMNS`. A missing rank or score is NaN, an explanation ""."""
    file = load_file(path)
    is_trec = not (file.is_zip or file.is_workbook) and _TREC_START.match(file.text)
    table = _read_trec(file) if is_trec else read_table(file, COLUMNS, ["user", "article"])
    if table.rows.empty:
        raise file.make_error("it has no rows.")
    table.require_values("user", "article")
    numbers = {name: table.parse_numbers(name) for name in ("rank", "score") if name in table.rows}
    numbers = {name: values for name, values in numbers.items() if values.notna().any()}
    if not numbers:
        raise file.make_error("there is no rank or score, so the lists have no order.")
    for name, values in numbers.items():
        table.reject_rows(values.isna(), name, "is not a number.")
    explanations = table.rows.get("explanation", "")
    rows = table.rows[["user", "article"]].assign(**numbers, explanation=explanations)
    return Table(table.name, rows.reindex(columns=list(COLUMNS)), table.other_columns)


def _read_trec(file: File) -> Table:
    rows = {}
    for line, text in enumerate(file.iter_lines(), 1):
        if not (fields := text.strip().rsplit(maxsplit=5)):  # An author's key may contain spaces.
            continue
        if len(fields) < 6 or not (fields[1].upper() == "Q0" or fields[1].isdigit()):
            cause = "a TREC run has 6 fields: user Q0 article rank score name."
            raise file.make_error(cause, line)
        user, _, article, rank, score, _ = fields
        rows[line] = intern(user), intern(article), intern(rank), score
    columns = ["user", "article", "rank", "score"]
    return Table(file.name, pd.DataFrame(rows.values(), list(rows), columns, dtype=object))
