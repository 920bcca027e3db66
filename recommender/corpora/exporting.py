"""Export a corpus as a table that imports as the same corpus. This module imports pandas."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import pandas as pd

from recommender.corpora.loading import load_posts, split_keywords
from recommender.corpora.snapshot import RELATIONS
from recommender.errors import InputError
from recommender.formats.dataset import ARTICLE_COLUMNS
from recommender.formats.io.csv_writer import Rows
from recommender.formats.works import WORKS_HEADER, format_work_rows
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress

POSTS_HEADER = ("user", "article", "rating", "tags", *ARTICLE_COLUMNS)
WORK_BATCH_SIZE = 2000

type Post = tuple[str, str, float, str]
"""User, article id, rating and tags."""


def export_corpus(
    corpus: Corpus, as_works: bool, progress: ProgressCallback = ignore_progress
) -> tuple[Sequence[str], Rows]:
    """Return the header and rows of the works table or, unless `as_works`, of the posts table."""
    if not as_works:
        load_posts(corpus)  # Raises for damaged arrays before a download has started.
        return POSTS_HEADER, _iter_post_rows(corpus, progress)
    if not corpus.of_works:
        raise InputError(f"“{corpus}” was imported from posts, so it has no table of works.")
    return WORKS_HEADER, _iter_work_rows(corpus, progress)


def iter_posts(corpus: Corpus, users: Iterable[int]) -> Iterator[Post]:
    """Yield the posts of the users with these numbers, except those of external articles."""
    posts = load_posts(corpus)
    for user in users:
        start, end = posts.ratings.indptr[user : user + 2]
        indptr = posts.annotations.indptr[start : end + 1]
        tags = posts.tags[posts.annotations.indices[indptr[0] : indptr[-1]]].tolist()
        for article, rating, (tags_start, tags_end) in zip(
            posts.articles[posts.ratings.indices[start:end]],
            posts.ratings.data[start:end].tolist(),
            pairwise((indptr - indptr[0]).tolist()),
            strict=True,
        ):
            yield posts.users[user], article, rating, _format_tags(tags[tags_start:tags_end])


def _iter_work_rows(corpus: Corpus, progress: ProgressCallback) -> Iterator[Sequence[object]]:
    columns = [*ARTICLE_COLUMNS, "recommendable"]
    for start in range(0, corpus.article_count, WORK_BATCH_SIZE):
        progress("Writing works", start, corpus.article_count)
        batch = corpus.articles.filter(number__range=(start, start + WORK_BATCH_SIZE - 1))
        rows: list[Sequence[object]] = [
            (key, split_keywords(keywords), *[*relations, (), ()][: len(RELATIONS)], *rest)
            for key, keywords, relations, *rest in batch.order_by("number").values_list(
                "key", "keywords", "relations", *columns
            )
        ]
        frame = pd.DataFrame(rows, columns=["id", "keywords", *RELATIONS, *columns])
        yield from format_work_rows(frame)


def _iter_post_rows(corpus: Corpus, progress: ProgressCallback) -> Iterator[Sequence[object]]:
    fields = {key: rest for key, *rest in corpus.articles.values_list("key", *ARTICLE_COLUMNS)}
    for user in range(corpus.user_count):
        progress("Writing posts", user, corpus.user_count)
        for name, article, rating, tags in iter_posts(corpus, [user]):
            yield (
                name,
                article,
                int(rating) if rating.is_integer() else rating,
                tags,
                *fields[article],
            )


def _format_tags(tags: list[str]) -> str:
    """Join `tags`. A trailing semicolon marks a single tag's commas or bars as literal."""
    cell = ";".join(tags)
    return f"{cell};" if len(tags) == 1 and ("," in cell or "|" in cell) else cell
