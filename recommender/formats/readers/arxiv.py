"""arXiv's metadata snapshot."""

import re
from collections.abc import Iterator

from recommender.formats.dataset import Skipped
from recommender.formats.io.json_items import JsonItems, collect_texts, get_list, get_text
from recommender.formats.records import Record
from recommender.formats.text.fields import find_arxiv_id
from recommender.formats.text.names import protect_name

MARKER = re.compile(r'"authors_parsed"\s*:')


def read_items(filename: str, items: JsonItems) -> Iterator[Record | Skipped]:
    for line, item in items:
        if not (arxiv_id := find_arxiv_id(f"arxiv:{get_text(item, 'id')}")):
            yield Skipped(filename, line, "it has no arXiv id.")
            continue
        # Each author is a list of family name, given name, suffix and affiliations.
        authors = map(collect_texts, get_list(item, "authors_parsed"))
        yield Record(
            line,
            id=arxiv_id,
            title=get_text(item, "title"),
            authors=[protect_name(" ".join(name[1::-1] + name[2:3]).strip()) for name in authors],
            date="".join(get_text(first, "created") for first in get_list(item, "versions")[:1]),
            venue="arXiv",
            abstract=get_text(item, "abstract"),
            dois=[get_text(item, "doi")],
            urls=[f"https://arxiv.org/abs/{arxiv_id}"],
            tags=get_text(item, "categories").split(),
        )
