"""Properties of a list that need no ratings. Each is None where it is undefined."""

from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recommender.engine.algorithms.tfidf import load_term_vectors
from recommender.engine.arrays import IntArray
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.ranking import Recommender


class ListProperties(NamedTuple):
    popularity: float | None = None
    """The mean percentile, from 0 to 100, of the articles' post counts among the candidates."""
    diversity: float | None = None
    """1 minus the mean cosine between the articles' TF-IDF vectors."""
    median_year: int | None = None
    coauthor_share: float | None = None
    """The share of the articles by someone who has written with the library's owner."""


def compute_list_properties(
    recommender: Recommender, library: Library, articles: ArrayLike
) -> ListProperties:
    posts, articles = recommender.posts, np.asarray(articles, np.intp)
    if not len(articles):
        return ListProperties()
    years = [year for year in posts.catalog.years[articles].tolist() if year]
    return ListProperties(
        popularity=_compute_popularity(recommender, articles) if posts.has_posts else None,
        diversity=_compute_diversity(posts, articles) if posts.catalog.has_text else None,
        median_year=median_low(years) if years else None,
        coauthor_share=_compute_coauthor_share(posts, library, articles),
    )


def _compute_popularity(recommender: Recommender, articles: IntArray) -> float:
    """Candidates with an article's own post count contribute half to its percentile."""
    popularity = recommender.posts.popularity
    counts = popularity[articles]
    histogram = np.bincount(popularity[recommender.candidates], minlength=counts.max() + 1)
    percentiles = 100 * (histogram.cumsum() - histogram / 2) / histogram.sum()
    return float(percentiles[counts].mean())


def _compute_diversity(posts: Posts, articles: IntArray) -> float | None:
    """Articles without a term have no direction, and are left out."""
    vectors = load_term_vectors(posts)[articles]
    vectors = vectors[np.diff(vectors.indptr) > 0]
    if vectors.shape[0] < 2:
        return None
    cosines = (vectors @ vectors.T).toarray()[np.triu_indices(vectors.shape[0], 1)]
    return max(1 - float(cosines.mean(dtype=float)), 0.0)


def _compute_coauthor_share(posts: Posts, library: Library, articles: IntArray) -> float | None:
    if not (posts.literature and library.users):
        return None
    return float(np.isin(articles, posts.find_coauthored_articles(library)).mean())
