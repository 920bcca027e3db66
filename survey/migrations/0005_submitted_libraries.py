import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("survey", "0004_study_jobs")]

    operations = [
        migrations.RenameModel("GivenLibrary", "SubmittedLibrary"),
        migrations.AlterModelOptions(
            "submittedlibrary", {"verbose_name_plural": "submitted libraries"}
        ),
        migrations.AlterField(
            "submittedlibrary",
            "subject",
            models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="submitted_library",
                to="survey.subject",
            ),
        ),
        migrations.AlterField(
            "submittedlibrary",
            "state",
            models.CharField(
                choices=[
                    ("choosing", "Choosing"),
                    ("working", "Processing"),
                    ("too_few", "Too Few"),
                    ("short", "Short Lists"),
                    ("later", "Deferred"),
                ],
                default="choosing",
                max_length=10,
            ),
        ),
        migrations.AddField("submittedlibrary", "other_authors", models.JSONField(default=list)),
        migrations.AddField(
            "submittedlibrary", "target_size", models.PositiveIntegerField(default=0)
        ),
    ]
