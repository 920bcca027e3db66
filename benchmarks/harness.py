"""Shared by all benchmarks: inputs, the peers' environments, temporary sites, timers and tables."""

import csv
import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from tests.sites import Site

BENCHMARKS_DIRECTORY = Path(__file__).resolve().parent
CACHE_DIRECTORY = user_cache_path("citestudy-bench", ensure_exists=True)
EXTERNAL_REFERENCE_COUNT = 45
SIMULATE_ANSWERS = """
from django.db.models import F
from django.db.models.functions import Now
Study.objects.update(sealed=False)
Judgment.objects.update(relevance=F("article") % 3, novelty=F("pk") % 3, seconds=30)
Subject.objects.update(consented_at=Now(), active_at=Now(), finished_at=Now())
print(Subject.objects.earliest("pk").user)
"""
"""Shell code, also for the previous release, that finishes all subjects and prints one's user."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


@dataclass
class Harness:
    directory: Path
    options: Namespace
    sites: list[Site] = field(default_factory=list)

    def create_site(self, **variables: str) -> Site:
        """Return an empty site that ignores this shell's database, URL and mail server."""
        site = Site(self.directory / f"site-{len(self.sites)}", **variables)
        for name in {"DATABASE_URL", "CITESTUDY_URL", "EMAIL_URL"} - variables.keys():
            site.env.pop(name, None)
        self.sites.append(site)
        return site

    def stop_sites(self) -> None:
        for site in self.sites:
            site.kill()

    def install_peer(self, *requirements: str, python: str = "") -> Path:
        """Return the bin directory of a cached virtual environment with `requirements`."""
        directory = CACHE_DIRECTORY / requirements[0].replace("==", "-").rpartition("@")[2]
        if not (directory / "installed").exists():
            log_progress(f"Installing {' '.join(requirements)} in {directory}")
            create = [python or self.options.peer_python, "-m", "venv", "--clear", directory]
            subprocess.run(create, check=True)
            install = [directory / "bin" / "pip", "install", "-qq", *requirements]
            subprocess.run(install, check=True, stdout=sys.stderr)
            (directory / "installed").touch()
        return directory / "bin"


def get_synthetic_posts(scale: float) -> Path:
    return _generate_input(f"scale-{scale:g}.csv", "make_posts.py", f"--scale={scale}")


def get_synthetic_works(count: int) -> Path:
    return _generate_input(
        f"works-{count}-{EXTERNAL_REFERENCE_COUNT}.csv",
        "make_works.py",
        f"--works={count}",
        f"--outside-references={EXTERNAL_REFERENCE_COUNT}",
    )


def _generate_input(filename: str, script: str, *options: str) -> Path:
    if not (path := CACHE_DIRECTORY / filename).exists():
        log_progress(f"Writing {path}")
        temporary_path = path.with_suffix(".partial")
        command = [sys.executable, BENCHMARKS_DIRECTORY / script, temporary_path, *options]
        subprocess.run(command, check=True)
        temporary_path.rename(path)
    return path


def open_study(site: Site, name: str, *options: str) -> list[str]:
    """Create a study on the corpus "corpus", and return the URL path of each of its links."""
    output = site.run("create_study", name, "--corpus=corpus", *options, timeout=None).stdout
    return [urlsplit(row["link"]).path for row in csv.DictReader(output.splitlines())]


def call_in_site(site: Site, function: str, *arguments: object) -> list[str]:
    """Call a function of `shell_helpers` in the site's shell, and return the lines it prints."""
    code = f"from benchmarks import shell_helpers; shell_helpers.{function}(*{arguments!r})"
    return site.run_python(code).splitlines()


def run_peer_script(python: Path | str, script: str, *arguments: object) -> list[float]:
    """Return the numbers that a script in peers/ prints."""
    command = [python, BENCHMARKS_DIRECTORY / "peers" / script, *map(str, arguments)]
    return list(map(float, subprocess.check_output(command, text=True).split()))


def time_command(site: Site, *arguments: object) -> Cost:
    """Return the cost of a whole command, from start-up to exit, with its output sent to a file."""
    started = time.perf_counter()
    megabytes = wait_for_peak_memory(site, site.start(*arguments))
    cost = Cost(time.perf_counter() - started, megabytes)
    log_progress(f"{' '.join(map(str, arguments)):.70}: {cost}")
    return cost


def time_call(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def wait_for_peak_memory(site: Site, process: subprocess.Popen[bytes]) -> float:
    """Wait for `process`, and return the peak megabytes of it or of its largest child."""
    _, status, usage = os.wait4(process.pid, 0)
    site.processes.remove(process)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{process.args!r} failed:\n{site.log[-2000:]}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def format_seconds(*durations: float) -> list[str]:
    return [f"{duration:.2f} s" for duration in durations]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def log_progress(message: str) -> None:
    print(f"… {message}", file=sys.stderr)
