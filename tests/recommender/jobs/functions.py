"""Job functions for tests, which run in this process or in a real worker."""

import errno
import os
import re
import signal
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from recommender.errors import InputError
from recommender.jobs.queue import JobDeferred
from tests.sites import wait_until


def describe_upload(job, prefix):
    with job.open_uploads() as paths:
        return f"/{prefix}/{paths['posts'].name}/{paths['posts'].stat().st_size}"


def raise_error(job, kind):
    raise {
        "input": InputError("posts.csv, line 3: <b>\0\ud83d is not a number."),
        "disk": OSError(errno.ENOSPC, "No space left on device"),
        "exit": SystemExit(2),
        "bug": KeyError("oops"),
    }[kind]


def log_run(job, directory, wait=False):
    """Log the worker's pid and the uploads. With `wait`, block until the file "release" exists."""
    job.report_progress("Counting", 1, 4)
    with Path(directory, f"job-{job.pk}").open("a") as log:
        print(os.getpid(), *(upload.read().decode() for upload in job.uploads.all()), file=log)
    wait_until(lambda: not wait or Path(directory, "release").exists())
    return "/admin/"


def defer_once(job):
    if not job.done:
        job.report_progress("Sending", 1, 2)
        raise JobDeferred(timezone.now() + timedelta(days=1), "Waiting for the daily limit")


def hold_uploads_open(job):
    with job.open_uploads():
        signal.pause()


def hang_in_c(job):
    """The regular expression holds the GIL, so no Python signal handler can run."""
    job.report_progress("Matching", 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    re.match("(a+)+b", "a" * 99)


def crash_worker(job):
    os._exit(3)


def delete_own_job(job):
    type(job).objects.all().delete()
    job.report_progress("Continuing", 1, 2)
    job.refresh_from_db()
