"""Fill in the years, work counts and name keys of stored authors. The arrays do not change."""

import re
from collections import defaultdict
from typing import Any

from django.db import migrations

from recommender.formats.text.names import get_name_key

UPDATE_USER = (
    "UPDATE recommender_corpususer "
    "SET name_key = %s, first_year = %s, last_year = %s, work_count = %s WHERE id = %s"
)


def describe_authors(apps: Any, schema_editor: Any) -> None:
    corpora, articles, users = (
        apps.get_model("recommender", name)._base_manager.using(schema_editor.connection.alias)
        for name in ("Corpus", "Article", "CorpusUser")
    )
    for corpus in corpora.filter(of_works=True):
        years_by_key = defaultdict(list)
        works = articles.filter(corpus=corpus).values_list("year", "relations")
        for year, (names, ids, _, _, is_outside, *_) in works.iterator():
            match = re.search(r"(?<!\d)[12]\d{3}(?!\d)", year)
            keys = {key or name for name, key in zip(names, ids, strict=True)}
            for key in () if is_outside else keys:
                years_by_key[key].append(int(match[0]) if match else 0)
        rows = []
        for pk, key, name in users.filter(corpus=corpus).values_list("pk", "key", "name"):
            years = sorted(filter(None, years_by_key[key])) or [0]
            rows.append((get_name_key(name), years[0], years[-1], len(years_by_key[key]), pk))
            corpus.last_year = max(corpus.last_year, years[-1])
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(UPDATE_USER, rows)
        corpus.save(update_fields=["last_year"])


class Migration(migrations.Migration):
    dependencies = [("recommender", "0005_authors_and_emails")]
    operations = [migrations.RunPython(describe_authors, migrations.RunPython.noop)]
