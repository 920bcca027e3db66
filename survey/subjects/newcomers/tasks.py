"""The background jobs for newcomers. Modules that load numpy are imported in the worker only."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.files import File
from django.db.models import Exists, OuterRef, Q
from django.dispatch import receiver

from recommender.jobs.models import Job, QueueName
from recommender.jobs.worker import worker_idle
from recommender.locks import acquire_site_lock
from survey.models import Invitation, Run, Study, StudyJob, Subject, SubmittedLibrary
from survey.subjects.tasks import enqueue_announcement
from survey.tasks import enqueue_study_job

_prepared_studies: set[tuple[int, datetime | None]] = set()


def enqueue_pool_job(
    library: SubmittedLibrary, *, suggest_only: bool = False, upload: File | None = None
) -> None:
    """Replace the library's job. The caller holds the subject's lock and saves `library`."""
    study = library.subject.study
    library.delete_job()
    library.state, library.file_error = SubmittedLibrary.State.PROCESSING, ""
    library.job = StudyJob.enqueue(
        study,
        f"Make a newcomer’s lists for {study}",
        make_pool,
        files={"library": upload},
        queue_name=QueueName.PARTICIPANTS,
        time_limit=settings.LIST_TIME_LIMIT,
        suggest_only=suggest_only,
    )


def make_pool(job: Job, suggest_only: bool) -> None:
    from survey.subjects.newcomers.pools import process_library

    # A withdrawal or closing the study can delete the library at any time.
    with suppress(SubmittedLibrary.DoesNotExist, Subject.DoesNotExist):
        library = SubmittedLibrary.objects.select_related("subject__study__corpus").get(job=job)
        process_library(library, job, suggest_only)


def enqueue_deferred_run(run: Run, file: File, actor: str) -> None:
    title = f"Make pools from a run file for {run.study}"
    files = {"run": file}
    enqueue_study_job(
        run.study, title, import_deferred_run, files=files, name=run.name, actor=actor
    )


def import_deferred_run(job: Job, name: str, actor: str) -> str:
    """Make the pools, and queue a separate job that announces them."""
    from survey.subjects.newcomers.deferred import POOL_STAGE, apply_run_file

    study, is_resumed = job.studyjob.study, job.stage == POOL_STAGE
    with acquire_site_lock(f"late-{study.pk}"), job.open_uploads() as paths:
        run = study.runs.get(name=name)
        try:
            apply_run_file(run, paths["run"], actor, job.report_progress, is_resumed=is_resumed)
        except Exception:
            if job.stage == POOL_STAGE:  # Announce the pools made so far, but show this job.
                enqueue_announcement(study, actor)
                Study.objects.filter(pk=study.pk).update(job=job)
            raise
    enqueue_announcement(study, actor)
    return study.get_absolute_url()


@receiver(worker_idle)
def prepare_next_study(**kwargs: Any) -> None:
    """Warm the caches of one open study that expects newcomers, so the first one does not wait."""
    unserved = Subject.objects.filter(study=OuterRef("pk"), pool_size=0, screened_out_at=None)
    invited = Invitation.objects.filter(study=OuterRef("pk"), accepted=False)
    expects_newcomers = (
        ~Q(enrollment=Study.Enrollment.PERSONAL) | Exists(unserved) | Exists(invited)
    )
    studies = Study.objects.filter(expects_newcomers, state=Study.State.OPEN)
    for study_id, opened_at in studies.order_by("-opened_at").values_list("pk", "opened_at"):
        if (study_id, opened_at) not in _prepared_studies:
            from survey.subjects.newcomers.pools import warm_caches

            _prepared_studies.add((study_id, opened_at))  # First, so a failure is not repeated.
            warm_caches(Study.objects.get(pk=study_id))
            return
