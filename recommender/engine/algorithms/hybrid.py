"""`Hybrid`, the strongest baseline: neighbors' votes on posts, and a linear model on works."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from recommender.engine.algorithms import tfidf
from recommender.engine.algorithms.tags import compute_tag_match
from recommender.engine.algorithms.user_knn import (
    BM25,
    Cosine,
    Nearest,
    Neighbors,
    find_neighbors,
    select_possible_neighbors,
)
from recommender.engine.arrays import (
    FloatArray,
    IntArray,
    argsort_descending,
    binarize_matrix,
    divide_or_zero,
    select_top_k_with_ties,
)
from recommender.engine.base import Algorithm, Query, Scores, once, warm_caches
from recommender.engine.data.citation_graph import CitationGraph
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import between
from recommender.progress import ProgressCallback

RERANK_SIZE = 200
LIBRARY_HALF_LIFE_YEARS = 6
ACTIVITY_HALF_LIFE_YEARS = 2

# Fitted by benchmarks/fit_hybrid.py on the IEEE VIS papers, split at 2016, 2017 and 2018.
WEIGHTS = {
    "citations": 0.62,
    "recent_citations": 0.25,
    "age": -0.97,
    "votes": 0.29,
    "shared_references": 0.14,
    "shared_external_references": 0.17,
    "shared_authors": 0.14,
    "text": 0.34,
}
LEGACY_WEIGHTS = {
    "citations": 0.62,
    "recent_citations": 0.28,
    "age": -0.98,
    "votes": 0.25,
    "shared_references": 0.2,
    "shared_authors": 0.16,
    "text": 0.4,
}


@dataclass(frozen=True)
class Hybrid(Algorithm):
    """Votes of similar users, blended with tags or, on works, with citations, age and text.

    On posts, score = Σ (similarity / redundancy)^power over those of the k nearest users who
    posted the article, times 1 + tag_weight · its tag match, over popularity^damping.
    On works, the score is a weighted sum of `compute_features`.
    """

    k: int = between(1, 2000, default=100)
    rarity: float = between(0, 2, default=0.25)
    power: float = between(0, 10, default=1.5)
    damping: float = between(0, 2, default=0.25)
    tag_weight: float = between(0, 1000, default=2.0)

    def score(self, query: Query) -> Scores:
        if not (graph := query.posts.literature):
            return self._score_posts(query)
        features, neighbors = compute_features(query, graph, self.k, self.power)
        weights = self.get_weights(query.posts)
        values = np.array(list(weights.values())) @ np.array([features[name] for name in weights])
        return Scores(np.arange(len(values)), values, neighbors=neighbors.to_pairs(query))

    def obstacle(self, posts: Posts) -> str:
        unused = self.get_unused_parameters(posts)
        if any(getattr(self, name) != getattr(Hybrid, name) for name in unused):
            return "on works, only its parameters k and power have an effect"
        return "" if posts.has_posts else "it has no posts"

    def prepare(self, posts: Posts, progress: ProgressCallback) -> None:
        if posts.literature:
            tfidf.TextProfile().prepare(posts, progress)
        warm_caches(self, posts)

    def uses_tags(self) -> bool:
        return self.tag_weight > 0

    def get_unused_parameters(self, posts: Posts) -> set[str]:
        return {"rarity", "damping", "tag_weight"} if posts.literature else set()

    def get_weights(self, posts: Posts) -> Mapping[str, float]:
        if not posts.literature:
            return {}
        return LEGACY_WEIGHTS if posts.literature.is_legacy else WEIGHTS

    def _score_posts(self, query: Query) -> Scores:
        neighbors = find_neighbors(query, Cosine(rarity=self.rarity), Nearest(self.k))
        if not len(neighbors.users) and self.uses_tags() and query.posts.has_tags:
            neighbors = find_neighbors(query, BM25(), Nearest(self.k))
        libraries = _binarize_ratings(query.posts)[neighbors.users]
        weights = (neighbors.similarities / _compute_redundancy(libraries)) ** self.power
        # Normalize, so that the votes stay well above the 9 decimals at which scores are compared.
        votes = (weights / weights.sum()) @ libraries
        articles = ((votes > 0) & query.allowed).nonzero()[0]
        values = votes[articles] / query.posts.popularity[articles] ** self.damping
        top = select_top_k_with_ties(values, RERANK_SIZE)
        boost = 1 + self.tag_weight * _impute_tag_match(query, articles[top])
        return Scores(articles[top], values[top] * boost, neighbors=neighbors.to_pairs(query))


@once
def _binarize_ratings(posts: Posts) -> csr_array:
    return binarize_matrix(posts.ratings)


def _compute_redundancy(libraries: csr_array) -> FloatArray:
    """Return each row's sum of squared cosines with all rows, itself included."""
    shared = (libraries @ libraries.T).toarray()
    return (shared**2 / np.outer(shared.diagonal(), shared.diagonal())).sum(axis=1)


def _impute_tag_match(query: Query, articles: IntArray) -> FloatArray:
    """Return each article's tag match, with the mean of the others for an untagged article."""
    match, indptr = compute_tag_match(query, articles), query.posts.article_tags.indptr
    is_tagged = indptr[articles + 1] > indptr[articles]
    return np.where(is_tagged, match, match.sum() / max(is_tagged.sum(), 1))


class GraphStatistics(NamedTuple):
    """The inputs of the features that do not depend on the library."""

    ages: FloatArray
    citations: FloatArray
    recent_citations: FloatArray
    activity: csr_array
    """Users by articles: posts, weighted by the recency of the works that make them."""
    activity_norms: FloatArray
    references: csr_array
    external_citers: csr_array
    """External articles by the articles that cite them."""
    authors: csr_array


def compute_features(
    query: Query, graph: CitationGraph, k: int, power: float
) -> tuple[dict[str, FloatArray], Neighbors]:
    """Return each feature's value for every article, and the neighbors behind `votes`.

    docs/methods.md has the formulas.
    """
    statistics = _compute_graph_statistics(query.posts, graph)
    interest = _compute_interest(query, graph, statistics.ages)
    neighbors = _find_active_neighbors(query, statistics, interest, k)
    votes = neighbors.similarities**power @ statistics.activity[neighbors.users]

    def compute_lift(values: FloatArray) -> FloatArray:
        """Divide by the mean, so that a weight holds for libraries and corpora of any size."""
        values[query.library.articles] = 0
        return np.log1p(values / (values.mean() or 1))

    references, authors = statistics.references, statistics.authors
    features = {
        "citations": np.log1p(statistics.citations),
        "recent_citations": np.log1p(statistics.recent_citations),
        "age": np.log1p(statistics.ages),
        "votes": compute_lift(votes),
        "shared_references": compute_lift(references @ (interest @ references)),
        "shared_external_references": compute_lift(_count_shared_external(query, statistics)),
        "shared_authors": compute_lift(authors @ (interest @ authors)),
        "text": _compute_text_similarity(query, interest),
    }
    return features, neighbors


@once
def _compute_graph_statistics(posts: Posts, graph: CitationGraph) -> GraphStatistics:
    ages, references, authors = _compute_ages(posts), graph.references, graph.authors
    recency = _apply_time_decay(ages, ACTIVITY_HALF_LIFE_YEARS)
    recent_works = graph.authorships @ diags_array(recency)
    activity = (recent_works + recent_works @ references).sqrt()
    return GraphStatistics(
        ages=ages,
        citations=references.sum(axis=0),
        recent_citations=recency @ references,
        activity=activity,
        activity_norms=np.sqrt(activity.power(2).sum(axis=1)),
        references=_normalize_citations(references),
        external_citers=_normalize_citations(graph.external_references).T.tocsr(),
        authors=authors @ diags_array(authors.sum(axis=0) ** -0.25),
    )


def _normalize_citations(references: csr_array) -> csr_array:
    """Down-weight long reference lists and much cited articles, which link unrelated works."""
    rows, columns = (diags_array((1.0 + references.sum(axis)) ** -0.5) for axis in (1, 0))
    return rows @ references @ columns


def _compute_ages(posts: Posts) -> FloatArray:
    """Return years before the 99th percentile year, which a few future dates do not change."""
    years = posts.catalog.years
    if not len(known := years[years > 0]):
        return np.zeros(len(years))
    median, present = np.quantile(known, [0.5, 0.99], method="higher")
    return (present - np.where(years > 0, years, median)).clip(min=0).astype(float)


def _apply_time_decay(ages: FloatArray, half_life: float) -> FloatArray:
    return 0.5 ** (ages / half_life)


def _compute_interest(query: Query, graph: CitationGraph, ages: FloatArray) -> FloatArray:
    """Weight each liked article by its recency, and by the share of its references also liked."""
    liked, interest = query.library.liked_articles, np.zeros(len(ages))
    references = graph.references[liked]
    share = references[:, liked].sum(axis=1) / (1 + references.sum(axis=1))
    interest[liked] = (1 + 4 * share**2) * _apply_time_decay(ages[liked], LIBRARY_HALF_LIFE_YEARS)
    return interest


def _find_active_neighbors(
    query: Query, statistics: GraphStatistics, interest: FloatArray, k: int
) -> Neighbors:
    """Return the `k` users whose activity has the highest cosine with `interest`."""
    norms = statistics.activity_norms * np.linalg.norm(interest)
    cosines = divide_or_zero(statistics.activity @ interest, norms)
    users = select_possible_neighbors(query, cosines)
    users = users[select_top_k_with_ties(cosines[users], k)]
    users = users[argsort_descending(cosines[users])[:k]]
    return Neighbors(users, cosines[users])


def _count_shared_external(query: Query, statistics: GraphStatistics) -> FloatArray:
    """Return each article's normalized citations of the library's external articles, by rating."""
    citers = statistics.external_citers[query.library.external_articles]
    ratings = query.library.external_ratings.clip(min=0)
    return ratings / np.sqrt(1 + np.diff(citers.indptr)) @ citers


def _compute_text_similarity(query: Query, interest: FloatArray) -> FloatArray:
    """Return the standardized score of `Text`, with the library weighted by `interest`."""
    posts, library = query.posts, query.library
    vectors = tfidf.load_term_vectors(posts)[library.articles]
    profile = interest[library.articles] @ vectors / (interest.sum() or 1)
    if not library.users and (unmatched := library.size - len(library.articles)):
        profile += unmatched / library.size * (tfidf.build_profile(posts, library) - profile)
    values = tfidf.score_profile(posts, profile).astype(float)
    return (values - values.mean()) / (values.std() or 1)
