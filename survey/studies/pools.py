"""Merge a subject's lists into the shuffled pool that they rate, and estimate its duration."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from survey.models import (
    Judgment,
    ListProperties,
    Neighborhood,
    Question,
    Recommendation,
    Study,
    Subject,
)

if TYPE_CHECKING:
    from recommender.engine.data.library import Library
    from recommender.engine.ranking import RankedLists, Recommender

# Assumed durations, which a pilot study can verify.
SECONDS_PER_ARTICLE = 45
SECONDS_PER_LIST = 20
SECONDS_PER_CHOICE = 8
SECONDS_PER_TEXT = 30


@dataclass(frozen=True)
class Pool:
    """One person's lists, and the `ListProperties` values of each, by arm name."""

    lists: RankedLists
    properties: dict[str, dict[str, float | None]]


def build_pool(recommender: Recommender, library: Library, lists: RankedLists) -> Pool:
    """Return the pool of `lists`, in which all arms refer to a work by the same record.

    This may load arrays, so call it outside any transaction.
    """
    from recommender.engine.properties import compute_list_properties  # These load numpy.
    from recommender.engine.ranking import unify_duplicates

    lists = unify_duplicates(recommender.posts, lists)
    properties = {
        name: compute_list_properties(recommender, library, ranked.articles)._asdict()
        for name, ranked in lists.items()
    }
    return Pool(lists, properties)


def merge_lists(lists: RankedLists) -> set[int]:
    return {number for ranked in lists.values() for number in ranked.articles.tolist()}


def shuffle_pool(articles: Iterable[int], seed: int, pseudonym: str) -> list[int]:
    # Article numbers follow the articles' ids, so sorting removes all trace of methods and ranks.
    order = sorted(articles)
    random.Random(f"{seed}:{pseudonym}").shuffle(order)
    return order


def create_subject(study: Study, **fields: object) -> Subject:
    """Create a subject with the next pseudonym. The caller holds the study's lock."""
    study.last_number += 1
    study.save(update_fields=["last_number"])
    return study.subjects.create(number=study.last_number, **fields)


def store_pool(subject: Subject, pool: Pool) -> None:
    """Save `subject` with the pool and its lists. The caller holds the study's lock."""
    study = subject.study
    order = shuffle_pool(merge_lists(pool.lists), study.seed, subject.pseudonym)
    article_ids = dict(study.corpus.articles.filter(number__in=order).values_list("number", "pk"))
    judgments = {
        number: Judgment(subject=subject, article_id=article_ids[number], position=position)
        for position, number in enumerate(order, 1)
    }
    Judgment.objects.bulk_create(judgments.values())
    subject.pool_size = len(order)
    subject.save()
    if subject.preview:
        return
    lists = {arm: pool.lists[arm.name] for arm in study.arms.all()}
    Recommendation.objects.bulk_create(
        Recommendation(
            arm=arm,
            judgment=judgments[number],
            rank=index + 1,
            score=score,
            explanation=ranked.explanations[index],
        )
        for arm, ranked in lists.items()
        for index, (number, score) in enumerate(ranked.to_pairs())
    )
    Neighborhood.objects.bulk_create(
        Neighborhood(arm=arm, subject=subject, neighbors=ranked.neighbors)
        for arm, ranked in lists.items()
    )
    ListProperties.objects.bulk_create(
        ListProperties(arm=arm, subject=subject, **pool.properties[arm.name]) for arm in lists
    )


def estimate_minutes(study: Study, pool_size: int, arm_count: int | None = None) -> int:
    """Return a participant's expected time. `arm_count` defaults to the stored arms."""
    questions = list(study.questions.all())
    shows_lists = any(question.stage == Question.Stage.LIST for question in questions)
    list_count = (arm_count or study.arms.count()) if shows_lists else 0
    page_count = pool_size + study.attention_checks
    repeats: dict[str, int] = {Question.Stage.ARTICLE: page_count, Question.Stage.LIST: list_count}
    seconds = page_count * SECONDS_PER_ARTICLE + list_count * SECONDS_PER_LIST
    for question in questions:
        seconds += _estimate_seconds(question) * repeats.get(question.stage, 1)
    return math.ceil(seconds / 60)


def _estimate_seconds(question: Question) -> int:
    if question.kind != Question.Kind.TEXT:
        return SECONDS_PER_CHOICE
    return SECONDS_PER_TEXT if question.required else 0  # Most people skip an optional text.
