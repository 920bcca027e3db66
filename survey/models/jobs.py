from typing import Any, Self

from django.db import models

from recommender.jobs.models import Job
from recommender.jobs.queue import JobFunction, submit_job
from survey.models.study import Study


class StudyJob(Job):
    """A job that is deleted with its study. It has no owner: the study's team can see it."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="jobs")

    @classmethod
    def enqueue(cls, study: Study, title: str, function: JobFunction, **options: Any) -> Self:
        """Queue `function`, which gets the study from `job.studyjob.study`. See `submit_job`."""
        job = cls(study=study, title=title, group=f"study {study.pk}")
        return submit_job(job, function, **options)
