import csv
import io

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from recommender.errors import InputError
from recommender.jobs.models import Job
from survey.models import Recommendation, Run, SubmittedLibrary
from survey.studies.lifecycle import close_study
from survey.subjects.mail import change_address
from survey.subjects.newcomers import tasks
from tests.factories import build_library_export, get_title
from tests.pages import get_admin_url
from tests.survey.newcomers.helpers import (
    Newcomer,
    build_run_file,
    build_unmatched_export,
    get_article_number,
    make_deferred_study,
    make_public_study,
    run_queued_jobs,
)


@pytest.fixture
def study(corpus):
    return make_deferred_study(corpus)


@pytest.fixture
def download_libraries(researcher_client):
    def get_rows(study):
        content = researcher_client.get(get_admin_url(study, "libraries")).getvalue()
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    return get_rows


@pytest.fixture
def upload_run(researcher_client):
    """Upload a run file, and return the study's page after its job."""

    def upload_file(study, lists, arm="Notebook"):
        file = SimpleUploadedFile("run.csv", build_run_file(lists))
        researcher_client.post(get_admin_url(study, "late_run"), {"arm": arm, "file": file})
        run_queued_jobs()
        return researcher_client.get(study.get_absolute_url()).text

    return upload_file


def submit_library(study, parts=range(10)):
    person = Newcomer(study)
    assert "Please come back on March 4, 2099" in person.upload_library(build_library_export(parts))
    return person


def get_deferred_list(person, arm="Notebook"):
    rows = Recommendation.objects.filter(arm__name=arm, judgment__subject=person.subject)
    return [
        int(key[1:])
        for key in rows.order_by("rank").values_list("judgment__article__key", flat=True)
    ]


def test_the_download_has_entries_and_picks_under_pseudonyms(study, download_libraries):
    first, second, _ = Newcomer(study), Newcomer(study), Newcomer(study)
    assert "the researchers download what you give us" in first.text
    extra = b"@misc{x, title = {=1+1}, abstract = {Text.}, note = {hidden}, file = {/hidden.pdf}}"
    first.upload_library(build_library_export([3]) + extra + build_unmatched_export(8))
    second.pick_articles(*map(get_article_number, range(20, 30)))
    second.submit_picks()
    rows = download_libraries(study)
    assert [(row["user"], row["article"], row["title"]) for row in (*rows[:2], rows[10])] == [
        ("user_1", "a003", get_title(3)),
        ("user_1", "", "'=1+1"),
        ("user_2", "a020", get_title(20)),
    ]
    assert len(rows) == 20
    assert "hidden" not in str(rows)
    assert rows[0]["keywords"] == "topic3"
    assert study.events.last().kind == "libraries"


def test_runs_are_uploaded_as_people_arrive(study, download_libraries, upload_run):
    first, second = submit_library(study), submit_library(study, range(50, 60))
    page = upload_run(study, {"user_1": range(5, 40), "user_9": range(10)})
    assert "Pools made: 1" in page
    assert "left out 5 rows with an article that the user has" in page
    assert get_deferred_list(first) == list(range(10, 20))
    assert "Article 1 of" in first.get()
    assert "Please come back" in second.get()
    third = submit_library(study)
    assert {row["user"] for row in download_libraries(study)} == {"user_2", "user_3"}
    upload_run(study, dict.fromkeys(["user_1", "user_2", "user_3"], range(70, 80)))
    assert [get_deferred_list(person)[0] for person in (first, second, third)] == [10, 70, 70]
    assert not SubmittedLibrary.objects.exists()
    assert Run.objects.get().lists == {}


def test_a_short_list_makes_no_pool_until_it_is_replaced(study, upload_run):
    person = submit_library(study)
    assert "Notebook finds 7 of 10" in upload_run(study, {"user_1": range(7, 17)})
    assert "Please come back" in person.get()
    assert "Notebook" not in person.text
    upload_run(study, {"user_1": range(7, 20)})
    assert get_deferred_list(person) == list(range(10, 20))


def test_a_pool_waits_for_every_deferred_arm(corpus, upload_run):
    study = make_deferred_study(corpus, methods=[], arms=["Notebook", "GPU"])
    person = submit_library(study)
    upload_run(study, {"user_1": range(20, 30)})
    assert person.pool == set()
    upload_run(study, {"user_1": range(25, 35)}, "GPU")
    assert person.pool == set(map(get_title, range(20, 35)))


def test_a_library_cannot_change_once_it_waits(study):
    person = submit_library(study)
    person.pick_articles(99)
    assert "Please come back" in person.upload_library(build_library_export(range(50, 60)))
    assert len(person.subject.known_articles) == 10


def test_whoever_left_an_address_is_mailed_once(study, upload_run, smtp):
    first, _, _ = (submit_library(study) for _ in range(3))
    assert "Enter a valid email" in first.post("come-back/", email="nobody")
    assert "We will also send you an e-mail" in first.post("come-back/", email="a@example.org")
    upload_run(study, dict.fromkeys(["user_1", "user_2"], range(20, 30)))
    upload_run(study, {"user_3": range(20, 30)})
    [message] = smtp
    assert message["To"] == "a@example.org"
    assert first.subject.link in message.get_content()


def submit_with_addresses(study, count):
    for index in range(count):
        submit_library(study).post("come-back/", email=f"p{index}@example.org")
    return dict.fromkeys((f"user_{index + 1}" for index in range(count)), range(20, 30))


def test_a_refused_mail_does_not_fail_the_job_that_made_the_pools(study, upload_run, smtp):
    lists = submit_with_addresses(study, 2)
    smtp.quota = 1
    upload_run(study, lists)
    assert study.jobs.get(function__endswith="import_deferred_run").has_succeeded
    assert len(smtp) == 1


def test_a_job_interrupted_after_its_last_pool_succeeds_and_announces(
    study, upload_run, smtp, monkeypatch
):
    def apply_twice(job, **arguments):
        with monkeypatch.context() as patch:
            patch.setattr(tasks, "enqueue_announcement", lambda *arguments: None)
            import_run(job, **arguments)
        return import_run(Job.objects.get(pk=job.pk), **arguments)

    lists, import_run = submit_with_addresses(study, 2), tasks.import_deferred_run
    apply_twice.__module__, apply_twice.__qualname__ = tasks.__name__, import_run.__qualname__
    monkeypatch.setattr(tasks, "import_deferred_run", apply_twice)
    upload_run(study, lists)
    assert not study.jobs.failed().exists()
    assert len(smtp) == 2


def test_an_address_can_be_taken_back_by_either_side_and_the_link_stays(study, smtp):
    person = submit_library(study)
    person.post("come-back/", email="a@example.org")
    person.post("come-back/", email="")
    assert person.subject.email == ""
    person.post("come-back/", email="a@example.org")
    change_address(person.subject, "", "researcher")
    assert "Please come back" in person.get()


def test_prolific_cannot_wait_for_lists(corpus):
    with pytest.raises(InputError, match="A submission on Prolific times out"):
        make_deferred_study(corpus, enrollment="prolific")


def test_people_are_told_a_day_exactly_when_an_arm_is_deferred(study, corpus, researcher_client):
    immediate = make_public_study(corpus, lists_due=study.lists_due)
    assert "need to come back" in Newcomer(study).get("welcome/")
    assert "need to come back" not in Newcomer(immediate).get("welcome/")
    page = researcher_client.post(get_admin_url(study, "change"), {"lists_due": ""})
    assert "lists_due" in page.context["adminform"].form.errors


@pytest.mark.parametrize("end", ["withdrawal", "close"])
def test_withdrawal_and_closing_delete_the_library_and_its_lists(study, upload_run, end):
    person = submit_library(study)
    upload_run(study, {"user_1": range(20, 25)})
    if end == "close":
        close_study(study, "a researcher")
    else:
        person.post("withdraw/")
    assert not SubmittedLibrary.objects.exists()
    assert not study.subjects.exclude(known_articles=[]).exists()
    assert "No library is waiting" in upload_run(study, {"user_1": range(20, 30)})
    assert "user_1" not in str(study.events.values())


def test_a_file_for_other_people_is_refused_by_name(study, upload_run):
    submit_library(study)
    assert "run.csv: every row has a pseudonym that has no library waiting" in upload_run(
        study, {"u00": range(20, 30)}
    )
