from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.management.base import ProductCommand
from studysite.db.backups import create_backup, describe_contents


class Command(ProductCommand):
    help = "Write a consistent copy of the site to a file, even while people rate."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", metavar="FILE", type=Path, help="the file to write; it must not exist"
        )

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        create_backup(file, self.report_progress)
        self.write_message(
            f"Wrote {file}. {describe_contents()} It holds participants' data: keep it private."
        )
