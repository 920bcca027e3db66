from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.urls import reverse

from recommender.management.base import ProductCommand
from studysite.server.master import add_bind_option, open_listener, run_server

WELCOME = """
The demo is ready. Its articles are synthetic and its first seven subjects are simulated.

  Take the study:   {link}
  See the results:  {results}
  User name:        {username}
  Password:         {password}

Ctrl-C stops it. The next run keeps the data and prints a new password."""


class Command(ProductCommand):
    help = "Set up and serve a small study on synthetic data."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_bind_option(parser)

    def handle(self, *args: Any, bind: str, **options: Any) -> None:
        from studysite.demo.seeding import SIMULATED_COUNT, reset_password, set_up_demo

        with open_listener(bind) as listener:
            study, admin = set_up_demo()
            visitor = study.subjects.filter(number=SIMULATED_COUNT + 1).first()
            self.stdout.write(
                WELCOME.format(
                    link=visitor.link if visitor else "(the visitor has withdrawn)",
                    results=settings.SITE_URL
                    + reverse("admin:survey_study_results", args=[study.pk]),
                    username=admin.username,
                    password=reset_password(admin),
                )
            )
            self.stdout.flush()
            run_server(listener)
