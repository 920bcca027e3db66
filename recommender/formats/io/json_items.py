"""The items of a JSON list or of JSON Lines, with their line numbers. Numbers stay strings."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from recommender.errors import InputError
from recommender.formats.io.files import (
    FIELD_TOO_LONG,
    MAX_FIELD_LENGTH,
    MAX_NESTING_DEPTH,
    MB,
    NESTING_TOO_DEEP,
    File,
    LazyFile,
    make_file_error,
)

SIGNATURE = re.compile(r'\A\s*(?:\[\s*(?=[{\[\]])|(?=\{\s*"))')
MAX_LINE_BYTES = 64 * MB

type JsonItems = Iterator[tuple[int, Any]]

_LIST_START = re.compile(r'\s*(?:\{\s*"items"\s*:\s*)?\[')
_SEPARATORS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str)


def parse_items(file: File) -> JsonItems:
    """Yield the items of a top-level list, or consecutive top-level values."""
    text, line, previous_offset = file.text, 1, 0
    list_start = _LIST_START.match(text)
    offset = list_start.end() if list_start else 0
    while (offset := _skip_separators(text, offset)) < len(text) and text[offset] != "]":
        line, previous_offset = line + text.count("\n", previous_offset, offset), offset
        item, offset = _decode_item(file.name, line, text, offset)
        yield line, item
    if list_start and offset == len(text):
        raise file.make_error("the JSON is truncated.", line)
    if "{" in text[offset:]:
        line = text.count("\n", 0, offset) + 1
        raise file.make_error("there is more data after the end of the JSON list.", line)


def stream_items(file: LazyFile) -> JsonItems:
    """Yield the items of JSON Lines, with one line in memory at a time."""
    with file.open() as stream:
        for line, data in enumerate(iter(partial(stream.readline, MAX_LINE_BYTES), b""), 1):
            if len(data) == MAX_LINE_BYTES:
                cause = f"the line is longer than the limit of {MAX_LINE_BYTES // MB} MB."
                raise make_file_error(file.name, cause, line)
            text, offset = data.decode("utf-8-sig", "replace").rstrip(), 0
            while (offset := _skip_separators(text, offset)) < len(text):
                item, offset = _decode_item(file.name, line, text, offset)
                yield line, item


def read_first_object(file: LazyFile) -> str:
    """Return the first line if it is a complete JSON object, as in JSON Lines, or else ""."""
    with file.open() as stream:
        if not stream.peek(4).startswith((b"{", b"\xef\xbb\xbf{")):
            return ""
        text = stream.readline(MAX_LINE_BYTES).decode("utf-8-sig", "replace")
    try:
        _decode_item(file.name, 1, text, 0)
    except InputError:
        return ""
    return text


def collect_texts(value: Any) -> list[str]:
    """Return all strings in `value`, which may be nested in lists and objects."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for child in value for text in collect_texts(child)]
    return [value] if isinstance(value, str) else []


def get_text(value: Any, *keys: str) -> str:
    """Return the string at the path `keys`, or "" if it is missing or of another type."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def get_list(value: Any, key: str) -> list[Any]:
    """Return the list at `key`, or [] if it is missing or of another type."""
    child = value.get(key) if isinstance(value, dict) else None
    return child if isinstance(child, list) else []


def _decode_item(filename: str, line: int, text: str, start: int) -> tuple[Any, int]:
    """Return the item at offset `start`, which is on `line`, and its end offset."""
    try:
        item, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        line += text.count("\n", start, error.pos)
        raise make_file_error(filename, f"this is not valid JSON ({error.msg}).", line) from error
    except RecursionError as error:
        raise make_file_error(filename, NESTING_TOO_DEEP, line) from error
    bracket_count = text.count("[", start, end) + text.count("{", start, end)
    if end - start > MAX_FIELD_LENGTH or bracket_count > MAX_NESTING_DEPTH:
        _check_limits(filename, line, item)
    return item, end


def _check_limits(filename: str, line: int, item: Any) -> None:
    level = [item]
    for _ in range(MAX_NESTING_DEPTH + 1):
        if any(isinstance(value, str) and len(value) > MAX_FIELD_LENGTH for value in level):
            raise make_file_error(filename, FIELD_TOO_LONG, line)
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return
        level = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
        ]
    raise make_file_error(filename, NESTING_TOO_DEEP, line)


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATORS.match(text, offset)
    return match.end() if match else offset
