"""A library that is a list of DOIs or arXiv ids."""

import re
from collections.abc import Iterator

from recommender.formats.dataset import Skipped
from recommender.formats.io.files import FIELD_TOO_LONG, MAX_FIELD_LENGTH, File
from recommender.formats.records import Record
from recommender.formats.text.fields import find_arxiv_id, find_dois

_ITEM = r"""[<(\[]? (?: (?:doi:?\ ?|https?://[^\s,|]{1,80}/|(?:\w+\.)?doi\.org/)? 10\.[0-9.]+/
                      | arxiv:\ ?\w | https?://arxiv\.org/\w ) [^\s,]++ [ \t,]*+"""
_BULLET = r"(?:[-*•]|\[?\d{1,5}[.)\]])[ \t]+"
SIGNATURE = re.compile(
    rf'^[ \t"]*(?:{_BULLET})?(?:{_ITEM})+$', re.IGNORECASE | re.MULTILINE | re.VERBOSE
)


def read_records(file: File) -> Iterator[Record | Skipped]:
    for line, raw_text in enumerate(file.iter_lines(), 1):
        if len(raw_text) > MAX_FIELD_LENGTH:
            raise file.make_error(FIELD_TOO_LONG, line)
        text = raw_text.strip(' \t\n",;')
        if dois := find_dois(text):
            yield from (Record(line, dois=[doi]) for doi in dois)
        elif arxiv_id := find_arxiv_id(text):
            yield Record(line, dois=[f"10.48550/arXiv.{arxiv_id}"])
        elif text.lower() not in ("", "doi", "dois"):
            yield Skipped(file.name, line, "it has no DOI.")
