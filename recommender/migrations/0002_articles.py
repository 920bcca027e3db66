import django.db.models.deletion
import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CorpusUser",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "number",
                    models.PositiveIntegerField(help_text="Their place in the corpus's arrays."),
                ),
                (
                    "key",
                    models.TextField(
                        help_text="An author's id at the source, or else the name.",
                        verbose_name="id",
                    ),
                ),
                ("name", models.TextField()),
                ("name_words", models.TextField(editable=False)),
                ("orcid", models.TextField(blank=True, db_default="", verbose_name="ORCID")),
                ("post_count", models.PositiveIntegerField(verbose_name="posts")),
                (
                    "recent_works",
                    models.JSONField(
                        db_default=[],
                        editable=False,
                        help_text="The numbers of an author's newest articles.",
                    ),
                ),
                (
                    "examined",
                    models.BooleanField(
                        db_default=False, help_text="The default methods were tried."
                    ),
                ),
                (
                    "shortfall",
                    models.TextField(
                        blank=True, db_default="", help_text="What their lists lacked."
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
            },
        ),
        migrations.CreateModel(
            name="StoredArrays",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("part", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.AlterModelOptions(
            name="evaluation",
            options={"ordering": ["split", "id"]},
        ),
        migrations.RemoveConstraint(
            model_name="evaluation",
            name="one_evaluation_each",
        ),
        migrations.RemoveIndex(
            model_name="article",
            name="article_search",
        ),
        migrations.RenameField(
            model_name="corpus",
            old_name="pooled_tags",
            new_name="tags_by_article",
        ),
        migrations.RenameField(
            model_name="evaluation",
            old_name="seed",
            new_name="split",
        ),
        migrations.RemoveField(
            model_name="article",
            name="author_words",
        ),
        migrations.RemoveField(
            model_name="article",
            name="title_words",
        ),
        migrations.AddField(
            model_name="article",
            name="keywords",
            field=models.TextField(blank=True, db_default="", help_text="Separated by semicolons."),
        ),
        migrations.AddField(
            model_name="article",
            name="recommendable",
            field=models.BooleanField(db_default=True, help_text="No if retracted, or paratext."),
        ),
        migrations.AddField(
            model_name="article",
            name="relations",
            field=models.JSONField(
                editable=False,
                help_text="Of a work: who its authors are, and what it cites.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="corpus",
            name="has_authors",
            field=models.BooleanField(default=False, help_text="Some articles name their authors."),
        ),
        migrations.AddField(
            model_name="corpus",
            name="of_works",
            field=models.BooleanField(
                default=False,
                help_text="Its users are published authors, not owners of private libraries.",
            ),
        ),
        migrations.AddField(
            model_name="corpus",
            name="origin",
            field=models.JSONField(
                default=dict, help_text="If it was fetched: the service, the filter and the date."
            ),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(fields=["corpus", "number", "post_count"], name="article_by_number"),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(fields=["corpus", "key"], name="article_by_key"),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                models.F("corpus"),
                django.db.models.functions.text.Lower("doi"),
                name="article_by_doi",
            ),
        ),
        migrations.AddConstraint(
            model_name="evaluation",
            constraint=models.UniqueConstraint(
                fields=("corpus", "method", "split"), name="one_evaluation_each"
            ),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="corpus",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="users",
                to="recommender.corpus",
            ),
        ),
        migrations.AddField(
            model_name="storedarrays",
            name="corpus",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="arrays",
                to="recommender.corpus",
            ),
        ),
        migrations.AddIndex(
            model_name="corpususer",
            index=models.Index(fields=["corpus", "number"], name="user_by_number"),
        ),
        migrations.AddConstraint(
            model_name="storedarrays",
            constraint=models.UniqueConstraint(
                fields=("corpus", "name", "part"), name="one_part_each"
            ),
        ),
    ]
