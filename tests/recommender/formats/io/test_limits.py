import bz2
import gzip

import openpyxl
import pytest

from recommender.errors import InputError
from recommender.formats import libraries
from recommender.formats.io import files
from recommender.formats.io.files import (
    MAX_FIELD_LENGTH,
    MB,
    File,
    check_zip_size,
    extract_archive,
    load_file,
)
from tests.recommender.helpers import build_zip, import_content

LONG = "x" * (MAX_FIELD_LENGTH + 1)
OVER_LIMIT = {
    "CSV cell": (f"user,article,title\nu,a,{LONG}\n", "line 2: a field is longer"),
    "dump line": (f"1|u|2009-01-01|a\n1|u|2009-01-01|{LONG}\n", "line 2: a field is longer"),
    "BibTeX field": (f"\n@misc{{k, title = {{{LONG}}}}}", "line 2: a field is longer"),
    "RIS field": (f"\nTY  - JOUR\nTI  - {LONG}\n", "line 2: a field is longer"),
    "RIS lines": ("TY  - JOUR\nAB  - x\n" + f"{LONG[:1000]}\n" * 1001, "line 1: a field is longer"),
    "JSON field": (f'[\n{{"title": "{LONG}"}}]', "line 2: a field is longer"),
    "BibTeX braces": (f"@misc{{k, title = {'{' * 101}x{'}' * 101}}}", "nested deeper"),
    "JSON brackets": (f'[{{"title": {"[" * 101}{"]" * 101}}}]', "nested deeper"),
    "endless JSON brackets": ("[" * 100_000, "nested deeper"),
    "macros": ('@string{a = "xx"}\n' + "@string{a = a # a}\n" * 60, "macros expand past"),
}


@pytest.mark.parametrize("case", OVER_LIMIT)
def test_content_over_a_limit_is_rejected(db, case):
    content, message = OVER_LIMIT[case]
    with pytest.raises(InputError, match=message):
        import_content(content)


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match=r"huge\.csv: it is larger than the limit of 1,024 MB"):
        load_file(tmp_path / "huge.csv")


@pytest.mark.parametrize("compression", [gzip, bz2])
def test_decompressed_size_is_limited(tmp_path, compression):
    (tmp_path / "a.gz").write_bytes(compression.compress(bytes(2 * MB)))
    with pytest.raises(
        InputError, match=r"a\.gz, decompressed: it is larger than the limit of 1 MB"
    ):
        load_file(tmp_path / "a.gz", MB)
    archive = File("a.zip", build_zip({"a": bytes(MB), "b": bytes(MB)}))
    with pytest.raises(InputError, match=r"a\.zip, decompressed: it is larger"):
        check_zip_size(archive, MB)


def test_gzipped_files_in_a_zip_share_one_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 3 * MB)
    compressed = gzip.compress(bytes(2 * MB))
    with pytest.raises(InputError, match=r"b\.gz, decompressed: it is larger"):
        extract_archive(File("a.zip", build_zip({"a.gz": compressed, "b.gz": compressed})))


def test_a_workbook_with_a_distant_cell_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "title"
    workbook.active["AA1000000"] = "x"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="more than the limit of 20,000,000 cells"):
        libraries.read_library(load_file(tmp_path / "a.xlsx"))


def test_too_many_files_are_rejected(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    with pytest.raises(InputError, match="more than the limit of 2 files"):
        extract_archive(File("a.zip", build_zip(dict.fromkeys("abc", ""))))


@pytest.mark.parametrize("content", [bytes(2 * MB), build_zip({"a": bytes(2 * MB)})], ids=len)
def test_a_library_has_a_lower_limit(content):
    with pytest.raises(InputError, match="limit of 1 MB"):
        libraries.read_library(File("mine", content), MB)


# Each format's header, one entry, and an end that would fail if it were parsed.
ENTRY_TEMPLATES = {
    "BibTeX": ("@string{a = {b}}\n", "@misc{k, title = {T}}\n", f"@misc{{k, title = {{{LONG}}}}}"),
    "RIS": ("", "TY  - JOUR\nTI  - T\nER  - \n", f"TY  - JOUR\nTI  - {LONG}"),
    "CSL-JSON": ("", '{"title": "T"}\n', "not JSON"),
    "CSV": ("title\n", "T\n", '"misplaced"quote'),
    "DOIs": ("", "10.1/a\n", LONG),
}


@pytest.mark.parametrize("format_name", ENTRY_TEMPLATES)
def test_entry_limit_is_enforced_before_the_rest_is_parsed(format_name):
    header, entry, invalid_end = ENTRY_TEMPLATES[format_name]
    file = File("library", (header + entry * 200 + invalid_end).encode())
    with pytest.raises(libraries.TooManyEntriesError, match="limit of 100 entries"):
        libraries.read_library(file, max_entries=100)


@pytest.mark.parametrize("format_name", ENTRY_TEMPLATES)
def test_entry_limit_is_inclusive(format_name):
    header, entry, _ = ENTRY_TEMPLATES[format_name]
    file = File("library", (header + entry * 100).encode())
    assert len(libraries.read_library(file, max_entries=100).entries) == 100
