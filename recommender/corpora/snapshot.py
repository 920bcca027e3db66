"""Turn a source's posts or works into the arrays and rows of a corpus, in canonical order."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recommender.corpora.emails import select_addresses
from recommender.corpora.users import normalize_name_words
from recommender.engine.arrays import FloatArray, IntArray
from recommender.engine.data.catalog import parse_year
from recommender.engine.data.citation_graph import MAX_AUTHORS, CitationGraph
from recommender.engine.data.posts import Posts
from recommender.errors import InputError
from recommender.formats.authors import Author, identify_authors
from recommender.formats.dataset import ARTICLE_COLUMNS, Dataset, Works
from recommender.formats.identity import label_duplicates
from recommender.formats.text.fields import clean_tag
from recommender.formats.words import plain_words

MAX_POSTS = 30_000_000
RECENT_WORK_COUNT = 3
TAG_CELL_BATCH_SIZE = 50_000
RELATIONS = (
    "author_names",
    "author_ids",
    "orcids",
    "references",
    "outside",
    "affiliations",
    "external_references",
)
"""The items of `Article.relations`, which the export needs. Older corpora lack the last two."""

type Columns = dict[str, Any]


@dataclass(frozen=True)
class Snapshot:
    posts: Posts
    articles: Columns
    """Columns of Article, each in the order of `posts.articles`."""
    users: Columns
    """Columns of CorpusUser, each in the order of `posts.users`."""
    emails: list[tuple[int, str, int]] = field(default_factory=list)
    """The user number, address and article number of each AuthorEmail. They are not hashed."""
    conflict_count: int = 0
    """The number of posts that were given more than one rating."""
    unrated_count: int = 0

    def compute_content_hash(self) -> str:
        digest = hashlib.sha256(self.posts.compute_content_hash().encode())
        for cells in self.articles.values():
            digest.update(hashlib.sha256("\0".join(map(str, cells)).encode()).digest())
        return digest.hexdigest()


def build_posts_snapshot(dataset: Dataset) -> Snapshot:
    """Merge the rows of each post, which gets all their tags and the last of their ratings."""
    users, articles = (_to_categorical(dataset.posts[column]) for column in ("user", "article"))
    pairs = users.codes.astype(np.int64) * len(articles.categories) + articles.codes
    _, first_rows, post_by_row = np.unique(pairs, return_index=True, return_inverse=True)
    ratings, conflict_count = _select_last_ratings(
        dataset.posts["rating"].to_numpy(), post_by_row, len(first_rows)
    )
    tagged_rows, tags = _parse_annotations(dataset.posts["tags"])
    posts = Posts.from_columns(
        users[first_rows],
        articles[first_rows],
        _fill_missing_ratings(ratings, dataset.unrated),
        post_by_row[tagged_rows],
        tags,
    )
    article_columns = _merge_article_frames(posts, dataset.articles)
    return Snapshot(
        _mark_duplicates(posts, article_columns),
        article_columns,
        {"name": posts.users, "name_words": map(normalize_name_words, posts.users)},
        conflict_count=conflict_count,
        unrated_count=int(np.isnan(ratings).sum()),
    )


def build_works_snapshot(data: Works) -> Snapshot:
    """Make the authors of the works users, who post what they wrote and cite."""
    ids = data.works["id"].tolist()
    frame = data.works.take(sorted(range(len(ids)), key=ids.__getitem__))
    works: Columns = {str(name): column.tolist() for name, column in frame.items()}
    _check_post_count(works)
    years = [parse_year(year) for year in works["year"]]
    authorships = identify_authors(works, sorted(range(len(ids)), key=lambda row: -years[row]))
    graph = CitationGraph.from_lists(
        works["id"],
        authorships.author_keys,
        works["keywords"],
        list(map(add, works["references"], works["external_references"], strict=True)),
        works["outside"],
        name_keys=authorships.name_keys,
    )
    relations = zip(*(works[name] for name in RELATIONS), strict=True)
    articles = {name: works[name] for name in ARTICLE_COLUMNS} | {
        "keywords": ["; ".join(keywords) for keywords in works["keywords"]],
        "recommendable": works["recommendable"],
        "relations": list(map(json.dumps, relations)),
    }
    posts = _mark_duplicates(Posts.from_citation_graph(graph), articles)
    authors = [authorships.authors[key] for key in posts.users]
    rows = [_describe_author(author, works, years) for author in authors]
    users = {name: [row[name] for row in rows] for name in (rows[0] if rows else ["name"])}
    return Snapshot(posts, articles, users, _assign_emails(authors, works["id"], data.emails))


def _mark_duplicates(posts: Posts, articles: Columns) -> Posts:
    """Return `posts` with the articles marked that are one work by the strict rules."""
    titles = [plain_words(title) for title in articles["title"]]
    labels = label_duplicates(
        articles["doi"], articles["citeulike_id"], titles, articles["authors"]
    )
    return posts.with_work_ids(labels)


def _to_categorical(column: pd.Series) -> pd.Categorical:
    codes, values = pd.factorize(column.to_numpy(object))
    return pd.Categorical.from_codes(codes, pd.Index(values, dtype=object), validate=False)


def _select_last_ratings(
    row_ratings: FloatArray, post_by_row: IntArray, post_count: int
) -> tuple[FloatArray, int]:
    """Return each post's last rating or NaN, and the number of posts with conflicting ratings."""
    rows = np.flatnonzero(~np.isnan(row_ratings))[::-1]
    rated_posts, last_indices = np.unique(post_by_row[rows], return_index=True)
    ratings = np.full(post_count, np.nan)
    ratings[rated_posts] = row_ratings[rows[last_indices]]
    overridden_rows = rows[row_ratings[rows] != ratings[post_by_row[rows]]]
    return ratings, len(np.unique(post_by_row[overridden_rows]))


def _fill_missing_ratings(ratings: FloatArray, default: float | None) -> FloatArray:
    """Replace NaN by `default`, or by the median if that is None. Constant ratings become 1."""
    is_missing = np.isnan(ratings)
    if is_missing.all():
        return np.ones(len(ratings))
    filled = np.where(is_missing, np.nanmedian(ratings) if default is None else default, ratings)
    # Adding 0 turns -0.0 into 0.0, which would otherwise hash differently.
    return filled + 0.0 if (filled != filled[0]).any() else np.ones(len(filled))


def _parse_annotations(cells: pd.Series) -> tuple[IntArray, pd.Categorical]:
    """Return the row and the tag of each annotation. Each distinct cell and tag is parsed once."""
    cell_by_row, distinct_cells = pd.factorize(cells.to_numpy(object))
    raw_codes: defaultdict[str, int] = defaultdict(count().__next__)
    batches = []
    for start in range(0, len(distinct_cells), TAG_CELL_BATCH_SIZE):
        raw_tags = ";".join(distinct_cells[start : start + TAG_CELL_BATCH_SIZE]).split(";")
        batches.append(np.fromiter(map(raw_codes.__getitem__, raw_tags), np.int32, len(raw_tags)))
    indptr = np.cumsum([0, *(cell.count(";") + 1 for cell in distinct_cells)], dtype=np.int32)
    tags = _to_categorical(pd.Series([clean_tag(tag) or None for tag in raw_codes], dtype=object))
    codes = tags.codes.astype(np.int32)[np.concatenate(batches)]
    shape = len(distinct_cells), max(len(tags.categories), 1)
    tags_by_cell = csr_array((codes >= 0, np.maximum(codes, 0), indptr), shape)
    tags_by_cell.eliminate_zeros()
    entries = tags_by_cell[cell_by_row].tocoo()
    return entries.row, pd.Categorical.from_codes(entries.col, dtype=tags.dtype, validate=False)


def _merge_article_frames(posts: Posts, frames: list[pd.DataFrame]) -> Columns:
    """Return ARTICLE_COLUMNS for `posts.articles`, each cell the last non-empty one in `frames`."""
    columns = {name: np.full(len(posts.articles), "", object) for name in ARTICLE_COLUMNS}
    index = pd.Index(posts.articles, dtype=object)
    for frame in frames:
        numbers = index.get_indexer(frame["article"].astype(object))
        for name in frame.columns.drop("article"):
            cells = frame[name].to_numpy(object)
            rows = np.flatnonzero((cells != "") & (numbers >= 0))[::-1]
            unique_numbers, last_indices = np.unique(numbers[rows], return_index=True)
            columns[name][unique_numbers] = cells[rows[last_indices]]
    return {name: cells.tolist() for name, cells in columns.items()}


def _check_post_count(works: Columns) -> None:
    columns = ("author_names", "references", "external_references", "outside")
    post_count = sum(
        len(names) * (1 + len(references) + len(external_references))
        for names, references, external_references, is_outside in zip(
            *(works[column] for column in columns), strict=True
        )
        if len(names) <= MAX_AUTHORS and not is_outside
    )
    if post_count > MAX_POSTS:
        raise InputError(
            f"The authors of these works wrote or cite a work {post_count:,} times, and the limit "
            f"is {MAX_POSTS:,}. Import fewer years, or a narrower field."
        )


def _describe_author(author: Author, works: Columns, years: Sequence[int]) -> dict[str, Any]:
    """Return the fields of the author's CorpusUser. Outside works contribute only name forms."""
    numbers: dict[int, None] = {}
    orcid = affiliation = ""
    for work, position, _ in author.mentions:
        if not works["outside"][work]:
            numbers[work] = None
            orcid = orcid or works["orcids"][work][position]
            affiliation = affiliation or works["affiliations"][work][position]
    known_years = [years[number] for number in numbers if years[number]] or [0]
    name = author.name
    other_names = sorted({mention.name for mention in author.mentions} - {name})
    name_words = normalize_name_words(name)
    for word in plain_words(" ".join(other_names)).split() if other_names else ():
        if f" {word} " not in name_words:
            name_words += f"{word} "
    return {
        "name": name,
        "other_names": json.dumps(other_names) if other_names else "[]",
        "name_words": name_words,
        "name_key": author.name_key,
        "orcid": orcid,
        "affiliation": affiliation,
        "first_year": known_years[-1],
        "last_year": known_years[0],
        "work_count": len(numbers),
        "recent_works": str(list(numbers)[:RECENT_WORK_COUNT]),
    }


def _assign_emails(
    authors: Sequence[Author], work_ids: Sequence[str], emails: Mapping[str, Sequence[str]]
) -> list[tuple[int, str, int]]:
    if not emails:
        return []
    return select_addresses(
        (number, addresses[position], work)
        for number, author in enumerate(authors)
        for work, position, _ in author.mentions
        if (addresses := emails.get(work_ids[work]))
    )
