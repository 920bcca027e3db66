import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.core.files import File
from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.tasks import TaskResultStatus
from django.urls import reverse
from django.utils import timezone
from django_tasks_db.models import DBTaskResult, get_date_max

from recommender.locks import acquire_site_lock

PROGRESS_INTERVAL_SECONDS = 0.5
MAX_FILE_NAME_BYTES = 200


class QueueName(models.TextChoices):
    """Each queue has its own workers, so a participant never waits behind an import."""

    RESEARCHERS = "researchers"
    PARTICIPANTS = "participants"


class JobQuerySet(models.QuerySet[Any]):
    def in_queue(self, queue_name: str) -> Self:
        return self.filter(task__queue_name=queue_name)

    def due(self) -> Self:
        """Return the queued jobs that are not scheduled for later."""
        return self.filter(task__in=DBTaskResult.objects.ready())

    def running(self) -> Self:
        return self.filter(task__status=Job.State.RUNNING)

    def active(self) -> Self:
        return self.filter(task__status__in=[Job.State.QUEUED, Job.State.RUNNING])

    def failed(self) -> Self:
        return self.filter(task__status=Job.State.FAILED)


class _JobManager(models.Manager[Any]):
    def get_queryset(self) -> models.QuerySet[Any]:
        """Join the task, so that a job and its state are read in one query."""
        return super().get_queryset().select_related("task")


JobManager = _JobManager.from_queryset(JobQuerySet)


class Job(models.Model):
    """A call of `function` in a worker. Its state, queue and times are those of its task."""

    class State(models.TextChoices):
        QUEUED = TaskResultStatus.READY.value
        RUNNING = TaskResultStatus.RUNNING.value
        SUCCEEDED = TaskResultStatus.SUCCESSFUL.value
        FAILED = TaskResultStatus.FAILED.value

    title = models.TextField()
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True)
    created = models.DateTimeField(default=timezone.now)
    task = models.OneToOneField(DBTaskResult, models.CASCADE, related_name="+")
    function = models.TextField()
    arguments = models.JSONField(default=dict)
    # Jobs that would hang for the same reason. One group never occupies all workers of a queue.
    group = models.TextField(blank=True)
    time_limit = models.FloatField(null=True)  # In seconds.
    stage = models.TextField(blank=True)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    result_url = models.TextField(blank=True)
    error = models.TextField(blank=True)
    # Set when the job ends without the uploads that another attempt would need.
    uploads_discarded = models.BooleanField(default=False)

    objects = JobManager()

    _progress_saved_at = 0.0

    class Meta:
        ordering = ["-created"]
        base_manager_name = "objects"

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("admin:jobs_job_change", args=[self.pk])

    @property
    def state(self) -> State:
        return self.State(self.task.status)

    @property
    def queue_name(self) -> str:
        return self.task.queue_name

    @property
    def is_active(self) -> bool:
        return self.state in (self.State.QUEUED, self.State.RUNNING)

    @property
    def is_scheduled(self) -> bool:
        is_later = timezone.now() < self.task.run_after < get_date_max()
        return self.state == self.State.QUEUED and is_later

    @property
    def is_running(self) -> bool:
        return self.state == self.State.RUNNING

    @property
    def has_succeeded(self) -> bool:
        return self.state == self.State.SUCCEEDED

    @property
    def has_failed(self) -> bool:
        return self.state == self.State.FAILED

    @property
    def can_retry(self) -> bool:
        return self.has_failed and not self.uploads_discarded

    def try_lock(self) -> AbstractContextManager[bool]:
        """Yield whether the lock was acquired. A worker holds it while it runs the job."""
        return acquire_site_lock(f"job-{self.pk}", wait=False)

    def update_fields(self, **fields: object) -> None:
        """Set and store `fields`. Unlike `save`, this does not re-create a deleted job."""
        vars(self).update(fields)
        Job.objects.filter(pk=self.pk).update(**fields)

    def set_state(self, state: State, **task_fields: object) -> None:
        vars(self.task).update(status=state, **task_fields)
        DBTaskResult.objects.filter(pk=self.task_id).update(status=state, **task_fields)

    def report_progress(self, stage: str, done: int, total: int) -> None:
        """Store progress, at most once per PROGRESS_INTERVAL_SECONDS within one `stage`."""
        elapsed = time.monotonic() - self._progress_saved_at
        if stage != self.stage or elapsed > PROGRESS_INTERVAL_SECONDS:
            self.update_fields(stage=stage, done=int(done), total=int(total))
            self._progress_saved_at = time.monotonic()

    @contextmanager
    def open_uploads(self) -> Iterator[dict[str, Path]]:
        """Yield a temporary path for each upload, keyed by its form field."""
        with ExitStack() as stack:
            uploads = self.uploads.all()
            yield {upload.field: stack.enter_context(upload.open_path()) for upload in uploads}


@receiver(post_delete, sender=Job)
def _delete_task(instance: Job, **kwargs: Any) -> None:
    DBTaskResult.objects.filter(pk=instance.task_id).delete()


class UploadManager(models.Manager["Upload"]):
    def store(self, file: File, **fields: Any) -> Upload:
        """Store `file` with one write per chunk. `name` defaults to the end of the file's name."""
        base_name = (file.name or "upload").rpartition("/")[2]
        name = base_name.encode()[-MAX_FILE_NAME_BYTES:].decode(errors="ignore")
        upload = self.create(**{"name": name} | fields)
        file.seek(0)
        while data := file.read(Chunk.SIZE):
            upload.chunks.create(data=data)
        return upload


class Upload(models.Model):
    """A file that is stored in the database, so that a worker on any host can read it."""

    name = models.TextField()
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True)
    created = models.DateTimeField(default=timezone.now)
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="uploads")
    field = models.TextField(blank=True)

    objects = UploadManager()

    def __str__(self) -> str:
        return self.name

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        """Delete with one write per chunk, so that a large upload does not hold the write lock."""
        for chunk_id in list(self.chunks.values_list("pk", flat=True)):
            Chunk.objects.filter(pk=chunk_id).delete()
        return super().delete(*args, **kwargs)

    def read(self) -> bytes:
        return b"".join(self._iter_chunks())

    @contextmanager
    def open_path(self) -> Iterator[Path]:
        """Yield the path of a temporary copy, which may be larger than memory."""
        directory = settings.JOB_FILES / str(self.pk)
        with acquire_site_lock(f"upload-{self.pk}"):
            try:
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                with (directory / self.name).open("wb") as file:
                    file.writelines(self._iter_chunks())
                yield directory / self.name
            finally:
                shutil.rmtree(directory, ignore_errors=True)

    @staticmethod
    def delete_abandoned_copies() -> None:
        """Delete the temporary copies that a killed process left in `open_path`."""
        for directory in settings.JOB_FILES.glob("[0-9]*"):
            with acquire_site_lock(f"upload-{directory.name}", wait=False) as is_abandoned:
                if is_abandoned:
                    shutil.rmtree(directory, ignore_errors=True)

    def _iter_chunks(self) -> Iterator[bytes]:
        chunks = self.chunks.order_by("pk").values_list("data", flat=True)
        return map(bytes, chunks.iterator(chunk_size=8))


class Chunk(models.Model):
    """A part of an upload, small enough that writing it does not delay an answer."""

    SIZE = 2**20

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="chunks")
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"Chunk of {self.upload}"
