"""A plug-in that fails in the way named in the file at $FAULT, if that file exists."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recommender.plugin import Algorithm, Scores

ARTICLES = np.arange(100, 110)
FAULTS = {
    "raises": lambda: {}["the secret ingredient"],
    "exits": lambda: sys.exit("the secret ingredient"),
    "hangs": lambda: time.sleep(600),
    "returns nothing": lambda: None,
    "scores unknown articles": lambda: Scores(ARTICLES * 1000, np.ones(10)),
    "scores with words": lambda: Scores(ARTICLES, np.array(["secret"] * 10)),
    "names odd neighbors": lambda: Scores(ARTICLES, np.ones(10), neighbors=[object()]),
}


@dataclass(frozen=True)
class SecretSauce(Algorithm):
    """The most posted articles."""

    def score(self, query):
        if (fault := Path(os.environ["FAULT"])).exists():
            return FAULTS[fault.read_text()]()
        return Scores(np.arange(len(query.allowed)), query.posts.popularity)

    def prepare(self, posts, progress):
        Path(os.environ["FAULT"]).with_name("prepared").touch()
