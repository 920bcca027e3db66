import threading
from pathlib import Path

import pytest
from django.contrib.auth.models import Group
from django.db import connection, transaction

from studysite.db.sqlite.base import MAX_LOG_BYTES
from survey.subjects.withdrawal import withdraw_subject
from tests.factories import make_study
from tests.postgres import ON_POSTGRES

pytestmark = [
    pytest.mark.skipif(ON_POSTGRES, reason="These are about SQLite"),
    pytest.mark.django_db(transaction=True),
]


def test_every_commit_reaches_the_disk(site):
    code = "from django.db import connection as c; print(*c.cursor().execute('PRAGMA synchronous'))"
    assert site.run_python(code) == "(2,)"  # FULL


def test_a_writer_is_not_starved_by_the_batches_of_another():
    started, written = threading.Event(), threading.Event()

    def write_batches():
        for _ in range(500):
            with transaction.atomic():
                Group.objects.create(name=f"batch {Group.objects.count()}")
                started.set()
                if written.wait(0.1):
                    break
        connection.close()

    importer = threading.Thread(target=write_batches)
    importer.start()
    started.wait()
    with transaction.atomic():
        batches_before = Group.objects.count()
    written.set()
    importer.join()
    assert batches_before < 10


def test_a_withdrawal_leaves_no_trace_in_the_files(settings):
    def is_on_disk(text):
        return any(text in path.read_bytes() for path in settings.HOME.glob("test.sqlite3*"))

    subject = make_study().subjects.first()
    subject.email = "leaving@example.org"
    subject.save()
    assert is_on_disk(b"leaving@example.org")
    withdraw_subject(subject)
    assert not is_on_disk(b"leaving@example.org")
    assert not is_on_disk(subject.token.encode())


def test_the_log_stays_short_without_automatic_checkpoints():
    log = Path(f"{connection.settings_dict['NAME']}-wal")
    assert connection.cursor().execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    Group.objects.create(name="x" * MAX_LOG_BYTES)
    assert log.stat().st_size > MAX_LOG_BYTES
    Group.objects.create(name="the next writer")
    assert log.stat().st_size <= MAX_LOG_BYTES
