from argparse import ArgumentParser
from typing import Any

from recommender.errors import InputError
from recommender.management.base import ProductCommand
from survey.models import Study
from survey.models.history import COMMAND_LINE
from survey.subjects import invitations, mail, tasks


class Command(ProductCommand):
    help = "Queue invitations to active, eligible authors, drawn with the study's seed."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="STUDY")
        parser.add_argument(
            "--count", type=int, required=True, metavar="N", help="How many more authors to invite."
        )

    def handle(self, *args: Any, name: str, count: int, **options: Any) -> None:
        if count < 1:
            raise InputError(f"--count must be at least 1, not {count}.")
        study = Study.objects.get_by_name(name)
        invitations.check_can_invite(study)
        if warning := mail.verify_public_address(study):
            self.write_message(warning)
        drawn_count = invitations.draw_invitations(study, count, self.report_progress)
        tasks.enqueue_invitations(study, COMMAND_LINE)
        if drawn_count < count:
            self.write_message(f"Only {drawn_count} eligible authors with an address were left.")
        self.write_message(
            f"Invitations queued: {drawn_count}. While the server runs, it sends up to "
            f"{study.campaign.daily_limit} a day."
        )
