import os
import shutil
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest
from django.db import connections
from hypothesis import HealthCheck, settings

from recommender.jobs.worker import run_queued_jobs
from tests.postgres import ON_POSTGRES, Postgres
from tests.sites import Site
from tests.studysite.mail_server import configure_mail, run_mail_server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# The headless shell comes first, since it is twice as fast.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
OFFLINE_BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]


def skip_missing_tool(tool, remedy):
    """Skip a test whose tool is not installed. CI installs them all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This needs {tool}: {remedy}")


def pytest_make_parametrize_id(val, argname):
    """Keep bytes out of test ids: archives contain timestamps, and workers need equal ids."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """On PostgreSQL, run only the tests for which the kind of database makes a difference."""

    def depends_on_database(item):
        if item.get_closest_marker("any_database") or "browser" in item.fixturenames:
            return False
        database_fixtures = {"db", "transactional_db", "new_site", "postgres"} & set(
            item.fixturenames
        )
        return database_fixtures or item.get_closest_marker("django_db")

    if ON_POSTGRES:
        items[:] = filter(depends_on_database, items)
    items.sort(key=lambda item: item.path.name != "test_whole_study.py")  # The longest go first.


def pytest_runtest_setup(item):
    for mark in item.iter_markers("extra"):
        pytest.importorskip(mark.args[0], reason=f"{mark.args[0]} is optional: `make test-extras`")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    executable = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not executable:
        skip_missing_tool(
            "Chromium", "`apt install chromium-headless-shell`, or name one in CHROMIUM"
        )
    expect.set_options(timeout=30_000)  # Other tests share the cores.
    # Playwright runs an event loop in this thread, under which Django keeps other connections.
    connections.close_all()
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_BROWSER_FLAGS)
        connections.close_all()


@pytest.fixture
def new_page(browser):
    """Open a page for one more visitor. Takes options such as `java_script_enabled=False`."""
    yield lambda **options: browser.new_context(**options).new_page()
    for context in browser.contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real public data, which is kept outside the repository."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"There is no real data in {directory}")
    return directory


@pytest.fixture
def new_site(tmp_path, request):
    """Make a Site, on the kind of database that this run tests. Takes environment variables."""
    postgres, numbers = ON_POSTGRES and request.getfixturevalue("postgres"), count()

    def make_site(template="template1", **variables):
        if postgres and "DATABASE_URL" not in variables:
            variables["DATABASE_URL"] = cleanup.enter_context(postgres.create_database(template))
        site = Site(tmp_path / f"site-{next(numbers)}", **variables)
        cleanup.callback(site.kill)
        return site

    with ExitStack() as cleanup:
        yield make_site


@pytest.fixture
def site(new_site, request):
    """An empty site. It has its tables already, which saves seconds."""
    if ON_POSTGRES:
        return new_site(template=request.getfixturevalue("empty_database"))
    site = new_site()
    site.load_backup(request.getfixturevalue("empty_backup"))
    return site


@pytest.fixture(scope="session")
def empty_database(postgres, tmp_path_factory):
    with postgres.create_database() as url:
        Site(tmp_path_factory.mktemp("empty"), DATABASE_URL=url).run("migrate")
        yield url.rpartition("/")[2]


@pytest.fixture(scope="session")
def empty_backup(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("empty"))
    site.run("backup", "empty.sqlite3")
    return site.directory / "empty.sqlite3"


@pytest.fixture(scope="session")
def postgres():
    """The server that sites use. It is not the test database's, so a test may crash it."""
    if not ON_POSTGRES:
        pytest.skip("This runs under `make test-postgres`")
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture
def run_jobs(db):
    """A function that runs the queued jobs in this process, without their time limits."""
    return run_queued_jobs


@pytest.fixture
def smtp(settings):
    """The list of messages received by a local SMTP server that the site is configured for."""
    settings.PUBLIC_URL = settings.SITE_URL
    with run_mail_server() as mailbox:
        configure_mail(settings, mailbox.url)
        yield mailbox
