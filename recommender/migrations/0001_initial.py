import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Corpus",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                (
                    "synthetic",
                    models.BooleanField(default=False, help_text="The data was generated."),
                ),
                (
                    "pooled_tags",
                    models.BooleanField(
                        default=False,
                        help_text="Tags belong to articles, not to the users who gave them.",
                    ),
                ),
                ("content_hash", models.CharField(max_length=64)),
                ("user_count", models.PositiveIntegerField(default=0, verbose_name="users")),
                ("article_count", models.PositiveIntegerField(default=0, verbose_name="articles")),
                ("tag_count", models.PositiveIntegerField(default=0, verbose_name="tags")),
                (
                    "annotation_count",
                    models.PositiveBigIntegerField(default=0, verbose_name="annotations"),
                ),
                ("post_count", models.PositiveIntegerField(default=0, verbose_name="posts")),
                ("report", models.JSONField(default=dict)),
                ("imported", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "published",
                    models.BooleanField(
                        default=False, help_text="No while it is written or deleted."
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="corpora",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "corpora",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="PostArrays",
            fields=[
                (
                    "corpus",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="arrays",
                        serialize=False,
                        to="recommender.corpus",
                    ),
                ),
                ("data", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Article",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "number",
                    models.PositiveIntegerField(help_text="Its place in the corpus's arrays."),
                ),
                ("key", models.TextField(verbose_name="id")),
                ("post_count", models.PositiveIntegerField(default=0, verbose_name="posts")),
                ("title_words", models.TextField(blank=True, editable=False)),
                ("author_words", models.TextField(blank=True, editable=False)),
                ("citeulike_id", models.TextField(blank=True, verbose_name="CiteULike id")),
                ("doi", models.TextField(blank=True, verbose_name="DOI")),
                ("title", models.TextField(blank=True)),
                ("authors", models.TextField(blank=True)),
                ("year", models.TextField(blank=True)),
                ("venue", models.TextField(blank=True)),
                ("url", models.TextField(blank=True, verbose_name="URL")),
                ("abstract", models.TextField(blank=True)),
                (
                    "corpus",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="articles",
                        to="recommender.corpus",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("method", models.TextField()),
                ("seed", models.PositiveIntegerField()),
                ("accuracy", models.JSONField()),
                (
                    "corpus",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="evaluations",
                        to="recommender.corpus",
                    ),
                ),
            ],
            options={
                "ordering": ["seed", "id"],
            },
        ),
        migrations.AddConstraint(
            model_name="corpus",
            constraint=models.UniqueConstraint(
                condition=models.Q(("published", True)), fields=("name",), name="one_corpus_a_name"
            ),
        ),
        migrations.AddIndex(
            model_name="article",
            index=models.Index(
                fields=["corpus", "number", "key", "post_count", "title_words", "author_words"],
                name="article_search",
            ),
        ),
        migrations.AddConstraint(
            model_name="evaluation",
            constraint=models.UniqueConstraint(
                fields=("corpus", "method", "seed"), name="one_evaluation_each"
            ),
        ),
    ]
