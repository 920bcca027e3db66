import pytest

from recommender.formats.io.csv_writer import encode_csv
from recommender.formats.io.files import File
from recommender.formats.readers.scopus import split_references
from recommender.formats.records import Record
from recommender.formats.registry import detect_format
from recommender.formats.text.bylines import assign_emails, shorten_affiliation, split_author_column

ORCID = "0000-0000-0000-002X"
ADDRESSES = "[Testa, Ann] Univ Rain, Dept Sand, Nowhere. [Mock, Bo] Wind Inst, Dune St 1, Nowhere."
REPRINT = "Mock, B (corresponding author), Wind Inst, Dune St 1, Nowhere."
WEB_OF_SCIENCE_ROW = [
    "T",
    "Testa, Ann; Mock, Bo",
    f"Mock, B./{ORCID}",
    ADDRESSES,
    REPRINT,
    "x1@example.org",
]
WEB_OF_SCIENCE = {
    "plain text": f"PT J\nAF Testa, Ann\n   Mock, Bo\nTI T\nC1 {ADDRESSES}\nRP {REPRINT}\n"
    f"EM x1@example.org\nOI Mock,\n   B./{ORCID}\nER\n",
    "tab-delimited": "TI\tAF\tOI\tC1\tRP\tEM\n" + "\t".join(WEB_OF_SCIENCE_ROW),
    "Excel's columns": encode_csv(
        [
            "Article Title",
            "Author Full Names",
            "ORCIDs",
            "Addresses",
            "Reprint Addresses",
            "Email Addresses",
        ],
        [WEB_OF_SCIENCE_ROW],
    ).decode(),
    "BibTeX": "@article{ WOS:1,\nAuthor = {Testa, Ann and Mock,\n   Bo},\nTitle = {{T}},\n"
    f"Affiliation = {{{{{REPRINT}\n   Testa, Ann, Univ Rain, Dept Sand, Nowhere.}}}},\n"
    f"Author-Email = {{{{x1@example.org}}}},\nORCID-Numbers = {{{{Mock, B./{ORCID}}}}},\n}}",
}
OTHER_DATABASES = {
    "Scopus's CSV": "Title,Authors,Affiliations,Authors with affiliations,Correspondence Address\n"
    'T,Testa A.; Mock B.,Wind Inst; Univ Rain,"Testa A., Dept Sand, Univ Rain, Nowhere; '
    'Mock, B., Wind Inst, Dune St 1, Nowhere","B. Mock; Wind Inst; email: x1@example.org"\n',
    "MEDLINE": "PMID- 1\nTI  - T\nFAU - Testa, Ann\nAD  - Dept Sand, Univ Rain, Nowhere.\n"
    "FAU - Mock, Bo\nAD  - Wind Inst, Dune St 1, Nowhere. Electronic\n"
    "      address: x1@example.org.",
}
EXPORTS = WEB_OF_SCIENCE | OTHER_DATABASES


def read_record(content):
    file = File("export", content.encode())
    (record,) = (
        item for item in detect_format(file).read_records(file) if isinstance(item, Record)
    )
    return record


@pytest.mark.parametrize("name", EXPORTS)
def test_affiliations_are_parallel_to_authors(name):
    assert read_record(EXPORTS[name]).affiliations == ["Univ Rain", "Wind Inst"]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_opaque_address_belongs_to_the_corresponding_author(name):
    assert read_record(EXPORTS[name]).emails == ["", "x1@example.org"]


@pytest.mark.parametrize("name", WEB_OF_SCIENCE)
def test_web_of_science_orcids_are_assigned_by_name(name):
    assert read_record(WEB_OF_SCIENCE[name]).orcids == ["", ORCID]


def test_an_orcid_that_fits_two_authors_is_dropped():
    record = read_record(f"PT J\nAF Mock, Bo\n   Mock, Bea\nTI T\nOI Mock, B./{ORCID}\n")
    assert record.orcids == ["", ""]


def test_several_opaque_addresses_are_dropped():
    content = WEB_OF_SCIENCE["plain text"].replace("EM ", "EM x2@example.org; ")
    assert read_record(content).emails == ["", ""]


def test_dimensions_affiliations_are_assigned_by_name():
    record = read_record(
        'Title,Authors,Authors Affiliations\nT,"Testa, Ann; Mock, Bo",'
        '"Testa, Ann (Univ Rain; Other Univ); Mock, Bo (Wind Inst)"\n'
    )
    assert record.affiliations == ["Univ Rain", "Wind Inst"]


@pytest.mark.parametrize(
    ("local_part", "claimant", "owner"),
    [
        ("ann.testa", "", "Testa, Ann"),
        ("ctesta", "", "Testa, Cy"),
        ("bmueller", "", None),
        ("muller7", "", "Müller, Bo"),
        ("muller7", "Testa, A", "Müller, Bo"),
        ("testa.lab", "", None),
        ("testa.lab", "Testa, C", "Testa, Cy"),
        ("testa.lab", "Müller, B", None),
        ("julia", "", None),
        ("x1", "", None),
        ("x1", "Testa, A", "Testa, Ann"),
        ("x1", "Nobody, N", None),
    ],
)
def test_an_address_is_assigned_to_one_author_or_to_none(local_part, claimant, owner):
    authors = ["Testa, Ann", "Testa, Cy", "Müller, Bo", "Li, Di"]
    addresses = assign_emails(authors, [(claimant, f"{local_part}@example.org")])
    owners = [author for author, address in zip(authors, addresses, strict=True) if address]
    assert owners == ([owner] if owner else [])


def test_an_address_that_several_authors_claim_is_dropped():
    authors = ["Testa, Ann", "Mock, Bo"]
    assert assign_emails(authors, [(name, "x1@example.org") for name in authors]) == ["", ""]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("University of Examples, North", "University of Examples, North"),
        ("Institute of Sand, Example University, Nowhere.", "Example University"),
        ("Department of Sand, Example Company, Nowhere", "Example Company"),
        ("Example Company. email: ann@example.org", "Example Company"),
    ],
)
def test_an_affiliation_is_the_institution(address, expected):
    assert shorten_affiliation(address) == expected


def test_capitals_inside_a_name_do_not_split_concatenated_names():
    (names,) = split_author_column(["Al McTestaBo DeMock JonesXiaoLi Wu"], ";")
    assert names == ["Al McTesta", "Bo DeMock Jones", "XiaoLi Wu"]


def test_only_the_semicolons_between_scopus_references_split_them():
    references = split_references(
        "Testa A.; Mock B., Rain; and wind, (2018); Mock B., Undated; "
        "Dummy C., Snow, (1999), 10.1/a.CO;2-U; An anonymous report, (2020)"
    )
    assert references == [
        "Testa A., Mock B., Rain; and wind, (2018)",
        "Mock B., Undated",
        "Dummy C., Snow, (1999), 10.1/a.CO%3B2-U",
        "An anonymous report, (2020)",
    ]
