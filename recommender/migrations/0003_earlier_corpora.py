"""Bring the corpora of the first release into the new tables. Their arrays stay as they are."""

import io
import json
from contextlib import suppress
from typing import Any

from django.db import migrations

from recommender.formats.words import plain_words


def move_posts_and_list_users(apps: Any, schema_editor: Any) -> None:
    old, arrays, users = (
        apps.get_model("recommender", name)._base_manager
        for name in ("PostArrays", "StoredArrays", "CorpusUser")
    )
    for corpus, data in old.values_list("corpus", "data").iterator(1):
        arrays.create(corpus_id=corpus, name="posts", part=0, data=data)
        rows = (
            users.model(
                corpus_id=corpus,
                number=number,
                key=name,
                name=name,
                name_words=f" {plain_words(name)} ",
                post_count=posts,
            )
            for number, (name, posts) in enumerate(_users_in(data))
        )
        users.bulk_create(rows, 2000)


def _users_in(data: bytes) -> list[tuple[str, int]]:
    import numpy as np

    with suppress(Exception):  # A damaged corpus says so when it is used. The others must open.
        stored = np.load(io.BytesIO(data), allow_pickle=False)
        names = json.loads(stored["names"].tobytes())[0]
        return list(zip(names, stored["library_sizes"].tolist(), strict=True))
    return []


def note_who_has_authors(apps: Any, schema_editor: Any) -> None:
    with_authors = apps.get_model("recommender", "Article")._base_manager.exclude(authors="")
    corpora = apps.get_model("recommender", "Corpus")._base_manager
    corpora.filter(pk__in=with_authors.values("corpus")).update(has_authors=True)


class Migration(migrations.Migration):
    dependencies = [("recommender", "0002_articles")]
    operations = [
        migrations.RunPython(move_posts_and_list_users),
        migrations.RunPython(note_who_has_authors),
    ]
