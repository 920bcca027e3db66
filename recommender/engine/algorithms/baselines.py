"""Non-personalized baselines."""

import zlib
from dataclasses import dataclass

import numpy as np

from recommender.engine.arrays import IntArray
from recommender.engine.base import Algorithm, Query, Scores, once
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import between
from recommender.engine.ranking import compute_tie_break_ranks, get_ranking_depth


@dataclass(frozen=True)
class Random(Algorithm):
    """Articles drawn at random.

    The draw depends only on `seed` and the library, so it is reproducible.
    """

    seed: int = between(0, 2**32 - 1, default=0)

    def score(self, query: Query) -> Scores:
        rng = np.random.default_rng([self.seed, _hash_library(query.library)])
        allowed = query.allowed.nonzero()[0]
        drawn = rng.choice(allowed, min(query.list_length, len(allowed)), replace=False)
        values = rng.random(len(drawn))
        if len(np.unique(query.posts.duplicate_labels[drawn])) == len(drawn):
            return Scores(drawn, values)
        # The ranking will skip a duplicate, so all other articles follow with lower scores.
        others = np.setdiff1d(allowed, drawn)
        return Scores(np.append(drawn, others), np.append(values, -rng.random(len(others))))

    def needs_matches(self) -> bool:
        return False


@dataclass(frozen=True)
class Popular(Algorithm):
    """The articles that most users posted."""

    def score(self, query: Query) -> Scores:
        # This prefix contains the list, whichever articles are not allowed.
        count = get_ranking_depth(query) + np.count_nonzero(~query.allowed)
        articles = _sort_by_popularity(query.posts)[:count]
        return Scores(articles, query.posts.popularity[articles].astype(float))

    def obstacle(self, posts: Posts) -> str:
        return "" if posts.has_posts else "it has no posts"

    def needs_matches(self) -> bool:
        return False

    def needs_posts(self) -> bool:
        return True


def _hash_library(library: Library) -> int:
    """Hash the library's articles or, if it has none, its titles."""
    if len(library.articles):
        return zlib.crc32(library.articles.astype("<i4").tobytes())
    titles = "".join(sorted(entry.title for entry in library.entries))
    return zlib.crc32(titles.encode(errors="replace"))


@once
def _sort_by_popularity(posts: Posts) -> IntArray:
    return np.lexsort((compute_tie_break_ranks(posts), -posts.popularity))
