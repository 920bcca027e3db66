import pytest
from django.core.files.base import ContentFile

from recommender.errors import InputError
from recommender.jobs.models import Job, Upload
from recommender.jobs.queue import fail_job
from survey import tasks
from survey.models import Study, StudyJob
from survey.studies import check, lifecycle
from survey.studies.check import check_draft
from survey.subjects.withdrawal import withdraw_subject
from tests.factories import make_draft

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def draft(corpus):
    return make_draft(corpus=corpus, owner=corpus.owner)


def test_draft_cannot_open_while_its_check_runs(draft):
    tasks.enqueue_check(draft)
    check_draft(draft)  # As the job does, just before it ends.
    with pytest.raises(InputError, match="check is running"):
        lifecycle.open_study(draft, "researcher")


def test_deleting_a_draft_during_its_check_leaves_no_rows(draft, run_jobs, monkeypatch):
    def read_while_deleted(path, corpus):
        lifecycle.delete_study(Study.objects.get())
        return {}, []

    monkeypatch.setattr(check, "read_run", read_while_deleted)
    upload = Upload.objects.store(ContentFile(b"user,article,rank", "mine.csv"), owner=draft.owner)
    draft.runs.create(name="mine", upload=upload)
    tasks.enqueue_check(draft)
    run_jobs()
    assert get_job_errors() == []
    assert Study.all_objects.count() == 0


def test_superseded_check_does_not_run(draft, run_jobs):
    for _ in range(2):
        tasks.enqueue_check(draft)
    run_jobs()
    assert [bool(job.stage) for job in Job.objects.order_by("pk")] == [False, True]
    assert get_job_errors() == []
    assert draft.subjects.count() == 2


def get_job_errors():
    return list(Job.objects.exclude(error="").values_list("error", flat=True))


@pytest.mark.parametrize(
    "end", [lifecycle.delete_study, lambda study: lifecycle.open_study(study, "researcher")]
)
def test_failed_checks_are_deleted_when_the_draft_ends(draft, run_jobs, end):
    Study.objects.update(invitees="one@example.org\none@example.org")
    for _ in range(2):
        tasks.enqueue_check(draft)
        run_jobs()
    assert get_job_errors() == ["Named more than once: one@example.org."] * 2
    Study.objects.update(invitees="one@example.org")
    check_draft(draft)
    end(draft)
    assert get_job_errors() == []


def test_withdrawal_deletes_job_errors_with_the_address(study, subject):
    study.subjects.filter(number=1).update(email="one@example.org")
    for error in ["550 No mail for ONE@example.org", "421 Try later"]:
        fail_job(StudyJob.enqueue(study, "Mail", tasks.run_check), error)
    withdraw_subject(subject)
    assert get_job_errors() == ["421 Try later"]
