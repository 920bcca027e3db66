"""The source of an import, a file, directory or archive, read as posts or as works."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from unicodedata import normalize

from recommender.errors import InputError
from recommender.formats.dataset import Dataset, Skipped, Works
from recommender.formats.io.files import (
    File,
    LazyFile,
    check_size,
    extract_archive,
    load_file,
    load_members,
    open_members,
)
from recommender.formats.io.json_items import stream_items
from recommender.formats.libraries import (
    MAX_LIBRARY_BYTES,
    NOT_A_LIBRARY,
    combine_libraries,
    parse_library,
)
from recommender.formats.readers.citeulike import CITEULIKE_A_FILENAMES, read_citeulike_a
from recommender.formats.readers.posts import add_articles
from recommender.formats.registry import (
    ARXIV,
    POSTS_TABLE,
    WORKS_TABLE,
    Format,
    detect_format,
    detect_stream_format,
)
from recommender.formats.works import RecordSource, check_work_count, collect_works
from recommender.progress import ProgressCallback, ignore_progress

type FileFormats = dict[File, Format | None]


def read_source(
    path: Path,
    articles: Path | None = None,
    progress: ProgressCallback = ignore_progress,
    *,
    works: bool = False,
    since: int | None = None,
    categories: Sequence[str] = (),
) -> Dataset | Works:
    """Read `path`, and for posts the articles table `articles`.

    With `works`, libraries are read as works too. `since` and `categories` filter works.
    """
    progress("Reading", 0, 0)
    with open_members(path) as members:
        streams = {member: stream for member in members if (stream := _open_stream(member))}
        files = _load_files(path.name, [member for member in members if member not in streams])
        is_citeulike_a = not (works or streams) and bool(_find_file(files, "users.dat"))
        formats = {} if is_citeulike_a else _detect_formats(files)
        if streams or works or _are_works(formats):
            if articles:
                raise InputError(f"{path.name}: it has works, which need no table of articles.")
            is_sole = len(files) == 1 and not streams
            sources = [*streams.values(), *_open_sources(formats, is_sole, bool(since))]
            return _read_works(path.name, sources, progress, since, categories)
    if since or categories:
        raise InputError(f"{path.name}: it has posts, but a year or category filters only works.")
    if is_citeulike_a:
        dataset = read_citeulike_a(
            {name: _find_file(files, name) for name in CITEULIKE_A_FILENAMES}
        )
    else:
        dataset = _read_dataset(path.name, formats, progress)
    if dataset.posts.empty:
        raise _make_empty_error(f"{path.name}: it has no posts.", dataset.skipped)
    if articles:
        add_articles(dataset, load_file(articles))
    return dataset


def _open_stream(member: LazyFile) -> RecordSource | None:
    """Return a lazy source for JSON Lines of works, since a snapshot may exceed the memory."""
    format = detect_stream_format(member)
    if not (format and format.read_json):
        return None
    return RecordSource(
        member.name, format.name, format.read_json(member.name, stream_items(member))
    )


def _load_files(source_name: str, members: list[LazyFile]) -> list[File]:
    if [member.name for member in members] == [source_name]:
        return extract_archive(members[0].load())
    return load_members(source_name, members)


def _detect_formats(files: list[File]) -> FileFormats:
    formats: FileFormats = {}
    for file in files:
        try:
            formats[file] = detect_format(file)
        except InputError:  # A binary file, such as a PDF.
            formats[file] = None
    return formats


def _find_file(files: Iterable[File], pattern: str) -> File | None:
    matches = [file for file in files if fnmatch(file.path.name.lower(), pattern)]
    if len(matches) > 1:
        raise InputError(f"There are both {matches[0].name} and {matches[1].name}. Keep one.")
    return matches[0] if matches else None


def _are_works(formats: FileFormats) -> bool:
    """Return True if there are records, and no file among them is a library or `posts.*`."""
    if len(formats) > 1 and _find_file(formats, "posts.*"):
        return False
    record_formats = [format for format in formats.values() if format and format.has_records]
    return bool(record_formats) and not any(format.is_library for format in record_formats)


def _open_sources(formats: FileFormats, is_sole: bool, is_filtered: bool) -> Iterator[RecordSource]:
    """Yield each file's records. `is_sole` means that the one file is the whole source."""
    for file, format in formats.items():
        if is_sole and (format is None or format.read_posts):
            format = WORKS_TABLE  # Its reader names what the file lacks.
        if format and (format.has_records or is_sole):
            if format.count_records and not is_filtered:
                check_work_count(file.name, format.count_records(file))
            yield RecordSource(file.name, format.name, format.read_records(file))
        elif format is POSTS_TABLE:
            raise file.make_error(
                "this is a table of posts. Name it posts.csv, or import it alone."
            )
        else:
            yield RecordSource(file.name, "", [_skip_file(file, format, "it has no works.")])


def _skip_file(file: File, format: Format | None, reason: str) -> Skipped:
    return Skipped(file.name, None, format.rejection if format and format.advice else reason)


def _read_works(
    source_name: str,
    sources: list[RecordSource],
    progress: ProgressCallback,
    since: int | None,
    categories: Sequence[str],
) -> Works:
    if categories and any(source.format not in (ARXIV.name, "") for source in sources):
        raise InputError(f"{source_name}: only arXiv's snapshot has categories to filter by.")
    result = collect_works(sources, progress, since, categories)
    if result.works.empty:
        year_filter = " of that year or later" if since else ""
        category_filter = " in those categories" if categories else ""
        message = f"{source_name}: it has no works{year_filter}{category_filter}."
        raise _make_empty_error(message, result.skipped)
    return result


def _make_empty_error(message: str, skipped: list[Skipped]) -> InputError:
    return InputError(f"{message} The first that was skipped: {skipped[0]}" if skipped else message)


def _read_dataset(source_name: str, formats: FileFormats, progress: ProgressCallback) -> Dataset:
    file = next(iter(formats)) if len(formats) == 1 else _find_file(formats, "posts.*")
    if file and not ((format := formats[file] or POSTS_TABLE).has_records):
        if not format.read_posts:
            raise file.make_error(format.rejection)
        dataset = format.read_posts(file)
        if len(formats) > 1 and (articles_file := _find_file(formats, "articles.*")):
            add_articles(dataset, articles_file)
        return dataset
    if not any(format and format.has_records for format in formats.values()):
        message = f"{source_name}: it has no works, no libraries, no posts.csv and no citeulike-a."
        unsupported = [_skip_file(file, format, "") for file, format in formats.items()]
        raise _make_empty_error(message, [skipped for skipped in unsupported if skipped.reason])
    return _read_libraries(formats, progress)


def _read_libraries(formats: FileFormats, progress: ProgressCallback) -> Dataset:
    filenames: dict[str, str] = {}
    libraries, skipped = {}, []
    for index, (file, format) in enumerate(formats.items()):
        progress("Reading libraries", index, len(formats))
        if not (format and format.has_records):
            skipped.append(_skip_file(file, format, NOT_A_LIBRARY))
            continue
        user = normalize("NFC", " ".join(file.path.stem.split())) or file.name
        if user in filenames:
            raise InputError(f"{filenames[user]} and {file.name} would be one user. Rename one.")
        check_size(file.name, len(file.data), MAX_LIBRARY_BYTES)
        filenames[user], libraries[user] = file.name, parse_library(file, format)
        if not libraries[user].entries and len(formats) > 1:
            skipped.append(Skipped(file.name, None, "it has no entry that could be read."))
    dataset = combine_libraries(libraries)
    dataset.skipped += skipped
    return dataset
