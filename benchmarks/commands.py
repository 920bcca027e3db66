"""The commands and the slowest page, in the order in which a study uses them."""

import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.client import BrowserClient
from benchmarks.harness import (
    BENCHMARKS_DIRECTORY,
    SIMULATE_ANSWERS,
    Cost,
    Harness,
    call_in_site,
    format_seconds,
    get_synthetic_posts,
    print_table,
    time_call,
    time_command,
    wait_for_peak_memory,
)
from tests.sites import Site

PREVIOUS_RELEASE = "5003f71"

type Column = dict[str, object]


def measure_start_up(harness: Harness) -> None:
    site = harness.create_site()
    rows = [("`--help`", sorted(time_command(site, "--help") for _ in range(5))[2])]
    for command in "demo", "serve":
        started = time.perf_counter()
        server = site.serve(command)
        seconds = time.perf_counter() - started
        server.terminate()
        rows.append(
            (f"`{command}`, until it serves", Cost(seconds, wait_for_peak_memory(site, server)))
        )
    print_table("Start-up", ["", "Time and peak memory"], rows)


def measure_export(harness: Harness) -> None:
    """Compare with the previous release, installed from this repository, on the same study."""
    requirement = f"git+{BENCHMARKS_DIRECTORY.parent.as_uri()}@{PREVIOUS_RELEASE}"
    previous = harness.create_site()
    previous.program = [harness.install_peer(requirement, python=sys.executable) / "citestudy"]
    previous.run("import_corpus", "corpus", get_synthetic_posts(1))
    previous.run("create_study", "study", "--corpus=corpus", "--random=100")
    previous.run("backup", "backup")
    current = harness.create_site()
    current.run("restore", previous.directory / "backup")
    for site in previous, current:
        site.run_python(SIMULATE_ANSWERS)
    rounds = [
        [
            time_command(site, "export_results", f"--out=out-{n}").seconds
            for site in (previous, current)
        ]
        for n in range(3)
    ]
    previous_seconds, current_seconds = map(median, zip(*rounds, strict=True))
    print_table(
        "`export_results` for 100 subjects, median of 3 rounds",
        ["The previous release", "This one", "Ratio"],
        [
            [
                *format_seconds(previous_seconds, current_seconds),
                f"{current_seconds / previous_seconds:.2f}",
            ]
        ],
    )


def measure_study_commands(harness: Harness) -> None:
    # The subjects grow with the corpus, to 1,000 at scale 10.
    inputs = {
        f"Scale {s:g}": (get_synthetic_posts(s), max(7, round(100 * s)))
        for s in harness.options.scales
    }
    if harness.options.citeulike_a:
        inputs["citeulike-a"] = harness.options.citeulike_a, 100
    columns = [_measure_one_study(harness, *arguments) for arguments in inputs.values()]
    print_table(
        "Commands: time and peak memory",
        ["", *(f"{name}, {subjects:,} subjects" for name, (_, subjects) in inputs.items())],
        ([name, *(column[name] for column in columns)] for name in columns[0]),
    )


def _measure_one_study(harness: Harness, source: Path, subjects: int) -> Column:
    site, empty = harness.create_site(), harness.create_site()
    site.run("migrate")
    costs: Column = {}

    def record_cost(name: str, *arguments: object, on: Site = site) -> None:
        costs[name] = time_command(on, name.split("`")[1].split()[0], *arguments)

    record_cost("`import_corpus`", "corpus", source)
    record_cost("`create_study`", "study", "--corpus=corpus", f"--random={subjects}")
    user = site.run_python(SIMULATE_ANSWERS)
    record_cost("`recommend --user`", "corpus", "--user", user)
    record_cost("`evaluate`", "corpus")
    client = BrowserClient(site, call_in_site(site, "print_superuser_cookie")[0])
    site.serve()
    latencies = [time_call(client.request, "/admin/survey/study/1/results/") for _ in range(2)]
    costs["The results page, first and again"] = "{:.2f} s, {:.2f} s".format(*latencies)
    site.kill()
    record_cost("`export_results`", "study", "--out=results")
    record_cost("`backup`", "backup")
    record_cost("`restore`", site.directory / "backup", on=empty)
    return costs
