"""A study's state transitions: draft, open, closed and deleted. Each is one transaction."""

from itertools import batched

from django.db import transaction
from django.utils import timezone

from recommender.corpora.bulk import short_transaction
from recommender.errors import InputError
from recommender.jobs.models import Job
from survey.models import Event, Invitation, Judgment, Study, Subject, SubmittedLibrary
from survey.models.study import IDENTITY_FIELDS, new_token

# The settings that determine the lists, the pools and the analysis. Opening freezes them.
DESIGN_FIELDS = [
    "corpus",
    "methods",
    "list_length",
    "primary_metric",
    "focal_method",
    "margin",
    "seed",
    "min_posts",
    "allow_short_lists",
    "abstracts_only",
    "since",
    "exclude_coauthors",
    "invitees",
    "random_subjects",
    "enrollment",
    "open_to",
    "prolific_identity_approved",
    "attention_checks",
    "min_picks",
    "sealed",
    "open_data",
]
TEXT_FIELDS = ["title", "instructions", "consent", "thanks", "ethics_approval", "privacy_notice"]
PRESENTATION_FIELDS = [*IDENTITY_FIELDS, *TEXT_FIELDS, "lists_due"]
RECRUITING_FIELDS = ["enrollment_cap", "completion_code", "screen_out_code"]

DELETE_BATCH_SIZE = 20
"""Subjects or libraries deleted per transaction. A subject has about 100 dependent rows."""


@transaction.atomic
def reset_draft(study: Study, job: Job | None = None) -> None:
    """Invalidate the draft's check, and cancel any running check except that of `job`.

    The next check deletes the subjects and arms that the previous one stored.
    """
    study.lock()
    if not study.is_draft:
        raise InputError(f'"{study}" has opened, so its lists cannot change.')
    study.check_report, study.last_number, study.job = None, 0, job
    study.save()


@transaction.atomic
def open_study(study: Study, actor: str) -> None:
    study.lock()
    if not study.is_draft:
        raise InputError(f'"{study}" is already {study.state}.')
    if study.job and study.job.is_active:
        raise InputError(f'"{study}" cannot open while its check is running.')
    if study.check_report is None:
        raise InputError(f'"{study}" cannot open before it has passed its check.')
    study.validate_prolific_rules()
    # From now on only a subject's own row identifies them, so a withdrawal deletes every mention.
    study.invitees, study.person_keys = "", {}
    study.state, study.opened_at = Study.State.OPEN, timezone.now()
    study.save()
    study.delete_failed_jobs()
    study.log_event(Event.Kind.OPENED, actor)


def close_study(study: Study, actor: str) -> int:
    """Stop accepting answers. Return the number of subjects who were still answering."""
    libraries = SubmittedLibrary.objects.filter(subject__study=study)
    # Libraries for a deferred arm can be many and large. They are deleted before the state
    # changes, so that an interruption leaves an open study to close again.
    deferred = libraries.filter(
        state=SubmittedLibrary.State.DEFERRED, subject__study__state=Study.State.OPEN
    )
    for library_ids in batched(
        list(deferred.values_list("pk", flat=True)), DELETE_BATCH_SIZE, strict=False
    ):
        with short_transaction():
            libraries.filter(pk__in=library_ids).delete_with_picks()
    with transaction.atomic():
        study.lock()
        if not study.is_open:
            raise InputError(f'"{study}" is not open: its state is {study.state}.')
        study.state, study.closed_at = Study.State.CLOSED, timezone.now()
        study.save()
        for job in study.jobs.active():
            if job.is_scheduled:  # A mailing that waits for a daily limit or a quota.
                job.delete()
        Invitation.objects.close(study)
        libraries.delete_with_picks()
        active_count = study.subjects.in_progress().count()
        detail = f"Still answering: {active_count}." if active_count else ""
        study.log_event(Event.Kind.CLOSED, actor, detail)
    return active_count


def delete_study(study: Study) -> None:
    mark_deleted(study)
    purge_study(study)


@transaction.atomic
def mark_deleted(study: Study) -> None:
    """Hide the study and free its name, so that nobody sees it while `purge_study` runs."""
    study.lock()
    if study.is_open:
        raise InputError(f'"{study}" is open. Close it first.')
    study.members.clear()
    Study.objects.filter(pk=study.pk).update(
        is_deleted=True, name=f"deleted {new_token()}", owner=None, invitees=""
    )
    study.jobs.all().delete()


def purge_study(study: Study) -> None:
    """Delete a study that `mark_deleted` has hidden, in short transactions."""
    for subject_ids in batch_subject_ids(study):
        with short_transaction():
            delete_subjects(subject_ids)
    Study.all_objects.filter(pk=study.pk).delete()


def batch_subject_ids(study: Study) -> list[tuple[int, ...]]:
    """Return the ids of the study's subjects and previews, in batches for `delete_subjects`."""
    subject_ids = Subject.with_previews.filter(study=study).values_list("pk", flat=True)
    return list(batched(subject_ids, DELETE_BATCH_SIZE, strict=False))


def delete_subjects(subject_ids: tuple[int, ...]) -> None:
    Subject.with_previews.filter(pk__in=subject_ids).delete()


@transaction.atomic
def create_preview(study: Study) -> Subject:
    """Return a subject that no result includes, with a copy of the first subject's pool.

    If no subject has a pool, the preview goes through a newcomer's steps.
    """
    study.lock()
    if study.check_report is None:
        raise InputError(f'"{study}" has nothing to preview before it has passed its check.')
    Subject.with_previews.filter(study=study, preview=True).delete()
    first = study.subjects.filter(library=Subject.Source.CORPUS).order_by("number").first()
    judgments = list(first.judgments.all()) if first else []
    preview = Subject.with_previews.create(study=study, preview=True, pool_size=len(judgments))
    Judgment.objects.bulk_create(
        Judgment(subject=preview, article_id=judgment.article_id, position=judgment.position)
        for judgment in judgments
    )
    return preview
