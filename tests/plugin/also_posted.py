from dataclasses import dataclass

from scipy.sparse import csr_array

from recommender.plugin import Algorithm, Posts, Query, Scores, once


@dataclass(frozen=True)
class AlsoPosted(Algorithm):
    """Articles that others posted together with the subject's."""

    damping: float = 0.5

    def score(self, query: Query) -> Scores:
        posters = build_poster_matrix(query.posts)
        counts = posters @ posters[query.library.articles].sum(axis=0)
        found = counts.nonzero()[0]
        return Scores(found, counts[found] / query.posts.popularity[found] ** self.damping)


@once
def build_poster_matrix(posts: Posts) -> csr_array:
    """Articles by users, with 1 for each post."""
    matrix = posts.ratings.T.tocsr()
    matrix.data[:] = 1
    return matrix
