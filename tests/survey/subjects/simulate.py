"""Simulated answers to everything that a study asks, stored as its views store them."""

import random

from survey.studies.arms import build_study_recommender
from survey.studies.pools import build_pool, store_pool
from survey.subjects import answers


def assign_pool(subject):
    """Give an enrolled subject a pool, skipping the steps that collect their library."""
    recommender = build_study_recommender(subject.study)
    library = recommender.posts.build_picked_library(range(12))
    pool = build_pool(recommender, library, recommender.recommend(library))
    with answers.record_activity(subject.token) as current:
        store_pool(current, pool)
    return current


def simulate_participant(
    subject, answer=None, reply=None, failed_check_count=0, list_count=None, finish=True
):
    """`answer(judgment)` returns relevance and novelty, and `reply(question, target)` a value.

    `target` is a judgment, a lettered list or None. With `list_count`, stop after that many lists.
    """
    rng, questions = random.Random(subject.number), list(subject.study.questions.all())
    answer = answer or (lambda judgment: (rng.randrange(3), rng.randrange(3)))
    reply = reply or (lambda question, target: rng.choice(list(question.choices) or [""]))

    def build_replies(stage, target=None):
        return {q: str(reply(q, target)) for q in questions if q.stage == stage}

    answers.record_consent(subject)
    answers.record_replies(subject, build_replies("before"))
    for judgment in subject.judgments.all():
        replies = build_replies("article", judgment)
        answers.record_answer(subject.token, judgment.position, *answer(judgment), replies=replies)
    for number in answers.get_attention_check_positions(subject):
        relevance, novelty = answers.get_expected_ratings(number)
        if number <= failed_check_count:
            novelty = (novelty + 1) % 3
        answers.record_attention_check(subject, number, relevance, novelty)
    if any(question.stage == "list" for question in questions):
        answers.freeze_ratings(subject)
        for lettered_list in subject.lettered_lists.all()[:list_count]:
            answers.record_replies(subject, build_replies("list", lettered_list), lettered_list)
    if list_count is None:
        answers.record_replies(subject, build_replies("after"))
        if finish:
            answers.finish_study(subject)
    subject.refresh_from_db()
    return subject
