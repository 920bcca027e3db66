"""Write and delete corpora in short transactions, without ever exposing a partial one."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any

from django.db import Error, connection, models, transaction

from recommender.corpora.arrays import POSTS_ARRAYS, delete_arrays, write_arrays
from recommender.corpora.bulk import WRITE_BATCH_SIZE, insert_rows, short_transaction
from recommender.corpora.emails import delete_emails, store_emails
from recommender.corpora.search import build_search_index, drop_search_index
from recommender.errors import InputError
from recommender.locks import acquire_site_lock
from recommender.models import Article, Corpus, CorpusUser
from recommender.progress import ProgressCallback

if TYPE_CHECKING:
    from recommender.corpora.snapshot import Snapshot


def validate_corpus_name(name: str) -> None:
    limit = Corpus._meta.get_field("name").max_length or 0
    if not name or name != name.strip() or len(name) > limit or not name.isprintable():
        raise InputError(f"A corpus needs a name of 1 to {limit} printable characters, unpadded.")
    if Corpus.objects.filter(name=name).exists():
        raise InputError(f"A corpus named “{name}” exists already. Choose another name.")


@contextmanager
def store_corpus(corpus: Corpus, snapshot: Snapshot, progress: ProgressCallback) -> Iterator[None]:
    """Save a new corpus, and publish it when the block ends. An exception deletes it."""
    delete_unpublished_corpora()
    with _lock_corpus_name(corpus.name, wait=True):
        validate_corpus_name(corpus.name)
        corpus.save()
        try:
            posts = snapshot.posts
            articles = {"key": posts.articles, "post_count": posts.popularity.tolist()}
            users = {"key": posts.users, "post_count": posts.library_sizes.tolist()}
            _insert_columns(Article, corpus, articles | snapshot.articles, progress)
            _insert_columns(CorpusUser, corpus, users | snapshot.users, progress)
            store_emails(corpus, snapshot.emails)
            write_arrays(corpus, POSTS_ARRAYS, posts.to_bytes())
            build_search_index(corpus, progress)
            yield
            corpus.published = True
            corpus.save()
        except BaseException:
            with suppress(Error):  # If the database is unavailable, the next import deletes it.
                _delete_corpus(corpus)
            raise


def get_protecting_objects(corpus: Corpus) -> list[Any]:
    """Return the rows whose foreign keys prevent the deletion of `corpus`: its studies."""
    return [
        row
        for relation in Corpus._meta.related_objects
        if relation.on_delete is models.PROTECT
        for row in relation.field.model._base_manager.filter(**{relation.field.name: corpus})
    ]


@transaction.atomic
def unpublish_corpus(corpus: Corpus) -> None:
    """Hide an unused corpus immediately. `delete_unpublished_corpora` deletes its rows."""
    Corpus.objects.filter(pk=corpus.pk).update(published=False)
    if get_protecting_objects(corpus):
        raise InputError(f"The corpus “{corpus}” cannot be deleted, as a study uses it.")


def delete_unpublished_corpora() -> None:
    """Delete the corpora that were unpublished, or whose import was killed."""
    unpublished = Corpus.all_objects.filter(published=False)
    for corpus in unpublished.all():
        with _lock_corpus_name(corpus.name, wait=False) as is_locked:
            is_abandoned = is_locked and unpublished.filter(pk=corpus.pk).exists()
            if is_abandoned and not get_protecting_objects(corpus):
                _delete_corpus(corpus)


def _lock_corpus_name(name: str, wait: bool) -> AbstractContextManager[bool]:
    """Return the lock that is held while a corpus called `name` is written or deleted."""
    return acquire_site_lock(f"corpus-{hashlib.sha256(name.encode()).hexdigest()[:16]}", wait=wait)


def _insert_columns(
    model: type[models.Model], corpus: Corpus, columns: dict[str, Any], progress: ProgressCallback
) -> None:
    stage, total = f"Storing {model._meta.verbose_name_plural}", len(columns["key"])
    columns |= {"corpus_id": repeat(corpus.pk, total), "number": range(total)}
    rows = zip(*columns.values(), strict=True)
    insert_rows(
        model._meta.db_table, list(columns), rows, lambda done: progress(stage, done, total)
    )


def _delete_corpus(corpus: Corpus) -> None:
    delete_emails(corpus)
    for model, total in (Article, corpus.article_count), (CorpusUser, corpus.user_count):
        statement = f"DELETE FROM {model._meta.db_table} WHERE corpus_id = %s AND number < %s"
        for start in range(0, total, WRITE_BATCH_SIZE):
            with short_transaction(), connection.cursor() as cursor:
                cursor.execute(statement, [corpus.pk, start + WRITE_BATCH_SIZE])
    drop_search_index(corpus)
    delete_arrays(corpus)
    corpus.delete()
