"""Bulk writes in short transactions, so that participants' answers never wait long for a lock."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

from django.db import connection, transaction

WRITE_BATCH_SIZE = 2000

_next_write_time = 0.0


@contextmanager
def short_transaction() -> Iterator[None]:
    """Run a transaction. On SQLite, first sleep for half the duration of the previous one.

    SQLite has one writer, so this leaves other writers at least a third of the time.
    """
    global _next_write_time
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(max(_next_write_time - time.monotonic(), 0))
    with transaction.atomic():
        start_time = time.monotonic()
        yield
    _next_write_time = time.monotonic() + (time.monotonic() - start_time) / 2


def insert_rows(
    table: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    on_batch: Callable[[int], None],
) -> None:
    """Insert `rows` in batches, calling `on_batch` with the number inserted before each.

    This is several times as fast as `bulk_create`, which instantiates a model for each row.
    """
    target = f"{table} ({', '.join(map(connection.ops.quote_name, columns))})"
    for batch_index, batch in enumerate(batched(rows, WRITE_BATCH_SIZE, strict=False)):
        on_batch(batch_index * WRITE_BATCH_SIZE)
        with short_transaction(), connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                statement = f"COPY {target} FROM STDIN"
                with connection.wrap_database_errors, cursor.copy(statement) as copy:
                    for row in batch:
                        copy.write_row(row)
            else:
                placeholders = ", ".join(["%s"] * len(columns))
                cursor.executemany(f"INSERT INTO {target} VALUES ({placeholders})", batch)
    if connection.vendor == "postgresql":  # Otherwise the planner assumes the corpus has no rows.
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE {table}")
