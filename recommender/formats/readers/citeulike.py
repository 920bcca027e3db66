"""CiteULike's who-posted-what dump, and the citeulike-a data set as published.

citeulike-a is from Wang and Blei (2011) and Wang, Chen and Li (2013). Functions import pandas
themselves, because the registry imports this module to detect formats.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from sys import intern
from typing import TYPE_CHECKING

from recommender.errors import InputError
from recommender.formats.dataset import Dataset, Skipped
from recommender.formats.io.files import FIELD_TOO_LONG, MAX_FIELD_LENGTH, File
from recommender.formats.io.tables import read_table
from recommender.formats.text.fields import find_citeulike_id
from recommender.formats.text.markup import strip_markup

if TYPE_CHECKING:
    import pandas as pd

CITEULIKE_A_FILENAMES = ("users.dat", "item-tag.dat", "tags.dat", "raw-data.csv")

# `article id|user hash|timestamp|tag`. A spreadsheet may have added quotes and changed delimiters.
_DUMP_LINE = re.compile(
    r"""[ \t]*"?(?P<article>[0-9]{1,18})"?[ ]*(?P<delimiter>[|,;\t])
    [ ]*"?(?P<user>[^|,;"\s]{1,200})"?[ ]*(?P=delimiter)
    [ ]*"?\d{4}-\d\d-\d\d[^|,;\t]*(?:(?P=delimiter)(?P<tag>.*))?""",
    re.VERBOSE,
)
DUMP_SIGNATURE = re.compile(
    rf"^(?=[^|\n]*\||.*\b[0-9a-f]{{32}}\b){_DUMP_LINE.pattern}", re.MULTILINE | re.VERBOSE
)

_RAW_DATA_COLUMNS = {"doc.id": [], "raw.title": ["title"], "citeulike.id": [], "raw.abstract": []}


def read_dump(file: File) -> Dataset:
    import pandas as pd

    users, articles, tags, skipped = [], [], [], []
    for line, text in enumerate(file.iter_lines(), 1):
        if len(text) > MAX_FIELD_LENGTH:
            raise file.make_error(FIELD_TOO_LONG, line)
        if match := _DUMP_LINE.match(text):
            article, delimiter, user, tag = match.groups("")
            users.append(intern(user))
            articles.append(intern(article))
            tags.append(intern(_unquote_cell(tag.rstrip(delimiter).strip())))
        elif text.strip():
            skipped.append(Skipped(file.name, line, "it is not article id|user|timestamp|tag."))
    posts = pd.DataFrame({"user": users, "article": articles, "tags": tags}, dtype=object)
    ids = posts["article"].unique()
    return Dataset(
        format="a who-posted-what dump",
        unit="lines",
        posts=posts.assign(rating=math.nan),
        articles=[pd.DataFrame({"article": ids, "citeulike_id": ids})],
        skipped=skipped,
    )


def read_citeulike_a(files: Mapping[str, File | None]) -> Dataset:
    """Read `files`, keyed by `CITEULIKE_A_FILENAMES`. User and article ids are 0-based indexes."""
    import pandas as pd

    if missing := [name for name in CITEULIKE_A_FILENAMES if not files[name]]:
        raise InputError(f"This looks like citeulike-a, but it lacks {' and '.join(missing)}.")
    users_file, item_tags_file, tags_file, raw_data_file = (
        replace(file, encoding="utf-8")  # A few stray bytes would mislead the detection.
        for name in CITEULIKE_A_FILENAMES
        if (file := files[name])
    )
    tag_names = tags_file.text.removesuffix("\n").split("\n")
    tag_lists = _read_index_lists(item_tags_file, len(tag_names), "tag")
    tags = [";".join(tag_names[tag] for tag in tag_list) for tag_list in tag_lists]
    ids = list(map(str, range(len(tags))))
    posts = [
        (intern(str(user)), ids[article], tags[article])
        for user, library in enumerate(_read_index_lists(users_file, len(tags), "article"))
        for article in library
    ]
    frame = pd.DataFrame(posts, columns=["user", "article", "tags"], dtype=object)
    return Dataset(
        format="citeulike-a",
        unit="posts",
        posts=frame.assign(rating=math.nan),
        articles=[_read_raw_data(raw_data_file, len(tags))],
        tags_by_article=True,
    )


def _read_index_lists(file: File, stop: int, noun: str) -> list[list[int]]:
    """Parse lines of a count followed by that many indexes, each less than `stop`."""
    index_lists = []
    for line, text in enumerate(file.text.rstrip().split("\n"), 1):
        try:
            count, *indexes = map(int, text.split())
        except ValueError as error:
            raise file.make_error("the line is not a list of integers.", line) from error
        if count != len(indexes):
            raise file.make_error(f"it declares {count} numbers, but has {len(indexes)}.", line)
        if unknown := [index for index in indexes if not 0 <= index < stop]:
            raise file.make_error(f"there is no {noun} {unknown[0]}.", line)
        index_lists.append(indexes)
    return index_lists


def _read_raw_data(file: File, article_count: int) -> pd.DataFrame:
    table = read_table(file, _RAW_DATA_COLUMNS, required=["doc.id", "raw.title"], strict=False)
    indexes = table.parse_numbers("doc.id") - 1
    cause = f"is not from 1 to {article_count}."
    table.reject_rows(~indexes.isin(range(article_count)), "doc.id", cause)
    rows = table.rows.reindex(columns=list(_RAW_DATA_COLUMNS), fill_value="")
    # Some titles were quoted for CSV twice.
    titles = rows["raw.title"].map(lambda title: _unquote_cell(title) if '""' in title else title)
    return rows[[]].assign(
        article=indexes.astype(int).astype(str),
        title=titles.map(strip_markup),
        abstract=rows["raw.abstract"].map(strip_markup),
        citeulike_id=rows["citeulike.id"].map(find_citeulike_id),
    )


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell[:1] == cell[-1:] == '"' else cell
