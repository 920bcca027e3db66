"""Django's SQLite backend, with a queue for the one writer.

SQLite's busy handler polls with increasing delays, so an import that writes batch after batch can
starve an answer. Here a writer holds a file lock while it waits for SQLite's write lock, so the
connection that has just written must queue behind it.

Checkpoints take that file lock too. Before SQLite 3.51.3, one that starts while another connection
writes can corrupt the file (https://sqlite.org/wal.html#walresetbug).
"""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base

from recommender.locks import acquire_file_lock

WRITE_STATEMENTS = ("BEGIN", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP")
MAX_LOG_BYTES = 4 * 2**20


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._queue_write)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        file = Path(conn_params["database"])
        with suppress(FileExistsError):  # Private, even in a world-readable directory.
            file.touch(mode=0o600, exist_ok=False)
        self._log_path, self._lock_directory = Path(f"{file}-wal"), file.parent / "locks"
        database = super().get_new_connection(conn_params)
        database.execute("PRAGMA wal_autocheckpoint=0")
        database.execute(f"PRAGMA journal_size_limit={MAX_LOG_BYTES}")
        return database

    def truncate_log(self) -> None:
        """Checkpoint and truncate the log, which holds deleted data until then.

        The timeout is short, so that a long read does not block writers through this checkpoint.
        """
        self.ensure_connection()
        if self._log_path.stat().st_size:
            with self._acquire_writer_lock():
                self._run_checkpoint("TRUNCATE", timeout=0.2)

    def has_other_connections(self) -> bool:
        """Try an exclusive lock: in WAL mode, even an idle connection holds a shared one."""
        self.close()
        with closing(sqlite3.connect(self.settings_dict["NAME"], timeout=0)) as database:
            try:
                database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            except sqlite3.OperationalError:
                return True
        return False

    def _queue_write(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if self.connection.in_transaction or not sql.startswith(WRITE_STATEMENTS):
            return execute(sql, *args)
        with self._acquire_writer_lock():
            if self._log_path.exists() and self._log_path.stat().st_size > MAX_LOG_BYTES:
                self._run_checkpoint("PASSIVE", timeout=5)
            return execute(sql, *args)

    def _acquire_writer_lock(self) -> AbstractContextManager[bool]:
        return acquire_file_lock(self._lock_directory / "writer")

    def _run_checkpoint(self, mode: str, timeout: float) -> None:
        """The empty transaction waits for the current writer. The caller holds the writer lock."""
        script = f"PRAGMA fullfsync=ON; BEGIN IMMEDIATE; COMMIT; PRAGMA wal_checkpoint({mode})"
        name = self.settings_dict["NAME"]
        with suppress(sqlite3.Error), closing(sqlite3.connect(name, timeout=timeout)) as database:
            database.executescript(script)
