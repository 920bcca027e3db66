"""A local stand-in for OpenAlex's API, after its published spec, with a synthetic field in it.

To try the admin against it, run `python -m tests.openalex` and set OPENALEX_URL as it says.
"""

import base64
import json
import random
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

ROOT = "https://openalex.org/"
JOURNAL_FILTER = "primary_location.source.id:S1"
"""The filter of the synthetic journal, whose 240 works are by 40 authors."""
THEMES = ["graph layout", "volume rendering", "color maps", "text summaries"]
ASPECTS = ["scalable", "interactive", "uncertain", "streaming", "perceptual", "collaborative"]

SOURCES = [
    {"id": f"{ROOT}S1", "display_name": "Journal of Synthetic Visualization"},
    {"id": f"{ROOT}S2", "display_name": "Synthetic Letters"},
]
TOPICS = [
    {"id": f"{ROOT}T{number}", "display_name": theme.capitalize()}
    for number, theme in enumerate(THEMES, 1)
]
FILTERS = {
    "ids.openalex": lambda work: [work["id"]],
    "primary_location.source.id": lambda work: [
        ((work["primary_location"] or {}).get("source") or {}).get("id", "")
    ],
    "primary_topic.id": lambda work: [work["primary_topic"]["id"]],
    "topics.id": lambda work: [topic["id"] for topic in work["topics"]],
    "publication_year": lambda work: [str(work["publication_year"])],
    "has_abstract": lambda work: [str(bool(work["abstract_inverted_index"]))],
}
PARAMETERS = {
    "filter",
    "search",
    "per_page",
    "page",
    "cursor",
    "select",
    "sort",
    "corpus",
    "api_key",
}


def make_author(number):
    """Authors 1 and 2 are namesakes, and every second author has an ORCID."""
    return {
        "id": f"{ROOT}A{number}",
        "display_name": f"Synthetic Author{max(number, 2):02}",
        "orcid": f"https://orcid.org/0000-0000-0000-{number:04}" if number % 2 else None,
    }


def make_work(number, authors=(), cites=(), year=2020, source=1, **fields):
    theme, aspect = THEMES[number % len(THEMES)], ASPECTS[number % len(ASPECTS)]
    index = {}
    for position, word in enumerate(
        f"A synthetic abstract on {theme} and {aspect} {theme}".split()
    ):
        index.setdefault(word, []).append(position)
    title = f"Synthetic study {number} of {aspect} {theme}"
    return {
        "id": f"{ROOT}W{number}",
        "doi": f"https://doi.org/10.5555/w{number}",
        "title": title,
        "display_name": title,
        "publication_year": year,
        "publication_date": f"{year}-06-01",
        "primary_location": {"landing_page_url": None, "source": SOURCES[source - 1]},
        "authorships": [
            {"author": make_author(n), "raw_author_name": make_author(n)["display_name"]}
            for n in authors
        ],
        "abstract_inverted_index": index,
        "primary_topic": TOPICS[number % len(THEMES)],
        "topics": [TOPICS[number % len(THEMES)], TOPICS[(number + 1) % len(THEMES)]],
        "keywords": [{"display_name": name, "score": 0.5} for name in (theme, aspect)],
        "referenced_works": [f"{ROOT}W{cited}" for cited in cites],
        "is_retracted": False,
        "type": "article",
        "is_pulled": False,
        "is_xpac": False,
    } | fields


def make_synthetic_field():
    """W1 to W240 are in the journal. They cite each other and W1001 to W1120, which are not."""
    rng = random.Random(0)
    works = [make_work(n, [100 + n % 20], year=2005, source=2) for n in range(1001, 1121)]
    for number in range(1, 241):
        earlier = [*range(1, number), *range(1001, 1121)]
        same_theme = [other for other in earlier if other % 4 == number % 4]
        cites = {*rng.sample(same_theme, 6), *rng.sample(earlier, 2)}
        authors = rng.sample(range(number % 4 + 1, 41, 4), 2)
        works.append(make_work(number, authors, sorted(cites), year=2013 + (number - 1) // 20))
    return works


class ApiError(Exception):
    """Takes the status and the message."""


class OpenAlexServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.works = make_synthetic_field()
        self.key = None
        """The one valid API key. Requests without a key are accepted too."""
        self.page_limit = 10_000
        """How many results the `page` parameter reaches."""
        self.merged_ids = {}
        """The surviving id for each merged work's id, such as {"W404": "W9"}."""
        self.budget = 10_000
        """The requests that are left for today."""
        self.failures = []
        """For each of the next requests: an error status, "timed_out", or None to answer it."""
        self.requests = []
        """The address of each request so far."""
        self.lock = threading.Lock()

    def build_response(self, path, query, key):
        if key and key != self.key:
            raise ApiError(401, f"The API key {key} is not valid.")
        if not key and query.get("cursor", "*") != "*":
            raise ApiError(401, "Cursor paging needs an API key.")
        failure = self.failures.pop(0) if self.failures else None
        if isinstance(failure, int):
            raise ApiError(failure, "Rate limit exceeded" if failure == 429 else "Server error")
        if self.budget <= 0:
            raise ApiError(429, "Rate limit exceeded")
        self.budget -= 1
        if unknown := query.keys() - PARAMETERS:
            raise ApiError(400, f"{min(unknown)} is not a valid parameter.")
        results = self.find_results(path, query)
        if failure == "timed_out":
            page = paginate_results(results[::2], query, self.page_limit)
            return page | {"meta": page["meta"] | {"timed_out": True}}
        page = paginate_results(results, query, self.page_limit)
        for id in self.merged_ids.keys() & set(re.findall(r"W\d+", query.get("filter", ""))):
            merge = {"id": ROOT + id, "merge_into_id": ROOT + self.merged_ids[id]}
            page["meta"].setdefault("merged_ids", []).append(merge)
        return page

    def find_results(self, path, query):
        if path == "/works":
            # The real default is about to change, so here it is the wrong one for each request.
            by_id = "ids.openalex" in query.get("filter", "")
            corpus = query.get("corpus", "core" if by_id else "all")
            works = [work for work in self.works if corpus == "all" or not work["is_xpac"]]
            works_filter = re.sub(
                r"W\d+", lambda id: self.merged_ids.get(id[0], id[0]), query.get("filter", "")
            )
            return filter_works(works, works_filter)
        if path not in ("/sources", "/topics"):
            raise ApiError(404, "Not found")
        entities, name, details = {
            "/sources": (SOURCES, "primary_location.source.id", {"host_organization_name": None}),
            "/topics": (
                TOPICS,
                "primary_topic.id",
                {"field": {"display_name": "Computer Science"}},
            ),
        }[path]
        words = query.get("search", "").lower().split()
        return [
            entity
            | details
            | {"works_count": len(filter_works(self.works, f"{name}:{entity['id']}"))}
            for entity in entities
            if all(word in entity["display_name"].lower() for word in words)
        ]


def filter_works(works, filter):
    """A comma is AND, a bar is OR, and an exclamation mark negates."""
    for name, _, value in (clause.partition(":") for clause in filter.split(",") if clause):
        values = {
            normalize_value(alternative) for alternative in value.removeprefix("!").split("|")
        }
        if len(values) > 100:
            raise ApiError(400, "A filter takes at most 100 values.")
        if name == "from_publication_date":
            works = [work for work in works if work["publication_date"] >= value]
        elif name == "to_publication_date":
            works = [work for work in works if work["publication_date"] <= value]
        elif name == "title_abstract_keywords.search":
            works = [work for work in works if set(value.split()) <= set(work["title"].split())]
        elif name in FILTERS:
            negated = value.startswith("!")
            works = [
                w
                for w in works
                if values.isdisjoint(map(normalize_value, FILTERS[name](w))) == negated
            ]
        else:
            raise ApiError(400, f"Unknown filter field: {name}")
    return works


def normalize_value(value):
    return value.removeprefix(ROOT).lower()


def paginate_results(results, query, page_limit):
    size, cursor = int(query.get("per_page", 25)), query.get("cursor")
    start = (int(query.get("page", 1)) - 1) * size
    if not 1 <= size <= 100 or start + size > page_limit:
        raise ApiError(400, "per_page is from 1 to 100, and page reaches 10,000 results.")
    if cursor not in (None, "*"):
        start = int(base64.b64decode(cursor))
    found = results[start : start + size]
    if selected := query.get("select"):
        try:
            found = [{name: result[name] for name in selected.split(",")} for result in found]
        except KeyError as error:
            raise ApiError(400, f"{error} is not a valid select field.") from error
    # The last page that has results still names a cursor.
    next_cursor = base64.b64encode(b"%d" % (start + size)).decode() if cursor and found else None
    meta = {"count": len(results), "per_page": size, "next_cursor": next_cursor}
    return {"meta": meta, "results": found}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        key = query.get("api_key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        with self.server.lock:
            self.server.requests.append(self.path)
            try:
                status, content = 200, self.server.build_response(address.path, query, key)
            except ApiError as error:
                status, message = error.args
                content = {"error": self.responses[status][0], "message": message}
        # A gateway's errors are not JSON.
        body = b"<html>Bad gateway</html>" if status == 502 else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if status == 502 else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-RateLimit-Remaining", str(self.server.budget))
        self.send_header("X-RateLimit-Reset", "54000")
        if status == 429:
            self.send_header("Retry-After", "0" if self.server.budget else "54000")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def run_openalex_server():
    with OpenAlexServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def openalex(monkeypatch):
    """The stand-in, with OPENALEX_URL set to it, and no backoff between retries."""
    with run_openalex_server() as server:
        monkeypatch.setenv("OPENALEX_URL", server.url)
        monkeypatch.delenv("OPENALEX_API_KEY", raising=False)
        monkeypatch.setattr("recommender.formats.openalex.BACKOFF_SECONDS", 0)
        yield server


if __name__ == "__main__":
    with OpenAlexServer() as server:
        print(f"OPENALEX_URL={server.url}", flush=True)
        server.serve_forever()
