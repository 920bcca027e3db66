"""A site that runs real commands and servers as subprocesses, with its own CITESTUDY_HOME."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.postgres import find_free_port

MANAGE_PY = Path(__file__).resolve().parent.parent / "manage.py"


def wait_until(condition, timeout=60):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was false for {timeout} s"
        time.sleep(0.05)
    return result


class Site:
    def __init__(self, directory, **variables):
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.home = directory / "home"
        self.env = (
            os.environ | {"CITESTUDY_HOME": str(self.home), "WEB_CONCURRENCY": "2"} | variables
        )
        self.env["no_proxy"] = "*"
        self.env.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)  # The browser fixture sets it.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command compiles all the source.
        self.program = [sys.executable, MANAGE_PY]
        self.bind = f"127.0.0.1:{find_free_port()}"
        self.url = f"http://{self.bind}"
        self.https_url = f"https://localhost:{find_free_port()}"
        self.ca_file = str(self.home / "caddy/pki/authorities/local/root.crt")
        self.processes = []

    def load_backup(self, backup):
        """Restore `backup`. On SQLite, copy it into place, which is faster."""
        if self.env.get("DATABASE_URL"):
            self.run("restore", backup)
        else:
            self.home.mkdir(mode=0o700, exist_ok=True)
            shutil.copy(backup, self.home / "citestudy.sqlite3")

    def run(self, *arguments, check=True, **options):
        """Run a command and wait for it."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
        command = [*self.program, *map(str, arguments)]
        result = subprocess.run(command, env=self.env, cwd=self.directory, text=True, **options)
        assert result.returncode == 0 or not check, result.stderr
        return result

    def run_python(self, code):
        """Return what `code` prints in Django's shell, where the models are imported."""
        return self.run("shell", "--verbosity=0", "--command", code).stdout.strip()

    def start(self, *arguments, program=None):
        """Start a command in a process group of its own. Its output goes to `log`."""
        with (self.directory / "log").open("a") as log:
            process = subprocess.Popen(
                [*(program or self.program), *map(str, arguments)],
                env=self.env,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def serve(self, command="serve", *options):
        """Start a server, and return its process once it answers."""
        process = self.start(command, "--bind", self.bind, *options)
        wait_until(lambda: process.poll() is not None or self.is_healthy())
        assert process.poll() is None, self.log
        return process

    def serve_https(self):
        """Run `serve --domain localhost:PORT`: Caddy on loopback, with its internal CA."""
        process = self.serve("serve", "--domain", self.https_url)
        wait_until(lambda: list(self.home.glob("caddy/certificates/local/localhost/*.json")))
        self.env["SSL_CERT_FILE"] = self.ca_file
        return process

    def is_healthy(self):
        try:
            with build_opener(ProxyHandler({})).open(f"{self.url}/health", timeout=10):
                return True
        except OSError:
            return False

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def kill(self):
        """Send SIGKILL to every process group that `start` created."""
        while self.processes:
            process = self.processes.pop()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @staticmethod
    def list_live_processes(leader):
        """Return the ids of the processes in the group of one that `start` returned."""
        table = subprocess.check_output(["ps", "-Ao", "pgid=,pid=,stat="], text=True)
        rows = map(str.split, table.splitlines())
        return [
            int(pid) for group, pid, state in rows if int(group) == leader.pid and state[0] != "Z"
        ]
