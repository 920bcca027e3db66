"""Self-enrollment within a study's cap and rate limit.

The cap counts enrollment slots, and refuses only new people: whoever has consented may finish.
"""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from survey.models import Event, Status, Study, Subject, SubmittedLibrary
from survey.models.withdrawal import hash_prolific_id
from survey.studies.pools import create_subject
from survey.subjects.answers import (
    SubmissionClosedError,
    lock_subject,
    record_activity,
    record_consent,
)

MAX_ENROLLMENTS_PER_MINUTE = 2000
"""Per study, because a limit per IP address would require storing addresses."""
MAX_ENROLLMENTS_PER_ID = 3
"""Enrollments of one Prolific id share a slot, so the cap does not limit them."""
SLOT_TIMEOUT = timedelta(hours=1)
"""How long an inactive subject without a pool holds their slot."""
SLOT_RENEWAL_INTERVAL = timedelta(minutes=5)


class CapacityError(Exception):
    """Every enrollment slot is taken."""


class RateLimitError(Exception):
    """`MAX_ENROLLMENTS_PER_MINUTE` is reached."""


class AlreadyEnrolledError(Exception):
    """This Prolific id may not enroll again."""


def find_returning_subject(
    study: Study, key: str, prolific_session: str = "", token: str = ""
) -> Subject | None:
    """Return the subject whose enrollment key is `key`, if their session or `token` matches too.

    A Prolific id is no secret, and anyone can invent a session id. So someone who is invited again
    resumes only in the browser that holds their token, and enrolls anew in any other.
    """
    enrollments = study.subjects.filter(enrollment_key=key)
    if subject := enrollments.filter(prolific_session=prolific_session).first():
        return subject
    if token and enrollments.filter(token=token).update(prolific_session=prolific_session):
        return enrollments.get(token=token)
    return None


def check_admission(study: Study, key: str) -> None:
    """Raise the error, if any, that prevents an enrollment with `key`."""
    previous = study.subjects.filter(enrollment_key=key).with_status()
    if (
        len(previous) >= MAX_ENROLLMENTS_PER_ID
        or any(subject.status != Status.STARTED or subject.pool_rated for subject in previous)
        or study.withdrawals.filter(prolific_digest=hash_prolific_id(study, key)).exists()
    ):
        raise AlreadyEnrolledError
    if not study.is_open:
        raise SubmissionClosedError
    slots = get_slot_holders(study).exclude(enrollment_key=key).values("enrollment_key").distinct()
    if slots.count() >= study.enrollment_cap:
        raise CapacityError


@transaction.atomic
def enroll_subject(
    study: Study, key: str, prolific_study: str = "", prolific_session: str = ""
) -> Subject:
    """Create the subject for someone who has just consented. Idempotent for the same arguments."""
    study.lock()
    if subject := find_returning_subject(study, key, prolific_session):
        return subject
    check_admission(study, key)
    recent = study.subjects.filter(consented_at__gt=timezone.now() - timedelta(minutes=1))
    if recent.exclude(enrollment_key="").count() >= MAX_ENROLLMENTS_PER_MINUTE:
        raise RateLimitError
    subject = create_subject(
        study, enrollment_key=key, prolific_study=prolific_study, prolific_session=prolific_session
    )
    record_consent(subject)
    return subject


def get_other_enrollments(subject: Subject) -> QuerySet[Subject]:
    """Return the study's other subjects with the same Prolific id."""
    enrollments = subject.study.subjects.filter(enrollment_key=subject.enrollment_key)
    return enrollments.exclude(enrollment_key="").exclude(pk=subject.pk)


def get_slot_holders(study: Study) -> QuerySet[Subject]:
    is_deferred = Q(submitted_library__state=SubmittedLibrary.State.DEFERRED)
    is_active = Q(active_at__gt=timezone.now() - SLOT_TIMEOUT)
    return study.subjects.exclude(enrollment_key="").filter(
        Q(pool_size__gt=0) | is_deferred | is_active, screened_out_at=None, freed_at=None
    )


def renew_slot(subject: Subject) -> None:
    """Count a page view as activity, for a subject whose slot can expire."""
    if subject.pool_size or not (subject.enrollment_key and subject.can_answer):
        return
    if subject.active_at and subject.active_at < timezone.now() - SLOT_RENEWAL_INTERVAL:
        with suppress(SubmissionClosedError), record_activity(subject.token):
            pass


@transaction.atomic
def release_slot(subject: Subject, actor: str) -> None:
    """Let someone else enroll. The subject keeps their answers, and may still finish."""
    subject = lock_subject(pk=subject.pk)
    enrollments = get_slot_holders(subject.study).filter(enrollment_key=subject.enrollment_key)
    if enrollments.update(freed_at=timezone.now()):
        subject.study.events.create(kind=Event.Kind.FREED, actor=actor, subject=subject)
