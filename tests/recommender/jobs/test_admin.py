import pytest
from django.contrib import admin
from django.core.files.base import ContentFile

from recommender.jobs.models import Job
from recommender.jobs.queue import enqueue_job, fail_job
from recommender.jobs.worker import run_queued_jobs
from tests.recommender.jobs import functions


@pytest.fixture
def job(client, django_user_model, tmp_path):
    owner = django_user_model.objects.create_user("owner", is_staff=True)
    client.force_login(owner)
    return enqueue_job("Count <things>", functions.log_run, owner=owner, directory=str(tmp_path))


def test_a_running_job_shows_its_progress_on_a_page_that_refreshes(client, job):
    job.set_state(Job.State.RUNNING)
    job.report_progress("reading posts", 1500, 4000)
    page = client.get(job.get_absolute_url()).text
    assert "Reading posts: 1,500 of 4,000" in page
    assert 'http-equiv="refresh"' in page
    assert "<things>" not in page


def test_the_refreshing_page_redirects_to_the_result(client, job):
    run_queued_jobs()
    assert client.get(job.get_absolute_url() + "?watching").url == "/admin/"
    assert '<a href="/admin/">See the result</a>' in client.get(job.get_absolute_url()).text


def test_a_failed_job_shows_its_error_and_can_be_retried(client, job):
    fail_job(job, "No space left on device")
    page = client.get(job.get_absolute_url()).text
    assert "No space left on device" in page
    assert "Run again" in page
    assert 'http-equiv="refresh"' not in page
    client.post(job.get_absolute_url())
    run_queued_jobs()
    assert Job.objects.get().has_succeeded


def test_a_job_whose_upload_was_invalid_offers_no_retry(client, job):
    files = {"run": ContentFile(b"x")}
    failed = enqueue_job("Check", functions.raise_error, owner=job.owner, files=files, kind="input")
    run_queued_jobs()
    page = client.get(failed.get_absolute_url()).text
    assert "is not a number" in page
    assert "Run again" not in page


def test_a_deferred_job_shows_why_and_until_when(client, job):
    deferred = enqueue_job("Send", functions.defer_once, owner=job.owner)
    run_queued_jobs()
    page = client.get(deferred.get_absolute_url()).text
    assert "Waiting for the daily limit. This job is scheduled for" in page
    assert 'http-equiv="refresh"' not in page
    assert "Scheduled" in client.get("/admin/jobs/job/").text


def test_another_researcher_can_neither_see_nor_retry_a_job(client, job, django_user_model):
    fail_job(job, "No space left on device")
    assert "Count" in client.get("/admin/jobs/job/").text
    client.force_login(django_user_model.objects.create_user("other", is_staff=True))
    assert "Count" not in client.get("/admin/jobs/job/").text
    assert client.get(job.get_absolute_url()).status_code == 404
    assert client.post(job.get_absolute_url()).status_code == 404
    assert Job.objects.get().has_failed


@pytest.mark.parametrize("job_id", ["abc", "9" * 30])
def test_an_invalid_job_id_is_not_found(client, job, job_id):
    assert client.get(f"/admin/jobs/job/{job_id}/change/").status_code == 404


def test_third_party_models_are_not_in_the_admin():
    labels = {model._meta.app_label for model in admin.site._registry}
    assert labels == {"auth", "jobs", "recommender", "survey"}
