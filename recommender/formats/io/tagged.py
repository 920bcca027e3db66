"""Records of tagged lines, the structure of RIS, MEDLINE and Web of Science's plain text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from recommender.formats.io.files import FIELD_TOO_LONG, MAX_FIELD_LENGTH, File

type TaggedLines = Iterable[tuple[int, str, str]]
"""The number, tag and text of each line. A continuation line has the tag ""."""


@dataclass(slots=True)
class TaggedRecord:
    """A getter that takes several tags reads the first of them that has a value."""

    line: int
    fields: list[tuple[str, list[str]]] = field(default_factory=list)
    """Each occurrence of a tag with its non-empty lines, in file order."""
    by_tag: dict[str, list[list[str]]] = field(default_factory=dict)

    def get_lines(self, *tags: str) -> list[str]:
        """Return one value for each line."""
        return [line for lines in self._get_occurrences(tags) for line in lines]

    def get_values(self, *tags: str) -> list[str]:
        """Return one value for each occurrence of the tag, with its lines joined."""
        return [" ".join(lines) for lines in self._get_occurrences(tags) if lines]

    def get_text(self, *tags: str) -> str:
        return " ".join(self.get_lines(*tags))

    def _get_occurrences(self, tags: Iterable[str]) -> list[list[str]]:
        for tag in tags:
            if any(occurrences := self.by_tag.get(tag, [])):
                return occurrences
        return []


def tag_lines(file: File, pattern: re.Pattern[str]) -> TaggedLines:
    """Split each line with `pattern`, whose two groups are the tag and the text."""
    for number, text in enumerate(file.iter_lines(), 1):
        match = pattern.match(text.lstrip("\ufeff"))  # Concatenated files have a BOM each.
        yield (number, match[1], match[2] or "") if match else (number, "", text)


def group_records(file: File, lines: TaggedLines, start_tag: str) -> Iterator[TaggedRecord]:
    """Yield records. One ends at the tag `ER`, at a second `start_tag` or at the end of `lines`."""
    record, values, length = TaggedRecord(0), list[str](), 0
    for number, tag, text in lines:
        if tag == "ER" or (tag == start_tag and tag in record.by_tag):
            if record.fields:
                yield record
            record = TaggedRecord(0)
        if tag and tag != "ER":
            record.line, values, length = record.line or number, [], 0
            record.fields.append((tag, values))
            record.by_tag.setdefault(tag, []).append(values)
        if record.fields and (text := text.strip()):
            values.append(text)
            if (length := length + len(text)) > MAX_FIELD_LENGTH:
                raise file.make_error(FIELD_TOO_LONG, record.line)
    if record.fields:
        yield record
