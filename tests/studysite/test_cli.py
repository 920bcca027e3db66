import os
import signal
import subprocess
from pathlib import Path

import pytest
from django.core.management import get_commands

from studysite.cli import ADMIN_COMMANDS, PRODUCT_COMMANDS
from tests.postgres import find_free_port
from tests.sites import wait_until

PACKAGES = ("studysite", "recommender", "survey")
PRINT_KEY = "from django.conf import settings; print(settings.SECRET_KEY, Study.objects.count())"


@pytest.mark.any_database
def test_help_puts_the_products_commands_first_and_touches_no_database(new_site):
    site = new_site()
    text = site.run("--help").stdout
    listed = [line.split()[0] for line in text.splitlines() if line.startswith("  ")]
    own_commands = {name for name, app in get_commands().items() if app.startswith(PACKAGES)}
    assert listed == [*PRODUCT_COMMANDS, *ADMIN_COMMANDS]
    assert set(PRODUCT_COMMANDS) == own_commands
    assert set(ADMIN_COMMANDS) <= get_commands().keys()
    assert "startapp" not in text
    assert "--bind" in site.run("serve", "--help").stdout
    assert not list(site.home.glob("*.sqlite3"))


@pytest.mark.any_database
def test_help_and_pages_load_no_heavy_library(site):
    loaded = site.run_python(
        "import sys; from django.urls import reverse; from studysite.cli import CommandLineUtility;"
        "CommandLineUtility(['citestudy']).main_help_text(); reverse('admin:index');"
        "print({'numpy', 'pandas', 'scipy', 'matplotlib'} & sys.modules.keys())"
    )
    assert loaded == "set()"


def test_first_commands_that_start_at_once_share_one_persistent_private_key(new_site):
    site = new_site()
    first = [site.start("shell", "--verbosity=0", "--command", PRINT_KEY) for _ in range(3)]
    assert [process.wait(120) for process in first] == [0, 0, 0], site.log
    assert site.log.splitlines() == [site.run_python(PRINT_KEY)] * 3
    private = [site.home, site.home / "secret_key", *site.home.glob("*.sqlite3")]
    assert {path.stat().st_mode & 0o077 for path in private} == {0}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CITESTUDY_URL", "study.example.org"),
        ("CITESTUDY_HOME", __file__),
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/site"),
        ("EMAIL_URL", "smtp://user:hunter2/3@127.0.0.1"),
        ("EMAIL_FROM", "the lab"),
        ("WEB_CONCURRENCY", "many"),
        ("CITESTUDY_LANGUAGE", "German"),
    ],
)
@pytest.mark.any_database
def test_a_bad_setting_prints_one_message_that_names_it(new_site, name, value):
    result = new_site(**{"DATABASE_URL": "", name: value}).run("serve", check=False)
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message.startswith(f"Error: {name} must")
    assert "hunter2" not in message


@pytest.mark.any_database
def test_an_unreachable_database_prints_one_message(new_site):
    site = new_site(DATABASE_URL=f"postgres://user:hunter2@127.0.0.1:{find_free_port()}/site")
    [message] = site.run("backup", "copy", check=False).stderr.splitlines()
    assert message.startswith("Error: The database cannot be used")
    assert "hunter2" not in message


@pytest.mark.any_database
def test_a_damaged_database_prints_one_message(new_site):
    site = new_site(DATABASE_URL="")
    site.home.mkdir()
    (site.home / "citestudy.sqlite3").write_text("no database " * 100)
    result = site.run("backup", "copy", check=False)
    assert result.stderr == "Error: The database cannot be used: file is not a database\n"


@pytest.mark.parametrize(
    "command", [["--help"], ["export_corpus", "corpus"]], ids=["short", "long"]
)
@pytest.mark.any_database
def test_a_closed_pipe_ends_quietly_and_a_full_disk_with_one_message(site, participants, command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        result = site.run(*command, stdout=closed, check=False)
    assert result.returncode == 141
    assert result.stderr == ""
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            result = site.run(*command, stdout=full, check=False)
        assert result.returncode == 1
        assert result.stderr == "Error: No space left on device\n"


@pytest.mark.any_database
def test_ctrl_c_prints_no_traceback(site):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A run in the background ignores it.
    code = "import time; print('ready', flush=True); time.sleep(60)"
    process = site.start("shell", "--verbosity=0", "--command", code)
    wait_until(lambda: site.log)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert site.log.split() == ["ready", "Interrupted."]


@pytest.mark.any_database
def test_a_bug_keeps_its_traceback(site):
    assert (
        "Traceback" in site.run("shell", "-c", "1/0", check=False, stdin=subprocess.DEVNULL).stderr
    )
