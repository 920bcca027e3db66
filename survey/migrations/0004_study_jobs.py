"""Link jobs to their study by a foreign key, and run files to their uploads."""

from typing import Any

from django.db import migrations, models


def link_jobs(apps: Any, schema_editor: Any) -> None:
    Job, StudyJob = apps.get_model("jobs", "Job"), apps.get_model("survey", "StudyJob")
    study_ids = set(apps.get_model("survey", "Study").objects.values_list("pk", flat=True))
    for job in Job.objects.filter(arguments__has_key="study_id"):
        study_id = job.arguments.pop("study_id")
        if study_id in study_ids:
            job.owner = None
            job.save()
            StudyJob(job_ptr_id=job.pk, study_id=study_id).save_base(raw=True)
        else:
            job.delete()
    for upload in apps.get_model("jobs", "Upload").objects.filter(job__task=None):
        runs = apps.get_model("survey", "Run").objects
        runs.filter(upload=upload.job_id).update(new_upload=upload)
    schema_editor.connection.check_constraints()  # PostgreSQL alters no table with pending checks.


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_uploads"), ("survey", "0003_earlier_studies")]

    operations = [
        migrations.CreateModel(
            name="StudyJob",
            fields=[
                (
                    "job_ptr",
                    models.OneToOneField(
                        "jobs.job",
                        models.CASCADE,
                        auto_created=True,
                        parent_link=True,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("study", models.ForeignKey("survey.study", models.CASCADE, related_name="jobs")),
            ],
            bases=("jobs.job",),
        ),
        migrations.AddField(
            "run",
            "new_upload",
            models.ForeignKey("jobs.upload", models.SET_NULL, null=True, related_name="+"),
        ),
        migrations.RunPython(link_jobs),
        migrations.RemoveField("run", "upload"),
        migrations.RenameField("run", "new_upload", "upload"),
    ]
