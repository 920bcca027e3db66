import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User

from recommender.errors import InputError
from recommender.management.base import ProductCommand
from studysite.server import caddy, master


class Command(ProductCommand):
    help = "Serve the site, with workers for its background jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        master.add_bind_option(parser)
        parser.add_argument(
            "--domain",
            metavar="NAME",
            help="serve https://NAME through Caddy, which obtains the certificate",
        )

    def handle(self, *args: Any, bind: str, domain: str | None, **options: Any) -> None:
        if domain is not None:
            _apply_domain(domain, bind)
        listener, children = master.open_listener(bind), []
        if domain is not None:
            upstream = master.format_local_address(listener.getsockname()[0], listener)
            children.append(caddy.start_caddy(settings.SITE_URL, upstream))
        self.write_message(f"Serving {settings.SITE_URL}/admin/ until Ctrl-C.")
        if not User.objects.exists():
            self.write_message("Nobody can log in yet: create an account with `createsuperuser`.")
        master.run_server(listener, children)


def _apply_domain(domain: str, bind: str) -> None:
    """Execute the command again with CITESTUDY_URL set, from which the HTTPS settings follow."""
    origin = caddy.parse_domain(domain)
    if not settings.CONFIGURED_URL:
        command = [*master.CITESTUDY_COMMAND, "serve", f"--bind={bind}", f"--domain={domain}"]
        os.execve(command[0], command, master.build_child_environment() | {"CITESTUDY_URL": origin})
    if origin != settings.CONFIGURED_URL:
        raise InputError(
            f"--domain is {domain}, but CITESTUDY_URL is {settings.CONFIGURED_URL}. Unset it."
        )
