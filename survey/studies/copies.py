"""Copy a study with its named subjects, and propagate a withdrawal to every copy.

One person's subjects in a study and its copies share a `person_key`. A draft's subjects are
recreated from its `invitees` text by every check, so `Study.person_keys` maps the digests of the
names and addresses that were copied into that text to their keys.
"""

from hashlib import sha256
from itertools import count
from typing import Any

from django.db import transaction

from survey.models import Campaign, Event, Question, Run, Study, Subject, Withdrawal
from survey.models.history import COMMAND_LINE
from survey.models.study import new_seed, new_token
from survey.studies.invitees import (
    Invitee,
    format_invitee,
    load_unique_names,
    sort_name_words,
    split_line,
)
from survey.studies.lifecycle import (
    DESIGN_FIELDS,
    PRESENTATION_FIELDS,
    RECRUITING_FIELDS,
    reset_draft,
)

WITHDRAWAL_ACTOR = "a withdrawal"
"""The actor in a copy's history when a participant withdraws. It does not identify them."""


def copy_study(study: Study, researcher: Any = None) -> Study:
    """Return a draft with the study's settings and named or drawn subjects, but no answers.

    A member's copy belongs to that member alone.
    """
    users = study.subjects.named().values_list("user", flat=True)
    names = load_unique_names(study.corpus, users)  # It reads every user, so not under the lock.
    with transaction.atomic():
        study.lock()  # Otherwise a subject who is withdrawing could be copied.
        fields = ["owner", "family", *DESIGN_FIELDS, *PRESENTATION_FIELDS, *RECRUITING_FIELDS]
        copy = Study(name=_find_free_name(study), **{name: getattr(study, name) for name in fields})
        _copy_invitees(study, copy, _format_subject_lines(study, names))
        members = list(study.members.all())
        if researcher in members:
            copy.owner, members = researcher, []
        copy.save()
        copy.members.set(members)
        for message in Campaign.objects.filter(study=study).values(*Campaign.EDITABLE_FIELDS):
            Campaign.objects.create(study=copy, **message)
        copy.log_event(Event.Kind.CREATED, str(researcher or COMMAND_LINE), f'A copy of "{study}".')
        parts: list[Question | Run] = [*study.questions.all(), *study.runs.filter(to_come=False)]
        deferred = study.runs.filter(to_come=True).values("name", "description", "to_come")
        for part in [*parts, *(Run(**fields) for fields in deferred)]:
            part.pk, part.study = None, copy
            part.save()
    return copy


def _format_subject_lines(study: Study, names: dict[str, str]) -> dict[str, str]:
    """Return the invitee line of each named or drawn subject who is not excluded, by person key."""
    subjects = study.subjects.named().filter(exclusion="").order_by("number")
    lines = {}
    for key, user, email, source in subjects.values_list("person_key", "user", "email", "library"):
        # With any other source, `user` is only the author whom the subject claimed to be.
        invitee = Invitee(user if source == Subject.Source.CORPUS else "", email)
        if line := format_invitee(invitee, study.corpus, names):
            lines[key] = line
    return lines


def _copy_invitees(study: Study, copy: Study, lines: dict[str, str]) -> None:
    if study.check_report is None:  # It has no subjects yet. The same seed draws the same ones.
        lines = {find_person_key(study, line) or new_token(): line for line in _split_text(study)}
    else:
        copy.invitees, copy.random_subjects, copy.seed = "\n".join(lines.values()), 0, new_seed()
    copy.person_keys = {
        digest: key for key, line in lines.items() for digest in _hash_line(study, line)
    }
    if study.is_draft:  # Its next check must give its own subjects the same keys.
        study.person_keys |= copy.person_keys
        study.save(update_fields=["person_keys"])


def _find_free_name(study: Study) -> str:
    names = (f"{study.name[:85]} (copy {number})" for number in count(1))
    return next(name for name in names if not Study.objects.filter(name=name).exists())


def find_person_key(draft: Study, line: str) -> str:
    """Return the key of the copied person whom an invitee `line` names, or "" if there is none."""
    keys = (draft.person_keys.get(digest) for digest in _hash_line(draft, line))
    return next(filter(None, keys), "")


def _hash_line(study: Study, line: str) -> list[str]:
    """Return digests of the line's name and address. A name identifies within one corpus only."""
    name, email = split_line(line.strip())
    identifiers = [name and f"{study.corpus_id}:{sort_name_words(name) or name}", email.casefold()]
    return [
        sha256(f"{study.family}:{identifier}".encode()).hexdigest()[:16]
        for identifier in identifiers
        if identifier
    ]


def _split_text(draft: Study) -> list[str]:
    return [line for line in draft.invitees.splitlines() if line.strip()]


@transaction.atomic
def remove_from_copies(subject: Subject, actor: str = "") -> None:
    """Remove a withdrawing subject from the copies of their study, and from its original.

    Where they also consented, their answers stay and only their address is deleted. Call this
    before locking a study: it locks the whole family, in a fixed order.
    """
    if subject.preview or subject.enrollment_key:  # Self-enrolled subjects are never copied.
        return
    family = Study.objects.filter(family=subject.study.family).order_by("pk")
    for study in list(family.select_for_update()):
        remove = _remove_from_draft if study.is_draft else _remove_from_opened_study
        if study.pk != subject.study_id and remove(study, subject.person_key):
            detail = "They withdrew from a related study."
            study.log_event(Event.Kind.WITHDRAWN, actor or WITHDRAWAL_ACTOR, detail)


def _remove_from_draft(draft: Study, person_key: str) -> bool:
    if person_key not in draft.person_keys.values():
        return False
    if draft.check_report is None:
        reset_draft(draft)  # A running check has already read the text.
    lines = [line for line in _split_text(draft) if find_person_key(draft, line) != person_key]
    draft.invitees = "\n".join(lines)
    draft.person_keys = {
        digest: key for digest, key in draft.person_keys.items() if key != person_key
    }
    draft.subjects.filter(person_key=person_key).delete()
    if draft.check_report is not None:
        draft.check_report["invited"] = draft.subjects.count()
    draft.save(update_fields=["invitees", "person_keys", "check_report"])
    draft.delete_failed_jobs()
    return True


def _remove_from_opened_study(study: Study, person_key: str) -> bool:
    subjects = list(study.subjects.filter(person_key=person_key))
    for subject in subjects:
        if study.is_open and not subject.consented_at:
            Withdrawal.objects.delete_subject(subject)
        else:
            study.delete_failed_jobs(mentioning=[subject.email])
            study.subjects.filter(pk=subject.pk).update(email="")
    return bool(subjects)
