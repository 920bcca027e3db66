import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from recommender.formats.io.csv_writer import encode_csv, escape_formula, unescape_formula


def test_formulas_are_escaped_and_numbers_are_not():
    rows = [["=1+1", -0.25], ["@x", None], [" +1", float("nan")], ["Müller\r", 3]]
    data = encode_csv(["title", "score"], rows)
    assert data.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))[1:] == [
        ["'=1+1", "-0.25"],
        ["'@x", ""],
        ["' +1", ""],
        ["Müller\r", "3"],
    ]


@given(st.text("'=+-@\t\r a"))
def test_escaping_is_reversible(text):
    assert unescape_formula(escape_formula(text)) == text
