"""Exclude a subject from the results, or delete them from the study."""

from django.db import transaction

from recommender.errors import InputError
from survey.models import Event, Subject, Withdrawal
from survey.models.study import new_token
from survey.studies.copies import remove_from_copies
from survey.studies.invitees import Invitee, format_invitee, parse_additional_invitees
from survey.subjects.answers import lock_subject
from survey.subjects.mail import change_address
from survey.tasks import enqueue_add_subjects


@transaction.atomic
def set_exclusion(subject: Subject, reason: str, actor: str) -> None:
    """Exclude `subject`, or include them again if `reason` is empty. Their answers are kept."""
    subject = lock_subject(pk=subject.pk)
    _reject_draft(subject)
    if reason == subject.exclusion:
        return
    subject.exclusion = reason
    subject.save(update_fields=["exclusion"])
    kind = Event.Kind.EXCLUDED if reason else Event.Kind.INCLUDED
    subject.study.events.create(kind=kind, actor=actor, subject=subject, detail=reason)


@transaction.atomic
def replace_subject(subject: Subject, address: str, actor: str) -> None:
    """Exclude a subject whose link reached the wrong person, and add a new one with `address`."""
    subject = lock_subject(pk=subject.pk)
    user = subject.user if subject.library == Subject.Source.CORPUS else ""
    line = format_invitee(Invitee(user, address), subject.study.corpus)
    change_address(subject, "", actor)
    Subject.objects.filter(pk=subject.pk).update(user="", person_key=new_token())
    set_exclusion(subject, "The invitation reached the wrong person.", actor)
    parse_additional_invitees(subject.study, line)  # Validates, so that an error rolls back.
    enqueue_add_subjects(subject.study, actor, line, subject.person_key)


@transaction.atomic
def withdraw_subject(subject: Subject, actor: str = "") -> None:
    """Delete `subject`. `actor` names the researcher, if one acts on their request."""
    remove_from_copies(subject, actor)
    subject = lock_subject(pk=subject.pk)
    if not subject.preview:
        _reject_draft(subject)
    if actor:
        subject.study.log_event(Event.Kind.WITHDRAWN, actor)
    Withdrawal.objects.delete_subject(subject)


def _reject_draft(subject: Subject) -> None:
    if subject.study.is_draft:
        raise InputError("This study is a draft. Change its subjects in its settings.")
