import csv

import openpyxl
import pytest

from recommender.errors import InputError
from survey.analysis.definitions import METRICS
from survey.analysis.readers import read_analysis
from tests.survey.analysis.factories import HEADER, analyze_rows, make_list, make_random_rows

ROWS = make_random_rows(0, subject_count=20, methods=["Müller", "B"])


def test_a_file_that_a_german_excel_saved_again_gives_the_same_results(tmp_path):
    path = tmp_path / "saved.csv"
    rows = [[f"{cell},0" if isinstance(cell, int) else cell for cell in row] for row in ROWS]
    with path.open("w", newline="", encoding="cp1252") as file:
        header = [f" {name.upper()}" for name in HEADER]
        csv.writer(file, delimiter=";").writerows([["Our study"], [], header, *rows, [""] * 6])
    assert read_analysis(path).metrics.equals(analyze_rows(ROWS).metrics)


def test_a_workbook_gives_the_same_results(tmp_path):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.save(tmp_path / "saved.xlsx")
    assert read_analysis(tmp_path / "saved.xlsx").metrics.equals(analyze_rows(ROWS).metrics)


def test_sorting_the_rows_changes_no_p_value():
    shuffled = sorted(ROWS, key=lambda row: (row[1] == "B", row[3]))
    assert (
        analyze_rows(shuffled)
        .compare_methods("ndcg")
        .equals(analyze_rows(ROWS).compare_methods("ndcg"))
    )


def test_subjects_are_in_the_order_of_their_numbers():
    assert analyze_rows(ROWS[::-1]).counted_subjects == [f"user_{n}" for n in range(1, 21)]


@pytest.mark.parametrize("status", ["excluded", " Excluded", "EXCLUDE"])
def test_one_excluded_row_excludes_the_subject(status):
    rows = [[*row, "finished"] for row in make_list("A", [1, 2]) + make_list("A", [1, 2], "t")]
    rows[-1][-1] = status
    analysis = analyze_rows(rows, ["status"])
    assert analysis.counted_subjects == ["s"]
    assert analysis.subjects["status"].tolist() == ["finished", "excluded"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["", "A", 2, "y", 1, 1], "subject is empty"),
        (["t", "a", 1, "y", 1, 1], "method “a” is spelled another way"),
        (["S", "B", 1, "y", 1, 1], "subject “S” is spelled another way"),
        (["s", "A", 2, "y", 3, 1], "relevance “3” is not a whole number from 0 to 2"),
        (["s", "A", 2, "y", 1, 0.5], "novelty “0.5” is not a whole number"),
        (["s", "A", 2, "y", "yes", 1], "relevance “yes” is not a number"),
        (["s", "A", 0, "y", 1, 1], "rank “0” is not a whole number from 1 to 20"),
        (["s", "A", 1, "y", 1, 1], "rank “1” comes twice"),
        (["s", "A", 2, "x", 1, 1], "article “x” comes twice"),
        (["s", "A", 3, "y", 1, 1], "rank “3” follows a gap"),
        (["s", "A", "", "y", 1, 1], "rank is empty"),
        (["s", "A", 2, "", 1, 1], "article is empty"),
        (["s", "B", 1, "x", 2, 1], "article “x” has another relevance"),
        (["s", "B", 1, "x", 1, ""], "article “x” has another novelty"),
        (["s", "B", 1, "x", 1, 1, 2], "article “x” has another position"),
        (["s", "B", 1, "y", 1, 1, 2, "speed"], "primary_metric “speed” is not one of"),
        (["s", "B", 1, "y", 1, 1, 2, "novelty"], "primary_metric “novelty” differs"),
    ],
)
def test_a_bad_row_is_refused_with_its_line_and_cause(row, message):
    with pytest.raises(InputError, match=f"judgments.csv, line 3: {message}"):
        analyze_rows([["s", "A", 1, "x", 1, 1, 1, "ndcg"], row], ["position", "primary_metric"])


def test_a_file_with_absurdly_many_methods_is_refused():
    with pytest.raises(InputError, match="101 methods; the limit is 100"):
        analyze_rows(["s", f"M{n}", 1, "x", 1, 1] for n in range(101))


HALVES = ",0.5" * len(METRICS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"s,A{HALVES}", "method “A” comes twice"),
        (f"t,A{HALVES}", "subject “t” lacks a row"),
        (f"s,C,1.5{HALVES[4:]}", "ndcg “1.5” is not from 0 to 1"),
        (f"s,C{HALVES},some", "not_in_file “some” is not like"),
    ],
)
def test_a_bad_row_of_metrics_is_refused_with_its_line_and_cause(tmp_path, row, message):
    header = ",".join(["subject", "method", *METRICS, "not_in_file"])
    (tmp_path / "m.csv").write_text("\n".join([header, f"s,A{HALVES}", f"s,B{HALVES}", row]))
    with pytest.raises(InputError, match=f"m.csv, line 4: {message}"):
        read_analysis(tmp_path / "m.csv")


def test_a_column_is_a_scale_by_its_prefix_however_it_is_capitalized():
    rows = [["s", "A", 1, "x", 1, 1, 2, 30], ["s", "A", 2, "y", 1, 1, 7, 30]]
    analysis = analyze_rows(rows, ["Scale Will read", "age"])
    assert analysis.metrics.iloc[0, len(METRICS) :].to_dict() == {"scale_will_read": 4.5}
    assert analysis.definitions["scale_will_read"].label == "Will read"


@pytest.mark.parametrize(("max_rank", "list_length"), [(4, 10), (15, 15)])
def test_a_file_without_a_list_length_has_10_or_its_highest_rank(max_rank, list_length):
    assert analyze_rows(make_list("A", [1] * max_rank)).setup.list_length == list_length
