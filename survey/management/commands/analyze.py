from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.engine import MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.management.base import ProductCommand


class Command(ProductCommand):
    help = "Make the tables, figures and report from a judgments.csv or metrics.csv alone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "judgments",
            type=Path,
            metavar="FILE",
            help="the table, or an export's zip or directory",
        )
        parser.add_argument("--out", type=Path, required=True, metavar="DIR")
        parser.add_argument(
            "--focal-method",
            default="",
            metavar="M",
            help="plan only the comparisons of this method",
        )
        parser.add_argument(
            "--margin",
            type=float,
            metavar="X",
            help="test the focal method for equivalence within X",
        )
        parser.add_argument(
            "--list-length",
            type=int,
            choices=range(MIN_LIST_LENGTH, MAX_LIST_LENGTH + 1),
            metavar="K",
            help="the length of a full list, for a file that does not give it",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from survey.analysis.readers import DesignOverrides
        from survey.results.directory import write_directory
        from survey.results.export import render_export, summarize_export
        from survey.results.results import StudyResults

        source, directory = options["judgments"], options["out"]
        overrides = DesignOverrides(
            options["list_length"], options["focal_method"], options["margin"]
        )
        results = StudyResults.from_path(source, overrides)
        write_directory(directory, render_export(results, self.report_progress), source)
        self.write_message(summarize_export(results, directory))
