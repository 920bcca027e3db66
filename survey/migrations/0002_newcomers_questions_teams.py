import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import survey.models.study


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0002_lanes"),
        ("survey", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="AttentionCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveSmallIntegerField()),
                ("passed", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="GivenLibrary",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("choosing", "Choosing"),
                            ("working", "Working"),
                            ("too_few", "Too Few"),
                            ("short", "Short"),
                            ("later", "Later"),
                        ],
                        default="choosing",
                        max_length=10,
                    ),
                ),
                ("author", models.TextField(blank=True)),
                ("uploaded", models.PositiveIntegerField(default=0)),
                ("matched", models.PositiveIntegerField(default=0)),
                ("counted", models.PositiveIntegerField(default=0)),
                ("file_error", models.TextField(blank=True)),
                ("excluded", models.JSONField(default=list)),
                ("suggested", models.JSONField(default=list)),
                ("suggested_before", models.JSONField(default=list)),
                ("searches", models.PositiveIntegerField(default=0)),
                ("shortfall", models.TextField(blank=True)),
                ("late_lists", models.JSONField(default=dict)),
                ("entries", models.JSONField(default=list)),
            ],
            options={
                "verbose_name_plural": "given libraries",
            },
        ),
        migrations.CreateModel(
            name="LetteredList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("place", models.PositiveSmallIntegerField()),
                ("positions", models.JSONField()),
            ],
            options={
                "ordering": ["place"],
            },
        ),
        migrations.CreateModel(
            name="Lettering",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                ("link_digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("prolific_digest", models.CharField(blank=True, max_length=64)),
                ("to_pay", models.BooleanField(default=False)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="reply",
            name="one_reply_a_question",
        ),
        migrations.RemoveConstraint(
            model_name="subject",
            name="an_id_enrolls_once",
        ),
        migrations.RenameField(
            model_name="study",
            old_name="checkup",
            new_name="check_report",
        ),
        migrations.RemoveField(
            model_name="study",
            name="revision",
        ),
        migrations.AddField(
            model_name="event",
            name="protocol",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="question",
            name="contact",
            field=models.BooleanField(
                default=False,
                help_text="Replies go to the list of people alone.",
                verbose_name="contact details",
            ),
        ),
        migrations.AddField(
            model_name="question",
            name="name",
            field=models.SlugField(
                blank=True,
                db_index=False,
                help_text="A scale for each article or list is a metric, and this names its column.",
                max_length=40,
            ),
        ),
        migrations.AddField(
            model_name="reply",
            name="judgment",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="replies",
                to="survey.judgment",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="to_come",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="upload",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="attention_checks",
            field=models.PositiveSmallIntegerField(
                default=0, validators=[django.core.validators.MaxValueValidator(5)]
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="family",
            field=models.CharField(default=survey.models.study.new_token, max_length=32),
        ),
        migrations.AddField(
            model_name="study",
            name="lists_due",
            field=models.DateField(
                blank=True,
                help_text="People who have given a library are told to come back then.",
                null=True,
                verbose_name="lists to come are due on",
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="members",
            field=models.ManyToManyField(
                blank=True, related_name="shared_studies", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="open_to",
            field=models.CharField(
                choices=[
                    ("libraries", "Anyone who brings a library"),
                    ("authors", "Authors of the corpus"),
                    ("both", "Authors of the corpus, and anyone who brings a library"),
                ],
                default="libraries",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="since",
            field=models.PositiveSmallIntegerField(
                blank=True,
                help_text="A year. No method may recommend an article that is older, or has no year.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1000),
                    django.core.validators.MaxValueValidator(9999),
                ],
                verbose_name="only articles since",
            ),
        ),
        migrations.AddField(
            model_name="subject",
            name="former_emails",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="subject",
            name="freed_at",
            field=models.DateTimeField(blank=True, null=True, verbose_name="place freed at"),
        ),
        migrations.AddField(
            model_name="subject",
            name="frozen_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="subject",
            name="list_order",
            field=models.PositiveIntegerField(blank=True, null=True),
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
                    ("early_look", "Looked at the results early"),
                    ("look", "Saw the results"),
                    ("excluded", "Excluded a subject"),
                    ("included", "Took back an exclusion"),
                    ("withdrawn", "Erased a subject at their request"),
                    ("added", "Added a subject"),
                    ("freed", "Freed a place"),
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
            model_name="question",
            name="stage",
            field=models.CharField(
                choices=[
                    ("before", "Before the ratings"),
                    ("article", "For each article"),
                    ("list", "For each list"),
                    ("after", "After the ratings"),
                ],
                default="after",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="lists",
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="study",
            name="invitees",
            field=models.TextField(
                blank=True,
                help_text="One a line: a user of the corpus, perhaps with an address, as in “Name &lt;address&gt;”. Someone with only an address is asked for their articles.",
                verbose_name="subjects by name",
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="primary_metric",
            field=models.CharField(default="ndcg_pooled", max_length=50),
        ),
        migrations.AlterField(
            model_name="subject",
            name="library",
            field=models.CharField(
                blank=True,
                choices=[
                    ("corpus", "Their posts in the corpus"),
                    ("author", "The works of the author that they said they are"),
                    ("uploaded", "An uploaded export"),
                    ("picked", "Articles that they picked"),
                    ("suggested", "Articles that they picked, with suggestions"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddIndex(
            model_name="subject",
            index=models.Index(fields=["study", "user"], name="subjects_by_user"),
        ),
        migrations.AddIndex(
            model_name="subject",
            index=models.Index(fields=["study", "enrollment_key"], name="subjects_by_key"),
        ),
        migrations.AddConstraint(
            model_name="subject",
            constraint=models.UniqueConstraint(
                condition=models.Q(("enrollment_key", ""), _negated=True),
                fields=("study", "enrollment_key", "prolific_session"),
                name="a_visit_enrolls_once",
            ),
        ),
        migrations.AddField(
            model_name="attentioncheck",
            name="subject",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="checks",
                to="survey.subject",
            ),
        ),
        migrations.AddField(
            model_name="givenlibrary",
            name="job",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="jobs.job",
            ),
        ),
        migrations.AddField(
            model_name="givenlibrary",
            name="subject",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="given_library",
                to="survey.subject",
            ),
        ),
        migrations.AddField(
            model_name="letteredlist",
            name="subject",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="lettered_lists",
                to="survey.subject",
            ),
        ),
        migrations.AddField(
            model_name="reply",
            name="lettered_list",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="replies",
                to="survey.letteredlist",
            ),
        ),
        migrations.AddConstraint(
            model_name="reply",
            constraint=models.UniqueConstraint(
                condition=models.Q(("judgment", None), ("lettered_list", None)),
                fields=("subject", "question"),
                name="one_reply_a_question",
            ),
        ),
        migrations.AddConstraint(
            model_name="reply",
            constraint=models.UniqueConstraint(
                fields=("judgment", "question"), name="one_reply_an_article"
            ),
        ),
        migrations.AddConstraint(
            model_name="reply",
            constraint=models.UniqueConstraint(
                fields=("lettered_list", "question"), name="one_reply_a_list"
            ),
        ),
        migrations.AddField(
            model_name="lettering",
            name="arm",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="letterings",
                to="survey.arm",
            ),
        ),
        migrations.AddField(
            model_name="lettering",
            name="lettered_list",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="survey.letteredlist",
            ),
        ),
        migrations.AddField(
            model_name="withdrawal",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="withdrawals",
                to="survey.study",
            ),
        ),
        migrations.AddConstraint(
            model_name="attentioncheck",
            constraint=models.UniqueConstraint(
                fields=("subject", "number"), name="one_answer_a_check"
            ),
        ),
        migrations.AddConstraint(
            model_name="letteredlist",
            constraint=models.UniqueConstraint(
                fields=("subject", "place"), name="one_list_a_letter"
            ),
        ),
    ]
