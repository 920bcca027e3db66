import pytest

from recommender.formats.records import Record
from recommender.formats.references import get_external_keys
from recommender.formats.works import RecordSource, collect_works

TITLE = "Rain over invented deserts, a first survey"
FIELDS = {"title": TITLE, "authors": ["de la Testa, Ann", "Mock, Bo"], "date": "2018"}
FIELDS |= {"volume": "3", "first_page": "11-19"}


def collect_records(*records):
    return collect_works([RecordSource("works", "records", records)])


def resolve_references(*references, works=None):
    """Return the internal and the external references of a work that has `references`."""
    works = works or [Record(1, id="a", dois=["10.5555/a"], **FIELDS)]
    citing = Record(9, id="citing", title="Citing", references=references)
    row = collect_records(*works, citing).works.iloc[-1]
    return row["references"], row["external_references"]


@pytest.mark.parametrize(
    "reference",
    [
        "a",
        "https://doi.org/10.5555/A",
        "Other X, 1999, J OTHER, V1, P1, DOI 10.5555/a",
        "Other X, 1999, J OTHER, V1, P1, DOI [10.5555/wrong, DOI 10.5555/a]",
        "de la Testa A, 2018, J EXAMPLES, V3, P11",
        "DELATESTA A, 2018, J EXAMPLES, V3, P11",
        f"de la Testa A., Mock B., {TITLE}, Journal of Examples, 3, 2, pp. 1-9, (2018)",
        f"de la Testa, A.-B., Mock, B., {TITLE.upper()} (2018) Journal of Examples",
        f"Testa, A., (2018) {TITLE}, , Example Press",
        f"Testa A., Et al., {TITLE}, (2018)",
        f"Testa AB, Mock B. C, {TITLE}. In Proceedings of Examples, (2018)",
        f"TESTA, AJ, Mock, J-M., {TITLE} (2018) Journal of Examples",
        f"{TITLE}, (2018)",
        "Testa, A., A garbled title (2018) Journal of Examples, 3 (2), pp. 11-19",
    ],
)
def test_a_reference_resolves_by_id_doi_title_or_locator(reference):
    assert resolve_references(reference) == (["a"], [])


@pytest.mark.parametrize(
    "reference",
    [
        "Other X, 2018, J EXAMPLES, V3, P11",
        "[Anonymous], 2018, J EXAMPLES, V3, P11",
        "Testa A, 2018, J EXAMPLES, V3, P12",
        "Testa A, 2018, J EXAMPLES, V3",
        "Testa A, 2018, J EXAMPLES, V3, P11, DOI 10.5555/other",
        f"Testa A., {TITLE}, (2019)",
        f"Other X., {TITLE}, (2018)",
        f"Testa A., A chapter, {TITLE}, (2018)",
        "Testa A., Rain over invented deserts, (2018)",
    ],
)
def test_a_reference_that_disagrees_is_external(reference):
    internal, external = resolve_references(reference)
    assert internal == []
    assert len(external) == 1


def test_a_reference_that_matches_two_works_links_to_neither():
    works = [Record(1, id=doi, **FIELDS) for doi in ("10.5555/a", "10.5555/b")]
    assert resolve_references(f"Testa A., {TITLE}, (2018)", works=works)[0] == []


@pytest.mark.parametrize(
    "references",
    [
        ["10.5555/X", "doi:10.5555/x", "Li B, 1999, J, V1, P2, DOI DOI 10.5555/x"],
        ["Li B, 1999, J, V1, P2, DOI 10.5555/x", "LI B., 1999, JOURNAL, V1, P2"],
        ["White G. C., 1999, SOME BOOK", "White GC, 1999, SOME BOOK"],
        ["Li B., Kelp forests, J. Ex., 1, (1999)", "Li, B., Wu, C., Kelp Forests (1999) Journal"],
    ],
)
def test_citations_of_one_external_work_share_a_key(references):
    assert len(resolve_references(*references)[1]) == 1


def test_an_external_key_resolves_to_itself():
    references = ["W9", "10.1/a;2-b|c", "Li B, 1999, J, V1, P2", "Li B., Kelp, (1999)", "A book"]
    _, keys = resolve_references(*references)
    assert len(keys) == len(references)
    assert resolve_references(*keys)[1] == keys


@pytest.mark.parametrize(
    "reference",
    ["10.5555/X", "van Li B, 1999, J, V1, P2", "van Li B., Kelp, and more, J. Ex., 1, (1999)"],
)
def test_a_library_entry_has_the_key_of_its_citation(reference):
    (key,) = resolve_references(reference)[1]
    assert key in get_external_keys("10.5555/x", "Kelp, and more", "1999", "Bo van Li", "1", "2-9")


def test_the_notes_account_for_every_reference_and_dropped_author_id():
    references = [
        "Testa A, 2018, J, V3, P11",
        "10.5555/x",
        "[Anonymous], 2000",
        "[No title captured]",
    ]
    citing = Record(2, title="B", authors=["A", "B"], author_ids=["1"], references=references)
    assert collect_records(Record(1, **FIELDS), citing).notes == [
        "References: 4 read, 1 of them to works of the corpus.",
        "Distinct citations matched to a work by title, or by volume and page: 1.",
        "References to external articles, which are posts but are never recommended: 1.",
        "References that were dropped because they name no work: 2.",
        "Works whose author ids were dropped because they do not match the names: 1.",
    ]


@pytest.mark.parametrize(
    ("title", "skipped_count"),
    [(TITLE.replace("invented", "inveted"), 0), (f"{TITLE} [Regen über Wüsten]", 0), ("Kelp", 1)],
)
def test_records_with_one_doi_are_merged_unless_their_titles_are_unlike(title, skipped_count):
    records = [Record(1, title=text, dois=["10.5555/a"]) for text in (TITLE, title)]
    assert len(collect_records(*records).skipped) == skipped_count
