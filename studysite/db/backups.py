"""A backup is one SQLite file, whichever database it comes from or goes into."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS as SITE_ALIAS
from django.db import DatabaseError, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model
from django.db.utils import ConnectionHandler

from recommender.corpora.arrays import verify_arrays
from recommender.corpora.search import build_search_index
from recommender.errors import InputError
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress
from studysite.db.upgrade import INITIAL_MIGRATION, get_applied_migrations, get_known_migrations
from survey.models import Study

BACKUP_ALIAS = "backup"
BATCH_SIZE = 200

# A backup's checksum is in two header fields that SQLite leaves to applications.
# See https://sqlite.org/fileformat.html#the_database_header
PAGE_SIZE, WRITE_VERSION, PAGE_COUNT = slice(16, 18), slice(18, 19), slice(28, 32)
USER_VERSION, APPLICATION_ID = slice(60, 64), slice(68, 72)
CITESTUDY_ID, WAL_VERSION = b"Cite", b"\2"


def create_backup(path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Write a consistent snapshot to `path`, atomically. An older site is not migrated."""
    if path.exists():
        raise InputError(f"{path} exists already. Give the backup a new file name.")
    if not path.parent.is_dir():
        raise InputError(f"There is no directory {path.parent}.")
    with TemporaryDirectory(dir=path.parent, prefix=".backup-") as directory:
        partial = Path(directory, "site.sqlite3")
        partial.touch(mode=0o600)
        if connection.vendor == "sqlite":
            connection.cursor().execute("VACUUM INTO %s", [str(partial)])
        else:
            with _bind_database(partial), transaction.atomic():
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                _migrate_file(partial, get_applied_migrations())
                _copy_tables(SITE_ALIAS, BACKUP_ALIAS, progress)
        add_checksum(partial)
        partial.rename(path)


def restore_backup(path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Fill an empty site from a backup, in one transaction."""
    if User.objects.exists() or Corpus.objects.exists():
        raise InputError(
            "This site is in use. Restore into a new CITESTUDY_HOME, or an empty DATABASE_URL."
        )
    with TemporaryDirectory(dir=settings.HOME, prefix=".restore-") as directory:
        copy = Path(directory, "site.sqlite3")  # Only this copy is migrated.
        _copy_file(path, copy)
        with _bind_database(copy):
            _require_backup(path)
            try:
                _migrate_file(copy, get_known_migrations())
                _verify_contents()
            except (InputError, DatabaseError, ValueError) as error:
                raise _make_damage_error(path, error) from error
            _copy_tables(BACKUP_ALIAS, SITE_ALIAS, progress)
    build_search_indexes(progress)


def build_search_indexes(progress: ProgressCallback = ignore_progress) -> None:
    """Build the full-text tables, which are not models and so are not restored or migrated."""
    for corpus in Corpus.objects.all():
        build_search_index(corpus, progress)


def describe_contents() -> str:
    """Return counts by which a user can notice that this is the wrong site."""
    study_count = Study._base_manager.count()  # The default manager needs the current schema.
    return f"Corpora: {Corpus.objects.count()}. Studies: {study_count}."


@contextmanager
def _bind_database(path: Path, alias: str = BACKUP_ALIAS) -> Iterator[None]:
    """Bind the SQLite file at `path` to `alias` in this thread."""
    config = {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
    site = connections[SITE_ALIAS]
    connections[alias] = ConnectionHandler({SITE_ALIAS: {}} | {alias: config})[alias]
    try:
        yield
    finally:
        connections[alias].close()
        del connections[alias]
        connections[SITE_ALIAS] = site


def _migrate_file(path: Path, migrations: set[tuple[str, str]]) -> None:
    """Bind `path` to "default": a RunPython without `.using()` would write to the live site."""
    with _bind_database(path, SITE_ALIAS):
        MigrationExecutor(connections[SITE_ALIAS]).migrate(_get_leaf_migrations(migrations))


def _copy_file(path: Path, copy: Path) -> None:
    """Copy through SQLite: a live site's file has its latest commits in the write-ahead log."""
    uri = f"{path.resolve(strict=True).as_uri()}?mode=ro"
    if not _is_intact(path):
        raise _make_damage_error(path, "its checksum or length is wrong")
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            (integrity,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if integrity != "ok":
                raise _make_damage_error(path, integrity)
            database.execute("VACUUM INTO ?", [str(copy)])
    except (sqlite3.Error, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a backup: {error}.") from error


def _require_backup(path: Path) -> None:
    applied = get_applied_migrations(BACKUP_ALIAS)
    if INITIAL_MIGRATION not in applied:
        raise InputError(f"{path} is not a citestudy backup.")
    if applied - get_known_migrations():
        raise InputError(f"{path} comes from a newer citestudy. Upgrade, then restore it.")


def _verify_contents() -> None:
    """Decode every key, array and value, to detect damage in a backup without a checksum."""
    connections[BACKUP_ALIAS].check_constraints()
    for corpus in Corpus.objects.using(BACKUP_ALIAS):
        verify_arrays(corpus)
    for model in _get_models(BACKUP_ALIAS):
        for _ in model._base_manager.using(BACKUP_ALIAS).values_list().iterator(BATCH_SIZE):
            pass


def _make_damage_error(path: Path, cause: object) -> InputError:
    cause = " ".join(str(cause).split())[:200].rstrip(".")
    return InputError(f"{path} is damaged or truncated: {cause}. Nothing was restored.")


def _get_leaf_migrations(migrations: set[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the last migration of each app."""
    return list(dict(sorted(migrations)).items())


def _get_models(alias: str) -> list[type[Model]]:
    """Return the historical models that match the migrations applied to `alias`."""
    state = MigrationLoader(None).project_state(_get_leaf_migrations(get_applied_migrations(alias)))
    return state.apps.get_models(include_auto_created=True)


def _copy_tables(source: str, target: str, progress: ProgressCallback) -> None:
    """Replace every row of `target`. Foreign keys are deferred, so the order does not matter."""
    models = _get_models(source)
    ops = connections[target].ops
    with transaction.atomic(target), connections[target].cursor() as cursor:
        for statement in ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        for done, model in enumerate(models):
            progress("Copying tables", done, len(models))
            _copy_rows(model, source, target)
        for statement in ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def _copy_rows(model: type[Model], source: str, target: str) -> None:
    """Insert with raw SQL, because bulk_create would overwrite auto_now fields."""
    database, fields = connections[target], model._meta.local_concrete_fields
    table, *columns = map(
        database.ops.quote_name, [model._meta.db_table, *(str(field.column) for field in fields)]
    )
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(fields))})"
    queryset = model._base_manager.using(source).order_by("pk")
    rows = (
        [field.get_db_prep_save(value, database) for field, value in zip(fields, row, strict=True)]
        for row in queryset.values_list(*(field.attname for field in fields)).iterator(BATCH_SIZE)
    )
    with database.cursor() as cursor:
        for batch in batched(rows, BATCH_SIZE, strict=False):
            cursor.executemany(sql, batch)


def add_checksum(path: Path) -> None:
    with path.open("r+b") as file:
        file.seek(APPLICATION_ID.start)
        file.write(CITESTUDY_ID)
        checksum = _compute_checksum(file)
        file.seek(USER_VERSION.start)
        file.write(checksum)
        file.flush()
        os.fsync(file.fileno())


def _is_intact(path: Path) -> bool:
    """Verify the checksum or, for a backup of version 0.1, which has none, the length."""
    with path.open("rb") as file:
        header = file.read(100)
        if not header.startswith(b"SQLite") or header[WRITE_VERSION] == WAL_VERSION:
            return True  # Not a database, or a live site's file: SQLite checks those.
        if header[APPLICATION_ID] == CITESTUDY_ID:
            return header[USER_VERSION] == _compute_checksum(file)
    length = int.from_bytes(header[PAGE_SIZE]) * int.from_bytes(header[PAGE_COUNT])
    return path.stat().st_size >= length


def _compute_checksum(file: BinaryIO) -> bytes:
    """Return the CRC-32 of `file` without the USER_VERSION field, which stores it."""
    file.seek(0)
    checksum = zlib.crc32(file.read(USER_VERSION.start))
    file.seek(USER_VERSION.stop)
    while block := file.read(2**20):
        checksum = zlib.crc32(block, checksum)
    return checksum.to_bytes(4)
