import pytest

from recommender.errors import InputError
from recommender.formats.readers.runs import read_run_file


@pytest.fixture
def read_run(tmp_path):
    def read_content(content):
        (tmp_path / "run").write_text(content)
        return read_run_file(tmp_path / "run").rows

    return read_content


def test_trec_users_may_contain_spaces(read_run):
    rows = read_run("Ann B. Testa Q0 a 1 0.5 mine\nbo\tQ0\tb\t1\t0.5\tmine\n")
    assert rows[["user", "article"]].to_numpy().tolist() == [["Ann B. Testa", "a"], ["bo", "b"]]


def test_explanations_are_read(read_run):
    rows = read_run('user,doi,rank,explanation\nu,10.1/a,1,"Cited, twice"\nu,10.1/b,2,\n')
    assert rows["explanation"].tolist() == ["Cited, twice", ""]


def test_explanations_default_to_empty(read_run):
    assert read_run("u Q0 a 1 0.5 mine\n")["explanation"].tolist() == [""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "run: the file is empty"),
        (" \n\n", "run: the file is empty"),
        ("user,article,rank\n", "run: it has no rows"),
        ("u Q0 a 1 0.5\n", "line 1: a TREC run has 6 fields"),
        ("u Q0 a 1 0.5 my run\n", "line 1: a TREC run has 6 fields"),
        ("Ann Testa Q0 a 1 0.5\n", "line 1: a TREC run has 6 fields"),
    ],
)
def test_invalid_run_is_rejected_with_the_cause(read_run, content, message):
    with pytest.raises(InputError, match=message):
        read_run(content)
