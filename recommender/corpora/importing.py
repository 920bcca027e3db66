"""Import a file, directory or archive as a corpus. This module imports pandas."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recommender.corpora.keys import load_key_index
from recommender.corpora.loading import StoredCatalog
from recommender.corpora.report import build_source_report, describe_suitability
from recommender.corpora.snapshot import build_posts_snapshot, build_works_snapshot
from recommender.corpora.storage import store_corpus, validate_corpus_name
from recommender.engine.algorithms.tfidf import load_term_arrays
from recommender.formats.dataset import Dataset, Works
from recommender.formats.io.files import sanitize_filename
from recommender.formats.sources import read_source
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress


@contextmanager
def _raise_gc_threshold() -> Iterator[None]:
    """Collect garbage rarely. Scanning an import's millions of lists takes a tenth of its time."""
    previous_threshold = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*previous_threshold)


@_raise_gc_threshold()
def import_corpus(
    name: str,
    path: Path | str,
    articles: Path | str | None = None,
    *,
    works: bool = False,
    since: int | None = None,
    categories: Sequence[str] = (),
    keep_emails: bool = False,
    owner: Any = None,
    synthetic: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Corpus:
    validate_corpus_name(name)
    path, articles = Path(path).absolute(), Path(articles) if articles else None
    data = read_source(path, articles, progress, works=works, since=since, categories=categories)
    corpus = Corpus(name=name, owner=owner, synthetic=synthetic)
    return build_corpus(corpus, sanitize_filename(path.name), data, progress, keep_emails)


def build_corpus(
    corpus: Corpus,
    source_name: str,
    data: Dataset | Works,
    progress: ProgressCallback,
    keep_emails: bool = False,
) -> Corpus:
    """Fill the unsaved `corpus` from `data`, then store and publish it."""
    progress("Building posts", 0, 0)
    if isinstance(data, Works):
        snapshot, corpus.of_works = build_works_snapshot(data), True
    else:
        snapshot, corpus.tags_by_article = build_posts_snapshot(data), data.tags_by_article
    corpus.report = build_source_report(source_name, data, snapshot, keep_emails)
    if not keep_emails:
        snapshot.emails.clear()
    posts = snapshot.posts
    corpus.has_authors = any(snapshot.articles["authors"])
    corpus.content_hash = snapshot.compute_content_hash()
    corpus.user_count, corpus.article_count = posts.ratings.shape
    corpus.external_article_count = posts.external_ratings.shape[1]
    corpus.post_count, corpus.tag_count = posts.post_count, len(posts.tags)
    corpus.annotation_count = posts.annotation_count
    corpus.last_year = max(snapshot.users.get("last_year", [0]))
    with store_corpus(corpus, snapshot, progress):
        posts = posts.with_catalog(StoredCatalog(corpus))
        if corpus.of_works:  # Its studies are public, and their first visitor would wait for these.
            load_key_index(corpus)
            load_term_arrays(posts, progress)
        corpus.report["sections"] += describe_suitability(corpus, posts, progress)
    return corpus
