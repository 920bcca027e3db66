"""The listening socket and gunicorn's master process, which also supervises the child programs."""

import gc
import os
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import Error, connection
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from recommender.errors import InputError
from studysite.db.backups import build_search_indexes
from studysite.db.upgrade import truncate_write_ahead_log
from studysite.environment import get_variable
from studysite.models import SharedKey
from studysite.server.asgi import ThreadedDjangoApplication
from studysite.server.worker import KEEP_ALIVE_SECONDS, WebWorker

CHECKPOINT_INTERVAL_SECONDS = 10
CITESTUDY_COMMAND = [sys.executable, "-P", "-m", "studysite"]


class ChildProcess:
    """A program that runs beside the web processes, and is restarted when it exits."""

    def __init__(self, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self.start, self.process = start, start()

    def restart_if_exited(self) -> None:
        if self.process.poll() is not None:
            self.process = self.start()


def add_bind_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bind",
        default="127.0.0.1:8000",
        metavar="HOST:PORT",
        help="where to listen (default: %(default)s)",
    )


def open_listener(bind: str) -> socket.socket:
    """Listen on `bind`. Without CITESTUDY_URL, also make it the address that links use."""
    host, port = _parse_bind(bind)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on {bind}: {cause}. Try another --bind.") from error
    if not settings.CONFIGURED_URL:
        address = format_local_address(host, listener)
        settings.ALLOWED_HOSTS.append(address.rpartition(":")[0])
        settings.SITE_URL, settings.PUBLIC_URL = f"http://{address}", ""
    return listener


def format_local_address(host: str, listener: socket.socket) -> str:
    """Return the HOST:PORT at which this machine reaches `listener`, which is bound to `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    port = listener.getsockname()[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _parse_bind(bind: str) -> tuple[str, int]:
    try:
        address = urlsplit(f"//:{bind}" if bind.isdecimal() else f"//{bind}")
        if address.port is None:
            raise ValueError(bind)
    except ValueError:
        raise InputError(f"--bind must be like 127.0.0.1:8000, not {bind}") from None
    return address.hostname or "127.0.0.1", address.port


def build_child_environment() -> dict[str, str]:
    """Return the environment in which CITESTUDY_COMMAND imports the same code as this process."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def run_server(listener: socket.socket, children: Sequence[ChildProcess] = ()) -> None:
    """Serve, and keep `children` and the job workers running, until a signal ends the process."""
    with suppress(OSError):  # A full disk must not prevent serving.
        (settings.HOME / "address").write_text(settings.SITE_URL)
    if connection.vendor == "postgresql" and not get_variable("SECRET_KEY"):
        # A session that one server signed must be valid on all of them.
        key, _ = SharedKey.objects.get_or_create(pk=1, defaults={"value": settings.SECRET_KEY})
        settings.SECRET_KEY = key.value
    build_search_indexes()
    application = Application(listener)
    connection.close()  # A connection must not be shared across a fork.
    Master(application, [*children, ChildProcess(_start_job_supervisor)]).run()


def _start_job_supervisor() -> subprocess.Popen[bytes]:
    command = [*CITESTUDY_COMMAND, "worker", f"--parent={os.getpid()}"]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=build_child_environment())


class Application(BaseApplication):
    def __init__(self, listener: socket.socket) -> None:
        self.bind = f"fd://{listener.detach()}"
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self.bind,
            "workers": settings.WEB_PROCESSES,
            "worker_class": WebWorker,
            "asgi_loop": "uvloop",
            "asgi_lifespan": "off",
            "preload_app": True,
            "keepalive": KEEP_ALIVE_SECONDS,
            "timeout": 120,
            "graceful_timeout": 15,
            "control_socket_disable": True,
            "loglevel": "warning",
            "logger_class": PropagatingLogger,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> ThreadedDjangoApplication:
        get_resolver().reverse_dict  # noqa: B018  (Imports every view once, before the fork.)
        application = ThreadedDjangoApplication()
        gc.freeze()  # These objects are permanent, so collections need not traverse them.
        return application


class PropagatingLogger(Logger):
    """Passes gunicorn's records to the root handler, which redacts them."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class Master(Arbiter):
    def __init__(self, application: Application, children: list[ChildProcess]) -> None:
        super().__init__(application)
        self.children = children
        self.last_checkpoint_at = 0.0

    def manage_workers(self) -> None:
        """Restart exited processes, and checkpoint. gunicorn calls this about once a second."""
        super().manage_workers()
        for child in self.children:
            child.restart_if_exited()
        if time.monotonic() - self.last_checkpoint_at > CHECKPOINT_INTERVAL_SECONDS:
            with suppress(Error, OSError):
                truncate_write_ahead_log()
            connection.close()  # A connection must not be shared across a fork.
            self.last_checkpoint_at = time.monotonic()

    def halt(self, *args: Any, **kwargs: Any) -> None:
        for child in self.children:
            child.process.terminate()
        try:
            super().halt(*args, **kwargs)
        finally:
            for child in self.children:
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(5)  # The job supervisor requeues the running jobs.
