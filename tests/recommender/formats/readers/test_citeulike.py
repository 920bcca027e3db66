import bz2
import gzip

import pytest

from recommender.errors import InputError
from tests.recommender.helpers import build_zip, get_posts, get_report_text, import_content

pytestmark = pytest.mark.django_db

ANN, BOB, TIMESTAMP = "a" * 32, "b" * 32, "2004-11-04 02:25:05.373798+00"
LINES = [(42, ANN, TIMESTAMP, "Ecoli"), (42, ANN, TIMESTAMP, '"big'), (7, BOB, TIMESTAMP, "no-tag")]
DUMP = "".join("|".join(map(str, line)) + "\n" for line in LINES)

CITEULIKE_A = {
    "users.dat": "2 0 2\n0\n1 2\n",
    "item-tag.dat": "2 0 1\n0\n2 1 2\n",
    "tags.dat": "graphs\nweb\nno-tag\n",
    "raw-data.csv": b'"doc.id","title","citeulike.id","raw.title","raw.abstract"\n'
    + '1,"x",42,"{Cell}â€“cell \\& more","<p>Für alle</p>"\n'.encode()
    + b'2,"y",43,"An "unposted" one",""\n'
    + b'3,"z",44,"A stray \x93 byte","It ends here"\n',
}


@pytest.mark.parametrize(
    "content",
    [DUMP, gzip.compress(DUMP.encode()), bz2.compress(DUMP.encode()), DUMP.replace("|", "\t")],
)
def test_dump_yields_posts_tags_and_citeulike_ids(content):
    corpus = import_content(content, "2009-05-30")
    assert get_posts(corpus) == [(ANN, "42", 1, '"big;ecoli'), (BOB, "7", 1, "")]
    assert corpus.articles.get(key="42").citeulike_url == "http://www.citeulike.org/article/42"


def test_malformed_dump_line_is_reported():
    corpus = import_content(
        f"{DUMP}\nrest of a tag\n", "dump", articles="article,title\n42,Known\n"
    )
    assert "dump, line 5: it is not article id|user|timestamp|tag." in get_report_text(corpus)
    assert corpus.articles.get(key="42").title == "Known"


def test_table_with_a_header_is_not_detected_as_a_dump():
    corpus = import_content(f"user|article|when|tag\n1|2|{TIMESTAMP}|web\n")
    assert get_posts(corpus) == [("1", "2", 1, "web")]


@pytest.mark.parametrize(
    "content",
    [CITEULIKE_A, build_zip({f"citeulike-a-master/{n}": data for n, data in CITEULIKE_A.items()})],
)
def test_citeulike_a_has_zero_based_ids_and_article_tags(content):
    corpus = import_content(content, "citeulike-a")
    assert get_posts(corpus) == [
        ("0", "0", 1, "graphs;web"),
        ("0", "2", 1, "web"),
        ("2", "2", 1, "web"),
    ]
    articles = corpus.articles.order_by("number").values_list("title", "abstract", "citeulike_id")
    assert list(articles) == [
        ("Cell–cell & more", "Für alle", "42"),
        ("A stray \ufffd byte", "It ends here", "44"),
    ]
    assert corpus.tags_by_article


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"users.dat": "1 0\n2 1\n"}, "users.dat, line 2: it declares 2 numbers, but has 1"),
        ({"users.dat": "1 3\n"}, "users.dat, line 1: there is no article 3"),
        ({"item-tag.dat": "1 x\n"}, "item-tag.dat, line 1: the line is not a list of integers"),
        ({"raw-data.csv": "doc.id,raw.title\n0,T\n"}, "line 2: doc.id “0” is not from 1 to 3"),
        ({"tags.dat": None}, "it lacks tags.dat"),
    ],
)
def test_corrupt_citeulike_a_is_rejected_with_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        import_content(
            {name: data for name, data in (CITEULIKE_A | change).items() if data}, "directory"
        )
