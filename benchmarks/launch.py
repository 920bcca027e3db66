"""The latencies that simulated participants see in the first minute of a study."""

import csv
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from pathlib import Path
from statistics import median, quantiles

from benchmarks.client import BrowserClient
from benchmarks.harness import (
    Harness,
    call_in_site,
    format_seconds,
    get_synthetic_works,
    log_progress,
    open_study,
    print_table,
    time_call,
)
from benchmarks.works import WORK_COUNT
from tests.sites import Site

ENTRY_COUNT = 200
AUTHOR_COUNT = 20
WORKS_PER_TOPIC = 500  # As in make_works.py, which imports numpy.
DURATION_SECONDS = 60
LEAD_TIME_SECONDS = 15
"""From the server's start to the first request: about the time that sending a link takes."""


def measure_launch(harness: Harness) -> None:
    site, works = harness.create_site(), get_synthetic_works(WORK_COUNT)
    site.run("import_corpus", "corpus", works, timeout=None)
    methods = "--method=default", "--method=Hybrid"
    open_study(site, "authors", f"--authors={AUTHOR_COUNT}", *methods)
    [public_link] = open_study(site, "public", "--public=200")
    invitation_links = call_in_site(site, "print_invitation_paths", AUTHOR_COUNT)
    site.serve()
    time.sleep(LEAD_TIME_SECONDS)

    latencies = [_time_author(site, link) for link in invitation_links]
    print_table(
        f"From an invited author's consent to their first article: {WORK_COUNT:,} works, `Hybrid`",
        ["The first author", f"Median of {AUTHOR_COUNT}", "Longest"],
        [format_seconds(latencies[0], median(latencies), max(latencies))],
    )
    _measure_uploads(site, public_link, _build_libraries(works, 200), "the default methods")


def measure_embedded_uploads(harness: Harness) -> None:
    """The corpus is small: embedding it is slow, and an upload's cost is that of its own text."""
    site, works = harness.create_site(), get_synthetic_works(WORK_COUNT // 10)
    site.run("import_corpus", "corpus", works)
    [link] = open_study(site, "public", "--public=40", "--method=Text", "--method=Embedding")
    site.serve()
    time.sleep(LEAD_TIME_SECONDS)
    _measure_uploads(site, link, _build_libraries(works, 40), "`Text` and `Embedding`")


def _measure_uploads(site: Site, link: str, libraries: list[bytes], methods: str) -> None:
    with ThreadPoolExecutor(len(libraries)) as executor:
        futures = []
        for library in libraries:
            futures.append(executor.submit(_time_newcomer, site, link, library))
            time.sleep(DURATION_SECONDS / len(libraries))
    for error in filter(None, (future.exception() for future in futures)):
        log_progress(repr(error))
    results = [future.result() for future in futures if not future.exception()]
    uploads, other_pages = zip(*results, strict=True)
    percentiles = quantiles(uploads, n=100)
    print_table(
        f"{len(libraries)} newcomers in {DURATION_SECONDS} s, each with {ENTRY_COUNT} entries: "
        f"{methods}",
        ["Got a pool", "Upload to first article, median", "p95", "Longest other page"],
        [[len(results), *format_seconds(percentiles[49], percentiles[94], max(other_pages))]],
    )


def _time_author(site: Site, link: str) -> float:
    client = BrowserClient(site)
    client.request(link)
    latency = time_call(client.submit_form)
    assert client.is_rating, client.path
    return latency


def _time_newcomer(site: Site, link: str, library: bytes) -> tuple[float, float]:
    """Return the latency of the first article, and the longest latency of any other page."""
    client = BrowserClient(site)
    other_pages = [time_call(client.request, link), time_call(client.submit_form)]
    upload = time_call(client.upload_library, library)
    assert client.is_rating, client.path
    for _ in range(5):
        time.sleep(2)
        other_pages.append(time_call(client.submit_form))
    return upload, max(other_pages)


def _build_libraries(works_path: Path, count: int) -> list[bytes]:
    """Return BibTeX libraries with abstracts, of one topic each. Every second entry has no DOI."""
    with works_path.open(encoding="utf-8") as file:
        works = list(csv.DictReader(file))

    def format_entry(index: int, work: dict[str, str]) -> str:
        fields = {name: work[name] for name in ("title", "year", "abstract", "keywords")}
        fields["author"] = work["authors"].replace(";", " and ")
        fields["doi"] = work["doi"] if index % 2 else ""
        body = ",\n".join(f"  {name} = {{{value}}}" for name, value in fields.items())
        return f"@article{{key{index},\n{body}\n}}\n"

    topic_count = len(works) // WORKS_PER_TOPIC
    libraries = (works[number % topic_count :: topic_count] for number in range(count))
    return [
        "".join(starmap(format_entry, enumerate(library[:ENTRY_COUNT]))).encode()
        for library in libraries
    ]
