import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.formats.dataset import ARTICLE_COLUMNS
from recommender.formats.io.csv_writer import encode_csv
from tests.recommender.helpers import get_posts, import_content, run_command

pytestmark = pytest.mark.django_db

EDGE_CASES = ["=1+1", "'=1", "-", "@a", "NA", "007", "a,b", 'a"b', "a\nb", "a|b", "ß", "İ", "user"]
EDGE_CASES += ["<b>", "{x}", "10.1/A.", "42", "2009.0", "Ã©", "'", "\\", "A theory of tagging"]
TEXT = st.sampled_from(EDGE_CASES) | st.text(st.characters(codec="utf-8"), max_size=8)
ID = TEXT.filter(lambda text: text.replace("\0", "").strip())
RATING = st.none() | st.floats(-1e9, 1e9) | st.integers(0, 5)
ROW = st.tuples(ID, ID, RATING, TEXT, *[TEXT] * len(ARTICLE_COLUMNS))


def export_posts(corpus):
    return run_command("export_corpus", corpus.name)[0]


def get_contents(corpus):
    articles = corpus.articles.order_by("number").values_list("key", *ARTICLE_COLUMNS)
    return get_posts(corpus), list(articles), corpus.content_hash


@given(st.lists(ROW, min_size=1, max_size=6))
def test_a_corpus_of_posts_round_trips(rows):
    corpus = import_content(
        encode_csv(["user", "article", "rating", "tag", *ARTICLE_COLUMNS], rows)
    )
    assert get_contents(import_content(export_posts(corpus))) == get_contents(corpus)


@given(st.lists(st.tuples(TEXT | st.just("\ud83d"), TEXT, TEXT), min_size=1, max_size=4))
def test_a_corpus_of_libraries_round_trips(items):
    entries = [{"title": f"{t}x", "keyword": [tag], "DOI": f"10.1/{doi}"} for t, tag, doi in items]
    corpus = import_content(json.dumps(entries), "me.json")
    assert get_contents(import_content(export_posts(corpus))) == get_contents(corpus)


def test_a_formula_is_exported_as_text_and_a_negative_rating_as_a_number():
    corpus = import_content("user,article,rating,tags,title\nu,a,-0.25,b;a,=1+1\nu,b,3,,\n")
    assert corpus.articles.get(key="a").title == "=1+1"
    assert export_posts(corpus).splitlines() == [
        "user,article,rating,tags,title,authors,year,venue,abstract,doi,url,citeulike_id",
        "u,a,-0.25,a;b,'=1+1,,,,,,,",
        "u,b,3,,,,,,,,,",
    ]


def test_tags_with_commas_survive():
    corpus = import_content("user;article;tag\n" + "".join(f"u;{a};aged, 80\n" for a in "abc"))
    assert get_contents(import_content(export_posts(corpus))) == get_contents(corpus)


@pytest.mark.any_database
def test_a_file_gets_the_bom_that_excel_needs_and_a_pipe_does_not(site, tmp_path):
    (tmp_path / "in.csv").write_text("user,article\nMüller,a\n")
    imported = site.run("import_corpus", "c", tmp_path / "in.csv")
    assert imported.stdout == "item,count\nusers,1\narticles,1\ntags,0\nannotations,0\nposts,1\n"
    with (tmp_path / "out.csv").open("w") as file:
        site.run("export_corpus", "c", stdout=file)
    assert (tmp_path / "out.csv").read_text() == "\ufeff" + site.run("export_corpus", "c").stdout
