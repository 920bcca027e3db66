"""Small synthetic files with the irregularities of real exports."""

from pathlib import Path

import pytest

from recommender.corpora.importing import import_corpus
from recommender.errors import InputError
from recommender.formats.sources import read_source
from tests.recommender.helpers import get_posts, import_content, parse_entry, parse_library

CASES = Path(__file__).parent / "cases"
PROCEEDINGS = "Proceedings of the Workshop on Lists"


def read_case_fields(name, *field_names):
    result = parse_library((CASES / name).read_bytes())
    assert result.skipped == []
    return [tuple(getattr(item, field) for field in field_names) for item in result.entries]


def test_ris_tags_may_precede_the_type_tag():
    assert read_case_fields("ty-not-first.ris", "title", "authors", "abstract") == [
        ("Home ranges of baboons in a river canyon", "A. Example", "NA"),
        ("Seasonal diet of vervet monkeys near farms", "", "They eat maize."),
    ]


def test_abstract_line_that_resembles_a_tag_is_kept():
    ((abstract, year),) = read_case_fields("structured.ris", "abstract", "year")
    assert abstract.endswith("CI - 95% intervals are given. CONCLUSIONS: Speed returns in a year.")
    assert year == "2019"
    assert parse_entry("TY  - JOUR\nTI  - T\nAB  - A\nCT - B\nER -").abstract == "A CT - B"
    single_spaced = parse_entry("TY - JOUR\nAB - A\nCI - B\nTI - T\nER -")
    assert single_spaced.title == "T"
    assert single_spaced.abstract == "A CI - B"


@pytest.mark.parametrize("content", ["%0\xa0Book\n%T\xa0Rain\n", "RT\xa0Book\nT1\xa0Rain\n"])
def test_a_no_break_space_may_follow_a_tag(content):
    assert parse_entry(content).title == "Rain"


def test_venue_prefers_proceedings_to_publisher():
    assert read_case_fields("proceedings.ris", "venue") == [(PROCEEDINGS,)]
    for tag in "BT", "J2":
        assert (
            parse_entry(f"TY  - CONF\nTI  - T\nPB  - Press\n{tag}  - Lists\nER  - ").venue
            == "Lists"
        )
    assert parse_entry("TY  - BOOK\nBT  - Lists\nPB  - Press\nER  - ").venue == "Press"


def test_unknown_latex_command_is_kept_as_a_word():
    titles = read_case_fields("unbalanced.bib", "title")
    assert titles[0] == ("Why are so few of us Bayesians? With a discussion",)
    assert len(titles) == 2


def test_formulas_keep_their_meaning():
    assert read_case_fields("math.bib", "title", "abstract") == [
        (
            "A ring at ∼70 AU around BD+45°598 seen at 2.2μm",
            "We bound the error by ((a+b)/2)√n, in O(n² log n) time, for x_i < y and y > 0, "
            "at a cost of $5 to $10.",
        )
    ]


def test_online_entry_has_url_and_arxiv_id():
    assert read_case_fields("online.bib", "url", "arxiv_id") == [
        ("https://example.org/notes", ""),
        ("https://arxiv.org/abs/2101.00001", "2101.00001"),
        ("https://arxiv.org/abs/2102.00002", "2102.00002"),
    ]


@pytest.mark.parametrize(
    ("source", "arxiv_id"),
    [
        ("doi = {10.48550/arXiv.2101.00010}", "2101.00010"),
        ("url = {http://arxiv.org/pdf/2101.00010v3.pdf}", "2101.00010"),
        ("journal = {CoRR}, volume = {abs/2101.00010}", "2101.00010"),
        ("eprint = {math.GT/0309136}", "math/0309136"),
        ("eprint = {2101.00010}, eprinttype = {hal}", ""),
    ],
)
def test_arxiv_id_is_found_in_each_field(source, arxiv_id):
    assert parse_entry(f"@misc{{k, title = {{T}}, {source}}}").arxiv_id == arxiv_id


def test_crossref_parent_supplies_fields_and_is_omitted():
    assert read_case_fields("crossref.bib", "year", "venue", "doi") == [
        ("2021", PROCEEDINGS, "10.5555/1234567.1234568")
    ]


def test_crossref_parent_with_an_author_is_kept():
    result = parse_library(
        "@book{B, title = {Book}, author = {Li}, date = {2001}, doi = {10.1/b}}\n"
        "@inbook{c, title = {Chapter}, crossref = {b}}\n@misc{d, title = {Lost}, crossref = {x}}"
    )
    assert [(e.title, e.year, e.venue, e.doi) for e in result.entries] == [
        ("Book", "2001", "", "10.1/b"),
        ("Chapter", "2001", "Book", ""),
        ("Lost", "", "", ""),
    ]


def test_a_list_of_dois_is_a_library():
    assert read_case_fields("dois.txt", "doi") == [
        ("10.1109/tvcg.2010.179",),
        ("10.1109/TVCG.2014.2346984",),
    ]
    result = parse_library('DOI\n"doi:10.1/a",\n\nto read\narXiv:2101.00010v2\n')
    assert [item.doi for item in result.entries] == ["10.1/a", "10.48550/arXiv.2101.00010"]
    assert list(map(str, result.skipped)) == ["library, line 4: it has no DOI."]


@pytest.mark.parametrize(("column", "id"), [("arxiv_id", "2101.00010"), ("doi", "10.1/a")])
def test_a_public_id_serves_as_the_article_column(db, column, id):
    corpus = import_content(f"{column},user_id,rating,time\n{id},u,1,2023\n{id}0,u,-1,2023\n")
    assert get_posts(corpus) == [("u", id, 1, ""), ("u", f"{id}0", -1, "")]


def test_articles_table_prefers_id_to_doi(db):
    corpus = import_content("user,article\nu,a\n", articles="doi,id,title\n10.1/x,a,T\n")
    assert list(corpus.articles.values_list("title", "doi")) == [("T", "10.1/x")]


@pytest.mark.parametrize(
    "content",
    [
        '[{"key": "0f", "title": "T", "authors": [{"name": "Li"}], "year": 2020}]',
        '{"status": "ok", "message": {"items": [{"title": ["T"]}]}}',
    ],
)
def test_unknown_json_is_rejected_with_its_field(content):
    with pytest.raises(InputError, match="line 1: this JSON is not CSL, OpenAlex's or arXiv's"):
        parse_library(content)


def read_case_column(name, column):
    return read_source(CASES / name, works=True).works[column].tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wos-plain.txt", [[], ["WOS:000000000000001"]]),
        ("wos-early-access.txt", [[], ["WOS:1"]]),
        ("wos-excel.xls", [[], ["WOS:1"]]),
        ("wos-references.bib", [[], ["10.5555/a_1"], ["10.5555/b"]]),
        ("scopus-keywords.bib", [[], ["10.5555/a"], []]),
        ("scopus-references.ris", [[], ["10.5555/a"]]),
        ("scopus-text-references.csv", [[], ["2-s2.0-1"], ["2-s2.0-1"], ["2-s2.0-1", "2-s2.0-2"]]),
        ("dimensions-references.csv", [[], ["pub.1"]]),
        ("crossref-page.json", [[], ["10.5555/a"]]),
    ],
)
def test_citation_export_is_read_as_linked_works_by_default(name, expected):
    assert read_source(CASES / name).works["references"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "index", "expected"),
    [
        ("wos-plain.txt", 0, ["Ann Testa", "Bo Mock"]),
        ("scopus-keywords.bib", 2, []),
        ("scopus-old-junior.csv", 0, ["S.M. Sample Jr.", "J.C. Mock"]),
        ("scopus-old-junior.csv", 1, ["C. Testa", "S.M. Sample Jr.", "J.C. Mock", "K. Dummy"]),
        ("springer-glued-authors.csv", 0, ["Ann K. Testa", "Bo Mock", "Cy Dummy"]),
        ("jabref-ampersand.csv", 0, ["Ann Testa", "Bo Mock", "Cy Dummy"]),
        *(("chinese-names.bib", index, ["张三丰", "李四"]) for index in range(3)),
        ("cnki-refworks.txt", 0, ["张三", "李四"]),
        ("endnote-tagged.enw", 1, ["Bo Mock"]),
    ],
)
def test_byline_is_split_into_authors(name, index, expected):
    assert read_case_column(name, "author_names")[index] == expected


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("wos-plain.txt", "keywords", [["invented deserts", "rain"], []]),
        ("wos-early-access.txt", "keywords", [["deserts", "rain"], ["wind"]]),
        ("wos-early-access.txt", "year", ["2018", "2021"]),
        ("wos-excel.xls", "year", ["2018", "2020"]),
        ("wos-early-access.bib", "year", ["2021"]),
        ("wos-wrapped-brace.bib", "year", ["2024", "2024"]),
        ("wos-wrapped-brace.bib", "abstract", ["We write the set {a, b} and go on.", ""]),
        ("scopus-keywords.bib", "keywords", [["invented deserts", "rain"], ["dunes", "wind"], []]),
        ("scopus-references.ris", "abstract", ["", "Wind blows."]),
        ("chinese-names.bib", "keywords", [[], ["沙漠", "风力"], ["沙漠", "降雪"]]),
        ("cnki-refworks.txt", "keywords", [["沙漠", "降雨"]]),
        ("endnote-tagged.enw", "doi", ["10.5555/a", ""]),
        (
            "ieee-inner-quotes.csv",
            "venue",
            ["Example Conference", 'Meeting on "Deserts as a Tool"'],
        ),
        ("cyrillic-1251.bib", "title", ["Дождь над выдуманной пустыней"]),
    ],
)
def test_field_is_read(name, column, expected):
    assert read_case_column(name, column) == expected


@pytest.mark.parametrize(
    ("name", "user_count"),
    [("wos-plain.txt", 3), ("name-punctuation.bib", 2), ("two-databases", 1)],
)
def test_authors_become_users(db, name, user_count):
    assert import_corpus("c", CASES / name, works=True).user_count == user_count


def test_scopus_ids_with_a_trailing_semicolon_separate_namesakes(db):
    corpus = import_corpus("c", CASES / "scopus-old-ids.csv")
    post_counts = dict(corpus.users.values_list("key", "post_count"))
    assert post_counts == {"1000000001": 1, "1000000002": 2, "1000000003": 1}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("endnote.xml", "EndNote's XML.* Export RIS"),
        ("pubmed.xml", "PubMed's XML.*MEDLINE"),
        ("semantic-scholar.json", "Semantic Scholar's JSON.* Export BibTeX"),
    ],
)
@pytest.mark.parametrize(
    "read_path",
    [
        read_source,
        lambda path: read_source(path, works=True),
        lambda path: parse_library(path.read_bytes()),
    ],
    ids=["posts", "works", "library"],
)
def test_unsupported_format_is_named_with_an_alternative(name, message, read_path):
    with pytest.raises(InputError, match=message):
        read_path(CASES / name)


def test_unsupported_file_in_a_directory_is_reported(tmp_path):
    for name in "pubmed.xml", "wos-plain.txt":
        (CASES / name).copy_into(tmp_path)
    (skipped,) = read_source(tmp_path).skipped
    assert "PubMed's XML" in skipped.reason
