"""Runs the engine on a stored corpus. This imports numpy and scipy, so import it where needed."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from recommender.corpora.loading import load_posts
from recommender.engine import DEFAULT_LIST_LENGTH
from recommender.engine.base import Method
from recommender.engine.data.library import Library
from recommender.engine.evaluation import splits
from recommender.engine.evaluation.runner import Accuracy, evaluate_methods
from recommender.engine.ranking import Recommender
from recommender.errors import InputError
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress

USER_BATCH_SIZE = 50

type RecommendationRow = tuple[str, str, int, str, float, str]
"""User, method, rank, article id, score and title."""


def build_recommender(
    corpus: Corpus,
    methods: Sequence[Method],
    abstracts_only: bool = False,
    since: int | None = None,
    *,
    list_length: int = DEFAULT_LIST_LENGTH,
    exclude_coauthors: bool = False,
) -> Recommender:
    posts = load_posts(corpus)
    candidates = np.ones(len(posts.articles), bool)
    if since is not None:
        candidates = posts.catalog.years >= max(since, 1)
        if not candidates.any():
            newest = posts.catalog.years.max()
            cause = f"Its newest is from {newest}." if newest else "It gives no years."
            raise InputError(f"The corpus has no article from {since} or later. {cause}")
    if abstracts_only:
        candidates &= posts.catalog.has_abstract
    return Recommender(
        posts, methods, candidates, list_length=list_length, exclude_coauthors=exclude_coauthors
    )


def iter_recommendations(
    corpus: Corpus,
    recommender: Recommender,
    libraries: Sequence[Library],
    progress: ProgressCallback = ignore_progress,
) -> Iterator[RecommendationRow]:
    ids, titles = recommender.posts.articles, dict[int, str]()
    for index, batch in enumerate(batched(libraries, USER_BATCH_SIZE, strict=False)):
        progress("Making lists", index * USER_BATCH_SIZE, len(libraries))
        lists = [
            (library.name, method, ranked.to_pairs())
            for library in batch
            for method, ranked in recommender.recommend(library).items()
        ]
        missing = {article for *_, pairs in lists for article, _ in pairs if article not in titles}
        titles.update(corpus.articles.filter(number__in=missing).values_list("number", "title"))
        for user, method, pairs in lists:
            for rank, (article, score) in enumerate(pairs, 1):
                yield user, method, rank, ids[article], score, titles[article]


def get_default_split(corpus: Corpus) -> int:
    return splits.get_default_split_year(load_posts(corpus)) if corpus.of_works else 0


def evaluate_corpus(
    corpus: Corpus,
    methods: Sequence[Method],
    split: int,
    progress: ProgressCallback = ignore_progress,
) -> list[Accuracy]:
    """`split` is the last visible year on a corpus of works, and a seed on a corpus of posts."""
    posts = load_posts(corpus)
    if posts.literature:
        data = splits.split_by_time(posts, posts.literature, split)
    else:
        data = splits.split_at_random(posts, split)
    return [
        accuracy._replace(note="pooled tags")
        if corpus.tags_by_article and method.algorithm.uses_tags()
        else accuracy
        for accuracy, method in zip(evaluate_methods(data, methods, progress), methods, strict=True)
    ]
