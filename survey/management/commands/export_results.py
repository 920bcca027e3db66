from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.errors import InputError
from recommender.management.base import ProductCommand
from survey.models import Study
from survey.models.history import COMMAND_LINE
from survey.results.looks import record_look_unless_refused


class Command(ProductCommand):
    help = "Write a study's results for the team, with the part to publish in public/."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("study", nargs="?", help="its name; optional if there is only one")
        parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR")

    def handle(self, *args: Any, **options: Any) -> None:
        from survey.results.directory import write_directory
        from survey.results.export import render_export, summarize_export
        from survey.results.queries import load_results

        study = (
            Study.objects.get_by_name(options["study"]) if options["study"] else _get_only_study()
        )
        if study.is_draft:
            raise InputError(f'"{study}" is a draft, so it has no results.')
        directory = options["out"]
        with record_look_unless_refused(study, COMMAND_LINE):
            results = load_results(study)
            write_directory(directory, render_export(results, self.report_progress))
        if study.hides_results:
            self.write_message(
                f'"{study}" is open and its results are sealed. '
                "This early look is recorded in its history and in every export."
            )
        self.write_message(summarize_export(results, directory))


def _get_only_study() -> Study:
    studies = list(Study.objects.order_by("name"))
    if not studies:
        raise InputError("There is no study yet. Make one with create_study, or in the admin.")
    if len(studies) > 1:
        raise InputError(f"Name the study: {', '.join(map(str, studies))}.")
    return studies[0]
