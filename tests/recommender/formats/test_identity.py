import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.corpora.lists import build_recommender
from recommender.corpora.loading import load_posts
from recommender.engine.registry import parse_method
from recommender.formats.identity import get_near_duplicate_keys, label_versions
from recommender.formats.records import group_entries
from tests.recommender.helpers import build_bibtex, import_content, parse_entry, parse_library

TITLE = "Über-fast graph search, revisited"


def label_entries(*entries):
    return group_entries(parse_library(build_bibtex(*entries)).entries)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"doi": "10.1/AB", "title": "X"}, {"url": "http://dx.doi.org/10.1%2Fab", "title": "Y"}),
        ({"citeulike-article-id": 1, "title": "X"}, {"citeulike-article-id": 1, "title": "Y"}),
        ({"title": TITLE, "doi": "10.1/a"}, {"title": "Uberfast {Graph} Search: Revisited."}),
        ({"title": TITLE, "citeulike-article-id": 1}, {"title": TITLE, "citeulike-article-id": 2}),
        (
            {"title": "Random forests", "author": "Li, A."},
            {"title": "Random Forests", "author": "Ann Li"},
        ),
        ({"title": "协同过滤推荐算法研究"}, {"title": "协同过滤推荐算法研究。"}),
    ],
)
def test_these_are_one_work(one, other):
    assert len(set(label_entries(one, other))) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"title": TITLE, "doi": "10.1/a"}, {"title": TITLE, "doi": "10.1/b"}),
        (
            {"citeulike-article-id": 1, "doi": "10.1/a"},
            {"citeulike-article-id": 1, "doi": "10.1/b"},
        ),
        ({"title": "Introduction", "author": "Li"}, {"title": "Introduction", "author": "Li"}),
        ({"title": "Introduction to the special issue"},) * 2,
        (
            {"title": "Machine learning", "author": "Li"},
            {"title": "Machine learning", "author": "Wu"},
        ),
        ({"title": "Programming well in C"}, {"title": "Programming well in C++"}),
        ({"title": "Graph search, part 1"}, {"title": "Graph search, part 2"}),
        ({"title": "???"}, {"title": "!!!"}),
    ],
)
def test_these_are_two_works(one, other):
    assert len(set(label_entries(one, other))) == 2


BOOK = "The Elements of Statistical Learning"


def are_near_duplicates(one, other):
    return bool(get_near_duplicate_keys(*one) & get_near_duplicate_keys(*other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([TITLE, "Li", "10.48550/arXiv.2101.00010"], [TITLE, "Li", "10.1/a"]),
        (
            ["X", "", "10.48550/arXiv.2101.00010"],
            ["Y", "", "", "http://arxiv.org/abs/2101.00010v2"],
        ),
        ([BOOK, ""], [f"{BOOK}: Data Mining, Inference, and Prediction", "Li"]),
        ([BOOK, ""], ["Elements of statistical learning (2nd ed.)", "Li"]),
        ([BOOK, ""], [f"{BOOK}, Second Printing, with corrections", ""]),
        ([BOOK, ""], [f"{BOOK} (Springer Series in Statistics)", ""]),
        ([f"{BOOK} - an overview", ""], [f"{BOOK} 3rd revised edition", ""]),
        (["Convex optimization", "Li"], ["Convex Optimization, Second Edition", ""]),
        (["Voyager: finding charts", "Bo Li"], ["Voyager: browsing charts", "B. Li; C. Wu"]),
        (["Visualisation of colour centres", ""], ["Visualization of color centers", ""]),
        (["Modelling animal behaviour", ""], ["Modeling animal behavior", ""]),
        ([BOOK, ""], [f"{BOOK}, with applications to kelp", "Li"]),
        (["Random forests", "Bo Li"], ["Random forests, an introduction", "Bo Li 0001"]),
        (["Revised report on a toy language", ""], ["Fifth Revised Report on a Toy Language", ""]),
        (["Graphs & trees in search", ""], ["Graphs and trees in search", ""]),
    ],
)
def test_these_are_near_duplicates(one, other):
    assert are_near_duplicates(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["Case study: ocean currents", ""], ["Case study: crash tests", ""]),
        (["Deep learning", "Li"], ["Deep learning: a critical appraisal", "Wu"]),
        (["Editorial: on graphs", "Li"], ["Editorial: on trees", "Li"]),
        (["Introduction", "Li"], ["Introduction", "Li"]),
        (["Graph search, part 1", ""], ["Graph search, part 2", ""]),
        (["Survival, growth and diet of newts", "Li"], ["Survival, dispersal and rain", "Li"]),
        ([f"{BOOK}, part one", "Li"], [f"{BOOK}, part two", "Li"]),
        ([f"{BOOK}, growth and diet", "Li"], [f"{BOOK}, rain and wind", "Li"]),
        (["", ""], ["", ""]),
    ],
)
def test_these_are_not_near_duplicates(one, other):
    assert not are_near_duplicates(one, other)


@pytest.mark.parametrize(
    "fields",
    [
        {"doi": r"10.1/a{\_}b{\textless}c{\textgreater}3.0.CO;2-#"},
        {"doi": r"10.1/a$\backslash$_b\&lt;c\&gt;3.0.CO;2-\#."},
        {"doi": r"10.1/a_b\%3Cc\%3E3.0.CO;2-\%23/abstract"},
        {"url": "https://doi.org/10.1/a_b%3Cc%3E3.0.CO;2-%23?via=ihub"},
        {"url": "http://doi.wiley.com/10.1/a_b%3Cc%3E3.0.CO;2-%23#references"},
    ],
)
def test_a_doi_is_the_same_however_it_was_escaped_or_copied(fields):
    assert parse_entry(build_bibtex(fields)).doi == "10.1/a_b<c>3.0.CO;2-#"


ENTRIES = st.fixed_dictionaries(
    {
        "title": st.sampled_from([TITLE, "Another title altogether", "Preface"]),
        "doi": st.sampled_from(["", "", "10.1/a", "10.1/b"]),
        "citeulike-article-id": st.sampled_from(["", "1", "2"]),
    }
)


@given(st.lists(ENTRIES, min_size=1, max_size=8))
def test_no_chain_joins_two_dois_and_order_does_not_matter(entries):
    def get_groups(entries):
        pairs = list(zip(label_entries(*entries), entries, strict=True))
        groups = [[sorted(e.items()) for w, e in pairs if w == work] for work in dict(pairs)]
        return sorted(map(sorted, groups))

    assert all(len({dict(e)["doi"] for e in group} - {""}) <= 1 for group in get_groups(entries))
    assert get_groups(entries) == get_groups(entries[::-1])


def test_a_tables_ids_stand_but_nobody_gets_a_duplicate_of_what_they_have(db):
    rows = [f'me,a,"{TITLE}"', "me,s,", "you,s,", f'you,b,"{TITLE.upper()}"', "you,c,"]
    corpus = import_content("\n".join(["user,article,title", *rows]))
    recommender = build_recommender(corpus, [parse_method("NwCF_jaccard")])
    (ranked,) = recommender.recommend(load_posts(corpus).get_library("me")).values()
    assert corpus.article_count == 4
    assert load_posts(corpus).articles[ranked.articles].tolist() == ["c"]


@pytest.mark.parametrize(
    ("titles", "authors", "expected"),
    [
        ([BOOK, "Other", BOOK.upper()], ["Bo Li; Cy Wu", "Bo Li", "C. Wu"], [0, 1, 0]),
        ([BOOK, f"{BOOK} (2nd ed.)"], ["", "Bo Li"], [0, 0]),
        (["Visualising colour maps", "Visualizing color maps"], ["", ""], [0, 0]),
        ([BOOK, BOOK], ["Bo Li", "Cy Wu"], [0, 1]),
        ([f"{BOOK}: part one", f"{BOOK}: part two"], ["Bo Li", "Bo Li"], [0, 1]),
        (["Introduction", "Introduction", "", ""], ["Bo Li"] * 4, [0, 1, 2, 3]),
    ],
)
def test_versions_share_a_title_and_an_author(titles, authors, expected):
    assert label_versions(titles, authors) == expected
