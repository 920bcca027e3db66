"""An index of a corpus's articles by identifier and title. Importing this module loads numpy."""

from array import array
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recommender.corpora.arrays import get_or_compute_arrays
from recommender.engine.arrays import IntArray, NamedArrays
from recommender.formats.identity import get_near_duplicate_keys, get_title_key
from recommender.formats.words import plain_words
from recommender.models import Article, Corpus

ARRAYS_NAME = "keys-2"
"""Increment the version whenever the result of `compute_keys` changes."""
KEY_FIELDS = ("title", "authors", "doi", "url", "citeulike_id")


def compute_keys(
    title: str, authors: str, doi: str, url: str, citeulike_id: str, arxiv_id: str = ""
) -> set[str]:
    """Return a work's exact keys, which match it, and its near-duplicate keys, which exclude it."""
    exact_keys = {
        get_title_key(plain_words(title), authors),
        citeulike_id and f"citeulike:{citeulike_id}",
    }
    return get_near_duplicate_keys(title, authors, doi, url, arxiv_id) | exact_keys - {""}


class KeyIndex:
    """`hashes` holds the hash of every key in ascending order, and `articles` its article."""

    def __init__(self, hashes: NDArray[np.int64], articles: IntArray) -> None:
        self.hashes, self.articles = hashes, articles

    def find_articles(self, keys: Collection[str]) -> set[int]:
        """Return the numbers of the articles that have any of `keys`."""
        hashes = np.frombuffer(_hash_keys(keys), "<i8")
        starts, ends = (self.hashes.searchsorted(hashes, side) for side in ("left", "right"))
        ranges = zip(starts, ends, strict=True)
        return {number for start, end in ranges for number in self.articles[start:end].tolist()}

    def find_near_duplicates(self, numbers: ArrayLike) -> list[int]:
        """Return the other articles that share a key with one of `numbers`, such as preprints."""
        keys, articles = self._shared_keys
        if not (is_given := np.isin(articles, numbers)).any():
            return []
        return np.setdiff1d(articles[np.isin(keys, keys[is_given])], numbers).tolist()

    @cached_property
    def _shared_keys(self) -> tuple[IntArray, IntArray]:
        """The keys that several articles have, each as its first index, and their articles."""
        repeats = np.flatnonzero(self.hashes[1:] == self.hashes[:-1])
        indices = np.union1d(repeats, repeats + 1)
        return self.hashes.searchsorted(self.hashes[indices]), self.articles[indices]


def load_key_index(corpus: Corpus) -> KeyIndex:
    """Return the index. The first call builds and stores it, in seconds on a large corpus."""
    return _load_cached_index(corpus, corpus.content_hash)


@lru_cache(maxsize=4)
def _load_cached_index(corpus: Corpus, content_hash: str) -> KeyIndex:
    """`content_hash` is part of the cache key because a restore reuses corpus ids."""
    rows = Article._base_manager.filter(corpus=corpus).values_list("number", *KEY_FIELDS)
    arrays = get_or_compute_arrays(corpus, ARRAYS_NAME, lambda: _build_arrays(rows.iterator()))
    return KeyIndex(**arrays)


def _build_arrays(rows: Iterable[Sequence[Any]]) -> NamedArrays:
    hash_bytes, articles = bytearray(), array("i")
    for number, *fields in rows:
        keys = compute_keys(*fields)
        hash_bytes += _hash_keys(keys)
        articles.extend([number] * len(keys))
    hashes = np.frombuffer(hash_bytes, "<i8")
    order = hashes.argsort()
    return {"hashes": hashes[order], "articles": np.array(articles)[order]}


def _hash_keys(keys: Iterable[str]) -> bytes:
    """Return 8 bytes per key. With ten million keys, one corpus in 300,000 has a collision."""
    return b"".join([blake2b(key.encode(), digest_size=8).digest() for key in keys])
