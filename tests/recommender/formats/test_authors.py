import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.formats.authors import identify_authors
from recommender.formats.records import Record
from recommender.formats.text.names import get_name_key, normalize_name
from recommender.formats.works import RecordSource, collect_works

ORCID, OTHER_ORCID = "0000-0002-1825-0097", "0000-0000-0000-002X"


def get_first_author_keys(*works):
    """Each of `works` is a byline, or a dict of Record fields with a byline as `authors`."""
    fields = [{"authors": work} if isinstance(work, str) else work for work in works]
    records = [
        Record(1, id=f"w{index}", title="T", **work | {"authors": work["authors"].split(";")})
        for index, work in enumerate(fields)
    ]
    frame = collect_works([RecordSource("works", "records", records)]).works
    columns = {name: column.tolist() for name, column in frame.items()}
    return [keys[0] for keys in identify_authors(columns, range(len(works))).author_keys]


@pytest.mark.parametrize(
    "names",
    [
        ["Testa, A.B.", "Testa, AB", "Testa, A. B.", "TESTA, AB", "Testa AB"],
        ["Ann Testa", "ANN TESTA", "Testa, Ann", "Testa Ann"],
        ["Xiao-Ming Müller", "Xiaoming Muller", "Xiao Ming Müller"],
        ["Ana Sanz-Mock", "Sanz Mock, Ana"],
        ["Bo O'Testa", "Bo O’Testa", "Bo OTesta"],
        ["张三丰", "张, 三丰"],
    ],
)
def test_forms_that_differ_in_case_punctuation_or_order_are_one_author(names):
    assert len(set(get_first_author_keys(*names))) == 1


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("Ann B. Testa", "Ann Testa"),
        ("Ann Testa", "Testa, A."),
        ("Christopher Testa", "Chris L. Testa"),
        ("Duen Horng Testa", "Duen Horng (Polo) Testa"),
        ("M. Sheila T. Testa", "Sheila Testa"),
        ("Wei Testa 0001", "Wei Testa"),
    ],
)
def test_forms_that_differ_in_initials_or_a_nickname_need_evidence(name, variant):
    assert len(set(get_first_author_keys(f"{name};Bo Mock", f"{variant};B. Mock"))) == 1
    assert len(set(get_first_author_keys(f"{name};Bo Mock", f"{variant};Cy Dummy"))) == 2


@pytest.mark.parametrize("fields", [{"affiliations": ["Example Univ"]}, {"references": ["w0"]}])
def test_an_affiliation_or_a_self_citation_is_evidence(fields):
    works = {"authors": "Ann Testa", **fields}, {"authors": "A. Testa", **fields}
    assert get_first_author_keys(*works) == ["Ann Testa"] * 2


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("Ann Testa", "Amy Testa"),
        ("Ann B. Testa", "Ann C. Testa"),
        ("Jin Testa", "Jing Testa"),
        ("Wei Testa 0001", "Wei Testa 0002"),
    ],
)
def test_incompatible_names_stay_apart_despite_evidence(name, other):
    assert get_first_author_keys(f"{name};Bo Mock", f"{other};Bo Mock") == [name, other]


def test_an_initial_that_fits_two_authors_joins_neither():
    names = ["Ann Testa", "Amy Testa", "A. Testa"]
    assert get_first_author_keys(*(f"{name};Bo Mock" for name in names)) == names


def test_two_names_on_one_work_are_two_authors():
    keys = get_first_author_keys("Ann Testa;A. Testa;Bo Mock", "A. Testa;Bo Mock")
    assert keys == ["Ann Testa", "A. Testa"]


def test_reversed_words_that_are_both_family_names_need_evidence():
    names = ["Yang Li", "Li Yang", "Bo Li", "Bo Yang"]
    assert get_first_author_keys(*names) == names


@pytest.mark.parametrize(
    ("field", "ids"), [("author_ids", ["A1", "A2"]), ("orcids", [ORCID, OTHER_ORCID])]
)
def test_different_ids_are_never_merged(field, ids):
    works = [{"authors": "Ann Testa;Bo Mock", field: [value, ""]} for value in [*ids, ""]]
    assert get_first_author_keys(*works) == [*ids, "Ann Testa"]


def test_a_name_or_an_orcid_joins_the_only_id_that_has_it():
    identified = {"authors": "Ann Testa", "author_ids": ["A1"], "orcids": [ORCID]}
    renamed = {"authors": "Ann Mock", "orcids": [ORCID]}
    assert get_first_author_keys(identified, renamed, "Testa, Ann") == ["A1"] * 3


NAMES = st.sampled_from(["Ann Testa", "A. Testa", "Ann B. Testa", "Amy Testa", "Testa Ann", "B Li"])


@given(st.lists(st.lists(NAMES, min_size=1, max_size=3).map(";".join), min_size=1, max_size=6))
def test_no_author_has_two_different_given_names(bylines):
    keys = get_first_author_keys(*bylines)
    names = [byline.partition(";")[0] for byline in bylines]
    ann, amy = ({k for k, n in zip(keys, names, strict=True) if s in n} for s in ("Ann", "Amy"))
    assert not ann & amy


@pytest.mark.parametrize(
    "name", ["Ann Tésta", "Testa, A.B.", "Testa AB", "Al (Bo) van Testa Jr.", "Ann Testa 0001"]
)
def test_the_name_key_is_the_family_name_and_first_initial(name):
    assert get_name_key(name) == "testa a"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("张, 三丰", "张三丰"), ("Testa, A., V", "A. V. Testa"), ("Testa, Al, III", "Al Testa III")],
)
def test_a_name_is_normalized_to_its_usual_order(name, expected):
    assert normalize_name(name) == expected
