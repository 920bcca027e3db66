"""Inter-process locks, which are released when their holder exits or is killed."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from django.db import Error, connection


def acquire_site_lock(name: str, *, wait: bool = True) -> AbstractContextManager[bool]:
    """Lock `name` against every process that uses this database. Yield whether it was acquired."""
    if connection.vendor == "postgresql":
        return _acquire_advisory_lock(zlib.crc32(name.encode()), wait)
    path = Path(connection.settings_dict["NAME"]).parent / "locks" / name
    return acquire_file_lock(path, wait=wait, delete=True)


@contextmanager
def acquire_file_lock(path: Path, *, wait: bool = True, delete: bool = False) -> Iterator[bool]:
    """Yield whether the lock was acquired. With `delete`, remove the file on release."""
    path.parent.mkdir(exist_ok=True)
    while True:
        with path.open("ab", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                break
            if not os.fstat(file.fileno()).st_nlink:
                continue  # The previous holder deleted this inode, so open the path again.
            try:
                yield True
            finally:
                if delete:
                    path.unlink(missing_ok=True)
            return
    yield False


@contextmanager
def _acquire_advisory_lock(key: int, wait: bool) -> Iterator[bool]:
    def call_function(function: str) -> bool:
        with connection.cursor() as cursor:
            # The keepalive releases the lock of an unreachable host in minutes, not hours.
            keepalive = "set_config('tcp_keepalives_idle', '30', false)"
            cursor.execute(f"SELECT {function}(%s), {keepalive}", [key])
            return cursor.fetchone()[0] is not False

    acquired = call_function("pg_advisory_lock" if wait else "pg_try_advisory_lock")
    try:
        yield acquired
    finally:
        if acquired:
            with suppress(Error):  # A closed connection has already released the lock.
                call_function("pg_advisory_unlock")
