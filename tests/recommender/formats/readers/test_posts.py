import csv
import gzip
import io

import openpyxl
import pytest

from recommender.errors import InputError
from recommender.models import Article, Corpus
from tests.recommender.helpers import build_zip, get_posts, get_report_text, import_content

pytestmark = pytest.mark.django_db

HEADER = ["user", "article", "rating", "tags", "title"]
ROWS = [
    ["ann", "007", "4.5", "graphs;social tagging", "Müller’s graphs, revisited"],
    ["ann", "NA", "3", "", 'The "best" €5'],
    ["zoë", "1e5", "0", "café", "Two\nlines"],
]


def build_table(header=HEADER, rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(
        [header, *rows]
    )
    return text.getvalue()


def build_workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


CLEAN = build_table()
AS_NUMBERS = [[*row[:2], float(row[2]), *row[3:]] for row in ROWS]
VARIANTS = {
    "tabs": build_table(delimiter="\t"),
    "decimal commas": build_table(delimiter=";").replace("4.5", "4,5"),
    "all quoted, CRLF": build_table(quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": build_zip({"data.csv": CLEAN, "__MACOSX/._data.csv": "\0"}),
    "xlsx": build_workbook([["Notes"]], [["Our posts"], [], HEADER, *AS_NUMBERS]),
    "padded header": build_table([" User ", "ARTICLE", "Rating ", " tags", "Title"]),
    "userId": build_table(["userId", "itemId", "rating", "keywords", "title"]),
    "user_id": build_table(["user_id", "item", "rating", "tags", "title"]),
    "title above": "Posts of 2009, all users\n\n" + CLEAN,
    "sep line": "sep=;\n" + build_table(delimiter=";"),
    "blank rows": build_table(rows=[[], *ROWS[:1], [""] * 5, *ROWS[1:], []]),
    "padded cells": build_table(rows=[[f" {cell} " for cell in row] for row in ROWS]),
    "other order": build_table(HEADER[::-1], [row[::-1] for row in ROWS[::-1]]),
    "other columns": build_table(["", *HEADER, "when", ""], [[1, *row, 2009, ""] for row in ROWS]),
    "joined files": build_table(rows=ROWS[:1]) + build_table(rows=ROWS[1:]),
    "NUL": CLEAN.replace("graphs", "gra\0phs"),
}


def test_ids_stay_text_and_zero_is_a_rating():
    corpus = import_content(CLEAN)
    assert get_posts(corpus) == [
        ("ann", "007", 4.5, "graphs;social tagging"),
        ("ann", "NA", 3, ""),
        ("zoë", "1e5", 0, "café"),
    ]
    assert {a.key: a.title for a in corpus.articles.all()} == {row[1]: row[4] for row in ROWS}
    assert corpus.get_counts() == {
        "users": 2,
        "articles": 3,
        "tags": 3,
        "annotations": 3,
        "posts": 3,
    }


@pytest.mark.parametrize("variant", VARIANTS)
def test_table_variants_have_the_same_hash(variant):
    assert import_content(VARIANTS[variant]).content_hash == import_content(CLEAN).content_hash


@pytest.mark.parametrize("title", ["€5", "→ Müller", "😀\u200b", "推薦\a"])
def test_utf8_is_not_detected_as_windows_1252(title):
    assert import_content(f"user,article,title\nu,a,{title}\n").articles.get().title == title


@pytest.mark.parametrize(
    ("title", "encoding"),
    [("Дождь над выдуманной пустыней", "cp1251"), ("虚构沙漠的降雨研究", "gbk")],
)
def test_legacy_encodings_are_detected(title, encoding):
    content = f"user,article,title\nu,a,{title}\n".encode(encoding)
    assert import_content(content).articles.get().title == title


def test_a_repeated_post_has_all_its_tags_and_its_last_rating():
    corpus = import_content("user,article,rating,tag\nu,a,1,x\nu,a,5,Y\nu,a,,x\nu,b,2,\nu,b,2,\n")
    assert get_posts(corpus) == [("u", "a", 5, "x;y"), ("u", "b", 2, "")]
    assert "5 read, 3 of them merged" in get_report_text(corpus)
    assert "of which the last counts: 1." in get_report_text(corpus)


@pytest.mark.parametrize(
    ("column", "cells", "ratings"),
    [
        ("priority", ["0", "1", "2", "3", "4", "5", ""], [2, 0, 1, 2, 2, 2, 1]),
        ("rating", ["1", "-0.25", "9", ""], [1, -0.25, 9, 1]),
        ("rating", ["2", "5", "NA"], [2, 5, 3.5]),
        ("rating", ["4", "4", ""], [1, 1, 1]),
        ("rating", ["", ""], [1, 1]),
        ("when", ["3", "5"], [1, 1]),
    ],
)
def test_ratings_follow_their_column(column, cells, ratings):
    rows = [["u", number, cell] for number, cell in enumerate(cells)]
    assert [
        post[2]
        for post in get_posts(import_content(build_table(["user", "article", column], rows)))
    ] == ratings


def test_tags_are_case_folded_and_generated_tags_dropped():
    tags = " Web ;web;STRASSE;Straße;no-tag;bibtex-import;file-import-09-08-07;*file-import-1;;"
    assert get_posts(import_content(f"user,article,tags\nu,a,{tags}\n"))[0][3] == "strasse;web"


def test_articles_table_overrides_post_metadata():
    articles = (
        "itemId;title;doi;year\na;Right;https://doi.org/10.1/X;2009.0\nb;;none;\nc;Unposted;;\n"
    )
    corpus = import_content("user,article,title\nu,a,Wrong\nu,b,Kept\n", articles=articles)
    assert list(corpus.articles.order_by("number").values_list("title", "doi", "year")) == [
        ("Right", "10.1/X", "2009"),
        ("Kept", "", ""),
    ]
    assert "nobody posted them: 1." in get_report_text(corpus)
    assert "no valid doi: 1, the first on line 3." in get_report_text(corpus)


def test_directory_may_contain_both_tables():
    files = {"posts.csv": "user,article\nu,a\n", "articles.csv": "id,title\na,T\n", "README": "Hi"}
    assert import_content(files, "directory").articles.get().title == "T"


def test_directory_with_two_posts_tables_is_rejected():
    with pytest.raises(InputError, match=r"both posts\.csv and posts\.tsv"):
        import_content(dict.fromkeys(["posts.csv", "posts.tsv"], CLEAN), "directory")


def test_a_table_that_quotes_bibtex_is_still_a_table():
    corpus = import_content('user,article,abstract\nu,a,"Cite as\n@article{k, title = {T}}"\n')
    assert get_posts(corpus) == [("u", "a", 1, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "posts.csv: the file is empty"),
        ('"user"x,article\n', "a quote is misplaced"),
        ("user,article\n", "posts.csv: it has no posts"),
        ("user,thing\nu,a\n", "line 1: no column is named article. The header has: user, thing"),
        ("user,article,priority,rating\nu,a,1,1\n", "both a priority and a rating"),
        ("user,article,User\nu,a,v\n", "line 1: “user” and “User” both name"),
        ('user,article,title\nu,a,"x\ny"\n\n,b,z\n', "posts.csv, line 5: user is empty"),
        ("user,article,rating\nu,a,1\nu,b,good\n", "line 3: rating “good” is not a number"),
        ("user,article,rating\nu,a,inf\n", "line 2: rating “inf” is not a number"),
        ("user,article,rating\nu,a,1e300\n", "line 2: rating “1e300” is too large"),
        ("user;article;rating\nu;a;1,234\n", "line 2: rating “1,234” could have a decimal comma"),
        ("user,article,priority\nu,a,7\n", "line 2: priority “7” is not an integer from 0"),
        ("user,article,rating\nu,a,4,5\n", "line 2: the row has more than the header's 3 cells"),
        ('user,article\nu,"a\nv,b\n', "line 2: a quote is misplaced or never closed"),
        ("user;article;tags\n" + "u;a;x, y\n" * 3, "line 2: tags “x, y” may be one tag or several"),
        (f"user,article\nu,{'a' * 201}\n", "line 2: article “a+” is longer than the limit of 200"),
        (b"%PDF\x01\x02\n", "not a text file or a workbook"),
        (b"\xd0\xcf\x11\xe0 an old workbook", "this workbook cannot be read"),
        (gzip.compress(CLEAN.encode())[:-9], "corrupt or truncated"),
        (build_workbook([HEADER, *ROWS], [HEADER, *ROWS]), "several sheets"),
        (build_workbook([HEADER, *ROWS])[:-30], "corrupt or truncated"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_invalid_table_is_rejected_and_stores_nothing(content, message):
    with pytest.raises(InputError, match=message):
        import_content(content)
    assert Corpus.all_objects.count() == 0
    assert Article._base_manager.count() == 0


def test_articles_table_without_a_posted_id_is_rejected():
    with pytest.raises(InputError, match=r"articles\.csv: none of its article ids is among"):
        import_content("user,article\nu,a\n", articles="article,title\nb,T\n")


def test_the_report_names_the_columns_that_were_not_read():
    text = get_report_text(import_content("user,article,stars,when,\nu1,a1,4,2009,\n"))
    assert "Columns of posts.csv that were not read: stars, when." in text
