import gzip
from dataclasses import replace

import pytest

from recommender.corpora import runs
from recommender.corpora.importing import import_corpus
from recommender.corpora.lists import build_recommender
from recommender.corpora.loading import load_posts
from recommender.corpora.runs import read_run
from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.errors import InputError
from tests.recommender.helpers import import_content

TITLE = "Collaborative filtering for social tagging systems"
CLEAN = {"ann": [["a02", 0.9], ["a01", -0.25]], "007": [["a03", 0.5]]}
TREC = "ann Q0 a02 1 0.9 mine\nann Q0 a01 2 -0.25 mine\n007 Q0 a03 1 0.5 mine\n"


def make_method(name, lists):
    return Method(name, RunFileAlgorithm(lists))


@pytest.fixture
def corpus(db, tmp_path):
    rows = [f"ann,own,{TITLE},", f"007,respelled,{TITLE.upper()}.,"]
    rows += [f"zoë,a{n:02},,{'An abstract.' * (n >= 15)}" for n in range(40)]
    (tmp_path / "posts.csv").write_text("\n".join(["user,article,title,abstract", *rows]))
    return import_corpus("corpus", tmp_path / "posts.csv")


def test_run_keeps_a_work_given_by_a_duplicate_record(db):
    works = import_content(
        f"id,title,authors,references\na,Own,Ann Roe,\nb,{TITLE},Bo Li,\n"
        f"c,{TITLE.upper()},Bo Li,\nd,Kelp,Cy Wu,c\n"
    )
    run = make_method("mine", {"Ann Roe": [["b", 3], ["gone", 2.5], ["d", 2], ["c", 1]]})
    posts = load_posts(works)
    ranked = build_recommender(works, [run]).recommend(posts.get_library("Ann Roe"))["mine"]
    assert [(posts.articles[number], score) for number, score in ranked.to_pairs()] == [
        ("c", 3),
        ("d", 2),
    ]


@pytest.fixture
def read(corpus, tmp_path):
    def read(content):
        (tmp_path / "mine.run").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_run(tmp_path / "mine.run", corpus)

    return read


def recommend_ids(corpus, run, user, **options):
    posts = load_posts(corpus)
    lists = build_recommender(corpus, [make_method("mine", run)], **options).recommend(
        posts.get_library(user)
    )
    return posts.articles[lists["mine"].articles].tolist()


@pytest.mark.parametrize(
    "content",
    [
        TREC,
        "\n" + TREC.replace(" ", "\t").replace("\n", " \r\n\r\n"),
        TREC.encode("utf-16"),
        gzip.compress(TREC.encode()),
        "007 0 a03 0 5e-1 x\nann 0 a01 0 -.25 x\nann 0 a02 0 0.9 x",
        "user,article,score\nann,a01,-0.25\n007,a03,0.5\nann,a02,0.9\n",
        "\ufeffMy run\nUser ID;Item ID;Rank;Score\nann;a02;0;0,9\nann;a01;1;-0,25\n007;a03;0;0,5",
        ",user_id,item_id,score,rank\n0,ann,a02,0.9,\n1,ann,a01,-0.25,\n2,007,a03,0.5,\n",
    ],
)
def test_run_formats_give_the_same_lists(read, content):
    assert read(content) == (CLEAN, [])


def test_ranks_are_sorted_numerically(read, corpus):
    run, _ = read("user,article,rank\nann,a01,10\nann,a02,9\nann,a03,0\n")
    assert recommend_ids(corpus, run, "ann") == ["a03", "a02", "a01"]
    assert recommend_ids(corpus, run, "zoë") == []


def test_ranks_break_ties_between_scores(read, corpus):
    lines = [f"ann Q0 a{n:02} {n} {1e-12 if n < 4 else 0} x" for n in range(10)]
    run, _ = read("\n".join(reversed(lines)))
    assert recommend_ids(corpus, run, "ann") == [f"a{n:02}" for n in range(10)]


def test_tie_order_is_independent_of_row_order(read):
    rows = [f"ann,a{n:02},1" for n in range(30)]
    first, second = [
        read("\n".join(["user,article,score", *order])) for order in (rows, rows[::-1])
    ]
    assert first == second


def test_unusable_rows_are_dropped_and_reported(read):
    pairs = "ann a01", "bob a01", "ann zzz", "ann a01", "ann own", "ann respelled", "ann a02"
    rows = [f"{pair.replace(' ', ',')},{rank}" for rank, pair in enumerate(pairs)]
    run, problems = read("\n".join(["user,article,rank", *rows]))
    assert run == {"ann": [["a01", 1], ["a02", 0.5]]}
    assert [problem.removeprefix("mine.run: left out ") for problem in problems] == [
        "1 row with a user that the corpus does not have (line 3: article a01).",
        "1 row with an article that the corpus does not have (line 4: article zzz).",
        "1 row with an article that is higher in the same list (line 5: article a01).",
        "2 rows with an article that the user has, or a duplicate of one "
        "(line 6: article own; line 7: article respelled).",
    ]


def test_deep_run_keeps_rows_for_the_abstract_filter(read, corpus, monkeypatch):
    monkeypatch.setattr(runs, "RUN_DEPTH", 10)
    run, _ = read("\n".join(f"ann Q0 a{n:02} {n} {-n} x" for n in range(40)))
    assert len(run["ann"]) == 20
    assert recommend_ids(corpus, run, "ann") == [f"a{n:02}" for n in range(10)]
    assert recommend_ids(corpus, run, "ann", abstracts_only=True) == [
        f"a{n}" for n in range(15, 25)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("user,article,rank\nnobody,a01,1\n", "every row has a user that the corpus does not"),
        ("user,article,rank\n", "it has no rows"),
        ("user,article\nann,a01\n", "no rank or score"),
        ("user,article,score\nann,a01,1\nann,a02,high\n", "line 3: score “high” is not a number"),
        ("user,article,score\nann,a01,1\nann,a02,NaN\n", "line 3: score “NaN” is not a number"),
        ("user,article,rank\n,a01,1\n", "line 2: user is empty"),
        (TREC + "ann Q0 a04 3\n", "line 4: a TREC run has 6 fields"),
        ("ann Q0 a04 3 0.5\n", "line 1: a TREC run has 6 fields"),
        ("ann Q0 a01 1 0.1 x\nann Q0 a02 2 0.7 x\n", "line 2: this row scores higher"),
        ("user,article,rank\nann,1.0,1\n", "no row is usable.*article 1.0"),
    ],
)
def test_invalid_run_is_rejected_with_line_and_cause(read, content, message):
    with pytest.raises(InputError, match=f"mine.run.*{message}"):
        read(content)


def test_deep_run_keeps_rows_for_the_year_filter(db, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "RUN_DEPTH", 10)
    rows = [f"zoë,a{n:02},{2020 if n >= 25 else 2000}" for n in range(40)]
    corpus = import_content("\n".join(["user,article,year", "ann,own,", *rows]))
    (tmp_path / "mine.run").write_text("\n".join(f"ann Q0 a{n:02} {n} {-n} x" for n in range(40)))
    run, _ = read_run(tmp_path / "mine.run", corpus)
    assert len(run["ann"]) == 20
    assert recommend_ids(corpus, run, "ann", since=2010) == [f"a{n}" for n in range(25, 35)]


def test_run_is_keyed_by_pseudonym_for_submitted_libraries(corpus, tmp_path):
    posts = load_posts(corpus)
    library = replace(posts.build_picked_library([1]), excluded_articles=[2], name="S01")
    pairs = "S01 a01", "S01 a02", "S01 a04", "S01 a03", "ann a03"
    rows = [f"{pair.replace(' ', ',')},{rank}" for rank, pair in enumerate(pairs)]
    (tmp_path / "late.csv").write_text("\n".join(["user,article,rank", *rows]))
    run, problems = read_run(tmp_path / "late.csv", corpus, {"S01": library})
    assert [problem.removeprefix("late.csv: left out ") for problem in problems] == [
        "1 row with a pseudonym that has no library waiting (line 6: article a03).",
        "2 rows with an article that the user has, or a duplicate of one "
        "(line 2: article a01; line 3: article a02).",
    ]
    lists = build_recommender(corpus, [make_method("late", run)]).recommend(library)
    assert posts.articles[lists["late"].articles].tolist() == ["a04", "a03"]


def test_articles_can_be_given_by_doi_in_any_case(db, tmp_path):
    rows = [f"zoë,a{n},10.5555/Ab{n}" for n in range(3)]
    corpus = import_content("\n".join(["user,article,doi", "ann,own,", *rows]))
    dois = ["10.5555/AB2", "https://doi.org/10.5555/ab0", "a1", "doi:10.5555/ab1"]
    path = tmp_path / "mine.run"
    path.write_text("\n".join(f"ann Q0 {doi} {n} {-n} x" for n, doi in enumerate(dois)))
    run, [problem] = read_run(path, corpus)
    assert [article for article, _ in run["ann"]] == ["a2", "a0", "a1"]
    assert "1 row with an article that is higher in the same list" in problem


def test_duplicate_in_the_top_ten_is_replaced_by_the_next_row(db, tmp_path):
    rows = [f"zoë,a{n:02},{TITLE if n < 2 else ''},{2020 if n == 27 else 2000}" for n in range(40)]
    corpus = import_content("\n".join(["user,article,title,year", "ann,own,,", *rows]))
    (tmp_path / "mine.run").write_text("\n".join(f"ann Q0 a{n:02} {n} {-n} x" for n in range(40)))
    run, _ = read_run(tmp_path / "mine.run", corpus)
    assert recommend_ids(corpus, run, "ann")[1:] == [f"a{n:02}" for n in range(2, 11)]


def test_wrong_pseudonyms_are_named_as_the_cause(corpus, tmp_path):
    (tmp_path / "late.csv").write_text("user,article,rank\nann,a01,1")
    with pytest.raises(InputError, match="every row has a pseudonym that has no library waiting"):
        read_run(tmp_path / "late.csv", corpus, {"user_1": load_posts(corpus).get_library("ann")})
