"""Deleting a subject, and the record that remains."""

from hashlib import sha256
from itertools import groupby

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import models
from django.utils.crypto import salted_hmac

from survey.models.history import Event
from survey.models.invitations import Invitation
from survey.models.study import Study
from survey.models.subject import Subject


def hash_prolific_id(study: Study, pid: str) -> str:
    """Keyed by the study's token and not SECRET_KEY, so that a restored backup has the key."""
    return salted_hmac("withdrawn", pid, secret=study.join_token, algorithm="sha256").hexdigest()


def hash_user(study: Study, user: str) -> str:
    """The digest is the same in a study and its copies."""
    return salted_hmac("withdrawn", user, secret=study.family, algorithm="sha256").hexdigest()


def _hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()


def _anonymize_events(subject: Subject) -> None:
    """Keep the events that a report discloses, an addition and the last exclusion, unnamed."""
    events = Event.objects.filter(subject=subject)
    decisions = events.filter(kind__in=[Event.Kind.EXCLUDED, Event.Kind.INCLUDED])
    # Consecutive events of one kind only changed the reason.
    change_ids = [next(group).pk for _, group in groupby(decisions, lambda event: event.kind)]
    is_disclosed = models.Q(kind=Event.Kind.ADDED) | models.Q(pk__in=change_ids[-1:])
    events.filter(is_disclosed).update(subject=None, detail="")


class WithdrawalManager(models.Manager["Withdrawal"]):
    def find_by_token(self, token: str) -> Withdrawal | None:
        return self.filter(link_digest=_hash_token(token)).first()

    def delete_subject(self, subject: Subject) -> None:
        """Replace `subject` with a withdrawal. The caller holds the study's lock."""
        study, pid = subject.study, subject.prolific_pid
        if not subject.preview:
            study.withdrawn += 1
            study.save(update_fields=["withdrawn"])
        # A self-enrolled subject's claim to be an author is unverified.
        is_author = subject.user and study.corpus.of_works and not subject.enrollment_key
        self.create(
            study=study,
            link_digest=_hash_token(subject.token),
            prolific_digest=pid and hash_prolific_id(study, pid),
            user_digest=hash_user(study, subject.user) if is_author else "",
            to_pay=bool(pid) and subject.has_rated_pool,
        )
        study.delete_failed_jobs(mentioning=[subject.email, subject.pseudonym, subject.user])
        if invitation := Invitation.objects.filter(subject=subject).first():
            invitation.anonymize()
        _anonymize_events(subject)
        content_type = ContentType.objects.get_for_model(Subject)
        LogEntry.objects.filter(content_type=content_type, object_id=str(subject.pk)).delete()
        subject.delete()


class Withdrawal(models.Model):
    """What remains of a withdrawn subject: digests that recognize their token and identity."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="withdrawals")
    link_digest = models.CharField(max_length=64, primary_key=True)
    prolific_digest = models.CharField(max_length=64, blank=True)
    # Of an author, so that they are not invited again.
    user_digest = models.CharField(max_length=64, blank=True)
    # Whether they had earned Prolific's completion code.
    to_pay = models.BooleanField(default=False)

    objects = WithdrawalManager()

    def __str__(self) -> str:
        return f"A withdrawal from {self.study}"
