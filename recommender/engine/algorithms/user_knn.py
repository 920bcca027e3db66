"""User-based collaborative filtering, as in Parra and Brusilovsky (2009).

A method combines a similarity, a neighborhood rule and a ranking. Equation numbers are the paper's.
"""

from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from recommender.engine.algorithms import tags
from recommender.engine.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    argsort_descending,
    binarize_matrix,
    divide_or_zero,
    get_entry_rows,
    get_row_entries,
    replace_values,
    round_scores,
    select_top_k_with_ties,
    sum_by_group,
)
from recommender.engine.base import Algorithm, Query, Scores, once, warm_caches
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import between
from recommender.engine.ranking import compute_tie_break_ranks, rank_articles
from recommender.progress import ProgressCallback

MAX_REPORTED_NEIGHBORS = 100
"""A study stores each list's neighbors, and a threshold can admit most of a corpus."""
MAX_CLUSTERED_TAGS = 50


@dataclass(frozen=True)
class UserKNN(Algorithm):
    similarity: Similarity
    neighborhood: NeighborhoodRule
    ranking: Ranking

    def score(self, query: Query) -> Scores:
        neighbors = find_neighbors(query, self.similarity, self.neighborhood)
        prune = not self.ranking.uses_tags  # Matching tags can boost any article.
        candidates = _collect_candidates(query, self.similarity, self.neighborhood, prune)
        values = self.ranking(query, candidates)
        return Scores(candidates.articles, values, candidates.nearest, neighbors.to_pairs(query))

    def obstacle(self, posts: Posts) -> str:
        if not posts.has_posts:
            return "it has no posts"
        if self.uses_tags() and not posts.has_tags:
            return "it has no tags"
        if self.needs_ratings() and not posts.has_ratings:
            return "its ratings are all equal, which leaves Pearson correlation undefined"
        if self.similarity.needs_stemmer and not tags.is_stemmer_installed():
            return tags.MISSING_STEMMER
        return ""

    def prepare(self, posts: Posts, progress: ProgressCallback) -> None:
        warm_caches(self, posts)

    def needs_ratings(self) -> bool:
        return self.similarity.needs_ratings

    def uses_tags(self) -> bool:
        return self.similarity.uses_tags or self.ranking.uses_tags

    def describe(self) -> str:
        return (
            f"Articles of {self.neighborhood.description}, ranked by {self.ranking.description}; "
            f"similarity is {self.similarity.description}."
        )


class Component:
    """What a similarity or a ranking needs."""

    needs_ratings = needs_stemmer = uses_tags = False


# Similarities. Each returns a value for every user of the corpus.


@dataclass(frozen=True)
class Pearson(Component):
    """Equation 1, over shared articles, with means over whole libraries."""

    name: ClassVar[str] = "pearson"
    description: ClassVar[str] = "the Pearson correlation of ratings"
    needs_ratings = True
    min_overlap: int = between(0, 10_000, default=2)

    def __call__(self, query: Query) -> FloatArray:
        library, overlap = query.library, _find_overlap(query)
        ratings = np.append(library.ratings, library.external_ratings)
        own = _center_ratings(ratings, library.mean_rating).repeat(overlap.poster_counts)
        other = _center_ratings(overlap.ratings, _compute_user_means(query.posts)[overlap.users])
        product, own_square, other_square = (
            sum_by_group(overlap.users, terms, len(overlap.sizes))
            for terms in (own * other, own * own, other * other)
        )
        return divide_or_zero(product, np.sqrt(own_square * other_square))


@dataclass(frozen=True)
class Jaccard(Component):
    """The size of the libraries' intersection over the size of their union."""

    name: ClassVar[str] = "jaccard"
    description: ClassVar[str] = "the Jaccard overlap of libraries"
    min_overlap: int = between(0, 10_000, default=1)

    def __call__(self, query: Query) -> FloatArray:
        shared = _find_overlap(query).sizes
        return divide_or_zero(shared, query.posts.library_sizes + query.library.size - shared)


@dataclass(frozen=True)
class Cosine(Component):
    """The cosine of two libraries, where a shared article weighs 1 / popularity^rarity."""

    name: ClassVar[str] = "cosine"
    description: ClassVar[str] = "the cosine of libraries"
    min_overlap: int = between(0, 10_000, default=1)
    rarity: float = between(0, 2, default=0.0)

    def __call__(self, query: Query) -> FloatArray:
        overlap = _find_overlap(query)
        weights = np.maximum(overlap.poster_counts, 1.0) ** -self.rarity
        # An unmatched article has no other poster, so its weight is 1.
        own_square = weights.sum() + query.library.size - len(weights)
        squares = own_square * _sum_rarity_weights(query.posts, self.rarity)
        products = sum_by_group(overlap.users, weights.repeat(overlap.poster_counts), len(squares))
        return divide_or_zero(products, np.sqrt(squares))


@dataclass(frozen=True)
class BM25(Component):
    """Equation 4. The library's tag counts are the query, and each user's are a document."""

    name: ClassVar[str] = "bm25"
    description: ClassVar[str] = "BM25 over tags"
    uses_tags = True
    min_overlap: int = between(0, 10_000, default=0)
    k1: float = between(0, 1000, default=1.2)
    k3: float = between(0, 1000, default=1.2)
    b: float = between(0, 1, default=0.8)
    conflate: bool = False

    @property
    def needs_stemmer(self) -> bool:  # type: ignore[override]
        return self.conflate

    def __call__(self, query: Query) -> FloatArray:
        terms, tf = query.library.tags, query.library.tag_counts
        if self.conflate:
            terms, tf = tags.count_library_stems(query.posts, query.library)
        index = _build_bm25_index(query.posts, self.k1, self.b, self.conflate)
        entries, lengths = get_row_entries(index.indptr, terms)
        products = ((self.k3 + 1) * tf / (self.k3 + tf)).repeat(lengths) * index.data.take(entries)
        return sum_by_group(index.indices.take(entries), products, len(query.posts.users))


Similarity = Pearson | BM25 | Jaccard | Cosine


class Overlap(NamedTuple):
    """All users' posts of the library's articles, then of its external articles."""

    users: IntArray
    ratings: FloatArray
    poster_counts: IntArray
    """The number of posts of each of those articles."""
    sizes: IntArray
    """For each user of the corpus, the number of articles shared with the library."""


@once
def _find_overlap(query: Query) -> Overlap:
    posts, library, posters = query.posts, query.library, _build_poster_matrix(query.posts)
    articles = np.append(library.articles, len(posts.articles) + library.external_articles)
    entries, poster_counts = get_row_entries(posters.indptr, articles)
    users = posters.indices.take(entries).astype(np.intp)
    sizes = np.bincount(users, minlength=len(posts.users))
    return Overlap(users, posters.data.take(entries), poster_counts, sizes)


@once
def _build_poster_matrix(posts: Posts) -> csr_array:
    """Return the ratings as articles by users, with the external articles after the others."""
    if not posts.external_ratings.nnz:
        return posts.ratings.T.tocsr()
    return hstack([posts.ratings.astype(np.int8), posts.external_ratings], "csr").T.tocsr()


@once
def _compute_user_means(posts: Posts) -> FloatArray:
    totals = sum_by_group(get_entry_rows(posts.ratings), posts.ratings.data, len(posts.users))
    return (totals + posts.external_ratings.sum(axis=1)) / posts.library_sizes


def _center_ratings(ratings: FloatArray, means: FloatArray | float) -> FloatArray:
    """Return `ratings - means`, with 0 for differences within floating-point error."""
    differences = ratings - means
    return np.where(np.abs(differences) > 1e-9 * np.maximum(np.abs(means), 1), differences, 0)


@once
def _sum_rarity_weights(posts: Posts, rarity: float) -> FloatArray:
    """Return the sum of 1 / popularity^rarity over each user's library."""
    posters = _build_poster_matrix(posts)
    popularity = np.diff(posters.indptr)
    weights = (np.maximum(popularity, 1.0) ** -rarity).repeat(popularity)
    return sum_by_group(posters.indices, weights, len(posts.users))


@once
def _build_bm25_index(posts: Posts, k1: float, b: float, conflate: bool) -> csr_array:
    """Return tags by users: the factors of equation 4 that do not depend on the query."""
    counts = tags.count_user_stems(posts) if conflate else posts.user_tags
    tf, lengths = counts.data, counts.sum(axis=1)
    relative_lengths = lengths[get_entry_rows(counts)] / lengths[lengths > 0].mean()
    idf = tags.compute_idf(counts)[counts.indices]
    weights = idf * (k1 + 1) * tf / (k1 * (1 - b + b * relative_lengths) + tf)
    return replace_values(counts, weights).T.tocsr()


# Neighborhood rules. Each returns indices into `similarities`, nearest first. Of two equally
# similar users, the one with the larger overlap is nearer.


@dataclass(frozen=True)
class Nearest:
    name: ClassVar[str] = "nearest"
    k: int = between(1, 100_000, default=10)

    @property
    def description(self) -> str:
        return f"the {self.k} nearest users" if self.k > 1 else "the nearest user"

    def __call__(self, similarities: FloatArray, overlaps: IntArray) -> IntArray:
        top = select_top_k_with_ties(similarities, self.k)
        return top[argsort_descending(similarities[top], -overlaps[top])[: self.k]]


@dataclass(frozen=True)
class Threshold:
    """`threshold` is relative to the highest similarity, whose scale varies between subjects."""

    name: ClassVar[str] = "threshold"
    threshold: float = between(0, 1, default=0.7)

    @property
    def description(self) -> str:
        return f"all users at least {self.threshold:g} times as similar as the nearest"

    def __call__(self, similarities: FloatArray, overlaps: IntArray) -> IntArray:
        minimum = round_scores(self.threshold * similarities.max(keepdims=True))
        count = (round_scores(similarities) >= minimum).sum()
        return argsort_descending(similarities, -overlaps)[:count]


@dataclass(frozen=True)
class Median:
    """CiteULike's rule. The median overlap is over the similar users with a positive one."""

    name: ClassVar[str] = "median"
    description: ClassVar[str] = "all users who share at least the median number of articles"

    def __call__(self, similarities: FloatArray, overlaps: IntArray) -> IntArray:
        order = argsort_descending(similarities, -overlaps)
        median = np.median(overlaps[overlaps > 0]) if overlaps.any() else 1
        return order[overlaps[order] >= median]


NeighborhoodRule = Nearest | Threshold | Median


class Neighbors(NamedTuple):
    """Nearest first."""

    users: IntArray
    similarities: FloatArray

    def to_pairs(self, query: Query) -> list[tuple[str, float]]:
        names = query.posts.users[self.users[:MAX_REPORTED_NEIGHBORS]].tolist()
        return list(zip(names, self.similarities[: len(names)].tolist(), strict=True))


@once
def find_neighbors(query: Query, similarity: Similarity, rule: NeighborhoodRule) -> Neighbors:
    users, values = _find_similar_users(query, similarity)
    if not len(users):
        return Neighbors(users, values)
    selected = rule(values, _find_overlap(query).sizes[users])
    return Neighbors(users[selected], values[selected])


def select_possible_neighbors(query: Query, similarities: FloatArray) -> IntArray:
    """Return the users with a positive similarity, except the library's owner.

    On works, users with the same library count as one, and are not each other's neighbors.
    Otherwise the co-authors of one paper fill a neighborhood and have nothing to recommend.
    """
    is_possible = round_scores(similarities) > 0
    owners, graph = list(query.library.users), query.posts.literature
    if graph and not graph.is_legacy:
        is_possible &= graph.library_labels == np.arange(len(similarities))
        owners = graph.library_labels[owners].tolist()
    is_possible[owners] = False
    return is_possible.nonzero()[0]


@once
def _find_similar_users(query: Query, similarity: Similarity) -> tuple[IntArray, FloatArray]:
    values = similarity(query)
    values[_find_overlap(query).sizes < similarity.min_overlap] = 0
    users = select_possible_neighbors(query, values)
    return users, values[users]


# Rankings. Each returns a score for every candidate.


class Candidates(NamedTuple):
    articles: IntArray
    predictions: FloatArray
    """The rating that equation 2 predicts."""
    poster_counts: IntArray
    """The number of neighbors who posted the article: `nbr` in equation 3."""
    nearest: IntArray
    """The index of the nearest neighbor who posted the article."""


@dataclass(frozen=True)
class Classic(Component):
    """Equation 2."""

    name: ClassVar[str] = "classic"
    description: ClassVar[str] = "predicted rating"

    def __call__(self, query: Query, candidates: Candidates) -> FloatArray:
        return candidates.predictions


@dataclass(frozen=True)
class Weighted(Component):
    """Equation 3."""

    name: ClassVar[str] = "weighted"
    description: ClassVar[str] = "predicted rating and number of posters"

    def __call__(self, query: Query, candidates: Candidates) -> FloatArray:
        logarithms = np.log10(1 + np.arange(candidates.poster_counts.max(initial=0) + 1))
        return logarithms.take(candidates.poster_counts) * candidates.predictions


@dataclass(frozen=True)
class Tagged(Component):
    """Equation 3 times 1 + tag_weight · the cosine between the article's and the library's tags."""

    name: ClassVar[str] = "tagged"
    description: ClassVar[str] = "predicted rating, number of posters and matching tags"
    uses_tags = True
    tag_weight: float = between(0, 1000, default=2.0)

    def __call__(self, query: Query, candidates: Candidates) -> FloatArray:
        boost = 1 + self.tag_weight * tags.compute_tag_match(query, candidates.articles)
        return Weighted()(query, candidates) * boost


Ranking = Classic | Weighted | Tagged


class PostTable(NamedTuple):
    """Posts in CSR layout, with a row for each user."""

    indptr: IntArray
    articles: IntArray
    deviations: FloatArray
    """Each rating minus its user's mean."""
    is_liked: BoolArray
    is_prunable: BoolArray


@once
def _collect_candidates(
    query: Query, similarity: Similarity, rule: NeighborhoodRule, prune: bool
) -> Candidates:
    """Return the articles that a neighbor rated above 0: with `prune`, all that can be listed."""
    users, similarities = find_neighbors(query, similarity, rule)
    table = _build_post_table(query.posts, query.list_length if prune else None)
    entries, sizes = get_row_entries(table.indptr, users)
    articles, weights = table.articles.take(entries), similarities.repeat(sizes)
    if prune and not query.allowed.take(articles.compress(table.is_prunable.take(entries))).all():
        return _collect_candidates(query, similarity, rule, False)  # A pruned one may move up.
    # Group posts by each article's first index. Posts are sorted by similarity, so that index is
    # the post of its nearest neighbor.
    groups = _find_first_indices(articles, len(query.allowed))
    is_candidate = np.zeros(len(articles), bool)
    is_candidate[groups.compress(table.is_liked.take(entries))] = True
    first = is_candidate.nonzero()[0]
    numerators = sum_by_group(groups, weights * table.deviations.take(entries), len(groups))
    denominators = sum_by_group(groups, weights, len(groups))
    return Candidates(
        articles=articles.take(first),
        predictions=query.library.mean_rating + numerators.take(first) / denominators.take(first),
        poster_counts=np.bincount(groups).take(first),
        nearest=np.arange(len(users)).repeat(sizes).take(first),
    )


@once
def _build_post_table(posts: Posts, max_prunable: int | None) -> PostTable:
    """Return the posts, with at most `max_prunable` prunable ones for each user.

    An article is prunable if it has one poster in the corpus and no duplicate. Equations 2 and 3
    order a user's prunable articles by rating, then by tie-break rank, so only the first few can
    be in a list. In CiteULike's data, most articles are prunable.
    """
    ratings, users, labels = posts.ratings, get_entry_rows(posts.ratings), posts.duplicate_labels
    is_prunable = ((posts.popularity == 1) & (np.bincount(labels)[labels] == 1))[ratings.indices]
    kept = np.arange(ratings.nnz)
    if max_prunable is not None:
        prunable = is_prunable.nonzero()[0]
        tie_break_ranks = compute_tie_break_ranks(posts)[ratings.indices[prunable]]
        owners = users[prunable]
        order = np.lexsort((tie_break_ranks, -round_scores(ratings.data[prunable]), owners))
        positions = np.arange(len(order)) - owners.searchsorted(owners)
        kept = np.delete(kept, prunable[order[positions >= max_prunable]])
    return PostTable(
        indptr=kept.searchsorted(ratings.indptr),
        articles=ratings.indices[kept].astype(np.intp),
        deviations=_center_ratings(ratings.data[kept], _compute_user_means(posts)[users[kept]]),
        is_liked=ratings.data[kept] > 0,
        is_prunable=is_prunable[kept],
    )


def _find_first_indices(values: IntArray, upper_bound: int) -> IntArray:
    """Return the first index of each value's occurrences. Unlike `np.unique`, it does not sort."""
    first = np.empty(upper_bound, np.min_scalar_type(len(values)))
    first[values[::-1]] = np.arange(len(values), dtype=first.dtype)[::-1]
    return first.take(values).astype(np.intp)


# One list for each cluster of the library's tags.


@dataclass(frozen=True)
class InterestKNN(UserKNN):
    """Interleaves the lists of up to `interests` clusters of tags, the heaviest cluster first."""

    interests: int = between(1, 10, default=3)

    def score(self, query: Query) -> Scores:
        queries = [_restrict_query(query, tags) for tags in cluster_tags(query, self.interests)]
        lists = [rank_articles(part, UserKNN.score(self, part)) for part in queries]
        interleaved = chain.from_iterable(zip_longest(*(r.articles.tolist() for r in lists)))
        articles = np.array([a for a in dict.fromkeys(interleaved) if a is not None], int)
        pairs = chain.from_iterable(ranked.neighbors for ranked in lists)
        similarities = dict(sorted(pairs, key=lambda pair: pair[1]))  # Each user's highest.
        neighbors = sorted(similarities.items(), key=lambda pair: -pair[1])
        # Scores of different clusters are not comparable, so the score is the reciprocal rank.
        return Scores(articles, 1 / np.arange(1, len(articles) + 1), neighbors=neighbors)

    def uses_tags(self) -> bool:
        return True

    def describe(self) -> str:
        rest = super().describe().removeprefix("Articles")
        return f"For each of up to {self.interests} clusters of the subject's tags, articles{rest}"


def cluster_tags(query: Query, max_clusters: int) -> list[IntArray]:
    """Return clusters of indices into `library.tags`, by descending total weight."""
    weights = tags.compute_tag_weights(query)
    top = argsort_descending(weights)[: min(MAX_CLUSTERED_TAGS, int((weights > 0).sum()))]
    labels = _cluster_rows(_build_tag_matrix(query.posts)[query.library.tags[top]], max_clusters)
    order = argsort_descending(sum_by_group(labels, weights[top], 0))
    clusters = [np.sort(top[labels == label]) for label in order]
    return [cluster for cluster in clusters if len(cluster)]


def _cluster_rows(matrix: csr_array, max_clusters: int) -> IntArray:
    """Return each row's label in Ward's clustering of the rows, scaled to unit length."""
    from scipy.cluster.hierarchy import cut_tree, ward  # Slow to load, and seldom needed.

    if matrix.shape[0] <= max_clusters:
        return np.arange(matrix.shape[0])
    products = (matrix @ matrix.T).toarray()
    cosines = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    distances = np.sqrt(2 - 2 * cosines[np.triu_indices(len(cosines), 1)])
    return cut_tree(ward(distances), max_clusters).ravel()


def _restrict_query(query: Query, cluster: IntArray) -> Query:
    """Return `query` with only the tags of `cluster`, and only the articles that have one."""
    numbers, counts = query.library.tags[cluster], query.library.tag_counts[cluster]
    has_tag = np.zeros(len(query.allowed), bool)
    has_tag[_build_tag_matrix(query.posts)[numbers].indices] = True
    library = replace(query.library, tags=numbers, tag_counts=counts, unknown_tags={})
    return replace(query, library=library, allowed=query.allowed & has_tag)


@once
def _build_tag_matrix(posts: Posts) -> csr_array:
    """Return tags by articles, with 1 where any user gave the article the tag."""
    return binarize_matrix(posts.article_tags).T.tocsr()
