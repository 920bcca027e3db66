from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.management.base import ProductCommand
from studysite.db.backups import describe_contents, restore_backup


class Command(ProductCommand):
    help = "Fill an empty site, on SQLite or PostgreSQL, from a backup."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="a file that `backup` wrote")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        restore_backup(file, self.report_progress)
        self.write_message(f"Restored {file}. {describe_contents()}")
