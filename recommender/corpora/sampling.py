"""The paper's Section 2: a corpus of some center users and their nearest neighbors by tags."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recommender.corpora.exporting import POSTS_HEADER, iter_posts
from recommender.corpora.importing import build_corpus
from recommender.corpora.loading import load_posts
from recommender.corpora.storage import validate_corpus_name
from recommender.engine.algorithms.tags import count_user_stems
from recommender.engine.arrays import IntArray
from recommender.engine.data.posts import Posts
from recommender.errors import InputError
from recommender.formats.dataset import ARTICLE_COLUMNS, Dataset
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress


def sample_corpus(
    source: Corpus,
    name: str,
    centers: Sequence[str],
    neighbor_count: int,
    progress: ProgressCallback = ignore_progress,
) -> Corpus:
    """Store the whole libraries of `centers` and of `neighbor_count` neighbors of each."""
    validate_corpus_name(name)
    if source.of_works:
        raise InputError(
            f"“{source}” is a corpus of works, and a sample would lose who wrote and cites them. "
            "Import fewer works instead, with --since or a narrower filter."
        )
    progress("Choosing neighbors", 0, 0)
    users = _select_users(load_posts(source), centers, neighbor_count)
    columns = ["key", *ARTICLE_COLUMNS]
    articles = pd.DataFrame(source.articles.values_list(*columns), columns=columns, dtype=object)
    names = ", ".join(centers)
    dataset = Dataset(
        format=f"the libraries of {names} and up to {neighbor_count} neighbors of each",
        unit="posts",
        posts=pd.DataFrame(iter_posts(source, users), columns=POSTS_HEADER[:4]),
        articles=[articles.rename(columns={"key": "article"})],
        tags_by_article=source.tags_by_article,
    )
    corpus = Corpus(name=name, owner=source.owner, synthetic=source.synthetic)
    return build_corpus(corpus, source.name, dataset, progress)


def _select_users(posts: Posts, centers: Sequence[str], neighbor_count: int) -> list[int]:
    numbers = [posts.get_library(name).user or 0 for name in centers]
    stem_counts = count_user_stems(posts)
    neighbors = (_rank_neighbors(posts, stem_counts, number) for number in numbers)
    return sorted(set(numbers).union(*(users[:neighbor_count].tolist() for users in neighbors)))


def _rank_neighbors(posts: Posts, stem_counts: csr_array, center: int) -> IntArray:
    """Return the users who share a tag or an article with `center`.

    They are ordered by shared tags, then uses of those tags, then shared articles, then name.
    """
    shared_stems = stem_counts[:, stem_counts[[center]].indices]
    tag_counts, use_counts = np.diff(shared_stems.indptr), shared_stems.sum(axis=1)
    article_counts = np.diff(posts.ratings[:, posts.ratings[[center]].indices].indptr)
    order = np.lexsort((-article_counts, -use_counts, -tag_counts))
    return order[((tag_counts + article_counts)[order] > 0) & (order != center)]
