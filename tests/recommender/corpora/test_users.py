import pytest

from recommender.corpora.users import (
    find_name_variants,
    find_similar_users,
    find_users_by_name,
    search_users,
)
from tests.recommender.helpers import import_content

POST_COUNTS = {"Zoë Lindqvist": 1, "Lin Zhao": 2, "Zhao Lin": 1, "Ada Lindberg": 3, "user_9": 1}


@pytest.fixture
def corpus(db):
    rows = (f"{user},a{number}\n" for user, posts in POST_COUNTS.items() for number in range(posts))
    corpus = import_content("user,article\n" + "".join(rows))
    corpus.users.filter(key="Ada Lindberg").update(orcid="0000-0002-1825-009X")
    return corpus


def get_names(users):
    return [user.name for user in users]


def test_users_are_found_by_words_that_start_theirs_or_by_orcid(corpus):
    expected = {
        "lin": ["Lin Zhao", "Zhao Lin", "Ada Lindberg", "Zoë Lindqvist"],
        "Lindqvist, Zoe": ["Zoë Lindqvist"],
        "A. Lindberg": ["Ada Lindberg"],
        "user_9": ["user_9"],
        "https://orcid.org/0000-0002-1825-009x": ["Ada Lindberg"],
        "berg": [],
        "%": [],
        "\0": [],
    }
    assert {text: get_names(search_users(corpus, text)) for text in expected} == expected


def test_a_name_means_all_who_have_it_unless_it_is_an_id(corpus):
    assert get_names(find_users_by_name(corpus, "zhao, lin")) == ["Lin Zhao", "Zhao Lin"]
    assert get_names(find_users_by_name(corpus, "Zhao Lin")) == ["Zhao Lin"]
    assert get_names(find_users_by_name(corpus, "0000-0002-1825-009X")) == ["Ada Lindberg"]
    assert find_users_by_name(corpus, "Lindberg") == []


def test_similar_names_allow_for_typos_and_middle_names(corpus):
    assert get_names(find_similar_users(corpus, "Zoe Lindquist")) == ["Zoë Lindqvist"]
    assert get_names(find_similar_users(corpus, "Lindberg, Ada M.")) == ["Ada Lindberg"]
    assert find_similar_users(corpus, "Quentin Roe") == []
    assert find_similar_users(corpus, "") == []


@pytest.fixture
def authors(db):
    work_counts = {"Chris Norwick": 3, "Christopher L. Norwick": 1, "Cora Norwick": 5}
    work_counts |= {"Sheila Carver": 4, "Sheila T. Carver": 1, "Shiela Carver": 1}
    work_counts |= {"Ann Roe": 3, "M. Ann T. Roe": 2, "M.A.T. Roe": 1}
    names = [name for name, count in work_counts.items() for _ in range(count)]
    rows = (f"w{n},Work {n} of a synthetic field,{name},2020\n" for n, name in enumerate(names))
    return import_content("id,title,authors,year\n" + "".join(rows))


def test_an_added_initial_hides_no_entry(authors):
    matches = search_users(authors, "Sheila T. Carver")
    assert get_names(matches) == ["Sheila T. Carver"]
    similar = find_similar_users(authors, "Sheila T. Carver", exclude=matches)
    assert get_names(similar) == ["Sheila Carver", "Shiela Carver"]
    assert get_names(find_similar_users(authors, "Chris M. Norwick"))[0] == "Chris Norwick"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Chris Norwick", ["Christopher L. Norwick"]),
        ("Sheila T. Carver", ["Sheila Carver", "Shiela Carver"]),
        ("Ann Roe", ["M. Ann T. Roe", "M.A.T. Roe"]),
        ("Cora Norwick", []),
    ],
)
def test_name_variants_have_compatible_or_misspelled_given_names(authors, name, expected):
    assert get_names(find_name_variants(authors.users.get(name=name), 5)) == expected


def test_an_entry_with_another_orcid_is_no_variant(authors):
    for number, name in enumerate(["Chris Norwick", "Christopher L. Norwick"]):
        authors.users.filter(name=name).update(orcid=f"0000-0000-0000-000{number}")
    assert find_name_variants(authors.users.get(name="Chris Norwick"), 5) == []


def test_a_merged_form_of_a_name_finds_its_user(authors):
    users = authors.users.filter(name="Cora Norwick")
    users.update(other_names=["Cora J. Norwick"], name_words=" cora norwick j ")
    assert find_users_by_name(authors, "norwick, cora") == list(users)
    assert find_users_by_name(authors, "Cora J. Norwick") == list(users)
