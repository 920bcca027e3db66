"""Automatic database maintenance: migrating on start-up, and checkpoints."""

import sys
import time
from functools import cache
from typing import Any

from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from recommender.errors import InputError
from recommender.locks import acquire_site_lock

INITIAL_MIGRATION = ("survey", "0001_initial")
"""A database without this migration holds no site yet."""

# Ignores tools such as psql, which set application_name, and commands that wait for the upgrade.
OTHER_SESSIONS_SQL = """SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND application_name = ''
    AND backend_type = 'client backend' AND wait_event IS DISTINCT FROM 'advisory'"""


@cache
def get_known_migrations() -> set[tuple[str, str]]:
    """Return the running code's migrations. Cached, because an upgrade may replace the files."""
    migrations = MigrationLoader(None).disk_migrations
    return {*migrations, *(key for migration in migrations.values() for key in migration.replaces)}


def get_applied_migrations(alias: str = DEFAULT_DB_ALIAS) -> set[tuple[str, str]]:
    return set(MigrationRecorder(connections[alias]).applied_migrations())


def prepare_tables(upgrade: bool = True) -> None:
    """Create a new site's tables and, with `upgrade`, migrate an existing site's."""
    with acquire_site_lock("migrate"):
        applied = get_applied_migrations()
        if unknown := applied - get_known_migrations():
            raise InputError(
                f"A newer citestudy has changed this site's tables ({'.'.join(max(unknown))}). "
                "Install that version, or restore an earlier backup into a new site."
            )
        if applied != get_known_migrations() and (upgrade or INITIAL_MIGRATION not in applied):
            call_command("migrate", interactive=False, verbosity=0)


def require_exclusive_access(plan: Any, using: str, **kwargs: Any) -> None:
    """Raise InputError if an existing site would be migrated while other connections are open."""
    if not plan or using != DEFAULT_DB_ALIAS or INITIAL_MIGRATION not in get_applied_migrations():
        return
    deadline = time.monotonic() + 3  # A server that was just stopped may still be exiting.
    while _has_other_connections():
        if time.monotonic() > deadline:
            raise InputError(
                "The site's tables need an upgrade, but something else has its database open. "
                "Stop every `serve` and `worker`, then run this again. `backup` works meanwhile."
            )
        time.sleep(0.2)
    print("Upgrading the site's tables.", file=sys.stderr)


def truncate_write_ahead_log() -> None:
    if connection.vendor == "sqlite":
        connection.truncate_log()  # type: ignore[attr-defined]


def _has_other_connections() -> bool:
    if connection.vendor == "sqlite":
        return connection.has_other_connections()  # type: ignore[attr-defined]
    with connection.cursor() as cursor:
        cursor.execute(OTHER_SESSIONS_SQL)
        return bool(cursor.fetchone())
