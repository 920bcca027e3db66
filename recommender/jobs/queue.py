"""The state transitions of a job: enqueue, execute, defer, fail, retry and recover."""

import logging
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from django.core.files import File
from django.db import transaction
from django.db.models import Q
from django.tasks import TaskContext, task
from django.utils import timezone
from django.utils.module_loading import import_string

from recommender.errors import InputError
from recommender.faults import describe_error
from recommender.jobs.models import Job, QueueName, Upload

logger = logging.getLogger(__name__)

type JobFunction = Callable[..., str | None]

UPLOAD_RETENTION = timedelta(days=7)
"""How long an upload is kept for a retry, or for a form that refers to it."""
MAX_INTERRUPTIONS = 3
"""A job that exhausts the memory kills its worker on every attempt, so attempts are limited."""


class JobDeferred(Exception):
    """Raised by a job function to be called again at `run_after`. `stage` is shown meanwhile."""

    def __init__(self, run_after: datetime, stage: str = "") -> None:
        super().__init__(run_after, stage)
        self.run_after, self.stage = run_after, stage


def enqueue_job(title: str, function: JobFunction, *, owner: Any = None, **options: Any) -> Job:
    """Create and queue a job. `submit_job` describes `function` and `options`."""
    return submit_job(Job(title=title, owner=owner), function, **options)


def submit_job[J: Job](
    job: J,
    function: JobFunction,
    /,
    *,
    files: Mapping[str, File | None] | None = None,
    queue_name: str = QueueName.RESEARCHERS,
    time_limit: float | None = None,
    run_after: datetime | None = None,
    **arguments: Any,
) -> J:
    """Save `job`, so that a worker calls `function(job, **arguments)`, not before `run_after`.

    `function` is a top-level function that may return the URL of its result. It must be
    idempotent, because an interrupted job runs again. `arguments` must be JSON, and `files` become
    `job.uploads`. After `time_limit` seconds the worker is terminated and the job fails.
    """
    uploads = []
    for field, file in (files or {}).items():
        if file is not None:
            # The name of a participant's file may identify them.
            name = {"name": field} if queue_name == QueueName.PARTICIPANTS else {}
            uploads.append(Upload.objects.store(file, field=field, **name).pk)
    job.function = f"{function.__module__}.{function.__qualname__}"
    job.arguments, job.time_limit = arguments, time_limit
    with transaction.atomic():
        job.task_id = execute_job.using(queue_name=queue_name, run_after=run_after).enqueue().id
        job.save()
        Upload.objects.filter(pk__in=uploads).update(job=job)
    return job


@task(queue_name=QueueName.RESEARCHERS, takes_context=True)
def execute_job(context: TaskContext) -> None:
    """Call the job's function and store the outcome. The caller holds the job's lock."""
    jobs = Job.objects.filter(task=context.task_result.id)
    if not (job := jobs.first()):
        return
    try:
        result_url = import_string(job.function)(job, **job.arguments) or ""
    except JobDeferred as deferral:
        with transaction.atomic():
            job.update_fields(stage=deferral.stage)
            job.set_state(Job.State.QUEUED, run_after=deferral.run_after, worker_ids=[])
    except InputError as error:
        fail_job(job, str(error), keep_uploads=False)
    except (Exception, SystemExit) as error:
        if jobs.exists():  # Otherwise the error follows from the deletion of the job's study.
            logger.exception("Job %s failed.", job.pk)
            message = describe_error(error) or f"Unexpected error: {error!r}. The log has details."
            fail_job(job, message)
    else:
        _finish_job(job, Job.State.SUCCEEDED, keep_uploads=False, result_url=result_url)


def fail_job(job: Job, error: str, *, keep_uploads: bool = True) -> None:
    """Store `error`. A participant's uploads may hold private notes, so they are never kept."""
    # The message may quote a malformed file, and PostgreSQL rejects NUL and lone surrogates.
    error = error.replace("\0", "").encode(errors="replace").decode()
    keep_uploads &= job.queue_name == QueueName.RESEARCHERS
    _finish_job(job, Job.State.FAILED, keep_uploads=keep_uploads, error=error)


def _finish_job(job: Job, state: Job.State, *, keep_uploads: bool, **fields: object) -> None:
    discarded = [] if keep_uploads else list(job.uploads.all())
    with transaction.atomic():
        job.update_fields(uploads_discarded=bool(discarded), **fields)
        job.set_state(state, finished_at=timezone.now())
    for upload in discarded:
        upload.delete()


@transaction.atomic
def retry_job(job: Job) -> None:
    """Queue `job` again, unless it cannot be retried or another request has just done so."""
    current = Job.objects.select_for_update().filter(pk=job.pk).first()
    if current and current.can_retry:
        job.update_fields(error="", stage="", done=0, total=0)
        job.set_state(Job.State.QUEUED, enqueued_at=timezone.now(), finished_at=None, worker_ids=[])


def recover_interrupted_jobs(*, is_shutdown: bool = False) -> None:
    """Queue each running job whose worker is gone. An orderly shutdown counts as no attempt."""
    for candidate in Job.objects.running():
        with candidate.try_lock() as is_abandoned:
            if not (job := is_abandoned and Job.objects.running().filter(pk=candidate.pk).first()):
                continue
            attempts = job.task.worker_ids[:-1] if is_shutdown else job.task.worker_ids
            if len(attempts) < MAX_INTERRUPTIONS:
                job.set_state(Job.State.QUEUED, worker_ids=attempts)
            else:
                cause = "Its worker was killed each time, perhaps for lack of memory."
                fail_job(job, f"It was interrupted {len(attempts)} times. {cause}")


def delete_stale_uploads() -> None:
    """Delete expired uploads, and those that a killed process failed to delete."""
    is_expired = Q(created__lt=timezone.now() - UPLOAD_RETENTION)
    for job in Job.objects.failed().filter(is_expired, uploads__isnull=False):
        job.update_fields(uploads_discarded=True)
    for upload in Upload.objects.filter(is_expired & Q(job=None) | Q(job__uploads_discarded=True)):
        upload.delete()
    Upload.delete_abandoned_copies()
