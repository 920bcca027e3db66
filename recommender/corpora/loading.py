"""Load a stored corpus into the engine's types. This module imports numpy and scipy."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from django.db.models import Q

from recommender.corpora.arrays import POSTS_ARRAYS, get_or_compute_arrays, read_arrays
from recommender.corpora.keys import load_key_index
from recommender.engine.arrays import IntArray, NamedArrays
from recommender.engine.data.catalog import ArticleMetadata, Catalog, Text, parse_year
from recommender.engine.data.posts import Posts
from recommender.formats.identity import label_versions
from recommender.models import Article, Corpus


def load_posts(corpus: Corpus) -> Posts:
    return _load_cached_posts(corpus, corpus.content_hash)


@lru_cache(maxsize=4)
def _load_cached_posts(corpus: Corpus, content_hash: str) -> Posts:
    """`content_hash` is part of the cache key because primary keys are reused after a restore."""
    return Posts.from_bytes(read_arrays(corpus, POSTS_ARRAYS)).with_catalog(StoredCatalog(corpus))


class StoredCatalog(Catalog):
    """The catalog of a corpus in the database, published or not."""

    def __init__(self, corpus: Corpus):
        super().__init__(corpus.article_count, store=partial(get_or_compute_arrays, corpus))
        self._corpus = corpus
        self._articles = Article._base_manager.filter(corpus=corpus).order_by("number")
        self.has_authors = corpus.has_authors

    def find_near_duplicates(self, articles: IntArray) -> Sequence[int]:
        return load_key_index(self._corpus).find_near_duplicates(articles)

    def read_texts(self, articles: IntArray) -> list[Text]:
        rows = self._articles.filter(number__in=articles.tolist()).values_list(
            "number", "title", "abstract", "keywords"
        )
        texts = {
            number: Text(title, abstract, split_keywords(keywords))
            for number, title, abstract, keywords in rows
        }
        return [texts[number] for number in articles.tolist()]

    def read_metadata(self) -> ArticleMetadata:
        return ArticleMetadata(**self.stored("facts-1", self._compute_metadata))

    def read_duplicate_labels(self) -> IntArray:
        return self.stored("versions-1", self._compute_version_labels)["labels"]

    def _compute_metadata(self) -> NamedArrays:
        articles = self._articles.annotate(has_title=~Q(title=""), has_abstract=~Q(abstract=""))
        rows = articles.values_list("year", *ArticleMetadata._fields[1:]).iterator()
        years, *flags = np.array([(parse_year(year), *rest) for year, *rest in rows], np.int32).T
        return ArticleMetadata(years, *(flag.astype(bool) for flag in flags))._asdict()

    def _compute_version_labels(self) -> NamedArrays:
        titles, authors = zip(*self._articles.values_list("title", "authors"), strict=True)
        return {"labels": np.array(label_versions(titles, authors), np.int32)}


def split_keywords(keywords: str) -> Sequence[str]:
    """Split the value of `Article.keywords`."""
    return tuple(keywords.split("; ")) if keywords else ()
