import pytest

from recommender.formats.citations import format_bibtex
from recommender.models import Article
from tests.recommender.helpers import parse_entry, parse_library


def test_bibtex_survives_export_and_import():
    fields = {
        "title": "50% of R&D_costs #1: $5 for Müller",
        "authors": "Ann Müller; Barnes and Noble; et al.",
        "year": "2009",
        "venue": "Nets",
        "abstract": "x^2 ~ y",
        "doi": "10.1/a_b",
        "url": "https://x.example/~a?b=%20",
        "citeulike_id": "42",
    }
    result = parse_entry(format_bibtex([Article(**fields)]))
    assert {name: getattr(result, name) for name in fields} == fields


def test_titles_are_escaped_and_keys_are_unique():
    articles = [Article(title=r"} \input{x} @misc{y, title = {", url="javascript:x")] * 2
    text = format_bibtex(articles)
    assert len(parse_library(text).entries) == 2
    assert parse_library(text).skipped == []
    assert [line for line in text.splitlines() if line[:1] == "@"] == [
        "@misc{input,",
        "@misc{input-2,",
    ]
    assert r"\input" not in text
    assert "javascript" not in text


@pytest.mark.parametrize(
    ("authors", "expected"),
    [
        ("A. Li, B. Wu, and C. Xu", "A. Li and B. Wu and C. Xu"),
        ("Li, Ann and Wu, Bo", "Li, Ann and Wu, Bo"),
        ("Li, A., Wu, B.", "Li, A. and Wu, B."),
    ],
)
def test_authors_are_formatted_for_bibtex(authors, expected):
    assert f"author = {{{expected}}}," in format_bibtex([Article(authors=authors)])


def test_homonym_numbers_are_not_exported():
    text = format_bibtex([Article(authors="Wei Chen 0001; Bo Li 0002", title="Graphs")])
    assert text.startswith("@misc{chengraphs,")
    assert "author = {Wei Chen and Bo Li}," in text


def test_a_suffix_is_not_exported_as_the_family_name():
    assert "author = {Testa, Jr., Al B.}," in format_bibtex([Article(authors="Al B. Testa Jr.")])


@pytest.mark.parametrize(
    "venue",
    [
        "IEEE Symposium on Information Visualization",
        "Proceedings Visualization '98",
        "IEEE Visualization 2004",
        "Proc. of the Annual Meeting of the Cognitive Science Society",
        "Proceedings of the IEEE Conference on Examples",
    ],
)
def test_a_conference_paper_is_inproceedings(venue):
    text = format_bibtex([Article(venue=venue)])
    assert text.startswith("@inproceedings{")
    assert f"booktitle = {{{venue}}}" in text


@pytest.mark.parametrize(
    "venue",
    [
        "IEEE Transactions on Visualization and Computer Graphics",
        "Proceedings of the National Academy of Sciences",
        "PROCEEDINGS OF THE ROYAL SOCIETY B-BIOLOGICAL SCIENCES",
        "Proceedings of the IEEE",
        "Ecology",
    ],
)
def test_a_journal_paper_is_an_article(venue):
    assert format_bibtex([Article(venue=venue)]).startswith("@article{")
