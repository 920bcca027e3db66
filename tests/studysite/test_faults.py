"""Real servers, workers and databases, which fail while people rate."""

import os
import resource
import signal

import pytest

from tests.factories import write_posts
from tests.postgres import ON_POSTGRES
from tests.sites import wait_until
from tests.studysite.clients import log_in, send_request

ENQUEUE_JOBS_CODE = """
from django.core.files.base import ContentFile
from recommender.jobs.queue import enqueue_job
from tests.recommender.jobs.functions import log_run
for _ in range({count}):
    files = dict(posts=ContentFile(b"uploaded", "posts.csv"))
    enqueue_job("Count", log_run, files=files, directory="{directory}", wait=True)
"""


def read_runs(directory, job):
    """Return the worker's pid and the upload's content for each run of `job`."""
    path = directory / f"job-{job}"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def get_job_state(site):
    return site.run_python("print(Job.objects.get().state.label)")


def wait_for_answers(participants, count):
    expected_count = len(participants.acknowledged) + count
    wait_until(lambda: len(participants.acknowledged) >= expected_count)


def test_ten_kills_under_load_lose_no_acknowledged_answer(site, participants):
    for _ in range(10):
        site.serve()
        participants.failures.clear()
        with participants.rate_concurrently():
            wait_for_answers(participants, 40)
            assert participants.failures == []
            site.kill()
        assert set(participants.failures) == {None}, "The kill must have interrupted requests."
    assert participants.find_lost_answers() == []


@pytest.mark.parametrize(
    "signal_number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"]
)
def test_a_killed_worker_is_replaced_and_its_job_runs_again(site, tmp_path, signal_number):
    site.serve()
    site.run_python(ENQUEUE_JOBS_CODE.format(count=1, directory=tmp_path))
    [(worker, _)] = wait_until(lambda: read_runs(tmp_path, 1))
    assert get_job_state(site) == "Running"
    os.kill(int(worker), signal_number)
    wait_until(lambda: len(read_runs(tmp_path, 1)) == 2)
    (tmp_path / "release").touch()
    wait_until(lambda: get_job_state(site) == "Succeeded")
    first, second = read_runs(tmp_path, 1)
    assert second[0] != first[0]
    assert second[1] == "uploaded"


def test_a_killed_import_shows_no_partial_corpus_and_can_be_run_again(site, tmp_path):
    posts = write_posts(tmp_path / "posts.csv")
    code = f"""
import os
from django.db import connection
from recommender.corpora.importing import import_corpus
def kill_process(execute, sql, *rest):
    if sql.startswith('UPDATE "recommender_corpus"') and '"published"' in sql:
        os.kill(os.getpid(), 9)
    return execute(sql, *rest)
with connection.execute_wrapper(kill_process):
    import_corpus("big", "{posts}")
"""
    assert site.run("shell", "-c", code, check=False).returncode == -9
    counts = "print(Corpus.objects.count(), Article.objects.count(), Article._base_manager.count())"
    assert site.run_python(counts) == "0 0 120"
    site.run("import_corpus", "big", posts)
    assert site.run_python(counts) == "1 120 120"


def test_a_kill_while_pools_are_stored_shows_no_partial_pool(site, tmp_path):
    site.run("import_corpus", "corpus", write_posts(tmp_path / "posts.csv"))
    code = """
import os
from django.db import connection
from tests.factories import make_study
def kill_process(execute, sql, *rest):
    if sql.startswith('INSERT INTO "survey_recommendation"'):
        os.kill(os.getpid(), 9)
    return execute(sql, *rest)
with connection.execute_wrapper(kill_process):
    make_study(corpus=Corpus.objects.get())
"""
    assert site.run("shell", "-c", code, check=False).returncode == -9
    assert (
        site.run_python("print(Study.objects.get().state, Judgment.objects.count())") == "draft 0"
    )


@pytest.mark.skipif(ON_POSTGRES, reason="The site's own disk holds no data there")
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="This needs Linux")
def test_on_a_full_disk_no_answer_is_acknowledged_and_rating_resumes_when_space_is_freed(
    site, participants
):
    server = site.serve()

    def set_file_size_limit(size):
        for process in site.list_live_processes(server):
            resource.prlimit(process, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with participants.rate_concurrently():
        wait_for_answers(participants, 20)
        set_file_size_limit(50_000)
        wait_until(lambda: len(participants.failures) > 20)
        set_file_size_limit(resource.RLIM_INFINITY)
        wait_for_answers(participants, 100)
    assert set(participants.failures) == {503}
    assert participants.find_lost_answers() == []
    assert "Traceback" not in site.log


def test_the_site_recovers_from_a_database_crash(postgres, site, participants, tmp_path):
    site.serve()
    (tmp_path / "release").touch()
    site.run_python(ENQUEUE_JOBS_CODE.format(count=1, directory=tmp_path))
    wait_until(lambda: get_job_state(site) == "Succeeded")
    with participants.rate_concurrently():
        wait_for_answers(participants, 50)
        postgres.crash()
        try:
            wait_until(lambda: len(participants.failures) > 50 and "Jobs are paused" in site.log)
            response = send_request(
                site, f"/s/{participants.tokens[0]}/1/", "relevance=2&novelty=2"
            )
            assert not site.is_healthy()
        finally:
            postgres.start()
        wait_for_answers(participants, 100)
    assert "may not have been saved" in response.text
    assert set(participants.failures) == {503}
    assert participants.find_lost_answers() == []
    assert "Traceback" not in site.log
    second = site.run_python(
        ENQUEUE_JOBS_CODE.format(count=1, directory=tmp_path) + "print(Job.objects.first().pk)"
    )
    assert wait_until(lambda: read_runs(tmp_path, second)) == read_runs(
        tmp_path, 1
    )  # The same worker.


def test_two_servers_with_separate_homes_share_participants_logins_and_jobs(
    postgres, site, participants, new_site, tmp_path
):
    other = new_site(DATABASE_URL=site.env["DATABASE_URL"])
    site.serve()
    other.serve()
    token = participants.tokens[0]
    for position, server in enumerate([site, other] * 5, start=1):
        assert (
            send_request(server, f"/s/{token}/").getheader("Location") == f"/s/{token}/{position}/"
        )
        assert participants.post_answer(token, server) == 302
    assert participants.find_lost_answers() == []
    assert (
        send_request(other, "/admin/", headers=log_in(site, "researcher", "a test password")).status
        == 200
    )

    site.run_python(ENQUEUE_JOBS_CODE.format(count=20, directory=tmp_path))
    wait_until(lambda: read_runs(tmp_path, 1) and read_runs(tmp_path, 2))  # Each worker has one.
    (tmp_path / "release").touch()
    wait_until(lambda: site.run_python("print(Job.objects.active().count())") == "0")
    runs = [read_runs(tmp_path, job) for job in range(1, 21)]
    assert [len(job_runs) for job_runs in runs] == [1] * 20
    assert len({worker for [(worker, _)] in runs}) == 2
