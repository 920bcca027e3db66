"""Worker processes, which run the jobs of one queue each, and the supervisor that starts them."""

import faulthandler
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing.process import BaseProcess

from django.db import Error, connection
from django.db.models import QuerySet
from django.dispatch import Signal
from django.tasks import TaskContext
from django.utils import timezone
from django.utils.crypto import get_random_string
from django_tasks_db.models import DBTaskResult

from recommender.jobs.models import Job, QueueName
from recommender.jobs.queue import (
    delete_stale_uploads,
    execute_job,
    fail_job,
    recover_interrupted_jobs,
)

logger = logging.getLogger(__name__)

worker_idle = Signal()
"""Sent about once a second by the participants' worker while its queue is empty.

A receiver preloads one part of what the next job will need, or else returns quickly.
"""

POLL_SECONDS: dict[str, float] = {QueueName.RESEARCHERS: 0.3, QueueName.PARTICIPANTS: 0.04}
PRELOAD_TIMEOUT_SECONDS = 600
CLEANUP_INTERVAL_SECONDS = 60
SLOW_JOB_THRESHOLD = timedelta(seconds=2)
MAX_SLOW_JOBS_PER_GROUP = 3
MAX_EXTRA_WORKERS = MAX_SLOW_JOBS_PER_GROUP
"""With the queue's permanent worker, this is one more than a single group can occupy."""
EXTRA_WORKER_IDLE_SECONDS = 60


def run_next_job(queue_name: str, worker_id: str, *, enforce_time_limit: bool = False) -> bool:
    """Run the oldest available job, and return whether there was one. Polling writes nothing."""
    if not DBTaskResult.objects.ready().filter(queue_name=queue_name).exists():
        return False
    for job_id in _find_available_jobs(queue_name).values_list("pk", flat=True)[:10]:
        with Job(pk=job_id).try_lock() as acquired:
            if job := acquired and Job.objects.due().filter(pk=job_id).first():
                worker_ids = [*job.task.worker_ids, worker_id]
                job.set_state(Job.State.RUNNING, started_at=timezone.now(), worker_ids=worker_ids)
                with _exit_on_timeout(job.time_limit if enforce_time_limit else None):
                    execute_job.func(TaskContext(task_result=job.task.task_result))
                return True
    return False


def run_queued_jobs(*, include_scheduled: bool = False) -> None:
    """Run all due jobs in this process. `include_scheduled` first makes scheduled jobs due."""
    if include_scheduled:
        for job in Job.objects.active():
            if job.is_scheduled:
                job.set_state(Job.State.QUEUED, run_after=timezone.now())
    while any(run_next_job(queue_name, "inline") for queue_name in QueueName):
        pass


def _find_available_jobs(queue_name: str) -> QuerySet[Job]:
    """Return the due jobs in order of arrival, without groups that have too many slow jobs."""
    jobs = Job.objects.in_queue(queue_name)
    slow = jobs.running().filter(task__started_at__lt=timezone.now() - SLOW_JOB_THRESHOLD)
    counts = Counter(slow.exclude(group="").values_list("group", flat=True))
    saturated = [group for group, count in counts.items() if count >= MAX_SLOW_JOBS_PER_GROUP]
    return jobs.due().exclude(group__in=saturated).order_by("task__enqueued_at")


def _run_worker(queue_name: str, worker_id: str, is_extra: bool) -> None:
    """Poll `queue_name` forever. An extra worker preloads nothing, and exits when it is idle."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    preloads = queue_name == QueueName.PARTICIPANTS and not is_extra
    last_job_at, last_preload_at = time.monotonic(), 0.0
    while not is_extra or time.monotonic() - last_job_at < EXTRA_WORKER_IDLE_SECONDS:
        with _suppress_transient_errors():
            if run_next_job(queue_name, worker_id, enforce_time_limit=True):
                last_job_at = time.monotonic()
            elif preloads and time.monotonic() - last_preload_at > 1:
                with _exit_on_timeout(PRELOAD_TIMEOUT_SECONDS):
                    worker_idle.send_robust(None)
                last_preload_at = time.monotonic()
            else:
                time.sleep(POLL_SECONDS[queue_name])


def _exit_with_parent() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def _exit_on_timeout(seconds: float | None) -> Iterator[None]:
    """Log the stack and exit after `seconds`. This needs no GIL, so it also stops C code."""
    if seconds:
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.stderr)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


@contextmanager
def _suppress_transient_errors() -> Iterator[None]:
    try:
        yield
    except Error, OSError:
        logger.exception("Jobs are paused.")
        connection.close()
        time.sleep(2)


@dataclass
class Worker:
    queue_name: str
    is_extra: bool
    process: BaseProcess


class Supervisor:
    """Keeps one worker per queue, and adds workers while participants wait behind slow jobs."""

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.last_started_at = timezone.now()
        self.next_cleanup_at = 0.0

    def run(self, should_continue: Callable[[], bool]) -> None:
        """Supervise until `should_continue` is false. Then stop and requeue the running jobs."""
        try:
            while should_continue():
                with _suppress_transient_errors():
                    self._manage_workers()
                time.sleep(0.5)
        finally:
            for worker in self.workers:
                worker.process.kill()
                worker.process.join()
            with _suppress_transient_errors():
                recover_interrupted_jobs(is_shutdown=True)
                delete_stale_uploads()

    def _manage_workers(self) -> None:
        for worker in [worker for worker in self.workers if not worker.process.is_alive()]:
            _fail_crashed_job(worker.process)
            self.workers.remove(worker)
            self.next_cleanup_at = 0
        served = {worker.queue_name for worker in self.workers if not worker.is_extra}
        for queue_name in set(QueueName) - served:
            self._start_worker(queue_name, is_extra=False)
        extra_count = sum(worker.is_extra for worker in self.workers)
        if extra_count < MAX_EXTRA_WORKERS and self._is_participant_queue_stalled():
            self._start_worker(QueueName.PARTICIPANTS, is_extra=True)
        if time.monotonic() > self.next_cleanup_at:
            recover_interrupted_jobs()
            delete_stale_uploads()
            self.next_cleanup_at = time.monotonic() + CLEANUP_INTERVAL_SECONDS

    def _is_participant_queue_stalled(self) -> bool:
        """A long queue that advances is not stalled: more workers would share the same cores."""
        cutoff, queue_name = timezone.now() - SLOW_JOB_THRESHOLD, QueueName.PARTICIPANTS
        return (
            self.last_started_at < cutoff
            and _find_available_jobs(queue_name).filter(task__enqueued_at__lt=cutoff).exists()
            and not Job.objects.in_queue(queue_name).filter(task__started_at__gt=cutoff).exists()
        )

    def _start_worker(self, queue_name: str, is_extra: bool) -> None:
        connection.close()  # A connection must not be shared across a fork.
        worker_id = get_random_string(32)
        process = multiprocessing.get_context("fork").Process(
            target=_run_worker, name=worker_id, args=[queue_name, worker_id, is_extra]
        )
        process.start()
        self.workers.append(Worker(queue_name, is_extra, process))
        self.last_started_at = timezone.now()


def _fail_crashed_job(process: BaseProcess) -> None:
    """Fail the job of a dead worker `process`, unless a signal from outside interrupted it."""
    for job in Job.objects.running():
        if job.task.worker_ids[-1:] != [process.name]:
            continue
        elapsed = (timezone.now() - job.task.started_at).total_seconds()
        if job.time_limit and elapsed >= job.time_limit:
            cause = f"It was stopped at its time limit of {job.time_limit:g} s."
        elif process.exitcode not in (-signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL):
            cause = f"Its worker crashed with exit code {process.exitcode}."
        else:
            continue
        fail_job(job, f"{cause} Last stage: {job.stage}." if job.stage else cause)
