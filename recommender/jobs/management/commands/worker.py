import os
import signal
import threading
from argparse import SUPPRESS, ArgumentParser
from typing import Any

from django.urls import get_resolver

from recommender.jobs.worker import Supervisor
from recommender.management.base import ProductCommand


class Command(ProductCommand):
    help = "Run more workers for background jobs. `serve` has its own."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--parent", type=int, help=SUPPRESS)

    def handle(self, *args: Any, parent: int | None, **options: Any) -> None:
        stop = threading.Event()
        signal.signal(signal.SIGINT, lambda *args: stop.set())
        signal.signal(signal.SIGTERM, lambda *args: stop.set())
        get_resolver().reverse_dict  # noqa: B018  (Imports the views, and so the receivers.)
        if parent is None:
            self.write_message("Waiting for jobs until Ctrl-C.")
        # Under `serve`, stop when the parent process exits, even after SIGKILL.
        Supervisor().run(lambda: not stop.is_set() and parent in (None, os.getppid()))
