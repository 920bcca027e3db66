"""Files, directories and archives, read as bytes and as text within size limits."""

import bz2
import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import IO, Any

import chardet

from recommender.errors import InputError

MB = 2**20
MAX_BYTES = 1024 * MB
MAX_FILES = 20_000
MAX_FIELD_LENGTH = 1_000_000
MAX_NESTING_DEPTH = 100
FIELD_TOO_LONG = f"a field is longer than the limit of {MAX_FIELD_LENGTH:,} characters."
NESTING_TOO_DEEP = f"brackets are nested deeper than the limit of {MAX_NESTING_DEPTH}."

_BZIP2_MAGIC = re.compile(rb"BZh\d1AY&SY")
_ARCHIVE_ERRORS = (
    EOFError,
    NotImplementedError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class File:
    """A file's name and content, in memory."""

    name: str
    data: bytes
    encoding: str = ""
    """Detected from `data` if empty."""

    @classmethod
    def from_text(cls, name: str, text: str) -> File:
        return cls(name, text.encode(), "utf-8")

    @cached_property
    def utf8(self) -> bytes:
        """The content as UTF-8 with LF line endings and no NULs, which PostgreSQL cannot store."""
        encoding = (
            self.encoding
            or chardet.detect(
                self.data,
                max_bytes=len(self.data) + 1,
                encoding_era=chardet.EncodingEra.MODERN_WEB,
                prefer_superset=True,
            )["encoding"]
        )
        if encoding is None:
            raise self.make_error("this is not a text file or a workbook.")
        text = self.data.decode(encoding, "replace").removeprefix("\ufeff").replace("\0", "")
        return text.replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace")

    @property
    def text(self) -> str:
        return self.utf8.decode()

    @property
    def path(self) -> PurePosixPath:
        """The name without a compression suffix."""
        return PurePosixPath(re.sub(r"(?i)\.(gz|bz2)$", "", self.name))

    @property
    def is_zip(self) -> bool:
        return self.data.startswith((b"PK\3\4", b"PK\5\6"))

    @property
    def is_tar(self) -> bool:
        return self.data.startswith((b"ustar\0", b"ustar  \0"), 257)

    @property
    def is_workbook(self) -> bool:
        return self.data.startswith(b"\xd0\xcf\x11\xe0") or (
            self.is_zip and b"xl/workbook" in self.data and b"[Content_Types].xml" in self.data
        )

    def iter_lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8")

    def make_error(self, cause: str, line: int | None = None) -> InputError:
        return make_file_error(self.name, cause, line)


@dataclass(frozen=True)
class LazyFile:
    """A file on disk or in an archive that has not been read. It may be compressed."""

    name: str
    size: int
    """0 for a pipe, whose size is unknown."""
    open_raw: Callable[[], Any]

    @classmethod
    def from_path(cls, path: Path, name: str = "") -> LazyFile:
        name = sanitize_filename(name or path.name or str(path))
        with _convert_read_errors(name):
            return cls(name, path.stat().st_size, partial(path.open, "rb"))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yield a binary stream of the decompressed content."""
        with _convert_read_errors(self.name), self.open_raw() as stream:
            compression = _detect_compression(stream.peek(10))
            yield compression.open(stream) if compression else stream

    def load(self, max_bytes: int = MAX_BYTES) -> File:
        check_size(self.name, self.size, max_bytes)
        with _convert_read_errors(self.name), self.open_raw() as stream:
            file = File(self.name, stream.read(self.size or max_bytes + 1))
        return decompress_file(file, max_bytes)


def make_file_error(name: str, cause: str, line: int | None = None) -> InputError:
    return InputError(f"{name}, line {line}: {cause}" if line else f"{name}: {cause}")


def sanitize_filename(name: str) -> str:
    """Replace the undecodable bytes that a file name may contain, so that it can be stored."""
    return name.encode(errors="replace").decode()


def load_file(path: Path | str, max_bytes: int = MAX_BYTES) -> File:
    """Read the file at `path`, and decompress it if it is gzip or bzip2."""
    return LazyFile.from_path(Path(path)).load(max_bytes)


def decompress_file(file: File, max_bytes: int) -> File:
    """Return the content of a gzip or bzip2 `file`, and any other file unchanged."""
    check_size(file.name, len(file.data), max_bytes)
    if not (compression := _detect_compression(file.data)):
        return file
    with _convert_read_errors(file.name), compression.open(io.BytesIO(file.data)) as stream:
        buffer = io.BytesIO()
        while buffer.write(stream.read(MB)):
            check_size(f"{file.name}, decompressed", buffer.tell(), max_bytes)
    return File(file.name, buffer.getvalue())


@contextmanager
def open_members(path: Path) -> Iterator[list[LazyFile]]:
    """Yield the visible files of a directory or zip, or else the file at `path`, all unread."""
    if path.is_dir():
        members = [
            LazyFile.from_path(member, member.relative_to(path).as_posix())
            for member in path.rglob("*")
            if member.is_file()
        ]
        yield _select_visible(path.name, members)
    elif path.is_file() and _is_zip_archive(path):
        with _open_zip(path.name, path) as members:
            yield _select_visible(path.name, members)
    else:
        yield [LazyFile.from_path(path)]


def load_members(archive_name: str, members: list[LazyFile]) -> list[File]:
    """Read all `members`, which share the limit of `MAX_BYTES`."""
    _check_total_size(archive_name, members, MAX_BYTES)
    files, remaining_bytes = [], MAX_BYTES
    for member in members:
        files.append(member.load(remaining_bytes))
        remaining_bytes -= len(files[-1].data)
    return files


def extract_archive(file: File) -> list[File]:
    """Return the visible files of a zip or tar archive, or else `[file]`."""
    if file.is_zip and not file.is_workbook:
        return extract_zip(file)
    if file.is_tar:
        with _convert_read_errors(file.name), tarfile.open(fileobj=io.BytesIO(file.data)) as tar:
            members = [
                LazyFile(sanitize_filename(info.name), info.size, partial(tar.extractfile, info))
                for info in tar
                if info.isfile()
            ]
            return load_members(file.name, _select_visible(file.name, members))
    return [file]


def extract_zip(file: File) -> list[File]:
    with _open_zip(file.name, io.BytesIO(file.data)) as members:
        return load_members(file.name, _select_visible(file.name, members))


def check_zip_size(file: File, max_bytes: int = MAX_BYTES) -> None:
    with _open_zip(file.name, io.BytesIO(file.data)) as members:
        _check_total_size(file.name, members, max_bytes)


@contextmanager
def _open_zip(name: str, source: Path | IO[bytes]) -> Iterator[list[LazyFile]]:
    with _convert_read_errors(name), zipfile.ZipFile(source) as archive:
        infos = [info for info in archive.infolist() if not info.is_dir()]
        if any(info.flag_bits & 1 for info in infos):
            raise make_file_error(name, "the zip has a password. Save it without one.")
        yield [
            LazyFile(info.filename, info.file_size, partial(archive.open, info)) for info in infos
        ]


def _is_zip_archive(path: Path) -> bool:
    """Return True for a zip that is not an xlsx workbook."""
    with _convert_read_errors(path.name), path.open("rb") as stream:
        if stream.read(2) != b"PK" or not zipfile.is_zipfile(stream):
            return False
        return "[Content_Types].xml" not in zipfile.ZipFile(stream).namelist()


def _select_visible(archive_name: str, members: list[LazyFile]) -> list[LazyFile]:
    visible = [member for member in members if not _is_hidden(member.name)]
    if len(visible) > MAX_FILES:
        raise make_file_error(archive_name, f"it has more than the limit of {MAX_FILES:,} files.")
    return sorted(visible, key=lambda member: member.name)


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX", "~$")) for part in PurePosixPath(name).parts)


def _detect_compression(prefix: bytes) -> ModuleType | None:
    if prefix.startswith(b"\x1f\x8b"):
        return gzip
    return bz2 if _BZIP2_MAGIC.match(prefix) else None


def _check_total_size(archive_name: str, members: list[LazyFile], max_bytes: int) -> None:
    # Declared sizes are reliable: zipfile never extracts more than a member declares.
    total_bytes = sum(member.size for member in members)
    check_size(f"{archive_name}, decompressed", total_bytes, max_bytes)


def check_size(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise make_file_error(name, f"it is larger than the limit of {max_bytes // MB:,} MB.")


@contextmanager
def _convert_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        raise make_file_error(name, f"the archive is corrupt or truncated ({error}).") from error
    except OSError as error:
        raise make_file_error(name, f"it cannot be read ({error.strerror or error}).") from error
