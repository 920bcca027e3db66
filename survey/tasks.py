"""Background jobs of studies. A study's page shows its latest job."""

from collections.abc import Callable
from typing import Any

from django.core.files.base import ContentFile
from django.db import transaction

from recommender.jobs.models import Job
from recommender.jobs.queue import enqueue_job
from survey.models import Study, StudyJob
from survey.studies.invitees import add_subjects
from survey.studies.lifecycle import mark_deleted, purge_study, reset_draft


@transaction.atomic
def enqueue_study_job(
    study: Study, title: str, function: Callable[..., str | None], **options: Any
) -> None:
    study.job = StudyJob.enqueue(study, title, function, **options)
    study.save(update_fields=["job"])


@transaction.atomic
def enqueue_check(study: Study) -> None:
    reset_draft(study)
    enqueue_study_job(study, f"Check {study}", run_check)


def run_check(job: Job) -> str:
    from survey.studies.check import check_draft  # It loads numpy.

    study = job.studyjob.study
    if study.job_id == job.pk:  # Otherwise a later save has queued another check.
        check_draft(study, job.report_progress)
    return study.get_absolute_url()


def enqueue_add_subjects(study: Study, actor: str, text: str, person_key: str = "") -> None:
    # An upload is deleted when its job ends, whereas arguments would outlive a withdrawal.
    files = {"people": ContentFile(text.encode(), "people.txt")}
    enqueue_study_job(
        study,
        f"Add subjects to {study}",
        run_add_subjects,
        files=files,
        actor=actor,
        person_key=person_key,
    )


def run_add_subjects(job: Job, actor: str, person_key: str = "") -> str:
    study, text = job.studyjob.study, job.uploads.get(field="people").read().decode()
    add_subjects(study, text, actor, job.report_progress, person_key)
    return study.get_absolute_url()


@transaction.atomic
def enqueue_deletion(study: Study, owner: Any) -> None:
    mark_deleted(study)
    enqueue_job("Delete a study’s data", purge_deleted_studies, owner=owner)


def purge_deleted_studies(job: Job) -> None:
    for study in Study.all_objects.filter(is_deleted=True):
        purge_study(study)
