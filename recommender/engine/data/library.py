"""One person's posts, in the article and tag numbers of a corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recommender.engine.arrays import FloatArray, IntArray, freeze_arrays
from recommender.engine.data.catalog import Text


@dataclass(frozen=True, eq=False)
class Library:
    articles: IntArray
    """The posted articles that are in the corpus, ascending."""
    ratings: FloatArray
    """The rating of each of `articles`."""
    all_ratings: FloatArray
    """The rating of every post, including external and unmatched ones."""
    tags: IntArray
    """The tags that are in the corpus, ascending."""
    tag_counts: FloatArray
    """The number of posts with each of `tags`."""
    unknown_tags: Mapping[str, int] = field(default_factory=dict)
    """Post counts of the tags that are not in the corpus. Conflation may still match them."""
    external_articles: IntArray = field(default_factory=lambda: np.zeros(0, int))
    """The posted works that the corpus cites but does not contain, ascending."""
    external_ratings: FloatArray = field(default_factory=lambda: np.zeros(0))
    """The rating of each of `external_articles`."""
    users: Sequence[int] = ()
    """The numbers of the corpus's users that are the owner. An author may be several."""
    excluded_articles: Sequence[int] = ()
    """Further articles that the owner may know, such as the preprint of a posted article."""
    entries: Sequence[Text] = ()
    """The text of the posts, including unmatched ones."""
    name: str = ""
    """The owner's key in a run file: a user's name, or a newcomer's pseudonym."""

    def __post_init__(self) -> None:
        freeze_arrays((self.articles, self.ratings, self.all_ratings, self.tags, self.tag_counts))
        freeze_arrays((self.external_articles, self.external_ratings))

    @property
    def user(self) -> int | None:
        """The owner's number, or None if they are not a user of the corpus."""
        return self.users[0] if self.users else None

    @property
    def size(self) -> int:
        return len(self.all_ratings)

    @cached_property
    def mean_rating(self) -> float:
        return float(self.all_ratings.sum()) / max(self.size, 1)

    @property
    def liked_articles(self) -> IntArray:
        """The articles with a positive rating."""
        return self.articles[self.ratings > 0]
