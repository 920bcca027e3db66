import errno
import hashlib
import json
from pathlib import Path

import pytest

from recommender.errors import InputError
from survey.results.directory import write_directory
from tests.survey.results.helpers import read_files


def make_export(study="study", counted=1, withdrawn=0, **texts):
    files = {name.replace("_", "/"): text.encode() for name, text in texts.items()}
    subjects = {"started": counted, "counted": counted, "excluded": 0, "withdrawn": withdrawn}
    files["study.json"] = json.dumps({"id": study, "subjects": subjects}).encode()
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return files | {"manifest.json": json.dumps({"sha256": digests}).encode()}


def test_exporting_again_replaces_its_own_files_and_leaves_the_others(tmp_path):
    write_directory(tmp_path / "a/b", make_export(one="1", trec_old="2"))
    (tmp_path / "a/b/trec/notes").write_text("mine")
    write_directory(tmp_path / "a/b", later := make_export(one="3"))
    assert read_files(tmp_path / "a/b") == later | {"trec/notes": b"mine"}


@pytest.mark.parametrize("name", ["one", "two", "manifest.json"])
def test_a_file_that_was_edited_or_is_not_its_own_stops_the_export(tmp_path, name):
    write_directory(tmp_path, make_export(one="1"))
    (tmp_path / name).write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match="would be overwritten"):
        write_directory(tmp_path, make_export(one="2", two="2"))
    assert read_files(tmp_path) == before


def test_the_export_of_another_study_is_not_its_own(tmp_path):
    write_directory(tmp_path, make_export("first", one="1"))
    with pytest.raises(InputError, match="another study"):
        write_directory(tmp_path, make_export("second", one="2"))


def test_an_export_of_a_restored_backup_does_not_replace_a_fuller_one(tmp_path):
    write_directory(tmp_path, make_export(counted=5))
    write_directory(tmp_path, make_export(counted=4, withdrawn=1))
    with pytest.raises(InputError, match="has more subjects"):
        write_directory(tmp_path, make_export(counted=3))


def test_a_manifest_cannot_claim_files_outside_its_directory(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "thesis").write_text("mine")
    earlier = make_export(**{"../thesis": "mine"})
    for name in ("manifest.json", "study.json"):
        (tmp_path / "out" / name).write_bytes(earlier[name])
    write_directory(tmp_path / "out", make_export(one="1"))
    assert (tmp_path / "thesis").read_text() == "mine"


def test_the_file_that_is_analyzed_stays_as_it_is(tmp_path):
    (tmp_path / "judgments").write_text("as typed")
    for _ in range(2):
        write_directory(
            tmp_path, make_export(judgments="as typed", one="1"), tmp_path / "judgments"
        )
        assert read_files(tmp_path).keys() == {"judgments", "one", "study.json", "manifest.json"}


@pytest.mark.parametrize(
    ("earlier", "step", "call"),
    [(False, "write_bytes", 2), (True, "write_bytes", 2), *((True, "rename", n) for n in range(6))],
)
def test_a_failure_at_any_step_leaves_things_as_they_were(
    tmp_path, monkeypatch, earlier, step, call
):
    if earlier:
        write_directory(tmp_path / "out", make_export(one="1", trec_two="2"))
    before, real, calls = read_files(tmp_path), getattr(Path, step), iter(range(100))

    def fail_once(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, step, fail_once)
    with pytest.raises(InputError, match=r"Cannot write to .*out: No space left"):
        write_directory(tmp_path / "out", make_export(one="3", trec_two="4"))
    assert read_files(tmp_path) == before
    assert (tmp_path / "out").exists() == earlier
