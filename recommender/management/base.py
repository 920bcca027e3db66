"""The base class of the product's management commands."""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from recommender.errors import InputError
from recommender.formats.io.csv_writer import Rows, write_csv


class Error(CommandError):
    """Named so because Django prints the class name before the message."""


class ProductCommand(BaseCommand):
    """Writes tables to standard output, and messages, progress and errors to standard error."""

    requires_system_checks: list[str] = []
    _progress_bar: Any = None
    _stage = ""

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except InputError as error:
            raise Error(error) from error
        finally:
            self._close_progress_bar()

    def write_message(self, message: str) -> None:
        self._close_progress_bar()
        self.stderr.write(message, style_func=str)

    def write_table(self, header: Sequence[str], rows: Rows) -> None:
        self._close_progress_bar()
        write_csv(self.stdout, header, rows)

    def report_progress(self, stage: str, done: int, total: int) -> None:
        from tqdm import tqdm

        if self._progress_bar is None or self._stage != stage:
            self._close_progress_bar()
            self._stage = stage
            self._progress_bar = tqdm(desc=stage, total=total or None, leave=False, disable=None)
        self._progress_bar.update(done - self._progress_bar.n)

    def _close_progress_bar(self) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
            self._progress_bar = None
