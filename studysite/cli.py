"""The entry point behind both `manage.py` and `citestudy`."""

import io
import os
import signal
import sys

from django.conf import settings
from django.core.management import BaseCommand, ManagementUtility

from recommender.faults import describe_error
from studysite.db.upgrade import prepare_tables

# The product's commands, in the order in which a study needs them.
PRODUCT_COMMANDS = [
    *("demo", "serve", "import_corpus", "export_corpus", "sample_corpus"),
    *(
        "recommend",
        "evaluate",
        "create_study",
        "close_study",
        "list_authors",
        "invite_authors",
        "export_results",
        "analyze",
    ),
    *("import_emails", "backup", "restore", "worker"),
]
ADMIN_COMMANDS = {
    "createsuperuser": "Make an account that sees every study and manages the other accounts",
    "changepassword": "Set an account's password",
    "axes_reset_username": "Unlock an account after wrong passwords",
    "sendtestemail": "Try the mail settings",
    "check": "With --deploy, check the settings for the internet",
}
COMMANDS_WITHOUT_TABLES = {
    *("analyze", "check", "compilemessages", "dbshell", "diffsettings", "makemessages"),
    *("makemigrations", "migrate", "sendtestemail", "showmigrations", "sqlmigrate"),
}

HELP = """usage: {program} COMMAND [options]

Blinded user studies of article recommenders.

{product}

Administration:

{admin}

{program} COMMAND --help shows the options. Django's other commands work too.
This site's home is {home}"""


class CommandLineUtility(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        command = super().fetch_command(subcommand)
        asks_for_help = self.argv[1] == "help" or {"-h", "--help"} & set(self.argv)
        if not asks_for_help and subcommand not in COMMANDS_WITHOUT_TABLES:
            prepare_tables(upgrade=subcommand != "backup")
        return command

    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only:
            return super().main_help_text(commands_only)
        return HELP.format(
            program=self.prog_name,
            product=_format_commands({name: self._get_summary(name) for name in PRODUCT_COMMANDS}),
            admin=_format_commands(ADMIN_COMMANDS),
            home=settings.HOME,
        )

    def _get_summary(self, name: str) -> str:
        return super().fetch_command(name).help.partition(". ")[0].rstrip(".")


def _format_commands(commands: dict[str, str]) -> str:
    return "\n".join(f"  {name:<21}{summary}" for name, summary in commands.items())


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "studysite.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A table is the same file in every locale.
    try:
        settings.INSTALLED_APPS  # noqa: B018  (Django would suppress ImproperlyConfigured.)
        CommandLineUtility(sys.argv).execute()
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # As in `citestudy recommend … | head`: the reader has exited.
        _discard_output()
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        message = describe_error(error)
        if message is None or "--traceback" in sys.argv:
            raise
        _discard_output()
        sys.exit(f"Error: {message}")


def _discard_output() -> None:
    """Redirect stdout to /dev/null, so that the flush at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
