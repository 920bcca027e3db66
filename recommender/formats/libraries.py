"""Personal libraries: reading one file, and combining several into the posts of a corpus."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from recommender.errors import InputError
from recommender.formats.dataset import ARTICLE_COLUMNS, Dataset, Skipped
from recommender.formats.identity import derive_article_id
from recommender.formats.io.files import MB, File, check_zip_size, decompress_file
from recommender.formats.records import Entry, Record, clean_record, group_entries
from recommender.formats.registry import Format, detect_format

MAX_LIBRARY_BYTES = 256 * MB
NOT_A_LIBRARY = (
    "this is not a library in BibTeX, RIS, CSL-JSON or MEDLINE, nor a table with a title column "
    "or a list of DOIs."
)


class TooManyEntriesError(InputError):
    def __init__(self, filename: str, max_entries: int) -> None:
        super().__init__(f"{filename}: it has more than the limit of {max_entries:,} entries.")


@dataclass
class LibraryFile:
    format: str
    entries: list[Entry]
    skipped: list[Skipped]


def read_library(
    file: File, max_bytes: int = MAX_LIBRARY_BYTES, max_entries: int | None = None
) -> LibraryFile:
    """Decompress `file`, detect its format and return its entries."""
    file = decompress_file(file, max_bytes)
    if file.is_zip:
        check_zip_size(file, max_bytes)
    format = detect_format(file)
    if format is None or format.read_posts:
        raise file.make_error(NOT_A_LIBRARY)
    return parse_library(file, format, max_entries)


def parse_library(file: File, format: Format, max_entries: int | None = None) -> LibraryFile:
    """Return the entries of `file`. Past `max_entries`, raise before the rest is parsed."""
    if max_entries and format.count_records and format.count_records(file) > max_entries:
        raise TooManyEntriesError(file.name, max_entries)
    records, skipped = [], []
    for item in format.read_records(file):
        if isinstance(item, Skipped):
            skipped.append(item)
        elif isinstance(item, Record):
            records.append(item)
        if max_entries and len(records) + len(skipped) > max_entries:
            raise TooManyEntriesError(file.name, max_entries)
    entries = []
    for entry in map(clean_record, records):
        if entry.title or entry.doi or entry.citeulike_id:
            entries.append(entry)
        else:
            skipped.append(Skipped(file.name, entry.line, "it has no title, DOI or id."))
    return LibraryFile(format.name, entries, sorted(skipped))


def combine_libraries(libraries: Mapping[str, LibraryFile]) -> Dataset:
    """Return the posts of `libraries`, keyed by user. Entries of one work become one article."""
    import pandas as pd  # Not at module level: reading one library does not need it.

    users = [user for user, library in libraries.items() for _ in library.entries]
    entries = [entry for library in libraries.values() for entry in library.entries]
    labels = group_entries(entries)
    duplicates = defaultdict(list)
    for label, entry in zip(labels, entries, strict=True):
        duplicates[label].append(entry)
    articles = {label: _merge_entries(duplicates[label]) for label in sorted(duplicates)}
    id_counts: Counter[str] = Counter()
    for article in articles.values():
        id_counts[id := derive_article_id(article)] += 1
        article["article"] = id if id_counts[id] == 1 else f"{id} ({id_counts[id]})"
    posts = {
        "user": users,
        "article": [articles[label]["article"] for label in labels],
        "rating": pd.Series([entry.rating for entry in entries], dtype=float),
        "tags": [";".join(entry.tags) for entry in entries],
    }
    return Dataset(
        format=" and ".join(sorted({library.format for library in libraries.values()})),
        unit="entries",
        posts=pd.DataFrame(posts),
        articles=[pd.DataFrame(articles.values(), columns=["article", *ARTICLE_COLUMNS])],
        skipped=[item for library in libraries.values() for item in library.skipped],
    )


def _merge_entries(entries: Sequence[Entry]) -> dict[str, str]:
    """Return each column's most frequent value, and the longest among equally frequent ones."""
    article = {}
    for column in ARTICLE_COLUMNS:
        values = list(filter(None, map(attrgetter(column), entries)))
        if len(values) > 1:
            counts = Counter(values)
            values = [max(counts, key=lambda value: (counts[value], len(value), value))]
        article[column] = values[0] if values else ""
    return article
