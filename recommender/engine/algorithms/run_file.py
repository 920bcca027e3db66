"""An algorithm that replays the lists of a run file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recommender.engine.arrays import IntArray
from recommender.engine.base import Algorithm, Query, Scores

type RunLists = dict[str, list[list[Any]]]
"""By library name, rows of [article id, score] or [article id, score, explanation], best first."""


class RunFileAlgorithm(Algorithm):
    """Lists from a run file, computed outside citestudy."""

    def __init__(self, lists: RunLists):
        self.lists = lists

    def score(self, query: Query) -> Scores:
        rows = self._resolve_rows(query)
        values = np.array([row[1] for row in rows.values()], float)
        return Scores(np.array(list(rows), int), values, precedence=np.arange(len(rows)))

    def explain(self, query: Query, articles: IntArray) -> Sequence[str]:
        rows = self._resolve_rows(query)
        return ["".join(rows[article][2:]) for article in articles.tolist()]

    def needs_matches(self) -> bool:
        return False

    def _resolve_rows(self, query: Query) -> dict[int, list[Any]]:
        """Return the first row of each article number, best first. Unknown ids are left out."""
        posts, rows = query.posts, self.lists.get(query.library.name, [])
        numbers = articles = posts.get_article_numbers([str(row[0]) for row in rows])
        if posts.literature:  # One article of a work id is allowed, and it replaces the others.
            allowed, replacements = query.allowed.nonzero()[0], np.arange(len(posts.articles))
            replacements[posts.work_ids[allowed]] = allowed
            articles = replacements[posts.work_ids[numbers]]
        resolved: dict[int, list[Any]] = {}
        for index in (numbers >= 0).nonzero()[0]:
            resolved.setdefault(int(articles[index]), rows[index])
        return resolved
