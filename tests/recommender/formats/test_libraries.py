import json
from dataclasses import asdict

import pytest

from recommender.errors import InputError
from recommender.formats.dataset import ARTICLE_COLUMNS
from tests.recommender.helpers import (
    build_bibtex,
    build_zip,
    get_posts,
    get_report_text,
    import_content,
    parse_entry,
    parse_library,
)

PRIVATE = "C:/Users/someone/private.pdf"
ONE_ARTICLE = {
    "BibTeX": rf"""% Encoding: Cp1252
        @Article{{key, Title = "On {{G}}raphs", AUTHOR = {{M{{\"u}}ller, Ann and Bo Li}},
          year = 2009, month = jul, journal = {{Nets}}, abstract = {{<p>All
          of it.</p>}}, doi = {{10.1/a\_b}}, url = {{https://x.example/a}},
          keywords = {{Social tagging, web}}, note = {{{PRIVATE}}}, file = {{{PRIVATE}}}}}""",
    "BibLaTeX": """@online{key, title = {On Graphs}, author = {Müller, Ann and Li, Bo},
          date = {2009-07-01}, journaltitle = {Nets}, x-abstract = {All of it.},
          bdsk-url-1 = {https://x.example/a}, bdsk-url-2 = {https://doi.org/10.1/a_b},
          keywords = {social tagging;web}}""",
    "RIS": f"TY  - JOUR\nTI  - On Graphs\nAU  - Müller, Ann\nAU  - Li, Bo\nPY  - 2009/07//\n"
    f"T2  - Nets\nAB  - All\nof it.\nDO  - 10.1/a_b\nUR  - file:///{PRIVATE}\nN1  - {PRIVATE}\n"
    f"more\nUR  - https://x.example/a\nKW  - Social tagging\nKW  - web\nL1  - {PRIVATE}\nER  - \n",
    "older RIS": "TY - JOUR\nT1 - On Graphs\nA1 - Müller, Ann\nA1 - Li, Bo\nY1 - 2009\nJF - Nets\n"
    "N2 - All of it.\nM3 - doi:10.1/a_b\nUR - https://x.example/a; https://y.example\n"
    "KW - Social tagging\nweb\nER -",
    "CSL-JSON": json.dumps(
        [
            {
                "title": "On Graphs",
                "author": [{"family": "Müller", "given": "Ann"}, {"literal": "Bo Li"}],
                "issued": {"date-parts": [[2009, 7]]},
                "container-title": ["Nets"],
                "abstract": "All of it.",
                "DOI": "10.1/a_b",
                "URL": "https://x.example/a",
                "keyword": "Social tagging, web",
                "note": PRIVATE,
            }
        ]
    ),
    "Zotero's CSV": "Key,Item Type,Publication Year,Author,Title,Publication Title,DOI,Url,"
    "Abstract Note,Notes,Manual Tags,Automatic Tags\n"
    'K,book,2009,"Müller, Ann; Li, Bo",On Graphs,Nets,10.1/a_b,https://x.example/a,'
    f"All of it.,{PRIVATE},Social tagging; web,Computer Science\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("format_name", ONE_ARTICLE)
def test_every_format_yields_the_same_entry_without_private_fields(format_name, encoding):
    result = asdict(parse_entry(ONE_ARTICLE[format_name].replace("\n", "\r\n").encode(encoding)))
    assert result | {"line": 0} == {
        "line": 0,
        "title": "On Graphs",
        "authors": "Ann Müller; Bo Li",
        "year": "2009",
        "venue": "Nets",
        "abstract": "All of it.",
        "doi": "10.1/a_b",
        "url": "https://x.example/a",
        "citeulike_id": "",
        "rating": None,
        "tags": ["social tagging", "web"],
        "arxiv_id": "",
    }


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffTY  - JOUR\nTI  - A\nER  - \nTY  - JOUR\nTI  - B\n",
        "TY  - JOUR\nTI  - A\n\nTY  - JOUR\nTI  - B\nER  - ",
        "Exported today\nTY  - JOUR\nTI  - A\nER  - \n\ufeffTY  - JOUR\nTI  - B\nER  -",
        "@misc{same, title = {A}}\n@misc{same, title = {B}}",
        "@misc\n{a, title = {A}}\n@ misc {b, title = {B}}",
        "@misc{me:scope=aop, title = {A}}\n@Journal Article{b, title = {B}}",
        r"@misc{a, series = {\}, title = {\{A\}}}" "\n" r"@misc{b, title = {B}, file = {C:\x\\}}",
        "@misc{, title = {A}}\n@misc{\n  title = {B}\n}",
        "@misc{a, title = {A}, title = {Again}}\n@misc{a, year = 1, year = 2, title = {B}}",
        '@string{x = "A"}\n@misc{a, title = x, month = jul}\n@misc(b, title = "" # {B})',
        "@comment{x}\n% @misc{c, title = {C}}\n@misc{a,\n % old\n title = {A}} @misc{b, title={B}}",
        '{"title": "A"}\n{"title": "B"}',
        '{"items": [{"title": "A"}, {"title": "B"}]}',
    ],
)
def test_nonstandard_syntax_loses_no_entry(content):
    result = parse_library(content)
    assert [item.title for item in result.entries] == ["A", "B"]
    assert result.skipped == []


@pytest.mark.parametrize(
    "invalid",
    [
        "@misc{x, title = {Never closed}",
        "@misc{x, title = {X} year = {2009}}",
        "@misc{x, year = 2009\n title = {X}}",
        r"@misc{x, series = {\}, title = {Never closed}",
        "@misc{x, year = 2009}",
    ],
)
def test_a_malformed_entry_is_reported_with_its_line_and_the_rest_are_read(invalid):
    result = parse_library(
        f"@misc{{a, title = {{A}}, note = {{x\\\ny}}}}\n{invalid}\n@misc{{b, title={{B}}}}"
    )
    assert [item.title for item in result.entries] == ["A", "B"]
    assert [item.line for item in result.skipped] == [3]


def test_line_numbers_and_macros_persist_across_chunks():
    entries = "".join(f"@misc{{k,\n title = t # {{{number}}}}}\n" for number in range(2000))
    result = parse_library(f"@string{{t = {{T}}}}\n{entries}").entries
    assert [(e.line, e.title) for e in result] == [(2 * n + 2, f"T{n}") for n in range(2000)]


def test_a_json_item_that_is_no_entry_is_reported_with_its_line():
    result = parse_library('[{"title": "A"},\n7,\n{"title": null}]')
    assert [item.line for item in result.skipped] == [2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"title": "A"},\n{"title": }]', "library, line 2: this is not valid JSON"),
        ('[{"title": "A"},', "truncated"),
        ('[{"title": "A"}]\n[{"title": "B"}]', "more data after"),
        ("Just some words", "this is not a library"),
    ],
)
def test_invalid_library_is_rejected_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        parse_library(content)


@pytest.mark.parametrize(
    ("fields", "tags"),
    [
        ({"keywords": r"social\_tagging, file-import-09-08-07"}, ["social_tagging"]),
        ({"keywords": "machine learning"}, ["machine learning"]),
        ({"keywords": "machine\n\tlearning, a--b"}, ["a--b", "machine learning"]),
        ({"keywords": "Aged, 80 and over;Mice"}, ["aged, 80 and over", "mice"]),
        ({"keywords": "Whales, Blue\nkrill"}, ["krill", "whales, blue"]),
        ({"keywords": "MT open_source", "intrahash": "0f"}, ["mt", "open_source"]),
        ({"keywords": "Humans,mine", "mendeley-tags": "mine"}, ["mine"]),
        ({"keywords": "Humans; Mice", "mendeley-tags": "mine,todo"}, ["mine", "todo"]),
        ({"keywords": r"Q{\&}amp;A,caf&eacute;,web"}, ["café", "q&a", "web"]),
        ({"keywords": r"\#todo,⛔ Stop"}, ["#todo", "⛔ stop"]),
    ],
)
def test_tags_are_split_as_each_program_writes_them(fields, tags):
    assert parse_entry(build_bibtex({"title": "T"} | fields)).tags == tags


def test_many_commas_override_the_files_separator():
    cells = ["a;b", "c;d", "e;f", "Aged, 80 and over", "x, y, z"]
    result = parse_library(
        build_bibtex(*({"title": "T", "keywords": cell} for cell in cells))
    ).entries
    assert [item.tags for item in result[-2:]] == [["aged, 80 and over"], ["x", "y", "z"]]


def test_automatic_tags_are_the_fallback():
    assert parse_entry("Item Type,Title,Manual Tags,Automatic Tags\nbook,T,,A; B\n").tags == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("field", "value", "rating"),
    [
        ("priority", "0", 2),
        ("priority", "1", 0),
        ("priority", "2", 1),
        ("priority", "prio1", None),
        ("ranking", "rank4", 2),
        ("rating", "1", 0),
        ("rating", "0", None),
    ],
)
def test_stars_become_ratings(field, value, rating):
    assert parse_entry(build_bibtex({"title": "T", field: value})).rating == rating


def test_names_are_normalized_to_given_name_first():
    names = "van Dam, Jr., Al and {Barnes and Noble, Inc.} and Cy Li and others"
    authors = parse_entry(build_bibtex({"title": "T", "author": names})).authors
    assert authors == "Al van Dam Jr.; Barnes and Noble, Inc.; Cy Li; et al."


def test_biblatex_extended_name_format_is_parsed():
    name = "family=Dam, given=Al, given-i=A, prefix={van der}, useprefix=true"
    assert parse_entry(build_bibtex({"title": "T", "author": name})).authors == "Al van der Dam"


@pytest.mark.parametrize(
    "content",
    [
        "@misc{x, citeulike-article-id = {42}}",
        "@misc{citeulike:42, title = {T}}",
        "TY  - JOUR\nL3  - citeulike-article-id:42\nER  - ",
        "TY  - JOUR\nUR  - http://www.citeulike.org/user/someone/article/42\nER  - ",
    ],
)
def test_the_citeulike_id_is_found_and_the_account_name_is_not_kept(content):
    assert parse_entry(content).citeulike_id == "42"
    assert parse_entry(content).url == ""


LIBRARIES = {
    "ann.bib": build_bibtex(
        {"title": "A {Theory} of Tagging Systems", "priority": 5, "keywords": "a"},
        {"title": "A theory of tagging systems.", "keywords": "b"},
        {"title": "Introduction"},
    ),
    "team/b.li.ris": "TY  - JOUR\nTI  - A theory of tagging systems\nDO  - 10.1/T\nER  - \n"
    "TY  - JOUR\nTI  - Introduction\nER  - \n",
    "paper.pdf": b"%PDF\x81\x8d",
    ".DS_Store": b"\0",
}


@pytest.mark.parametrize("content", [LIBRARIES, build_zip(LIBRARIES)])
def test_directory_or_zip_has_a_user_for_each_library(db, content):
    corpus = import_content(content, "lab")
    assert [post for post in get_posts(corpus) if post[1] == "10.1/t"] == [
        ("ann", "10.1/t", 2, "a;b"),
        ("b.li", "10.1/t", 1, ""),
    ]
    assert corpus.articles.filter(title="Introduction").count() == 2
    assert (
        "Entries: 5 read, 1 of them merged as repeats of a post, and 1 skipped"
        in get_report_text(corpus)
    )
    assert "paper.pdf: this is not a library" in get_report_text(corpus)


def test_undecodable_filename_is_sanitized_as_a_user(db):
    assert get_posts(import_content(LIBRARIES["ann.bib"], "m\udcfcller.bib"))[0][0] == "m?ller"


def test_two_libraries_of_one_name_are_rejected(db):
    with pytest.raises(InputError, match=r"a/me\.bib and b/me\.bib would be one user"):
        import_content(dict.fromkeys(["a/me.bib", "b/me.bib"], LIBRARIES["ann.bib"]), "lab")


def test_keywords_are_not_detected_as_a_header(db):
    corpus = import_content("@misc{k, title = {T},\n keywords = {a, user, item, b}}", "me.bib")
    assert get_posts(corpus)[0][3] == "a;b;item;user"


def test_lone_surrogate_and_nul_are_storable(db):
    invalid = "a\ud83d\0b"
    fields = dict.fromkeys(["title", "abstract", "author", "keyword", "container-title"], invalid)
    content = json.dumps(
        [fields | {"DOI": f"10.1/{invalid}", "URL": f"http://x.example/{invalid}"}]
    )
    corpus = import_content(content, "me.json")
    stored = corpus.articles.values_list(*ARTICLE_COLUMNS).get()
    assert sum(text.endswith("a\ufffdb") for text in stored) == 6
    assert get_posts(corpus)[0][3] == "a\ufffdb"
