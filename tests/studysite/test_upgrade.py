"""Sites and backups of earlier releases open intact. The scripts in released/ made them."""

import csv
import hashlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from collections import defaultdict
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry

from recommender.errors import InputError
from studysite.db.backups import restore_backup
from survey.models import Study
from survey.studies.copies import copy_study
from tests.factories import make_draft, make_researcher, make_study
from tests.postgres import ON_POSTGRES
from tests.sites import MANAGE_PY, wait_until
from tests.studysite.clients import log_in, send_request

RELEASED_MIGRATIONS = {
    "recommender/migrations/0001_initial.py": "b840bd89fd02a047",
    "recommender/jobs/migrations/0001_initial.py": "d695aeea2df18a74",
    "recommender/jobs/migrations/0002_lanes.py": "d812d39b66801b9b",
    "recommender/migrations/0002_articles.py": "a7a599c626788fef",
    "recommender/migrations/0003_earlier_corpora.py": "054168ff7e222890",
    "recommender/migrations/0004_drop_post_arrays.py": "d323e35ced9787e8",
    "studysite/migrations/0001_initial.py": "f2e0171a9ead3d72",
    "survey/migrations/0001_initial.py": "29b9ad5b46500f56",
    "survey/migrations/0002_newcomers_questions_teams.py": "cffd22f2c71448cc",
    "survey/migrations/0003_earlier_studies.py": "886244ccdc7fedf5",
}
EARLIER_STUDIES = import_module("survey.migrations.0003_earlier_studies")
TABLES = ["judgments", "metrics", "means", "comparisons", "subjects", "questionnaire"]
# Gives PostgreSQL a release's schema and rows, so that the data migrations run on it.
LOAD_WITHOUT_UPGRADE_CODE = """
import os, sys, django
os.environ["DJANGO_SETTINGS_MODULE"] = "studysite.settings"
django.setup()
from studysite.db import backups
with backups._bind_database(sys.argv[1]):
    targets = backups._get_leaf_migrations(backups.get_applied_migrations(backups.BACKUP_ALIAS))
    backups.MigrationExecutor(backups.connection).migrate(targets)
    backups._copy_tables(backups.BACKUP_ALIAS, backups.SITE_ALIAS, backups.ignore_progress)
"""
DESCRIBE_SITE_CODE = """
import json
print(json.dumps(dict(
    failed={job.title: job.error for job in Job.objects.failed()},
    retryable_uploads=[upload.name for upload in Upload.objects.all() if upload.job.can_retry],
    job_count=Job.objects.count(),
    task_count=DBTaskResult.objects.count(),
    corpora=sorted(corpus.name for corpus in Corpus.objects.all()),
    evaluated=[row.method for row in Corpus.objects.get(name="works").evaluations.all()],
    draft_arms=[arm.name for arm in Study.objects.get(name="draft").arms.all()],
)))
"""


@pytest.fixture
def released(tmp_path, request):
    """The directory with a release's site, backup and exported tables. By default, the first's."""
    name = getattr(request, "param", "first")
    with tarfile.open(Path(__file__).parent / "released" / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture
def old_site(new_site, released):
    site = new_site(DATABASE_URL="")
    site.home.mkdir()
    shutil.copy(released / "citestudy.sqlite3", site.home)
    return site


@pytest.fixture(params=["site", "backup"])
def upgraded_site(released, new_site, request):
    """The release's site, opened in place or restored from its backup."""
    if request.param == "site" and not ON_POSTGRES:
        return request.getfixturevalue("old_site")
    site, backup = new_site(), released / "backup.sqlite3"
    if request.param == "site":
        command = [sys.executable, "-c", LOAD_WITHOUT_UPGRADE_CODE, backup]
        subprocess.run(command, env=site.env, cwd=MANAGE_PY.parent, check=True)
    else:
        site.run("restore", backup)
    return site


def run_query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_same_values(rows, expected_rows):
    """Compare the columns of `expected_rows`. A later release may add columns."""
    assert [{column: row[column] for column in expected_rows[0]} for row in rows] == expected_rows


def test_released_migrations_are_unedited():
    for path, prefix in RELEASED_MIGRATIONS.items():
        assert hashlib.sha256((MANAGE_PY.parent / path).read_bytes()).hexdigest().startswith(prefix)


def test_a_study_of_the_first_release_continues_with_the_same_tables(released, upgraded_site):
    site = upgraded_site
    site.serve()
    site.run("export_results", "study")
    for table in TABLES:
        old, new = (
            read_csv(root / "results" / f"{table}.csv") for root in [released, site.directory]
        )
        if table == "subjects":  # It now lists those who have no pool as well.
            assert new.pop()["subject"] == "user_7"
        assert_same_values(new, old)

    tokens = "SELECT token FROM survey_subject WHERE number IN (5, 7) ORDER BY number"
    (halfway,), (newcomer,) = run_query(released / "backup.sqlite3", tokens)
    assert "Article 8 of" in send_request(site, f"/s/{halfway}/8/").text
    assert send_request(site, f"/s/{halfway}/").getheader("Location") == f"/s/{halfway}/8/"
    saved = send_request(site, f"/s/{halfway}/8/", "relevance=2&novelty=1")
    assert saved.getheader("Location") == f"/s/{halfway}/9/"
    assert (
        "part 112" in send_request(site, f"/s/{newcomer}/library/pick/").text
    )  # One of their picks.

    researcher = log_in(site, "researcher", "a test password")
    history = send_request(site, "/admin/survey/study/1/overview/", None, researcher).text
    assert "the upgrade" in history  # So the data migrations have run.
    wait_until(
        lambda: (
            "The lists are being computed"
            not in send_request(site, "/admin/", None, researcher).text
        )
    )
    assert (
        "then open the study" in send_request(site, "/admin/", None, researcher).text
    )  # The job that waited.


@pytest.mark.parametrize("released", ["second"], indirect=True)
def test_a_site_of_the_second_release_keeps_its_results_protocol_and_jobs(released, upgraded_site):
    site = upgraded_site
    site.serve()
    assert "run as its protocol says" in site.run("export_results", "study").stderr
    for table in TABLES:
        old, new = (
            read_csv(root / "results" / f"{table}.csv") for root in [released, site.directory]
        )
        assert_same_values(new, old)
    for corpus in ["corpus", "works"]:
        expected = read_csv(released / "results" / f"lists-{corpus}.csv")
        methods = dict.fromkeys(f"--method={row['method']}" for row in expected)
        output = site.run("recommend", corpus, f"--user={expected[0]['user']}", *methods).stdout
        assert_same_values(csv.DictReader(output.splitlines()), expected)

    tokens = "SELECT token FROM survey_subject WHERE number > 0 ORDER BY id"
    *_, halfway, _, served, waiting, uploader = (
        token for (token,) in run_query(released / "backup.sqlite3", tokens)
    )
    assert "Article 8 of" in send_request(site, f"/s/{halfway}/8/").text
    saved = send_request(site, f"/s/{halfway}/8/", "relevance=2&novelty=1")
    assert saved.getheader("Location") == f"/s/{halfway}/9/"

    wait_until(lambda: site.run_python("print(Job.objects.active().count())") == "0", timeout=240)
    state = json.loads(site.run_python(DESCRIBE_SITE_CODE))
    assert state["failed"] == {
        "Check failing": 'The corpus has no user named "nobody".',
        "Import interrupted": "It was interrupted before the last upgrade.",
    }
    assert state["retryable_uploads"] == ["posts.csv"]
    assert state["task_count"] == state["job_count"]
    assert state["corpora"] == ["corpus", "queued", "works"]
    assert state["evaluated"] == ["Popular"]
    assert "Mine" in state["draft_arms"]
    for token in [served, uploader]:
        assert "Article 1 of" in send_request(site, f"/s/{token}/1/").text
    assert "March 4, 2099" in send_request(site, f"/s/{waiting}/come-back/").text
    assert "Traceback" not in site.log


def test_earlier_copies_join_their_originals_and_other_studies_stay_apart(db):
    owner, people = make_researcher(), ["u00, zero@example.org", "u01"]
    first = make_study("first", subjects=people, owner=owner)
    make_study("same people", first.corpus, people, owner=owner)
    larger = make_study("larger", first.corpus, [*people, "u02"], owner=owner)
    by_form = make_draft("by the form", first.corpus, owner=owner)
    LogEntry.objects.log_actions(owner.pk, [by_form], ADDITION)
    copy_study(first)
    Study.objects.filter(pk=copy_study(larger).pk).update(name="renamed")
    Study.objects.update(family="")
    EARLIER_STUDIES.find_families(apps, None)
    families = defaultdict(list)
    for study in Study.objects.order_by("pk"):
        families[study.family].append(study.name)
    assert list(families.values()) == [
        ["first", "first (copy 1)"],
        ["same people"],
        ["larger", "renamed"],
        ["by the form"],
    ]


def test_the_admin_log_omits_those_who_withdrew_before_the_upgrade(db):
    owner = make_researcher()
    subjects = make_study(owner=owner).subjects
    LogEntry.objects.log_actions(owner.pk, subjects.all(), CHANGE)
    subjects.filter(number=1).delete()
    EARLIER_STUDIES.erase_logs_of_the_withdrawn(apps, None)
    assert [entry.object_repr for entry in LogEntry.objects.all()] == ["user_2"]


@pytest.mark.any_database
def test_no_command_migrates_under_a_server_and_backup_leaves_the_tables_alone(old_site):
    file, count = old_site.home / "citestudy.sqlite3", "SELECT count(*) FROM django_migrations"
    with closing(sqlite3.connect(file)) as server:  # Like an idle server of the first release.
        before = server.execute(count).fetchall()
        commands = [old_site.start(*command) for command in [["migrate"], ["close_study", "study"]]]
        old_site.run("backup", "copy.sqlite3")
        assert [command.wait(120) for command in commands] == [1, 1]
    assert old_site.log.count("Stop every `serve` and `worker`") == 2
    assert run_query(file, count) == before
    assert run_query(old_site.directory / "copy.sqlite3", count) == before


@pytest.mark.skipif(not ON_POSTGRES, reason="This runs under `make test-postgres`")
def test_no_command_migrates_under_a_server_on_postgresql(new_site):
    import psycopg

    site, copy = new_site(), new_site(DATABASE_URL="")
    for target in [["survey", "0001"], ["studysite"], ["sessions"], ["axes"]]:
        site.run("migrate", *target)
    with psycopg.connect(site.env["DATABASE_URL"], autocommit=True) as server:
        server.execute("INSERT INTO studysite_sharedkey VALUES (1, 'kept')")
        assert "Stop every `serve`" in site.run("shell", "-c", "", check=False).stderr
        site.run("backup", "copy.sqlite3")
    copy.run("restore", site.directory / "copy.sqlite3")
    assert site.run_python("print(SharedKey.objects.get().value)") == "kept"
    assert copy.run_python("print(SharedKey.objects.get().value)") == "kept"


def test_tables_of_a_newer_version_fail_the_health_check_and_stop_every_command(site):
    site.serve()
    site.run_python(
        "from django.db import connection; from django.db.migrations import recorder;"
        "recorder.MigrationRecorder(connection).record_applied('survey', '0999_later')"
    )
    assert send_request(site, "/health").status == 503
    [message] = site.run("serve", check=False).stderr.splitlines()
    assert "A newer citestudy has changed this site's tables (survey.0999_later)" in message


@pytest.mark.parametrize("fault", ["arrays", "index", "text", "end"])
@pytest.mark.any_database
def test_damage_in_a_backup_without_a_checksum_is_found(released, fault, transactional_db):
    path = released / "backup.sqlite3"
    original = path.read_bytes()
    [(arrays,)] = run_query(path, "SELECT data FROM recommender_postarrays")
    [(token,)] = run_query(path, "SELECT token FROM survey_subject LIMIT 1")
    target = {"arrays": arrays[-2000:-1936], "index": token.encode(), "text": b"simulated comment"}
    damaged = (
        original.replace(target[fault], b"\xff" * len(target[fault]), 1)
        if fault in target
        else original[:-100]
    )
    path.write_bytes(damaged)
    with pytest.raises(InputError, match="is damaged or truncated"):
        restore_backup(path)
