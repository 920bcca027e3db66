from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.db import connections
from django.utils import timezone
from django_tasks_db.models import DBTaskResult

from recommender.jobs.models import Chunk, Job, QueueName, Upload
from recommender.jobs.queue import (
    MAX_INTERRUPTIONS,
    delete_stale_uploads,
    enqueue_job,
    recover_interrupted_jobs,
    retry_job,
)
from recommender.jobs.worker import run_queued_jobs
from survey.models import StudyJob
from tests.factories import make_draft
from tests.recommender.jobs import functions

pytestmark = pytest.mark.django_db


def make_files(name="posts.csv", size=10):
    return {"posts": ContentFile(b"x" * size, name), "articles": None}


def claim_job():
    """Leave the only job as a worker does that is killed while it runs."""
    DBTaskResult.objects.get().claim("a worker")


@contextmanager
def hold_job_lock(job):
    """Use another thread, because PostgreSQL lets one connection acquire its own lock twice."""
    with ThreadPoolExecutor(1) as thread:
        lock = thread.submit(job.try_lock).result()
        thread.submit(lock.__enter__).result()
        yield
        thread.submit(lock.__exit__, None, None, None).result()
        thread.submit(connections.close_all).result()


def test_a_job_gets_its_arguments_and_uploads_which_are_then_deleted():
    files = make_files("Müller.csv", Chunk.SIZE + 1)
    job = enqueue_job("Import", functions.describe_upload, files=files, prefix="hello")
    assert job.state == Job.State.QUEUED
    assert job.is_active
    run_queued_jobs()
    job.refresh_from_db()
    assert job.state == Job.State.SUCCEEDED
    assert job.result_url == f"/hello/Müller.csv/{Chunk.SIZE + 1}"
    assert not Upload.objects.exists()


def test_an_empty_upload_with_a_very_long_name_keeps_its_extension():
    files = make_files("ü" * 250 + ".bib", 0)
    enqueue_job("Import", functions.describe_upload, files=files, prefix="a")
    run_queued_jobs()
    assert Job.objects.get().result_url.endswith("üü.bib/0")


@pytest.mark.parametrize(
    ("kind", "error", "can_retry"),
    [
        ("input", "posts.csv, line 3: <b>? is not a number.", False),
        ("disk", "No space left on device", True),
        ("exit", "Unexpected error: SystemExit(2). The log has details.", True),
        ("bug", "Unexpected error: KeyError('oops'). The log has details.", True),
    ],
)
def test_a_failed_job_stores_the_cause_and_keeps_valid_uploads(kind, error, can_retry):
    enqueue_job("Import", functions.raise_error, files=make_files(), kind=kind)
    run_queued_jobs()
    job = Job.objects.get()
    assert job.has_failed
    assert DBTaskResult.objects.get().status == "FAILED"
    assert job.error == error
    assert job.can_retry == can_retry
    assert Chunk.objects.exists() == can_retry


def test_a_second_retry_does_not_requeue_the_running_job():
    enqueue_job("Import", functions.raise_error, kind="disk")
    run_queued_jobs()
    first, second = Job.objects.get(), Job.objects.get()
    retry_job(first)
    assert Job.objects.get().state == Job.State.QUEUED
    claim_job()
    retry_job(second)
    assert Job.objects.get().is_running


def test_a_successful_job_cannot_be_retried(tmp_path):
    enqueue_job("Count", functions.log_run, directory=str(tmp_path))
    run_queued_jobs()
    retry_job(Job.objects.get())
    assert Job.objects.get().has_succeeded


def test_a_scheduled_job_waits_for_its_time_and_blocks_no_other(tmp_path):
    run_after = timezone.now() + timedelta(hours=1)
    later = enqueue_job("Later", functions.log_run, run_after=run_after, directory=str(tmp_path))
    immediate = enqueue_job("Now", functions.log_run, directory=str(tmp_path))
    assert not immediate.is_scheduled
    run_queued_jobs()
    assert list(Job.objects.active()) == [later]
    assert later.is_scheduled
    later.set_state(Job.State.QUEUED, run_after=timezone.now())
    run_queued_jobs()
    assert not Job.objects.active().exists()


def test_a_deferred_job_continues_later_with_its_progress_and_uploads():
    enqueue_job("Send", functions.defer_once, files=make_files())
    run_queued_jobs()
    job = Job.objects.get()
    assert job.is_scheduled
    assert job.stage == "Waiting for the daily limit"
    assert job.uploads.exists()
    run_queued_jobs(include_scheduled=True)
    assert Job.objects.get().has_succeeded


def test_an_interrupted_job_is_requeued_a_limited_number_of_times():
    enqueue_job("Import", functions.crash_worker)
    for _ in range(MAX_INTERRUPTIONS):
        assert Job.objects.get().state == Job.State.QUEUED
        claim_job()
        recover_interrupted_jobs()
    job = Job.objects.get()
    assert job.can_retry
    assert job.error.startswith("It was interrupted 3 times.")


def test_orderly_shutdowns_never_fail_a_job():
    enqueue_job("Import", functions.crash_worker)
    for _ in range(MAX_INTERRUPTIONS + 1):
        claim_job()
        recover_interrupted_jobs(is_shutdown=True)
    assert Job.objects.get().state == Job.State.QUEUED


def test_a_job_with_a_live_worker_is_not_requeued():
    job = enqueue_job("Import", functions.crash_worker)
    claim_job()
    with hold_job_lock(job):
        recover_interrupted_jobs()
    assert Job.objects.get().is_running


def test_unused_uploads_expire_after_a_week():
    enqueue_job("Import", functions.raise_error, files=make_files(), kind="disk")
    Upload.objects.store(ContentFile(b"x", "run.csv"))
    run_queued_jobs()
    queued = enqueue_job("Import", functions.describe_upload, files=make_files(), prefix="a")
    delete_stale_uploads()
    assert Upload.objects.count() == 3
    for model in [Job, Upload]:
        model.objects.update(created=timezone.now() - timedelta(days=8))
    delete_stale_uploads()
    assert Upload.objects.get().job == queued
    assert not Job.objects.failed().get().can_retry


def test_a_participants_upload_loses_its_name_and_is_deleted_on_failure():
    options = {"files": make_files("Jane Doe.bib"), "queue_name": QueueName.PARTICIPANTS}
    upload = enqueue_job("Lists", functions.raise_error, kind="bug", **options).uploads.get()
    assert upload.name == "posts"
    assert upload.read() == b"x" * 10
    run_queued_jobs()
    assert Job.objects.get().has_failed
    assert not Chunk.objects.exists()


def test_a_job_that_is_deleted_while_it_runs_stays_deleted_and_logs_no_error(caplog):
    enqueue_job("Lists", functions.delete_own_job)
    run_queued_jobs()
    assert not Job.objects.exists()
    assert caplog.text == ""


@pytest.mark.parametrize("deleted", ["job", "study"])
def test_deleting_a_job_or_its_study_leaves_no_row_and_no_file(deleted, settings):
    study = make_draft()
    job = StudyJob.enqueue(study, "Check", functions.raise_error, files=make_files(), kind="disk")
    run_queued_jobs()
    retry_job(job)
    assert list(study.jobs.active()) == [job]
    {"job": job, "study": study}[deleted].delete()
    for model in [Job, StudyJob, DBTaskResult, Upload, Chunk]:
        assert not model.objects.exists(), model
    assert list(settings.HOME.glob("locks/job-*")) == []
