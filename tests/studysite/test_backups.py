import json
import sqlite3
from contextlib import closing

import pytest

from recommender.errors import InputError
from studysite.db.backups import add_checksum, restore_backup
from tests.sites import wait_until
from tests.studysite.clients import log_in, send_request

FILL_TABLES_CODE = """
from django.core.files.base import ContentFile
from recommender.jobs.queue import enqueue_job
from tests.factories import rate_pool
rate_pool(Subject.objects.first())
enqueue_job("Müller", print, files={"a": ContentFile(bytes(range(256)), "a")}, b=[1])
"""


def dump_rows(site):
    return sorted(
        json.loads(site.run("dumpdata", "--all").stdout), key=lambda row: (row["model"], row["pk"])
    )


def test_a_backup_taken_while_people_rate_restores_to_a_working_site(site, participants, new_site):
    site.serve()
    with participants.rate_concurrently(pause=0.3):
        wait_until(lambda: len(participants.acknowledged) >= 50)
        before_backup = dict(participants.acknowledged)
        assert "Corpora: 1. Studies: 1." in site.run("backup", "copy.sqlite3").stderr
    assert participants.failures == []
    assert (site.directory / "copy.sqlite3").stat().st_mode & 0o077 == 0

    restored = new_site()
    restored.run("restore", site.directory / "copy.sqlite3")
    assert before_backup.keys().isdisjoint(participants.find_lost_answers(restored))
    restored.serve()
    assert (
        send_request(restored, f"/s/{participants.tokens[0]}/1/", "relevance=1&novelty=1").status
        == 302
    )
    assert log_in(restored, "researcher", "a test password")


def test_a_site_moves_from_sqlite_to_the_tested_database_and_back_unchanged(new_site, study_backup):
    first, second, third = new_site(DATABASE_URL=""), new_site(), new_site(DATABASE_URL="")
    first.run("restore", study_backup)
    first.run_python(FILL_TABLES_CODE)
    for source, target in [(first, second), (second, third)]:
        source.run("backup", "move.sqlite3")
        target.run("restore", source.directory / "move.sqlite3")
    assert dump_rows(third) == dump_rows(first)
    assert (
        second.run("export_corpus", "corpus").stdout == first.run("export_corpus", "corpus").stdout
    )
    # The sequences were reset, so new rows get unused keys.
    second.run("create_study", "next", "--corpus=corpus", "--random=2", "--min-posts=10")


def test_restoring_from_the_file_of_a_killed_site_includes_its_last_answers(new_site):
    killed, restored = new_site(DATABASE_URL=""), new_site()
    code = "import os; User.objects.create(username='last'); os.kill(os.getpid(), 9)"
    killed.run("shell", "-c", code, check=False)
    restored.run("restore", killed.home / "citestudy.sqlite3")
    assert restored.run_python("print(User.objects.get())") == "last"


@pytest.mark.any_database
def test_a_backup_replaces_no_file(site):
    (site.directory / "thesis.tex").write_text("original")
    result = site.run("backup", "thesis.tex", check=False)
    assert "thesis.tex exists already" in result.stderr
    assert (site.directory / "thesis.tex").read_text() == "original"


def test_a_restore_replaces_no_data(site, participants, study_backup):
    assert "This site is in use" in site.run("restore", study_backup, check=False).stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("text", "cannot be read as a backup"),
        ("half", "is damaged or truncated"),
        ("last bytes cut", "is damaged or truncated"),
        ("one letter changed", "is damaged or truncated"),
        ("empty", "not a citestudy backup"),
        ("newer", "comes from a newer citestudy"),
    ],
)
@pytest.mark.any_database
def test_an_invalid_backup_is_refused(transactional_db, tmp_path, study_backup, fault, message):
    path, original = tmp_path / "file", study_backup.read_bytes()
    contents = {
        "text": b"user,article\n" * 99,
        "half": original[: len(original) // 2],
        "last bytes cut": original[:-100],
        "one letter changed": original.replace(b"What is known", b"What is shown", 1),
        "empty": b"",
    }
    path.write_bytes(contents.get(fault, original))
    if fault == "newer":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("INSERT INTO django_migrations VALUES (999, 'survey', '0999', 0)")
        add_checksum(path)
    with pytest.raises(InputError, match=message):
        restore_backup(path)
