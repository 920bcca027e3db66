"""`Text`: Rocchio's method on TF-IDF vectors of titles, abstracts and keywords."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recommender.engine.arrays import (
    FloatArray,
    IntArray,
    NamedArrays,
    argsort_descending,
    divide_or_zero,
    get_entry_rows,
    select_top_k_with_ties,
    sum_by_group,
)
from recommender.engine.base import Algorithm, Query, Scores, once
from recommender.engine.data.catalog import Text
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.ranking import compute_tie_break_ranks, mask_unknown_articles
from recommender.progress import ProgressCallback, ignore_progress

SHORTLIST_SIZE = 200
# Chinese and Japanese have no spaces between words, so each character is a term.
TERM_PATTERN = re.compile(r"[^\W\u3040-\u9fff]{2,}|[\u3040-\u9fff]")
# On ASCII text, translate and split is twice as fast as TERM_PATTERN. It keeps one-character
# words, so those are stop words.
ASCII_TABLE = {code: chr(code) if re.match(r"\w", chr(code)) else " " for code in range(128)}


class TextAlgorithm(Algorithm):
    """An algorithm that needs only text: no posts, and no articles of the corpus in a library."""

    def obstacle(self, posts: Posts) -> str:
        return "" if posts.catalog.has_text else "its articles have no titles or abstracts"

    def needs_matches(self) -> bool:
        return False


@dataclass(frozen=True)
class TextProfile(TextAlgorithm):
    """Articles with the words that set the library apart from the corpus (TF-IDF and Rocchio).

    score = article · (library's mean vector - corpus's mean vector) / √(each term's RMS weight).
    An article that shares no term with the library gets no score.
    """

    def score(self, query: Query) -> Scores:
        profile = build_profile(query.posts, query.library)
        values, allowed = score_profile(query.posts, profile), query.allowed.nonzero()[0]
        top = allowed[select_top_k_with_ties(values[allowed], SHORTLIST_SIZE)]
        top = top[load_term_vectors(query.posts)[top] @ profile > 0]
        return Scores(top, values[top].astype(float))

    def prepare(self, posts: Posts, progress: ProgressCallback) -> None:
        load_term_arrays(posts, progress)
        _compute_term_statistics(posts)
        _load_vectorizer(posts).transform([])


def shortlist(query: Query, count: int) -> IntArray:
    """Return the first `count` allowed articles by `Text`, at most `SHORTLIST_SIZE`."""
    scores = TextProfile().score(query)
    tie_break_ranks = compute_tie_break_ranks(query.posts)[scores.articles]
    return scores.articles[argsort_descending(scores.values, tie_break_ranks)[:count]]


def find_similar_articles(posts: Posts, library: Library, count: int) -> IntArray:
    """Return the `shortlist` among all recommendable articles that are not in `library`."""
    allowed = mask_unknown_articles(posts, library) & posts.catalog.recommendable
    return shortlist(Query(posts, library, allowed), count)


def build_profile(posts: Posts, library: Library) -> FloatArray:
    """Return the mean vector of a user's liked articles, or of anyone else's entries."""
    if library.users:
        return _average_rows(load_term_vectors(posts)[library.liked_articles])
    counts = _load_vectorizer(posts).transform(map(_join_fields, library.entries))
    return _average_rows(_weight_counts(counts, load_term_arrays(posts)["idf"]))


def score_profile(posts: Posts, profile: FloatArray) -> NDArray[Any]:
    """Return the score of every article for `profile`, as float32."""
    mean, scale = _compute_term_statistics(posts)
    return load_term_vectors(posts) @ ((profile - mean) * scale).astype(np.float32)


def load_term_arrays(posts: Posts, progress: ProgressCallback = ignore_progress) -> NamedArrays:
    return posts.catalog.stored("terms-1", lambda: _fit_vectors(posts.catalog.texts, progress))


@once
def load_term_vectors(posts: Posts) -> csr_array:
    """Return articles by terms, with rows of unit length. A row without terms is empty."""
    arrays = load_term_arrays(posts)
    entries = arrays["weights"], arrays["terms"], arrays["starts"]
    return csr_array(entries, (len(posts.articles), len(arrays["idf"])))


@once
def _compute_term_statistics(posts: Posts) -> tuple[FloatArray, FloatArray]:
    """Return each term's mean weight, and 1 / √(its root-mean-square weight)."""
    vectors = load_term_vectors(posts)
    scale = divide_or_zero(np.ones(vectors.shape[1]), _average_rows(vectors, power=2) ** 0.25)
    return _average_rows(vectors), scale


def _average_rows(vectors: csr_array, power: int = 1) -> FloatArray:
    """Return the mean of `vectors ** power` over the non-empty rows."""
    row_count = int(np.count_nonzero(np.diff(vectors.indptr)))
    return sum_by_group(vectors.indices, vectors.data**power, vectors.shape[1]) / max(row_count, 1)


@once
def _load_vectorizer(posts: Posts) -> Any:
    vocabulary = load_term_arrays(posts)["vocabulary"].tobytes().decode().split("\n")
    return _create_vectorizer(vocabulary)


def _fit_vectors(texts: Sequence[Text], progress: ProgressCallback) -> NamedArrays:
    def iter_documents() -> Iterator[str]:
        for index, text in enumerate(texts):
            if index % 1000 == 0:
                progress("Weighting terms", index, len(texts))
            yield _join_fields(text)
        yield "untitled"  # scikit-learn rejects a corpus without any term.

    vectorizer = _create_vectorizer()
    counts = vectorizer.fit_transform(iter_documents())[:-1]
    df = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = (1 + np.log((1 + len(texts)) / (1 + df))).astype(np.float32)
    vectors, vocabulary = _weight_counts(counts, idf), "\n".join(vectorizer.get_feature_names_out())
    return {
        "vocabulary": np.frombuffer(vocabulary.encode(), np.uint8),
        "idf": idf,
        "weights": vectors.data,
        "terms": vectors.indices,
        "starts": vectors.indptr,
    }


def _create_vectorizer(vocabulary: list[str] | None = None) -> Any:
    from sklearn.feature_extraction import text  # It takes half a second to load.

    stop_words = text.ENGLISH_STOP_WORDS.union(ASCII_TABLE.values())

    def extract_terms(document: str) -> Iterable[str]:
        document = text.strip_accents_unicode(document.lower())
        if document.isascii():
            return filterfalse(stop_words.__contains__, document.translate(ASCII_TABLE).split())
        return filterfalse(stop_words.__contains__, TERM_PATTERN.findall(document))

    return text.CountVectorizer(analyzer=extract_terms, dtype=np.float32, vocabulary=vocabulary)


def _join_fields(text: Text) -> str:
    return " ".join([text.title, text.abstract, *text.keywords])


def _weight_counts(counts: Any, idf: NDArray[Any]) -> csr_array:
    """Return (1 + ln tf) · idf, with each row scaled to unit length."""
    vectors = csr_array(counts)
    vectors.sort_indices()
    vectors.data = (1 + np.log(vectors.data)) * idf[vectors.indices]
    norms = np.sqrt(sum_by_group(get_entry_rows(vectors), vectors.data**2, vectors.shape[0]))
    vectors.data /= norms.astype(np.float32).repeat(np.diff(vectors.indptr))
    return vectors
