"""Search among 1.9 million articles, as a participant and as a researcher, on both databases."""

from statistics import median
from urllib.parse import urlencode

from benchmarks.client import BrowserClient
from benchmarks.harness import (
    Harness,
    call_in_site,
    get_synthetic_posts,
    open_study,
    print_table,
    time_call,
)
from tests.postgres import Postgres
from tests.sites import Site

QUERY_LABELS = "A rare word", "The commonest word", "The start of that word", "The two commonest"


def measure_search(harness: Harness) -> None:
    _measure_database("SQLite", harness.create_site())
    postgres = Postgres()
    try:
        _measure_database("PostgreSQL", harness.create_site(DATABASE_URL=postgres.get_url()))
    finally:
        harness.stop_sites()
        postgres.remove()


def _measure_database(database: str, site: Site) -> None:
    site.run("import_corpus", "corpus", get_synthetic_posts(10), timeout=None)
    [link] = open_study(site, "study", "--public=1")
    [cookie] = call_in_site(site, "print_superuser_cookie")
    queries = call_in_site(site, "print_queries")
    site.serve()
    client = BrowserClient(site, cookie)
    client.request(link)
    client.submit_form()
    paths = f"{client.path}pick/", "/admin/recommender/article/"

    def time_query(path: str, query: str) -> str:
        url = f"{path}?{urlencode({'q': query})}"
        first, *others = (time_call(client.request, url) for _ in range(6))
        return f"{first * 1000:.0f} / {median(others) * 1000:.0f}"

    print_table(
        f"Search at scale 10 on {database}: ms the first time / median of 5 more",
        ["", "The pick page", "The admin"],
        (
            [label, *(time_query(path, query) for path in paths)]
            for label, query in zip(QUERY_LABELS, queries, strict=True)
        ),
    )
    site.kill()
