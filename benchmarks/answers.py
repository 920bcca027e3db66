"""Fifty simulated participants who open their link, consent, and then click without pause."""

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path
from statistics import quantiles

from benchmarks.client import BrowserClient
from benchmarks.harness import (
    BENCHMARKS_DIRECTORY,
    SIMULATE_ANSWERS,
    Harness,
    call_in_site,
    format_seconds,
    get_synthetic_posts,
    get_synthetic_works,
    log_progress,
    open_study,
    print_table,
    time_command,
)
from tests.sites import Site, wait_until
from tests.studysite.mail_server import run_mail_server

OTREE = "otree==6.0.15"
PARTICIPANT_COUNT = 50
DURATION_SECONDS = 20
ROUND_COUNT = 3
LARGE_STUDY_SIZE = 2000
IDENTITY_OPTIONS = [
    *(f"--{name}=Synthetic" for name in ("researcher", "institution", "purpose")),
    "--contact=researcher@example.org",
]
HEADER = ["", "Answers a second", "Median", "p95", "Longest", "Errors", "Answered", "Stored"]


def measure_answer_rate(harness: Harness) -> None:
    rows = []
    # Alternate, so that background load affects both sides.
    for name, start_site in [(OTREE, _start_otree), ("citestudy", _start_citestudy)] * ROUND_COUNT:
        log_progress(f"Answers to {name}")
        rows.append(
            [
                name,
                *start_site(harness, DURATION_SECONDS).generate_load(
                    lambda: time.sleep(DURATION_SECONDS)
                ),
            ]
        )
        harness.stop_sites()
    print_table(
        f"{PARTICIPANT_COUNT} participants for {DURATION_SECONDS} s, both sides on SQLite",
        HEADER,
        rows,
    )


def measure_answers_during_import(harness: Harness) -> None:
    posts, generator, costs = get_synthetic_posts(10), _start_citestudy(harness, seconds=120), []
    row = generator.generate_load(
        lambda: costs.append(time_command(generator.site, "import_corpus", "large", posts))
    )
    title = f"{PARTICIPANT_COUNT} participants during a scale 10 import"
    print_table(title, HEADER, [[f"The import took {costs[0]}", *row]])


def measure_answers_during_admin_actions(harness: Harness) -> None:
    """One participant answers 20 times a second, while a researcher works on a large study."""
    with run_mail_server() as mailbox:
        site = harness.create_site(EMAIL_URL=mailbox.url)
        site.env["CITESTUDY_URL"] = site.url
        _measure_admin_actions(site)
        assert len(mailbox) == LARGE_STUDY_SIZE, len(mailbox)


def _measure_admin_actions(site: Site) -> None:
    site.run("import_corpus", "corpus", get_synthetic_works(10_000))
    [leaver_link, *_] = open_study(site, "large", f"--random={LARGE_STUDY_SIZE}")
    site.run_python(SIMULATE_ANSWERS)
    [cookie] = call_in_site(site, "print_superuser_cookie")
    links = open_study(site, "running", "--random=300")
    open_study(site, "invited", "--authors=1", *IDENTITY_OPTIONS)
    call_in_site(site, "prepare_invitations", "invited", LARGE_STUDY_SIZE)
    site.serve()
    researcher, leaver = BrowserClient(site, cookie), BrowserClient(site)

    def post_action(study_id: int, form_page: str, action: str, **fields: str) -> None:
        researcher.request(f"/admin/survey/study/{study_id}/{form_page}/")
        researcher.submit_form(f"/admin/survey/study/{study_id}/{action}/", **fields)
        call_in_site(site, "wait_for_jobs")

    def invite_authors() -> None:
        site.run("invite_authors", "invited", f"--count={LARGE_STUDY_SIZE}")
        call_in_site(site, "wait_for_jobs")

    actions: dict[str, Callable[[], object]] = {
        "Copy": lambda: post_action(1, "overview", "copy"),
        "The copy's check": lambda: post_action(4, "overview", "check"),
        "A withdrawal, with that copy": lambda: leaver.submit_form(f"{leaver_link}withdraw/"),
        "Close": lambda: post_action(1, "close", "close"),
        "Export": lambda: researcher.request("/admin/survey/study/1/download/"),
        "Delete": lambda: post_action(1, "delete", "delete", post="yes"),
        f"Inviting {LARGE_STUDY_SIZE:,} authors": invite_authors,
    }
    rows = []
    for label, action in actions.items():
        database = next(site.home.glob("*.sqlite3"))
        generator = LoadGenerator(
            site, links, database, "survey_judgment", participant_count=1, pause_seconds=0.05
        )
        log_progress(label)
        _, _, _, longest, error_count, *_ = generator.generate_load(
            lambda action=action: (time.sleep(1), action())
        )
        rows.append([label, longest, error_count])
    print_table(
        f"An answer's wait during work on a study of {LARGE_STUDY_SIZE:,} subjects",
        ["", "Longest", "Errors"],
        rows,
    )


class LoadGenerator:
    """Threads that keep answering. At the end of a pool, a thread takes the next link."""

    def __init__(
        self,
        site: Site,
        paths: list[str],
        database: Path,
        answers_table: str,
        participant_count: int = PARTICIPANT_COUNT,
        pause_seconds: float = 0,
    ) -> None:
        self.participant_count, self.pause_seconds = participant_count, pause_seconds
        self.site, self.paths, self.database, self.table = site, paths, database, answers_table
        self.latencies: list[float] = []
        self.errors: list[Exception] = []
        self.is_stopped = False

    def generate_load(self, concurrent_work: Callable[[], object]) -> list[object]:
        started = time.perf_counter()
        with ThreadPoolExecutor(self.participant_count) as threads:
            participants = [
                threads.submit(self._simulate_participant) for _ in range(self.participant_count)
            ]
            try:
                concurrent_work()
            finally:
                self.is_stopped = True
        rate = len(self.latencies) / (time.perf_counter() - started)
        for participant in participants:
            participant.result()  # Raises if the links ran out, which would lower the rate.
        percentiles = quantiles(self.latencies, n=100)
        latencies = format_seconds(percentiles[49], percentiles[94], max(self.latencies))
        return [
            f"{rate:.0f}",
            *latencies,
            len(self.errors),
            len(self.latencies),
            self._count_stored_answers(),
        ]

    def _simulate_participant(self) -> None:
        client = BrowserClient(self.site)
        while not self.is_stopped:
            try:
                if not client.is_rating:
                    client.request(self.paths.pop())
                    client.submit_form()
                started = time.perf_counter()
                client.submit_form()
                self.latencies.append(time.perf_counter() - started)
                time.sleep(self.pause_seconds)
            except (OSError, HTTPException) as error:
                log_progress(repr(error))
                self.errors.append(error)
                client = BrowserClient(self.site)

    def _count_stored_answers(self) -> int:
        with closing(sqlite3.connect(self.database)) as database:
            return database.execute(f"SELECT count(relevance) FROM {self.table}").fetchone()[0]


def _start_citestudy(harness: Harness, seconds: int) -> LoadGenerator:
    site = harness.create_site()
    site.run("import_corpus", "corpus", get_synthetic_posts(1))
    link_count = 30 * seconds  # Enough for about 1,000 answers a second.
    paths: list[str] = []
    while len(paths) < link_count:
        paths += open_study(site, f"study {len(paths)}", "--random=300")
    site.serve()
    return LoadGenerator(site, paths, next(site.home.glob("*.sqlite3")), "survey_judgment")


def _start_otree(harness: Harness, seconds: int) -> LoadGenerator:
    """Start oTree as its docs advise for production: `prodserver`, with OTREE_PRODUCTION."""
    bin_directory = harness.install_peer(OTREE)
    site = harness.create_site(
        OTREE_PRODUCTION="1", PATH=f"{bin_directory}{os.pathsep}{os.environ['PATH']}"
    )
    site.program = [bin_directory / "otree"]
    shutil.copytree(BENCHMARKS_DIRECTORY / "peers" / "otree", site.directory, dirs_exist_ok=True)
    (site.directory / "_static").mkdir()
    site.start("prodserver", site.bind)
    wait_until(lambda: _is_otree_serving(site))

    def post_json(path: str, **data: object) -> dict:
        page = BrowserClient(site).request(path, json.dumps(data).encode(), "application/json")
        return json.loads(page.html)

    session = post_json(
        "/api/sessions", session_config_name="rating", num_participants=10 * seconds
    )
    participants = post_json(f"/api/get_session/{session['code']}")["participants"]
    paths = [f"/InitializeParticipant/{person['code']}" for person in participants]
    return LoadGenerator(site, paths, site.directory / "db.sqlite3", "rating_player")


def _is_otree_serving(site: Site) -> bool:
    with suppress(ConnectionError):
        return bool(BrowserClient(site).request("/api/otree_version"))
    return False
