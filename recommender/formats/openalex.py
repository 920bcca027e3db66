"""A client of OpenAlex's API: search journals and topics, count their works, and fetch them."""

import gzip
import hashlib
import json
import math
import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from recommender.engine import MIN_CITING_WORKS
from recommender.errors import InputError
from recommender.formats.dataset import Works
from recommender.formats.io.json_items import get_list, get_text
from recommender.formats.readers.openalex import FIELDS, parse_id, parse_work
from recommender.formats.records import Record
from recommender.formats.text.markup import strip_markup, unescape_identifier
from recommender.progress import ProgressCallback, ignore_progress

MAX_FETCHED_WORKS = 100_000
MAX_CITED_WORKS = 200_000
MAX_PAGED_RESULTS = 10_000
"""How far OpenAlex's `page` parameter reaches. Further results need a cursor, and so a key."""
PAGE_SIZE = 100
"""OpenAlex's maximum of results in a page, and of alternative values in a filter."""
THREAD_COUNT = 4
BACKOFF_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 300

_KEY_HINT = "Get a free key at https://openalex.org/settings/api-key, and set OPENALEX_API_KEY."
_FILTER = re.compile(r"[\w.]+:.+")
_SEARCH_PARAMETER = re.compile(r"search(?:\.(?!exact$)(?P<field>\w+))?(?P<exact>\.exact)?")
_FILTER_NAME_BY_ID_PREFIX = {"S": "primary_location.source.id", "T": "primary_topic.id"}

type Page = dict[str, Any]
"""One response, with `results` and `meta`. Numbers are strings, as in every JSON reader here."""


class Entity(NamedTuple):
    """A source or a topic. `detail` is a source's publisher, or a topic's field."""

    id: str
    name: str
    detail: str
    work_count: int


def build_filter(
    entity_ids: Sequence[str], first_year: int | None = None, last_year: int | None = None
) -> str:
    """Return the filter for works in any of the given sources and on any of the given topics."""
    ids = sorted(set(map(parse_id, entity_ids)))
    if not 0 < len(ids) <= PAGE_SIZE or any(id[:1] not in _FILTER_NAME_BY_ID_PREFIX for id in ids):
        raise InputError(f"Choose from 1 to {PAGE_SIZE} journals or topics.")
    if first_year and last_year and first_year > last_year:
        raise InputError("The first year is after the last.")
    values = {
        name: "|".join(id for id in ids if id.startswith(prefix))
        for prefix, name in _FILTER_NAME_BY_ID_PREFIX.items()
    }
    values["from_publication_date"] = f"{first_year}-01-01" if first_year else ""
    values["to_publication_date"] = f"{last_year}-12-31" if last_year else ""
    return ",".join(f"{name}:{value}" for name, value in values.items() if value)


def parse_filter(pasted: str) -> str:
    """Return the filter in `pasted`: a filter itself, or a URL's filter and search terms.

    Everything else is dropped, and no error quotes `pasted`, since it may contain an API key.
    """
    text = " ".join(pasted.split())
    if entity := re.fullmatch(r"\S*openalex\.org/(?:\w+/)?([ST]\d+)(?:[/?#]\S*)?", text, re.I):
        return build_filter([entity[1].upper()])
    if re.match(r"https?://|[\w.]*openalex\.org\b|[/?]|(?:filter|search[\w.]*)=", text):
        location, *_ = parts = text.partition("#")[0].split("?", 1)
        if re.search(r"/(?:authors|sources|topics|institutions|funders|publishers)\b", location):
            raise InputError("That address does not list works.")
        clauses = [_convert_to_clause(*parameter) for parameter in parse_qsl(parts[-1])]
    else:
        clause, *_ = re.split(r"[&?,][\w.-]+=", text)
        parameters = parse_qsl(text[len(clause) + 1 :])
        clauses = [clause, *(_convert_to_clause(*parameter) for parameter in parameters)]
    clauses = [re.split(r"(?i)(?:%26|[ ;])?api[_-]key(?:=|%3D)", clause)[0] for clause in clauses]
    text = ",".join(filter(None, (clause.rstrip(" ;,&") for clause in clauses)))
    if not _FILTER.fullmatch(text) or not text.isprintable():
        raise InputError(
            "There is no filter in that. One looks like primary_topic.id:T10799,type:article."
        )
    return text


def _convert_to_clause(name: str, value: str) -> str:
    """Return the filter that is equivalent to a URL parameter, or "" if it selects nothing."""
    if not (search := _SEARCH_PARAMETER.fullmatch(name)):
        return value if name == "filter" else ""
    if search["field"] == "semantic":
        raise InputError("A semantic search cannot be fetched. Search by words instead.")
    terms = " ".join(value.replace(",", " ").split())  # A comma could start another filter.
    return f"{search['field'] or 'fulltext'}.search{search['exact'] or ''}:{terms}"


@dataclass(frozen=True)
class OpenAlexClient:
    url: str
    api_key: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        url = os.environ.get("OPENALEX_URL", "").strip() or "https://api.openalex.org"
        return cls(url.rstrip("/"), os.environ.get("OPENALEX_API_KEY", "").strip())

    def search_entities(self, endpoint: Literal["sources", "topics"], query: str) -> list[Entity]:
        detail = "host_organization_name" if endpoint == "sources" else "field"
        fields = f"id,display_name,works_count,{detail}"
        page = self._request_interactively(endpoint, search=query, select=fields)
        return [
            Entity(
                id,
                strip_markup(get_text(result, "display_name")),
                strip_markup(get_text(result, detail) or get_text(result, detail, "display_name")),
                _parse_count(get_text(result, "works_count")),
            )
            for result in get_list(page, "results")
            if (id := parse_id(get_text(result, "id")))
        ]

    def count_works(self, works_filter: str) -> int:
        query = {"filter": works_filter, "corpus": "core", "select": "id", "per_page": "1"}
        return _get_result_count(self._request_interactively("works", **query))

    def validate_work_count(self, count: int) -> None:
        """Raise InputError if this client cannot fetch `count` works."""
        advice = "Choose fewer years, journals or topics."
        if count > MAX_FETCHED_WORKS:
            raise InputError(
                f"The filter has {count:,} works, more than the limit of {MAX_FETCHED_WORKS:,}. "
                f"{advice}"
            )
        if count > MAX_PAGED_RESULTS and not self.api_key:
            raise InputError(
                f"The filter has {count:,} works, and OpenAlex gives at most "
                f"{MAX_PAGED_RESULTS:,} without an API key. {_KEY_HINT} Or {advice.lower()}"
            )

    def fetch_works(
        self, works_filter: str, cache_directory: Path, progress: ProgressCallback = ignore_progress
    ) -> Works:
        """Return the works that match `works_filter`, and the works that they often cite.

        Every complete page is stored in `cache_directory`, so a retry resumes after a failure.
        """
        from recommender.formats.works import RecordSource, collect_works  # Imports pandas.

        cache_directory.mkdir(parents=True, exist_ok=True)
        with _Session(self, retry_count=7, timeout=60) as session:
            get_page = partial(_get_cached_page, session, cache_directory)
            matching = self._fetch_matching(get_page, works_filter, cache_directory, progress)
            cited_ids = _select_often_cited(matching)
            cited, survivor_ids = _fetch_by_ids(get_page, cited_ids[:MAX_CITED_WORKS], progress)
        records = {id: replace(record, outside=True) for id, record in cited.items()} | matching
        sources = (
            RecordSource(id, "OpenAlex", [_redirect_references(record, survivor_ids)])
            for id, record in records.items()
        )
        works = collect_works(sources, progress)
        if works.works["outside"].all():
            raise InputError("OpenAlex has no work with a title for that filter.")
        if len(cited_ids) > MAX_CITED_WORKS:
            works.notes.append(
                f"Only the {MAX_CITED_WORKS:,} most cited outside works were fetched."
            )
        return works

    def _fetch_matching(
        self,
        get_page: Callable[..., Page],
        works_filter: str,
        cache_directory: Path,
        progress: ProgressCallback,
    ) -> dict[str, Record]:
        # The default orders, by relevance and by citations, can change between two pages.
        get_page = partial(get_page, filter=works_filter, corpus="core", sort="publication_date")
        total = _get_result_count(get_page(page="1"))
        self.validate_work_count(total)
        if total > MAX_PAGED_RESULTS:
            pages = _follow_cursor(get_page)
        else:
            page_numbers = range(1, math.ceil(total / PAGE_SIZE) + 1)
            pages = _map_in_threads(lambda number: get_page(page=str(number)), page_numbers)
        records: dict[str, Record] = {}
        for page in pages:
            records |= _parse_records(page)
            total = max(total, _get_result_count(page), len(records))
            self.validate_work_count(total)
            progress("Fetching works", len(records), total)
        if len(records) < 0.99 * total:  # A few works may be merged or deleted during the fetch.
            shutil.rmtree(cache_directory)  # A retry would read the same cached pages.
            raise InputError(
                f"OpenAlex stopped after {len(records):,} of {total:,} works. Try again later."
            )
        return records

    def _request_interactively(self, endpoint: str, **query: str) -> Page:
        """Request a page with few retries and a short timeout, since a person is waiting."""
        with _Session(self, retry_count=2, timeout=10) as session:
            return session.get_page(endpoint, query)


def _follow_cursor(get_page: Callable[..., Page]) -> Iterator[Page]:
    cursor = "*"
    while cursor:
        yield (page := get_page(cursor=cursor))
        cursor = get_text(page, "meta", "next_cursor") if page["results"] else ""


def _map_in_threads[T](get_page: Callable[[T], Page], arguments: Iterable[T]) -> Iterator[Page]:
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        yield from executor.map(get_page, arguments, buffersize=THREAD_COUNT)


def _select_often_cited(records: dict[str, Record]) -> list[str]:
    """Return the ids outside `records` that MIN_CITING_WORKS of them cite, most cited first."""
    counts = Counter(id for record in records.values() for id in set(record.references))
    ids = [id for id in counts.keys() - records.keys() if id and counts[id] >= MIN_CITING_WORKS]
    return sorted(ids, key=lambda id: (-counts[id], id))


def _fetch_by_ids(
    get_page: Callable[..., Page], ids: list[str], progress: ProgressCallback
) -> tuple[dict[str, Record], dict[str, str]]:
    """Return the records by id, and the surviving id of each of `ids` that has been merged."""
    batches = batched(sorted(ids), PAGE_SIZE, strict=False)
    filters = ("ids.openalex:" + "|".join(batch) for batch in batches)
    pages = _map_in_threads(lambda by_ids: get_page(filter=by_ids, corpus="all"), filters)
    records: dict[str, Record] = {}
    survivor_ids = {}
    for page_number, page in enumerate(pages, 1):
        records |= _parse_records(page)
        for merge in get_list(page["meta"], "merged_ids"):
            survivor_ids[parse_id(get_text(merge, "id"))] = parse_id(
                get_text(merge, "merge_into_id")
            )
        progress("Fetching cited works", min(page_number * PAGE_SIZE, len(ids)), len(ids))
    return records, survivor_ids


def _redirect_references(record: Record, survivor_ids: dict[str, str]) -> Record:
    return replace(record, references=[survivor_ids.get(id) or id for id in record.references])


def _get_cached_page(session: _Session, cache_directory: Path, **query: str) -> Page:
    query |= {"select": FIELDS, "per_page": str(PAGE_SIZE)}
    digest = hashlib.sha256(json.dumps([session.client.url, query]).encode()).hexdigest()
    if (path := cache_directory / f"{digest}.json.gz").exists():
        return json.loads(gzip.decompress(path.read_bytes()))
    page = session.get_page("works", query)
    with NamedTemporaryFile(dir=cache_directory, delete=False) as temporary_file:
        temporary_file.write(gzip.compress(json.dumps(page).encode(), compresslevel=1))
    Path(temporary_file.name).replace(path)
    return page


def _parse_records(page: Page) -> dict[str, Record]:
    return {
        id: parse_work(work)
        for work in page["results"]
        if (id := parse_id(get_text(work, "id"))).startswith("W")
    }


def _get_result_count(page: Page) -> int:
    return _parse_count(get_text(page, "meta", "count"))


def _parse_count(text: str) -> int:
    return int(text) if text.isdecimal() else 0


class _Session(requests.Session):
    """Retries transient failures, and raises InputError with the cause of any other."""

    def __init__(self, client: OpenAlexClient, retry_count: int, timeout: int) -> None:
        if not (client.api_key.isascii() and client.api_key.isprintable()):
            raise InputError("OPENALEX_API_KEY holds a character that no key has.")
        super().__init__()
        self.client, self.retry_count, self.timeout = client, retry_count, timeout
        if client.api_key:  # As a header, it stays out of the URLs that logs and exceptions quote.
            self.headers["Authorization"] = f"Bearer {client.api_key}"
        retry = _RetryWithinBudget(
            total=retry_count,
            backoff_factor=BACKOFF_SECONDS,
            status_forcelist=[429, 500, 502, 503, 504],
            retry_after_max=timeout,
            raise_on_status=False,
        )
        for scheme in "http://", "https://":
            self.mount(scheme, HTTPAdapter(max_retries=retry))

    def get_page(self, endpoint: str, query: dict[str, str]) -> Page:
        """Return a complete page. A partial one has status 200 and `meta.timed_out`."""
        for attempt in range(self.retry_count + 1):
            time.sleep(attempt * BACKOFF_SECONDS)
            page = self._request_page(endpoint, query)
            if not page["meta"].get("timed_out"):
                return page
        raise InputError(
            "OpenAlex keeps timing out, and gives only part of the results. "
            "Use a narrower search, or try again later."
        )

    def _request_page(self, endpoint: str, query: dict[str, str]) -> Page:
        url = self.client.url
        try:
            response = self.get(f"{url}/{endpoint}", params=query, timeout=self.timeout)
        except requests.RequestException as error:
            raise InputError(
                f"OpenAlex cannot be reached at {urlsplit(url).hostname or 'OPENALEX_URL'} "
                f"({type(error).__name__}). Try again later."
            ) from error
        try:
            page = response.json(parse_int=str, parse_float=str)
        except requests.JSONDecodeError:
            page = None
        if not response.ok:
            raise InputError(self._describe_failure(response, get_text(page, "message")))
        if not get_text(page, "meta", "count") or not isinstance(page.get("results"), list):
            raise InputError("OpenAlex's answer is not a list of results. Try again later.")
        return page

    def _describe_failure(self, response: requests.Response, message: str) -> str:
        status, api_key = response.status_code, self.client.api_key
        if _is_budget_exhausted(status, response.headers):
            seconds = _parse_count(response.headers.get("X-RateLimit-Reset", ""))
            renewal = f"within {math.ceil(seconds / 3600)} h" if seconds else "once a day"
            hint = "" if api_key else f" A key has ten times the budget. {_KEY_HINT}"
            return f"OpenAlex's daily budget is spent. It is renewed {renewal}.{hint}"
        if status == 429 or status >= 500:
            return f"OpenAlex keeps failing, with status {status}. Try again later."
        detail = unescape_identifier(message.replace(api_key, "…") if api_key else message)[:300]
        if status in (401, 403):
            detail = f"{'Check OPENALEX_API_KEY.' if api_key else _KEY_HINT} {detail}"
        return f"OpenAlex refused the request, with status {status}. {detail}".strip()


def _is_budget_exhausted(status: int, headers: Any) -> bool:
    """Tell a spent daily budget from the transient 429 for too many requests in a second."""
    has_no_credits = re.fullmatch(r"-.*|0(\.0*)?", headers.get("X-RateLimit-Remaining", ""))
    has_long_delay = _parse_count(headers.get("Retry-After", "")) > MAX_RETRY_AFTER_SECONDS
    return status == 429 and bool(has_no_credits or has_long_delay)


class _RetryWithinBudget(Retry):
    def increment(self, *args: Any, **kwargs: Any) -> Any:
        response = kwargs.get("response")
        is_final = response is not None and _is_budget_exhausted(response.status, response.headers)
        return Retry.increment(self.new(total=0) if is_final else self, *args, **kwargs)
