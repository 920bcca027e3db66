"""Store what a participant submits. Each function is one transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from survey.models import Judgment, LetteredList, Question, Reply, Study, Subject
from survey.subjects import judgments
from survey.subjects.list_labels import assign_list_labels

type Replies = Mapping[Question, str]

# No two attention checks share a rating, so a constant answer passes at most one.
EXPECTED_RATINGS = [
    (Judgment.Relevance.NOT, Judgment.Novelty.SOMEWHAT),
    (Judgment.Relevance.SOMEWHAT, Judgment.Novelty.NOT),
    (Judgment.Relevance.RELEVANT, Judgment.Novelty.NOVEL),
]


class SubmissionClosedError(Exception):
    """The subject has finished, their ratings are frozen, or the study has closed."""


def lock_subject(**lookup: object) -> Subject:
    """Reload and lock a subject. Their study is locked too, so it cannot close concurrently."""
    return Subject.with_previews.select_related("study").select_for_update().get(**lookup)


@contextmanager
def record_activity(token: str, now: datetime | None = None) -> Iterator[Subject]:
    """Yield the locked subject in a transaction, then set `active_at` and restore their slot."""
    with transaction.atomic():
        subject = lock_subject(token=token)
        if not subject.can_answer:
            raise SubmissionClosedError
        yield subject
        rows = Subject.with_previews.filter(pk=subject.pk)
        rows.update(active_at=now or timezone.now(), freed_at=None)


def get_consent_text(study: Study) -> str:
    """Return the researcher's text, and the disclosure that an open-data study must add."""
    if not study.open_data:
        return study.consent
    disclosure = _(
        "This is an open-data study: your ratings will be published, with the articles that you "
        "rated. Your name is not published, but someone who has the same collection of articles "
        "could work out which ratings are yours. Nothing that you type is published."
    )
    return f"{study.consent}\n\n{disclosure}"


def record_consent(subject: Subject, now: datetime | None = None) -> None:
    """Store the first consent, with the text of `subject.study`, which their page displayed."""
    with record_activity(subject.token, now) as current:
        if not current.consented_at:
            current.consented_at = now or timezone.now()
            current.consent_text = get_consent_text(subject.study)
            current.save(update_fields=["consented_at", "consent_text"])
    subject.consented_at = current.consented_at


def record_answer(
    token: str,
    position: int,
    relevance: int,
    novelty: int,
    now: datetime | None = None,
    replies: Replies | None = None,
) -> Subject:
    """Store or replace the ratings of the article at `position` of the pool."""
    with transaction.atomic():
        judgment = judgments.load_judgment(token, position, lock=True)
        subject, now = judgment.subject, now or timezone.now()
        if not subject.can_rate:
            raise SubmissionClosedError
        if not (subject.consented_at and subject.active_at):
            raise Judgment.DoesNotExist("The subject has not consented.")
        judgment.relevance, judgment.novelty = relevance, novelty
        judgments.save_ratings(judgment, max(0.0, (now - subject.active_at).total_seconds()), now)
        _save_replies(replies or {}, subject=subject, judgment=judgment)
    return subject


def record_replies(
    subject: Subject, replies: Replies, lettered_list: LetteredList | None = None
) -> None:
    with record_activity(subject.token):
        _save_replies(replies, subject=subject, lettered_list=lettered_list)


def _save_replies(replies: Replies, **lookup: object) -> None:
    for question, value in replies.items():
        if not Reply.objects.filter(question=question, **lookup).update(value=value):
            Reply.objects.create(question=question, value=value, **lookup)


def get_expected_ratings(number: int) -> tuple[Judgment.Relevance, Judgment.Novelty]:
    """Return the ratings that pass attention check `number`, counted from 1."""
    return EXPECTED_RATINGS[(number - 1) % len(EXPECTED_RATINGS)]


def get_attention_check_positions(subject: Subject) -> dict[int, int]:
    """Map each attention check's number to the position of the article that it precedes."""
    check_count = subject.study.attention_checks
    return {n: n * subject.pool_size // (check_count + 1) + 1 for n in range(1, check_count + 1)}


def find_pending_attention_check(subject: Subject, position: int) -> int | None:
    """Return the number of the first unanswered check before the article at `position`."""
    reached = {
        n for n, start in get_attention_check_positions(subject).items() if start <= position
    }
    if not reached:
        return None
    return min(reached.difference(subject.checks.values_list("number", flat=True)), default=None)


def record_attention_check(subject: Subject, number: int, relevance: int, novelty: int) -> None:
    """Store the first answer to check `number`. A later one must not erase a failure."""
    with record_activity(subject.token) as current:
        if not current.can_rate:
            raise SubmissionClosedError
        passed = (relevance, novelty) == get_expected_ratings(number)
        current.checks.get_or_create(number=number, defaults={"passed": passed})


def freeze_ratings(subject: Subject) -> Subject:
    """Make the articles' ratings final, and only then create the lettered lists."""
    with record_activity(subject.token) as current:
        if not current.frozen_at:
            _set_completion_time(current, "frozen_at")
            assign_list_labels(current)
    return current


def finish_study(subject: Subject) -> Subject:
    with record_activity(subject.token) as current:
        _set_completion_time(current, "finished_at")
    return current


def _set_completion_time(subject: Subject, field: str) -> None:
    if not subject.pool_size or judgments.get_first_unrated_position(subject):
        raise ValueError(f"Cannot set {field}: {subject} has not rated their whole pool.")
    setattr(subject, field, timezone.now())
    subject.save(update_fields=[field])
