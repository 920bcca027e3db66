"""Fit the weights of `Hybrid` on a corpus of works, by a multinomial logit of later citations."""

import argparse
import os
from collections.abc import Iterator

import django
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from recommender.engine.algorithms.hybrid import WEIGHTS, Hybrid, compute_features
from recommender.engine.base import Query
from recommender.engine.evaluation.splits import Split, split_by_time
from recommender.engine.ranking import Recommender, mask_unknown_articles

type Example = tuple[np.ndarray, np.ndarray]
"""The features of an author's allowed articles, and whether the author cited each."""


def iter_examples(split: Split) -> Iterator[Example]:
    posts = split.visible
    candidates = Recommender(posts, []).candidates
    for user, hidden in zip(split.users, split.hidden, strict=True):
        library = posts.get_library(user)
        allowed = mask_unknown_articles(posts, library) & candidates
        query = Query(posts, library, allowed)
        features, _ = compute_features(query, posts.literature, Hybrid.k, Hybrid.power)
        if (is_cited := np.isin(posts.articles[allowed], hidden)).any():
            yield np.array([features[name][allowed] for name in WEIGHTS]).T, is_cited


def compute_loss(weights: np.ndarray, examples: list[Example]) -> tuple[float, np.ndarray]:
    """Return the negative log-likelihood, with each author counting once, and its gradient."""
    loss, gradient = 0.0, np.zeros(len(weights))
    for features, is_cited in examples:
        log_probabilities = log_softmax(features @ weights)
        loss -= log_probabilities[is_cited].mean()
        gradient += (np.exp(log_probabilities) - is_cited / is_cited.sum()) @ features
    return loss / len(examples), gradient / len(examples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.fit_hybrid", description=__doc__)
    parser.add_argument("corpus", help="in the site that CITESTUDY_HOME names")
    parser.add_argument("years", nargs="+", type=int, metavar="YEAR", help="the split years")
    options = parser.parse_args()
    os.environ["DJANGO_SETTINGS_MODULE"] = "studysite.settings"
    django.setup()
    from recommender.corpora.loading import load_posts
    from recommender.models import Corpus

    posts = load_posts(Corpus.objects.get_by_name(options.corpus))
    splits = (split_by_time(posts, posts.literature, year) for year in options.years)
    examples = [example for split in splits for example in iter_examples(split)]
    fitted = minimize(compute_loss, np.zeros(len(WEIGHTS)), (examples,), "L-BFGS-B", jac=True).x
    in_use = Hybrid().get_weights(posts)
    print("feature,fitted,in_use")
    for name, weight in zip(WEIGHTS, fitted, strict=True):
        print(f"{name},{weight:.2f},{in_use.get(name, 0)}")
