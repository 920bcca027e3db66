import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recommender", "0004_drop_post_arrays"),
    ]

    operations = [
        migrations.CreateModel(
            name="AuthorEmail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.EmailField(max_length=254)),
            ],
            options={
                "verbose_name": "e-mail address",
                "verbose_name_plural": "e-mail addresses",
            },
        ),
        migrations.AddField(
            model_name="corpus",
            name="external_article_count",
            field=models.PositiveIntegerField(
                default=0,
                help_text="Cited works that the corpus lacks.",
                verbose_name="external articles",
            ),
        ),
        migrations.AddField(
            model_name="corpus",
            name="last_year",
            field=models.PositiveIntegerField(
                default=0, help_text="The year of its authors' newest work, or 0 if there is none."
            ),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="affiliation",
            field=models.TextField(blank=True, db_default="", help_text="The newest one given."),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="first_year",
            field=models.PositiveIntegerField(db_default=0, help_text="0 if unknown."),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="last_year",
            field=models.PositiveIntegerField(db_default=0, help_text="0 if unknown."),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="name_key",
            field=models.TextField(
                db_default="",
                editable=False,
                help_text="An author's family name and first initial.",
            ),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="other_names",
            field=models.JSONField(db_default=[], help_text="Further forms of an author's name."),
        ),
        migrations.AddField(
            model_name="corpususer",
            name="work_count",
            field=models.PositiveIntegerField(db_default=0, verbose_name="works"),
        ),
        migrations.AlterField(
            model_name="article",
            name="number",
            field=models.PositiveIntegerField(help_text="Its index in the corpus's arrays."),
        ),
        migrations.AlterField(
            model_name="corpususer",
            name="key",
            field=models.TextField(
                help_text="An author's id at the source, ORCID, or else name.", verbose_name="id"
            ),
        ),
        migrations.AlterField(
            model_name="corpususer",
            name="number",
            field=models.PositiveIntegerField(help_text="Their index in the corpus's arrays."),
        ),
        migrations.AddIndex(
            model_name="corpususer",
            index=models.Index(fields=["corpus", "name_key"], name="user_by_name_key"),
        ),
        migrations.AddField(
            model_name="authoremail",
            name="article",
            field=models.ForeignKey(
                help_text="The work that printed the address. Empty if a researcher supplied it.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="recommender.article",
            ),
        ),
        migrations.AddField(
            model_name="authoremail",
            name="corpus",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="emails",
                to="recommender.corpus",
            ),
        ),
        migrations.AddField(
            model_name="authoremail",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="email",
                to="recommender.corpususer",
            ),
        ),
        migrations.AddConstraint(
            model_name="authoremail",
            constraint=models.UniqueConstraint(
                fields=("corpus", "address"), name="one_user_an_address"
            ),
        ),
    ]
