"""Splits a corpus into the posts that the methods see and the articles that they should find."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from recommender.engine import MIN_CITING_WORKS
from recommender.engine.arrays import (
    BoolArray,
    IntArray,
    StrArray,
    binarize_matrix,
    find_indices,
    get_entry_rows,
)
from recommender.engine.data.catalog import SubsetCatalog
from recommender.engine.data.citation_graph import CitationGraph
from recommender.engine.data.posts import Posts
from recommender.errors import InputError

MIN_POSTS_TO_TEST = 20
HIDDEN_POST_COUNT = 10
TEST_YEARS = 3
MIN_CITED_ARTICLES = 5


@dataclass(frozen=True)
class Split:
    visible: Posts
    users: StrArray
    """The tested users."""
    hidden: list[list[str]]
    """For each tested user, the ids of the articles to find."""


def split_at_random(posts: Posts, seed: int) -> Split:
    """Hide `HIDDEN_POST_COUNT` posts of each user with at least `MIN_POSTS_TO_TEST`."""
    if seed < 0:
        raise InputError("The seed must be 0 or more.")
    is_tested = posts.library_sizes >= MIN_POSTS_TO_TEST
    if not is_tested.any():
        raise InputError(f"No user has the {MIN_POSTS_TO_TEST} posts that an evaluation needs.")
    sort_keys = np.random.default_rng(seed).random(posts.ratings.nnz)
    shuffled = np.lexsort((sort_keys, get_entry_rows(posts.ratings)))
    hidden = shuffled[posts.ratings.indptr[:-1][is_tested, None] + np.arange(HIDDEN_POST_COUNT)]
    is_visible = np.ones(posts.ratings.nnz, bool)
    is_visible[hidden] = False
    hidden_ids = posts.articles[posts.ratings.indices[hidden]]
    return Split(_select_posts(posts, is_visible), posts.users[is_tested], hidden_ids.tolist())


def get_default_split_year(posts: Posts) -> int:
    """Return the latest year that is followed by `TEST_YEARS` years of the corpus."""
    return max(int(posts.catalog.years.max()) - TEST_YEARS, 0)


def split_by_time(posts: Posts, graph: CitationGraph, year: int) -> Split:
    """Show the works up to `year`, and hide the recommendable ones that authors cite later.

    A random split would leak, because co-authors share whole reference lists.
    """
    years = posts.catalog.years
    if not (years.any() and graph.has_references):
        cause = "cite none of each other" if years.any() else "give no years"
        raise InputError(f"These works {cause}, so there is nothing to test a method on.")
    past = _select_past_articles(graph, years, year)
    future = ((years > year) & (years <= year + TEST_YEARS)).nonzero()[0]
    past_graph = graph.select_articles(past)
    visible = Posts.from_citation_graph(past_graph).with_work_ids(posts.work_ids[past])
    visible = visible.with_catalog(SubsetCatalog(posts.catalog, past))
    authors = graph.authors[future][:, find_indices(posts.users, visible.users)]
    cited = authors.T.tocsr() @ graph.references[future][:, past]
    recommendable = visible.catalog.recommendable.nonzero()[0]
    hits = (cited > visible.ratings.astype(bool) + past_graph.also_wrote)[:, recommendable]
    post_counts = binarize_matrix(visible.ratings) @ visible.catalog.recommendable
    is_tested = (post_counts >= MIN_POSTS_TO_TEST) & (hits.sum(axis=1) >= MIN_CITED_ARTICLES)
    if not is_tested.any():
        raise InputError(
            f"No author has {MIN_POSTS_TO_TEST} posts of the corpus's works by {year} and cites "
            f"{MIN_CITED_ARTICLES} more of them in the next {TEST_YEARS} years, as an evaluation "
            "needs."
        )
    hidden = [visible.articles[recommendable[row]].tolist() for row in hits[is_tested].tolil().rows]
    return Split(visible, visible.users[is_tested], hidden)


def _select_posts(posts: Posts, mask: BoolArray) -> Posts:
    """Return the posts in `mask`, without the articles and tags that only other posts have."""
    articles, columns = np.unique(posts.ratings.indices[mask], return_inverse=True)
    indptr = mask.nonzero()[0].searchsorted(posts.ratings.indptr)
    entries = posts.ratings.data[mask], columns.astype(np.int32), indptr.astype(np.int32)
    annotations = posts.annotations[mask]
    tags = np.bincount(annotations.indices).nonzero()[0]
    return replace(
        posts,
        articles=posts.articles[articles],
        tags=posts.tags[tags],
        ratings=csr_array(entries, (len(posts.users), len(articles))),
        annotations=annotations[:, tags],
        catalog=SubsetCatalog(posts.catalog, articles),
    ).with_work_ids(posts.work_ids[articles])


def _select_past_articles(graph: CitationGraph, years: IntArray, year: int) -> IntArray:
    """Return the articles that the corpus would contain if it were made at the end of `year`."""
    is_published = (years > 0) & (years <= year)  # A work of unknown year may be a later one.
    # An outside work with too few citations so far would reveal that it is cited later.
    citation_counts = graph.references[is_published & ~graph.outside].sum(axis=0)
    return (is_published & (~graph.outside | (citation_counts >= MIN_CITING_WORKS))).nonzero()[0]
