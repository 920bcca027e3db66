"""Make the task's status the only state of a job, and update the stored function names."""

from typing import Any

from django.db import migrations, models
from django.utils import timezone

# Old path: (new path, {old argument name: new argument name}).
RENAMED_FUNCTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "recommender.admin.uploads.import_upload": ("recommender.tasks.import_upload", {}),
    "recommender.admin.uploads.erase_deleted": ("recommender.tasks.purge_deleted_corpora", {}),
    "recommender.admin.openalex.fetch_job": (
        "recommender.tasks.fetch_corpus",
        {"wanted": "works_filter"},
    ),
    "recommender.admin.evaluation.evaluate_job": (
        "recommender.tasks.evaluate_methods",
        {"pk": "corpus_id", "texts": "method_specs"},
    ),
    "recommender.admin.users.examine_job": (
        "recommender.tasks.check_users",
        {"pk": "corpus_id", "text": "query", "back": "return_url"},
    ),
    "survey.design.jobs.check": ("survey.tasks.run_check", {}),
    "survey.design.jobs.add": ("survey.tasks.run_add_subjects", {}),
    "survey.participation.mail.mailing": ("survey.subjects.tasks.send_mailing", {}),
    "survey.participation.newcomers.jobs.work": ("survey.subjects.newcomers.tasks.make_pool", {}),
    "survey.participation.newcomers.jobs.late_run": (
        "survey.subjects.newcomers.tasks.import_deferred_run",
        {},
    ),
}


def convert_jobs(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects
    tasks = apps.get_model("django_tasks_database", "DBTaskResult").objects
    # A job without a task only held an upload, and a task without a job was an earlier attempt.
    apps.get_model("jobs", "Upload").objects.filter(job__task=None).update(job=None)
    jobs.filter(task=None).delete()
    tasks.exclude(pk__in=jobs.values("task")).delete()
    for job in jobs.select_related("task"):
        job.function, names = RENAMED_FUNCTIONS.get(job.function, (job.function, {}))
        job.arguments = {names.get(name, name): value for name, value in job.arguments.items()}
        if not job.ended and job.task.status != "READY":
            # It may be months old, so it must not resume unasked.
            job.ended, job.error = timezone.now(), "It was interrupted before the last upgrade."
        job.save()
        final_status = "FAILED" if job.error else "SUCCESSFUL"
        tasks.filter(pk=job.task_id).update(
            status=final_status if job.ended else "READY",
            finished_at=job.ended,
            queue_name=job.lane,
            task_path="recommender.jobs.queue.execute_job",
            args_kwargs={"args": [], "kwargs": {}},
        )
    schema_editor.connection.check_constraints()  # PostgreSQL alters no table with pending checks.


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_uploads"), ("survey", "0004_study_jobs")]

    operations = [
        migrations.RunPython(convert_jobs),
        migrations.RemoveField("job", "ended"),
        migrations.RemoveField("job", "lane"),
        migrations.AlterField(
            "job",
            "task",
            models.OneToOneField(
                "django_tasks_database.dbtaskresult", models.CASCADE, related_name="+"
            ),
        ),
        migrations.AlterModelOptions(
            "job", {"base_manager_name": "objects", "ordering": ["-created"]}
        ),
    ]
