import os
from dataclasses import dataclass

import requests

from recommender.plugin import Algorithm, Posts, Query, Scores, between, shortlist


@dataclass(frozen=True)
class OwnModel(Algorithm):
    """The articles that read most like the library, reranked by our own model."""

    candidates: int = between(10, 200, default=100)

    def score(self, query: Query) -> Scores:
        articles = shortlist(query, self.candidates)
        texts = {
            "library": [entry._asdict() for entry in query.library.entries],
            "candidates": [text._asdict() for text in query.catalog.texts_of(articles)],
        }
        response = requests.post(os.environ["OWN_MODEL_URL"], json=texts, timeout=20)
        response.raise_for_status()
        return Scores(articles, response.json()["scores"])

    def obstacle(self, posts: Posts) -> str:
        return "" if "OWN_MODEL_URL" in os.environ else "OWN_MODEL_URL is not set"

    def needs_matches(self) -> bool:
        return False
