import gzip
import io
import json
import tarfile
import tracemalloc
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender.errors import InputError
from recommender.formats import works as works_module
from recommender.formats.dataset import Dataset
from recommender.formats.io.csv_writer import encode_csv
from recommender.formats.io.files import MB, load_file
from recommender.formats.libraries import read_library
from recommender.formats.records import Record
from recommender.formats.sources import read_source
from recommender.formats.works import WORKS_HEADER, RecordSource, collect_works, format_work_rows
from tests.openalex import make_work
from tests.recommender.helpers import build_bibtex, build_zip, parse_library, to_bytes


def read_content(content, **options):
    """`content` is a file's text or bytes, or a directory as a dict of them."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "works")
        for name, data in content.items() if isinstance(content, dict) else [("", content)]:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(to_bytes(data))
        return read_source(path, **options)


def read_column(name, content, **options):
    return read_content(content, **options).works[name].tolist()


def build_json_lines(*items):
    return "".join(f"{json.dumps(item)}\n" for item in items)


def make_preprint(number, year=2021, categories="cs.IR", **fields):
    return {
        "id": f"2101.{number:05}",
        "title": "On\n  Graphs",
        "categories": categories,
        "doi": None,
        "versions": [{"created": f"Mon, 4 Jan {year} 19:18:42 GMT"}, {"created": "1 May 2030"}],
        "authors_parsed": [['M\\"uller', "Ann", ""], ["Li", "Bo", "", "Some University"]],
    } | fields


def build_tar(files):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def reimport_works(works):
    return read_content(encode_csv(WORKS_HEADER, format_work_rows(works))).works


OPENALEX = make_work(
    1,
    doi="https://doi.org/10.1/A",
    title="On <i>Graphs</i>",
    publication_year=2021,
    primary_location={"source": {"display_name": "Nets"}},
    authorships=[{"author": {"display_name": "Ann Müller"}}, {"raw_author_name": "Li, Bo"}],
    abstract_inverted_index={"of": [1], "All": [0], "it.": [2]},
    keywords=[{"display_name": "Web", "score": 0.5}, {"display_name": "Social tagging"}],
)
ONE_WORK = {
    "our names": "doi,title,authors,year,venue,abstract,keywords\n"
    "10.1/A,On {G}raphs,Ann Müller;Bo Li,2021.0,Nets,<p>All of it.</p>,Web;social tagging\n",
    "Scopus": "Authors,Author full names,Title,Year,Source title,DOI,Abstract,Author Keywords,"
    'Index Keywords,Source\nMüller A.; Li B.,"Müller, Ann (57190394669); Li, Bo (7102189418)",'
    "On Graphs,2021,Nets,10.1/A,All of it.,,Web; Social tagging,Scopus\n",
    "Web of Science": "PT\tAU\tAF\tTI\tSO\tDE\tID\tAB\tPY\tDI\tUT\nJ\tMuller, A; Li, B\t"
    "Müller, Ann; Li, Bo\tOn Graphs\tNets\tWeb; Social tagging\tX\tAll of it.\t2021\t10.1/A\tW:1\n",
    "Embase": '"SEARCH QUERY","graph:ti"\n\nTitle,Author Names,Source,Source title,'
    'Publication Year,Abstract,Author Keywords,DOI\nOn Graphs,"Ann Müller, Bo Li",Nets (2021),Nets,'
    '2021,All of it.,"web,social tagging",10.1/A\n',
    "OpenAlex's CSV": "id,doi,display_name,publication_year,primary_location.source.display_name,"
    "abstract,authorships.author.display_name,keywords.display_name\nhttps://openalex.org/W1,"
    "https://doi.org/10.1/A,On Graphs,2021,Nets,All of it.,Ann Müller|Bo Li,Web|Social tagging\n",
    "an OpenAlex work": json.dumps(OPENALEX, indent=2),
    "an OpenAlex list": json.dumps([OPENALEX]),
    "an OpenAlex page": json.dumps({"meta": {"count": 1}, "results": [OPENALEX]}),
    "OpenAlex's snapshot": gzip.compress(build_json_lines(OPENALEX).encode()),
    "MEDLINE": "PMID- 1\nDP  - 2021 Feb\nTI  - On\n      Graphs\nLID - S17 [pii]\n"
    "LID - 10.1/A [doi]\nAB  - All of \n      it.\nFAU - Müller, Ann\nAU  - Müller A\n"
    "FAU - Li, Bo\nAU  - Li B\nJT  - Nets\nMH  - *Web/history\nMH  - Social tagging\n",
}


@pytest.mark.parametrize("format_name", ONE_WORK)
def test_every_source_gives_the_same_work_as_a_corpus_and_as_a_library(format_name):
    expected = {
        "title": "On Graphs",
        "authors": "Ann Müller; Bo Li",
        "year": "2021",
        "venue": "Nets",
        "abstract": "All of it.",
        "doi": "10.1/A",
    }
    (result,) = read_content(ONE_WORK[format_name]).works.to_dict("records")
    (entry,) = parse_library(ONE_WORK[format_name]).entries
    assert {name: result[name] for name in expected} == expected
    assert {name: getattr(entry, name) for name in expected} == expected
    assert result["keywords"] == entry.tags == ["social tagging", "web"]


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["Griffin DK, O'Connor RE.", "Li B."], ["D.K. Griffin; R.E. O'Connor", "B. Li"]),
        (["Dos Santos H.B., Jalil N.-E."], ["H.B. Dos Santos; N.-E. Jalil"]),
        (
            ["Li B, Wu C Jr; The Group.", "Ng A, Ho D.", "Ng A, Wu C."],
            ["B. Li; C. Wu Jr; The Group."],
        ),
        (["Li, B., van Dam, A.J."], ["B. Li; A.J. van Dam"]),
        (["Müller, Ann and Li, Bo", "Ann Müller, Bo Li, and Cy Wu"], ["Ann Müller; Bo Li"]),
        (["van Dam, Al Bo", "Li, Bo; Wu, Cy; "], ["Al Bo van Dam", "Bo Li; Cy Wu"]),
        (["Al Dam III; Bo Li, Jr.; Cy Wu; Di Ng V"], ["Al Dam III; Bo Li Jr.; Cy Wu; Di Ng V"]),
        (["Bo Li; et al.", "[No author name available]", "Anonymous"], ["Bo Li", "", ""]),
        (["Bo Li et al.", "Li, B., Wu, C., et al.", "NA"], ["Bo Li", "B. Li; C. Wu", ""]),
        (["Bo LI;Cy Wu", "Bo LI;Cy Wu;Di Ng"], ["Bo LI; Cy Wu", "Bo LI; Cy Wu; Di Ng"]),
        (["van Dam, Al B.", "Bo Li"], ["Al B. van Dam"]),
        (["Li, Bo\nWu, Cy", "Li, Bo"], ["Bo Li; Cy Wu", "Bo Li"]),
    ],
)
def test_authors_are_split_as_each_database_writes_them(cells, names):
    table = encode_csv(["title", "authors"], enumerate(cells))
    assert read_column("authors", table)[: len(names)] == names


def test_author_ids_and_orcids_are_parallel_to_names():
    result = read_content(
        "title,authorships.author.display_name,authorships.author.id,authorships.author.orcid\n"
        "A,Al Dam||Bo Li,None|A7|https://openalex.org/A2,None|None|orcid.org/0000-0000-0000-002X\n"
        "B,Al Dam|Bo Li,A1,\n"
    ).works
    assert result[["author_names", "author_ids", "orcids"]].to_numpy().tolist() == [
        [["Al Dam", "Bo Li"], ["", "A2"], ["", "0000-0000-0000-002X"]],
        [["Al Dam", "Bo Li"], ["", ""], ["", ""]],
    ]
    medline = "PMID- 1\nTI  - T\nFAU - Dam, Al\nFAU - Li, Bo\nAUID- ORCID: 000000000000002X\n"
    assert read_column("orcids", medline) == [["", "0000-0000-0000-002X"]]


def test_references_resolve_by_id_or_doi():
    old = "10.1002/(SICI)1097<1::AID>3.0.CO;2-U"
    result = read_content(
        f"id,doi,title,references\na,{old},A,a\nb,10.1/b,B,{old.lower()};10.1/none\n"
        'c,,C,"Li B., On graphs, (2020), DOI 10.1/B.; a;a; Wu C., Unknown"\n'
    )
    assert result.works["references"].tolist() == [[], ["a"], ["a", "b"]]
    assert result.works["external_references"][1] == ["10.1/none"]


@pytest.mark.parametrize(
    "cell", ["10.1/a 10.1/B", "10.1/a\n10.1/b", "10.1/a,10.1/b;x", "['10.1/a', '10.1/b']"]
)
def test_doi_references_resolve_with_any_separator(cell):
    table = [["10.1/A", "A", ""], ["https://doi.org/10.1/b", "B", ""], ["c", "C", cell]]
    result = read_column("references", encode_csv(["id", "title", "references"], table))
    assert result[2] == ["10.1/A", "https://doi.org/10.1/b"]


def test_work_from_two_databases_is_merged_under_both_ids():
    result = read_content(
        {
            "a.csv": "id,doi,title,references\nL1,10.1/a,On graphs,\nL2,10.1/a,Erratum,L1\n",
            "b.csv": "pmid,doi,title,abstract\n7,10.1/A,On Graphs.,Full\n",
        }
    )
    assert result.works[["id", "references"]].to_numpy().tolist() == [["L2", ["7"]], ["7", []]]


def test_missing_value_markers_are_empty_cells():
    header = "id,title,abstract,keywords,venue,retracted,date\n"
    result = read_content(
        f"{header}NA,A,NA,NA,N/A,NA,20210315\nNA,B,[No abstract available],[],,,NA\n"
    )
    cells = result.works[["abstract", "keywords", "venue", "year"]].to_numpy().tolist()
    assert cells == [["", [], "", "2021"], ["", [], "", ""]]


@pytest.mark.parametrize("cell", ["2018", "2,018", "2.018", "2\xa0018", "２０１８", "3 May 2018"])
def test_year_is_read_in_any_notation(cell):
    assert read_column("year", encode_csv(["title", "year"], [["T", cell]])) == ["2018"]


def test_rare_bar_does_not_override_comma_separator():
    table = encode_csv(["title", "keywords"], enumerate(["a, b"] * 20 + ["p(a|b)"]))
    assert read_column("keywords", table)[-2:] == [["a", "b"], ["p(a|b)"]]


def test_quotes_in_unquoted_tsv_are_literal():
    titles = ['"Big" data', '"Open', "Between", 'Shut"']
    assert (
        read_column("title", "PY\tTI\n" + "".join(f"2020\t{item}\t\n" for item in titles)) == titles
    )
    assert read_column("title", 'PY\tTI\n2020\t"A ""b"""\n2021\t"Two\nlines"\n')[0] == 'A "b"'


@pytest.mark.parametrize(
    "content",
    [
        "10.1/a(1), 10.1/b",
        "- <https://doi.org/10.1/a(1)>\n- (10.1/b).",
        "1. https://dl.example/doi/10.1/a(1).pdf\n2. [10.1/b\u200b]",
    ],
)
def test_a_list_of_dois_is_read_as_people_paste_it(content):
    assert [entry.doi for entry in parse_library(content).entries] == ["10.1/a(1)", "10.1/b"]


def test_missing_id_is_derived_and_duplicates_are_merged():
    result = read_content(
        "doi,title,abstract,stars\n10.1/A,A,,\n,B,,\n10.1/a,A,Full,\n,B,,\n10.1/c,,,\n"
    )
    first, second = result.works.to_dict("records")
    assert first["id"] == "10.1/a"
    assert first["abstract"] == "Full"
    assert second["id"][0] == "t"
    assert list(map(str, result.skipped)) == ["works, line 6: it has no title."]
    assert result.notes == [
        "Columns of works that were not read: stars.",
        "Duplicate records of a work, which were merged: 2.",
    ]


def test_another_work_with_the_same_id_is_reported():
    result = read_content({"a.csv": "id,title\n1,A\n", "b.csv": "id,title\n1,B\n"})
    assert result.works["title"].tolist() == ["A"]
    assert "b.csv, line 2: an earlier work with another title" in str(*result.skipped)


@pytest.mark.parametrize(
    "content",
    [
        build_json_lines(
            make_work(1), make_work(2, is_retracted=True), make_work(3, is_paratext=True)
        ),
        build_json_lines(make_work(1), make_work(2, type="erratum"), make_work(3, is_pulled=True)),
        "title,document type\nA,Article\nB,Erratum\nC,Article; Retracted Publication\n",
        "title,is_retracted,is_paratext\nA,False,\nB,True,False\nC,,TRUE\n",
        "PMID- 1\nTI  - A\nPMID- 2\nTI  - RETRACTED: B\n"
        "PMID- 3\nTI  - C\nPT  - Retracted Publication",
    ],
)
def test_retracted_works_and_notices_are_not_recommendable(content):
    assert read_column("recommendable", content) == [True, False, False]


def test_openalex_fields_may_be_null_or_of_any_type():
    malformed = [dict.fromkeys(OPENALEX, value) for value in (None, 7, "x", [None], {"a": ["b"]})]
    works = [item | {"id": f"W{n}", "title": "T"} for n, item in enumerate(malformed)]
    result = read_content(build_json_lines(*works, {"id": "https://openalex.org/A1"}, 7))
    assert result.works["title"].tolist() == ["T"] * 5
    assert [item.line for item in result.skipped] == [6, 7]


def test_arxiv_snapshot_is_filtered_by_year_and_category():
    snapshot = build_json_lines(
        make_preprint(10),
        make_preprint(2, 2019),
        make_preprint(3, categories="math.CO cs.CL"),
        make_preprint(4, 2022, "q"),
    )
    (first, *_) = read_content(snapshot).works.to_dict("records")
    assert [first[name] for name in ("id", "title", "authors", "year", "url", "keywords")] == [
        "2101.00010",
        "On Graphs",
        "Ann Müller; Bo Li",
        "2021",
        "https://arxiv.org/abs/2101.00010",
        ["cs.ir"],
    ]
    assert read_column("id", snapshot, categories=["cs.ir"]) == ["2101.00010", "2101.00002"]
    result = read_content(snapshot, since=2020, categories=["cs"])
    assert result.works["id"].tolist() == ["2101.00010", "2101.00003"]
    assert result.notes == ["Works left out for their year or category: 2."]


@pytest.mark.parametrize(
    "build_archive", [str.encode, lambda text: build_zip({"a.json": text, "README": "Hi"})]
)
def test_snapshot_is_streamed(tmp_path, build_archive):
    old = build_json_lines(make_preprint(1, 1999, abstract="word " * 4000))
    (tmp_path / "snapshot").write_bytes(
        build_archive(old * 500 + build_json_lines(make_preprint(2)))
    )
    tracemalloc.start()
    result = read_source(tmp_path / "snapshot", since=2020)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.works["id"].tolist() == ["2101.00002"]
    assert peak < 2 * MB


FILES = {
    "a/part_0.jsonl": build_json_lines(make_work(1)),
    "b.csv": "title,references\nB,W1\n",
    "README": "Hi",
}


@pytest.mark.parametrize("build_archive", [dict, build_zip, build_tar])
def test_directory_or_archive_is_one_corpus(build_archive):
    result = read_content(build_archive(FILES))
    assert result.format == "OpenAlex's JSON and a works table"
    assert result.works["references"].tolist() == [[], ["W1"]]
    assert list(map(str, result.skipped)) == ["README: it has no works."]


def test_dump_with_the_tag_title_is_not_a_works_table():
    assert (
        read_content("1|u|2009-01-01|title\n2|u|2009-01-01|web\n").format
        == "a who-posted-what dump"
    )


def test_library_is_read_as_works_only_on_request():
    content = build_bibtex({"title": "A", "doi": "10.1/A", "author": "Li, Bo and others"})
    zotero = "Item Type,Title\nbook,B\n"
    assert isinstance(read_content(zotero), Dataset)
    lab = {"ann.bib": content, "bo.csv": "title\nB\n"}
    assert read_content(lab).posts["user"].tolist() == ["ann", "bo"]
    assert read_column("author_names", lab, works=True) == [["Bo Li"], []]
    assert read_column("title", "uid,doi,title\n1,10.1/a,A\n", works=True) == ["A"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("title,year\n", {}, "works: it has no works"),
        ("title,year\nA,2000\nB,\n", {"since": 2001}, "no works of that year or later"),
        (
            build_json_lines(make_preprint(1)),
            {"categories": ["cs.XX"]},
            "no works in those categories",
        ),
        ("title\nA\n", {"categories": ["cs"]}, "only arXiv's snapshot has categories"),
        ("user,article\nu,a\n", {"since": 2000}, "it has posts, but a year"),
        ("title\nA\n", {"articles": Path("a.csv")}, "need no table of articles"),
        ("10.1/a\n", {"works": True}, "no works. The first .* line 1: it has no title"),
        ("name,year\nA,2000\n", {}, "user or article.* name, year. Works need a title column"),
        ("name,year\nA,2000\n", {"works": True}, "no column is named title"),
        ({"a.csv": "user,item\n", "b.csv": "item,title\n"}, {}, "a.csv: this is a table of posts"),
        ("user,title\nu,A\n", {}, "no column is named article"),
        ("title,is_retracted\nA,maybe\n", {}, "line 2: is retracted “maybe” is neither true nor"),
        (f"id,title\n{'x' * 201},A\n", {}, "line 2: its id is longer than the limit of 200"),
        (build_json_lines(make_work(1), make_work(2))[:-9], {}, "line 2: this is not valid JSON"),
        (
            build_json_lines(make_work(1), make_work(2, title="x" * MB)),
            {},
            "line 2: a field is longer",
        ),
        (
            gzip.compress(build_json_lines(*[make_work(1)] * 999).encode())[:-99],
            {},
            "corrupt or truncated",
        ),
        (gzip.decompress(build_tar(FILES))[:700], {}, "corrupt or truncated"),
        (b"PAR1\x15\x04\x15", {}, "not a text file or a workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_invalid_works_are_rejected_with_the_cause(content, options, message):
    with pytest.raises(InputError, match=message):
        read_content(content, **options)


def test_work_limit_stops_reading(monkeypatch):
    monkeypatch.setattr(works_module, "MAX_WORKS", 2)
    with pytest.raises(InputError, match="more works than the limit of 2"):
        read_content(build_json_lines(*map(make_preprint, range(3))) + "not JSON")
    assert (
        len(
            read_content(
                build_json_lines(make_preprint(1), make_preprint(2), make_preprint(3, 1999)),
                since=2000,
            ).works
        )
        == 2
    )


def test_work_limit_counts_table_rows_before_parsing():
    with pytest.raises(InputError, match="more works than the limit of 500,000"):
        read_content("title,year\n" + 'A,"misplaced"quote\n' * 501_000)
    cell, blanks = "line\n" * 150_000, ",\n" * 501_000
    assert read_column("title", "title,notes\n" + f'A,"{cell}"\n' * 4 + blanks) == ["A"]


FRAGMENTS = [
    *"\\{}$&<>'\"=-~,;|.% \nßÃ©",
    " and ",
    "&amp;",
    "lt;",
    "%25",
    "Li",
    "B",
    "Jr",
    "others",
]
TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)
IDS = st.sampled_from(["", "a", "A", "a;b", "a,b", "a|b", "=1", "10.1/x.co;2-u"])
RECORDS = st.builds(
    Record,
    line=st.just(1),
    id=IDS,
    title=TEXT.map("T{}".format),
    authors=st.lists(TEXT | st.sampled_from(["{Li B}", "Li B.", "{A, B}"]), max_size=3),
    author_ids=st.lists(IDS, max_size=3),
    venue=TEXT,
    abstract=TEXT,
    dois=st.lists(TEXT.map("10.1/x{}".format), max_size=1),
    urls=st.lists(TEXT.map("https://doi.org/10.1/{}".format), max_size=1),
    tags=st.lists(TEXT, max_size=2),
    references=st.lists(IDS.map(lambda id: id.replace(";", "%3B")), max_size=2),
    recommendable=st.booleans(),
    outside=st.booleans(),
)


@settings(max_examples=60)
@given(st.lists(RECORDS, min_size=1, max_size=4))
def test_works_survive_export_and_import(records):
    result = collect_works([RecordSource("works", "records", records)])
    assert reimport_works(result.works).to_dict("records") == result.works.to_dict("records")


@pytest.mark.parametrize(
    ("name", "count", "abstracts"),
    [
        ("search-exports/embase.csv", 10, 8),
        ("search-exports/google-scholar.csv", 10, 0),
        ("search-exports/lens.csv", 100, 98),
        ("search-exports/openalex.csv", 9, 9),
        ("search-exports/pubmed.csv", 10, 0),
        ("search-exports/pubmed.nbib", 50, 49),
        ("search-exports/scopus.csv", 10, 10),
        ("services/arxiv-snapshot.jsonl", 20, 20),
        ("services/openalex-work.json", 1, 1),
    ],
)
def test_real_exports_are_corpora_and_libraries(shared_data, name, count, abstracts):
    result = read_source(shared_data / name)
    assert len(result.works) == count
    assert (result.works["abstract"] != "").sum() == abstracts
    assert result.works[["authors", "year"]].all(axis=None)
    assert reimport_works(result.works).equals(result.works)
    entries = read_library(load_file(shared_data / name)).entries
    assert [entry.title for entry in entries] == result.works["title"].tolist()


def test_vis_has_its_known_counts_and_no_markup(shared_data):
    result = read_source(shared_data / "vis/works.csv.gz")
    counts = defaultdict(Counter)
    for item in result.works.itertuples():
        for name in set(item.author_names):
            counts[name].update([item.id, item.id, *item.references])
    posts = [count for posted in counts.values() for count in posted.values()]
    assert len(counts) == 7844
    assert len(result.works) == 4303
    assert len(posts) == 111843
    assert sum(count >= 2 for count in posts) == 26914
    texts = result.works["title"] + result.works["abstract"]
    assert texts[texts.str.contains(r"\\|\{[A-Z]\w*\}|<>|&#|/spl |/su[bp] ")].tolist() == []
    assert reimport_works(result.works).equals(result.works)


@pytest.mark.parametrize(
    ("name", "work_count", "stated_link_count"),
    [
        ("scopus.csv.bz2", 318, 381),
        ("scopus.bib.bz2", 263, 969),
        ("wos.bib.bz2", 236, 1217),
        ("springer.csv.bz2", 1000, 0),
        ("ieee.csv.bz2", 100, 0),
    ],
)
def test_real_citation_exports_have_their_links(shared_data, name, work_count, stated_link_count):
    works = read_source(shared_data / "bibliometrics" / name).works
    assert len(works) == work_count
    assert works["references"].map(len).sum() >= 0.9 * stated_link_count
    assert reimport_works(works).equals(works)


def test_an_unread_alias_is_reported_with_the_column_that_replaces_it():
    result = read_content('Authors,Author full names,Title,Issue\nTesta A.,"Testa, Ann",Rain,2\n')
    assert result.notes == [
        "Columns of works that were not read: "
        "Authors (“Author full names” was read instead), Issue."
    ]
