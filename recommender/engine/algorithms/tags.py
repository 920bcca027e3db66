"""Tag weighting, tag conflation, and the match between a library's tags and an article's."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csr_array

from recommender.engine.arrays import (
    FloatArray,
    IntArray,
    StrArray,
    divide_or_zero,
    find_indices,
    get_entry_rows,
    replace_values,
    sum_by_group,
)
from recommender.engine.base import Query, once
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.errors import InputError

WORD_SEPARATORS = re.compile(r"[-_\s]+")
MISSING_STEMMER = "conflating tags needs the Krovetz stemmer (pip install krovetzstemmer)"


def compute_idf(documents: csr_array) -> FloatArray:
    """Return ln(N / df) for each column, where N is the number of non-empty rows."""
    df = np.bincount(documents.indices, minlength=documents.shape[1])
    return np.log(np.count_nonzero(np.diff(documents.indptr)) / df)


def compute_tag_weights(query: Query) -> FloatArray:
    """Return the TF-IDF weight of each of the library's tags, with IDF over articles."""
    return query.library.tag_counts * _compute_article_idf(query.posts)[query.library.tags]


def compute_tag_match(query: Query, articles: IntArray) -> FloatArray:
    """Return the cosine between the tags of each of `articles` and the library's."""
    weights, profile = compute_tag_weights(query), np.zeros(len(query.posts.tags))
    profile[query.library.tags] = weights / (np.sqrt((weights**2).sum()) or 1)
    return _build_article_vectors(query.posts)[articles] @ profile


def is_stemmer_installed() -> bool:
    return find_spec("krovetzstemmer") is not None


def conflate_tags(tags: Iterable[str]) -> list[str]:
    """Return each tag's stem: the concatenated Krovetz stems of its words.

    `social-networks`, `social_network` and `socialnetwork` have the same stem.
    """
    if not is_stemmer_installed():
        raise InputError(f"This cannot run: {MISSING_STEMMER}.")
    from krovetzstemmer import Stemmer

    stemmer = Stemmer()

    @cache
    def stem_word(word: str) -> str:
        # The stemmer's C++ code assumes ASCII, and can crash on other text.
        return stemmer.stem(word) if word.isascii() and word.isalpha() else word

    return ["".join(map(stem_word, WORD_SEPARATORS.split(tag))) or tag for tag in tags]


def count_user_stems(posts: Posts) -> csr_array:
    """Return users by stems: `posts.user_tags`, summed over the tags of each stem."""
    stems, tag_stems = _build_stem_index(posts)
    counts = posts.user_tags
    coordinates = get_entry_rows(counts), tag_stems[counts.indices]
    return csr_array((counts.data, coordinates), (len(posts.users), len(stems)))


def count_library_stems(posts: Posts, library: Library) -> tuple[IntArray, FloatArray]:
    """Return the numbers of the library's stems that are in the corpus, and their counts."""
    stems, tag_stems = _build_stem_index(posts)
    numbers, counts = tag_stems[library.tags], library.tag_counts
    if library.unknown_tags:
        other_stems = np.array(conflate_tags(library.unknown_tags), object)
        numbers = np.append(numbers, find_indices(stems, other_stems))
        counts = np.append(counts, list(library.unknown_tags.values()))
    distinct, inverse = np.unique(numbers[numbers >= 0], return_inverse=True)
    return distinct, sum_by_group(inverse, counts[numbers >= 0], len(distinct))


@once
def _build_stem_index(posts: Posts) -> tuple[StrArray, IntArray]:
    """Return the sorted stems, and the stem number of each tag."""
    return np.unique(np.array(conflate_tags(posts.tags), object), return_inverse=True)


@once
def _compute_article_idf(posts: Posts) -> FloatArray:
    return compute_idf(posts.article_tags)


@once
def _build_article_vectors(posts: Posts) -> csr_array:
    """Return articles by tags: IDF weights, with rows of unit length."""
    tags = posts.article_tags
    weights, rows = _compute_article_idf(posts)[tags.indices], get_entry_rows(tags)
    norms = np.sqrt(sum_by_group(rows, weights**2, tags.shape[0]))
    return replace_values(tags, divide_or_zero(weights, norms[rows]))
