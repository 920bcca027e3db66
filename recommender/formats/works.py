"""Combine records of any format into a frame of works, and format that frame as a table."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd
from rapidfuzz import fuzz

from recommender.errors import InputError
from recommender.formats.dataset import ARTICLE_COLUMNS, WORK_COLUMNS, Skipped, Works
from recommender.formats.identity import derive_article_id, get_title_key
from recommender.formats.records import Record, clean_record
from recommender.formats.references import ReferenceResolver, escape_id
from recommender.formats.text.bylines import shorten_affiliation
from recommender.formats.text.fields import MAX_ID_LENGTH, find_orcid
from recommender.formats.text.markup import apply_until_stable
from recommender.formats.text.names import (
    get_name_key,
    is_person_name,
    normalize_name,
    protect_name,
)
from recommender.formats.words import plain_words
from recommender.progress import ProgressCallback, ignore_progress

MAX_WORKS = 500_000
MIN_TITLE_SIMILARITY = 90
WORKS_HEADER = (
    *("id", *ARTICLE_COLUMNS, "recommendable", "outside"),
    *("author_ids", "orcids", "keywords", "references", "author_affiliations"),
)

_RETRACTED = re.compile(r"(?i)(?:retracted|withdrawn)(?: article)?:")
# What OpenAlex writes in a table for no id, and its ids for unidentified and deleted authors.
_PLACEHOLDER_AUTHOR_IDS = ("None", "A9999999999", "A5317838346")
_AUTHOR_LISTS = ("author_ids", "orcids", "affiliations", "emails")

type Work = dict[str, Any]


class RecordSource(NamedTuple):
    """A reader's output for one file: records, skipped lines and notes for the report."""

    name: str
    format: str
    items: Iterable[Record | Skipped | str]


def collect_works(
    sources: Iterable[RecordSource],
    progress: ProgressCallback = ignore_progress,
    since: int | None = None,
    categories: Sequence[str] = (),
) -> Works:
    """Return the works in `sources`, with duplicates merged and references resolved."""
    result = Works("", pd.DataFrame())
    # Cleaning takes most of the time, so records are filtered and counted first.
    records = _select_records(sources, result, progress, since, categories)
    total, counts = len(records), Counter[str]()
    works_by_id: dict[str, Work] = {}
    records.reverse()
    while records:  # Popping frees each record once it is cleaned.
        if len(records) % 1000 == 0:
            progress("Cleaning works", total - len(records), total)
        filename, record = records.pop()
        counts["unaligned"] += _align_author_lists(record)
        work = _build_work(record) | {"file": filename}
        earlier = works_by_id.get(work["id"])
        try:
            _validate_work(work, earlier)
        except InputError as error:
            result.skipped.append(Skipped(filename, record.line, str(error)))
        else:
            works_by_id[work["id"]] = _merge_works([earlier, work]) if earlier else work
            counts["duplicates"] += bool(earlier)
    aliases = _merge_duplicates(works_by_id)
    works = list(works_by_id.values())
    progress("Resolving references", 0, 0)
    resolver = ReferenceResolver(works, aliases)
    counts += resolver.resolve_references()
    counts += {"duplicates": len(aliases), "text_matches": len(resolver.text_matches)}
    result.notes += _describe_counts(counts)
    result.emails = {work["id"]: work["emails"] for work in works if any(work["emails"])}
    frame = pd.DataFrame(works, columns=list(WORK_COLUMNS), dtype=object)
    result.works = frame.astype({"recommendable": bool, "outside": bool})
    return result


def check_work_count(name: str, work_count: int) -> None:
    if work_count > MAX_WORKS:
        raise InputError(
            f"{name}: there are more works than the limit of {MAX_WORKS:,}. "
            "Choose a first year or, for arXiv, categories."
        )


def format_work_rows(works: pd.DataFrame) -> Iterator[list[str]]:
    """Yield rows under WORKS_HEADER, which import as `works` again."""
    for work in works.itertuples(index=False):
        cells = work._asdict() | {
            "authors": _format_list([_format_name(name) for name in work.author_names]),
            "recommendable": str(bool(work.recommendable)).lower(),
            "outside": str(bool(work.outside)).lower(),
            "author_ids": _format_list(work.author_ids),
            "orcids": _format_list(work.orcids),
            "author_affiliations": _format_list(work.affiliations),
            "keywords": _format_list(work.keywords),
            "references": _format_list(
                [*map(escape_id, work.references), *work.external_references]
            ),
        }
        yield [cells[column] for column in WORKS_HEADER]


def _select_records(
    sources: Iterable[RecordSource],
    result: Works,
    progress: ProgressCallback,
    since: int | None,
    categories: Sequence[str],
) -> list[tuple[str, Record]]:
    """Return the file name and record of each selected work, and note other items in `result`."""
    selected_categories = {category.lower() for category in categories}
    records: list[tuple[str, Record]] = []
    formats, excluded_count = set(), 0
    for name, format_name, items in sources:
        formats.add(format_name)
        for item in items:
            if isinstance(item, str):
                result.notes.append(item)
            elif isinstance(item, Skipped):
                result.skipped.append(item)
            elif (since and int(item.year or 0) < since) or (
                categories and not _has_category(item, selected_categories)
            ):
                excluded_count += 1
            else:
                records.append((name, item))
            if (read_count := len(records) + excluded_count) % 1000 == 0:
                progress("Reading works", read_count, 0)
            check_work_count(name, len(records) + len(result.skipped))
    if excluded_count:
        result.notes.append(f"Works left out for their year or category: {excluded_count:,}.")
    result.format = " and ".join(sorted(formats - {""}))
    return records


def _has_category(record: Record, categories: set[str]) -> bool:
    """Return True if a tag of `record`, such as `cs.IR`, or its archive `cs` is in `categories`."""
    return any({tag, tag.partition(".")[0]} & categories for tag in map(str.lower, record.tags))


def _align_author_lists(record: Record) -> bool:
    """Make the author lists of `record` parallel to its authors, or else blank.

    Return True if ids or ORCIDs were dropped.
    """
    author_count, has_dropped_ids = len(record.authors), False
    for name in _AUTHOR_LISTS:
        values = getattr(record, name)
        if len(values) < author_count or any(values[author_count:]):
            has_dropped_ids |= name in ("author_ids", "orcids") and any(values)
            setattr(record, name, [""] * author_count)
    return has_dropped_ids


def _build_work(record: Record) -> Work:
    names = [normalize_name(name) for name in record.authors]
    positions = [position for position, name in enumerate(names) if is_person_name(name)]
    record.authors = ()  # Otherwise clean_record would normalize them again.
    entry = clean_record(record)
    work = {column: getattr(entry, column) for column in ARTICLE_COLUMNS}
    work["author_names"] = [names[position] for position in positions]
    work["authors"] = "; ".join(work["author_names"])
    cleaners: list[Callable[[str], str]]
    cleaners = [_clean_author_id, find_orcid, _clean_affiliation, str.strip]
    for name, clean in zip(_AUTHOR_LISTS, cleaners, strict=True):
        values = getattr(record, name)
        work[name] = [values[position] and clean(values[position]) for position in positions]
    return work | {
        "id": record.id or entry.doi.lower() or derive_article_id(work),
        "recommendable": record.recommendable and not _RETRACTED.match(entry.title),
        "outside": record.outside,
        "keywords": entry.tags,
        "references": record.references,
        "volume": record.volume,
        "first_page": record.first_page,
    }


def _clean_author_id(text: str) -> str:
    author_id = "-".join(re.findall(r"[^\s;,|]+", text))
    return "" if author_id in _PLACEHOLDER_AUTHOR_IDS else author_id


@lru_cache(maxsize=2**14)
def _clean_affiliation(text: str) -> str:
    """Return an institution's name that the import of an export leaves unchanged."""
    return apply_until_stable(shorten_affiliation, text)


def _validate_work(work: Work, earlier: Work | None) -> None:
    """Raise InputError if `work` must be skipped. `earlier` is a previous work with its id."""
    if not work["title"]:
        raise InputError("it has no title.")
    if len(work["id"]) > MAX_ID_LENGTH:
        raise InputError(f"its id is longer than the limit of {MAX_ID_LENGTH} characters.")
    if earlier and not _are_titles_consistent(earlier, work):
        raise InputError(f"an earlier work with another title has its id, {work['id']}.")


def _are_titles_consistent(work: Work, other: Work) -> bool:
    """Return True for equal titles or, under one DOI, for a typo or an appended translation."""
    title, other_title = plain_words(work["title"]), plain_words(other["title"])
    if work["doi"] and work["doi"].lower() == other["doi"].lower():
        return fuzz.partial_ratio(title[:1000], other_title[:1000]) >= MIN_TITLE_SIMILARITY
    return title == other_title


def _merge_works(works: Collection[Work]) -> Work:
    """Return the most complete of these records of one work, with its gaps filled from the rest."""
    merged, *others = sorted(works, key=_rank_completeness, reverse=True)
    for other in others:
        for name in "doi", "abstract", "keywords", "references", "volume", "first_page":
            merged[name] = merged[name] or other[name]
        if [*map(get_name_key, merged["author_names"])] == [
            *map(get_name_key, other["author_names"])
        ]:
            for name in _AUTHOR_LISTS:
                merged[name] = [a or b for a, b in zip(merged[name], other[name], strict=True)]
    return merged


def _rank_completeness(work: Work) -> tuple[bool, int, str]:
    values = [work[column] for column in WORK_COLUMNS if column in work]
    return not work["outside"], sum(map(bool, values)), repr(values)


def _merge_duplicates(works_by_id: dict[str, Work]) -> dict[str, str]:
    """Merge the records to which two databases gave different ids, and map dropped ids to kept.

    They have one title, and either one DOI or, in different files, one year and first author.
    """
    aliases: dict[str, str] = {}
    for group in _group_duplicates(works_by_id.values()):
        merged = _merge_works(group)
        for work in group:
            if work is not merged:
                aliases[works_by_id.pop(work["id"])["id"]] = merged["id"]
    return aliases


def _group_duplicates(works: Collection[Work]) -> Iterator[list[Work]]:
    doi_counts = Counter(work["doi"].lower() for work in works)
    has_several_files = len({work["file"] for work in works}) > 1
    works_by_title = defaultdict(list)
    for work in works:
        if has_several_files or (work["doi"] and doi_counts[work["doi"].lower()] > 1):
            works_by_title[plain_words(work["title"])].append(work)
    for title, candidates in works_by_title.items():
        if len(candidates) == 1:
            continue
        dois = {work["doi"].lower() for work in candidates} - {""}
        first_authors = {get_name_key("".join(work["author_names"][:1])) for work in candidates}
        if (
            len(dois) <= 1
            and len({work["file"] for work in candidates}) == len(candidates)
            # The non-digits that start an id, as in "WOS:1" or "2-s2.0-1", identify its database.
            and len({re.sub(r"\d", "", work["id"])[:3] for work in candidates}) > 1
            and len({work["year"] for work in candidates}) == len(first_authors) == 1
            and first_authors != {""}
            and get_title_key(title, candidates[0]["authors"])
        ):
            yield candidates
        else:
            yield from ([work for work in candidates if work["doi"].lower() == d] for d in dois)


def _describe_counts(counts: Mapping[str, int]) -> Iterator[str]:
    if counts["duplicates"]:
        yield f"Duplicate records of a work, which were merged: {counts['duplicates']:,}."
    if total := counts["internal"] + counts["external"] + counts["unusable"]:
        yield f"References: {total:,} read, {counts['internal']:,} of them to works of the corpus."
    descriptions = {
        "text_matches": "Distinct citations matched to a work by title, or by volume and page",
        "external": "References to external articles, which are posts but are never recommended",
        "unusable": "References that were dropped because they name no work",
        "unaligned": "Works whose author ids were dropped because they do not match the names",
    }
    yield from (f"{text}: {counts[name]:,}." for name, text in descriptions.items() if counts[name])


def _format_name(name: str) -> str:
    """Protect a name that the import would otherwise split or reorder."""
    is_ambiguous = re.search(r",| and | & |[A-ZÀ-Þ.)-]$|Jr$|Sr$|^others$", name)
    return protect_name(name) if is_ambiguous else name


def _format_list(items: Sequence[str]) -> str:
    """Join `items`. A trailing semicolon marks a single item's commas or bars as literal."""
    cell = ";".join(items) if any(items) else ""
    return f"{cell};" if len(items) == 1 and re.search(r"[,|\n]| and | & ", cell) else cell
