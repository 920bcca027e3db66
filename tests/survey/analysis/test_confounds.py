import pytest

from survey.analysis.confounds import ListedArticle, find_confounds


def make_list(first, year=2020, with_abstract=10):
    return [ListedArticle(first + n, year, n < with_abstract) for n in range(10)]


def test_small_differences_give_no_warning():
    people = [{"A": make_list(0), "B": make_list(3, with_abstract=8), "C": make_list(50, 2016)}] * 3
    assert find_confounds("ABC", people) == []


def test_near_identical_lists_are_reported():
    people = [{"A": make_list(0), "B": make_list(0)}] * 3 + [{"A": make_list(0), "B": make_list(4)}]
    [sentence] = find_confounds("AB", people)
    assert "they share 90% of their articles, and all of them for 3 of 4 people" in sentence


@pytest.mark.parametrize(
    ("other", "figures"),
    [
        (make_list(50, year=2015), "median year: 2015 for B, 2020 for A"),
        (make_list(50, with_abstract=7), "abstract: 70% for B, 100% for A"),
    ],
)
def test_large_gap_is_reported_with_its_values(other, figures):
    [sentence] = find_confounds("AB", [{"A": make_list(0), "B": other}])
    assert figures in sentence


def test_unknown_years_and_empty_lists_give_no_warning():
    people = [{"A": make_list(0), "B": make_list(50, year=0), "C": [], "D": []}]
    assert find_confounds("ABCD", people) == find_confounds("AB", []) == []
