"""The plug-in interface. Register an Algorithm in the entry point group `citestudy.methods`."""

from recommender.engine.algorithms.tfidf import shortlist
from recommender.engine.base import Algorithm, Query, Scores, once
from recommender.engine.data.catalog import Catalog, Text
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.parameters import between

__all__ = [
    "Algorithm",
    "Catalog",
    "Library",
    "Posts",
    "Query",
    "Scores",
    "Text",
    "between",
    "once",
    "shortlist",
]
