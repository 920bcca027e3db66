"""A throwaway PostgreSQL server on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgres"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_bin_directory():
    """Return the directory of the server's programs, which Debian keeps off the PATH."""
    initdb_path = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb_path:
        raise SystemExit(
            "Install PostgreSQL (`apt install postgresql`), or put initdb on the PATH."
        )
    return Path(initdb_path).resolve().parent


class Postgres:
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="citestudy-postgres-"))
        self.port = find_free_port()
        self.password = secrets.token_hex(8)
        self.user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.directory, self.user)
        (self.directory / "password").write_text(self.password)
        options = "--username=tests --pwfile=password --auth=password --no-sync"
        self._run_program("initdb", "data", "--encoding=UTF8", "--locale=C", *options.split())
        self.start()

    def get_url(self, name="postgres"):
        return f"postgres://tests:{self.password}@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def create_database(self, template="template1"):
        name = f"site_{secrets.token_hex(4)}"
        self._execute_sql(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield self.get_url(name)
        self._execute_sql(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        # Without fsync it still survives its own crash, which is all that tests do to it.
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._run_program("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run_program("pg_ctl", "stop", "-D", "data", "--mode=immediate")

    def remove(self):
        self.crash()
        shutil.rmtree(self.directory)

    def _execute_sql(self, sql):
        import psycopg

        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(sql)

    def _run_program(self, program, *arguments):
        command = [find_bin_directory() / program, *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, capture_output=True)
