from argparse import ArgumentParser
from typing import Any

from recommender.management.base import ProductCommand
from survey.models import Study
from survey.models.history import COMMAND_LINE
from survey.studies.lifecycle import close_study


class Command(ProductCommand):
    help = "Stop accepting answers in a study."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, **options: Any) -> None:
        study = Study.objects.get_by_name(options["name"])
        active_count = close_study(study, COMMAND_LINE)
        self.write_message(f'Closed "{study}".')
        if active_count:
            self.write_message(f"Still answering: {active_count}. Their answers so far are kept.")
