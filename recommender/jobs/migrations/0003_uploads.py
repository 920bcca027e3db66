"""Move the files that jobs held into uploads of their own."""

from typing import Any

from django.conf import settings
from django.db import migrations, models
from django.utils import timezone


def create_uploads(apps: Any, schema_editor: Any) -> None:
    Upload = apps.get_model("jobs", "Upload")
    for job in apps.get_model("jobs", "Job").objects.exclude(file_names={}):
        # A job that has stopped and has no chunks had its files deleted. Others may be empty files.
        is_pending = not job.ended and (not job.task or job.task.status == "READY")
        if not (is_pending or job.chunks.exists()):
            job.uploads_discarded = True
            job.save(update_fields=["uploads_discarded"])
            continue
        for field, name in job.file_names.items():
            upload = Upload.objects.create(
                name=name, field=field, job=job, owner_id=job.owner_id, created=job.created
            )
            job.chunks.filter(field=field).update(upload=upload)
    apps.get_model("jobs", "Chunk").objects.filter(upload=None).delete()
    schema_editor.connection.check_constraints()  # PostgreSQL alters no table with pending checks.


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0002_lanes"),
        ("survey", "0003_earlier_studies"),  # It reads the fields that are removed from here on.
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Upload",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("created", models.DateTimeField(default=timezone.now)),
                ("field", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        "jobs.job", models.CASCADE, null=True, related_name="uploads"
                    ),
                ),
                ("owner", models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True)),
            ],
        ),
        migrations.AddField("job", "uploads_discarded", models.BooleanField(default=False)),
        migrations.AddField(
            "chunk",
            "upload",
            models.ForeignKey("jobs.upload", models.CASCADE, null=True, related_name="chunks"),
        ),
        migrations.RunPython(create_uploads),
        migrations.AlterField(
            "chunk",
            "upload",
            models.ForeignKey("jobs.upload", models.CASCADE, related_name="chunks"),
        ),
        migrations.RemoveField("chunk", "job"),
        migrations.RemoveField("chunk", "field"),
        migrations.RemoveField("job", "file_names"),
    ]
