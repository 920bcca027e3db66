import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

import survey.models.study


class Migration(migrations.Migration):
    dependencies = [
        ("survey", "0005_submitted_libraries"),
    ]

    operations = [
        migrations.RenameModel("Lettering", "ListLabelAssignment"),
        migrations.AddField(
            model_name="letteredlist",
            name="explanations",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="recommendation",
            name="explanation",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="run",
            name="description",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="study",
            name="ethics_approval",
            field=models.CharField(
                blank=True, help_text="The committee, and its reference number.", max_length=300
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="exclude_coauthors",
            field=models.BooleanField(
                default=False,
                help_text="No method may recommend a work by someone who has written with the subject.",
                verbose_name="leave out co-authors’ works",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="focal_method",
            field=models.CharField(
                blank=True,
                help_text="The name of the arm that the study is about. Only its comparisons are planned, which needs fewer subjects. Left empty, every pair of arms is compared.",
                max_length=200,
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="institution",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="study",
            name="is_deleted",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="study",
            name="list_length",
            field=models.PositiveSmallIntegerField(
                default=10,
                help_text="Articles from each method: 3 to 20. Shorter lists take less time to rate, and give noisier scores.",
                validators=[
                    django.core.validators.MinValueValidator(3),
                    django.core.validators.MaxValueValidator(20),
                ],
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="margin",
            field=models.FloatField(
                blank=True,
                help_text="The largest difference in the primary metric that does not matter, such as 0.05. The verdict can then be “equivalent”.",
                null=True,
                verbose_name="equivalence margin",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="open_data",
            field=models.BooleanField(
                default=False,
                help_text="Subjects consent to the publication of their ratings, which the public export then contains. Someone who has the corpus could tell whose they are.",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="person_keys",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.AddField(
            model_name="study",
            name="privacy_notice",
            field=models.TextField(
                blank=True, help_text="Your institution’s notice, or its web address."
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="prolific_identity_approved",
            field=models.BooleanField(
                default=False,
                help_text="As a rule, Prolific forbids asking people which author they are, or for an e-mail address.",
                verbose_name="Prolific has agreed to identifying questions",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="purpose",
            field=models.TextField(
                blank=True, help_text="What the study is for, in a sentence or two. Name no method."
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="researcher_name",
            field=models.CharField(blank=True, max_length=200, verbose_name="researcher"),
        ),
        migrations.AlterField(
            model_name="event",
            name="kind",
            field=models.CharField(
                choices=[
                    ("created", "Created the study"),
                    ("revised", "Changed the draft"),
                    ("opened", "Opened the study"),
                    ("edited", "Changed the open study"),
                    ("invited", "Sent invitations"),
                    ("reminded", "Sent reminders"),
                    ("readdressed", "Changed a subject’s address"),
                    ("key", "Downloaded the links and identities"),
                    ("early_look", "Took an interim look at the results"),
                    ("look", "Saw the results"),
                    ("excluded", "Excluded a subject"),
                    ("included", "Reverted an exclusion"),
                    ("withdrawn", "Deleted a subject at their request"),
                    ("added", "Added a subject"),
                    ("freed", "Released an enrollment slot"),
                    ("shared", "Changed the study’s members"),
                    ("protocol", "Downloaded the protocol"),
                    ("libraries", "Downloaded the libraries"),
                    ("run", "Uploaded a run file"),
                    ("closed", "Closed the study"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="listlabelassignment",
            name="arm",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="label_assignments",
                to="survey.arm",
            ),
        ),
        migrations.AlterField(
            model_name="question",
            name="options",
            field=models.TextField(
                blank=True,
                help_text="One per line. A scale stores 1 for the first, 2 for the second and so on; without options it runs from 1 to 5.",
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="allow_short_lists",
            field=models.BooleanField(
                default=False,
                help_text="Take subjects for whom a method has no full list. That method then loses precision for them.",
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="invitees",
            field=models.TextField(
                blank=True,
                help_text="One per line: a user of the corpus, perhaps with an address, as in “Name &lt;address&gt;”. Someone with only an address is asked for their articles.",
                verbose_name="subjects by name",
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="lists_due",
            field=models.DateField(
                blank=True,
                help_text="People who have given a library are told to come back then.",
                null=True,
                verbose_name="deferred lists are due on",
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="sealed",
            field=models.BooleanField(
                default=True,
                help_text="You can still take an interim look, which is recorded.",
                verbose_name="hide results until the study closes",
            ),
        ),
        migrations.CreateModel(
            name="ListProperties",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("popularity", models.FloatField(null=True)),
                ("diversity", models.FloatField(null=True)),
                ("median_year", models.FloatField(null=True)),
                ("coauthor_share", models.FloatField(null=True)),
                (
                    "arm",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="list_properties",
                        to="survey.arm",
                    ),
                ),
                (
                    "subject",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="survey.subject",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "list properties",
            },
        ),
        migrations.AddField(
            model_name="subject",
            name="person_key",
            field=models.CharField(
                db_index=True, default=survey.models.study.new_token, max_length=32
            ),
        ),
    ]
