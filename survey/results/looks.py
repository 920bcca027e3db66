"""Keep the researchers blind: record in a study's history when its results were seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from recommender.errors import InputError
from survey.models import Event, Study
from survey.models.subject import FINISHED_STATUSES

LOOK_DURATION = timedelta(hours=1)
"""How long one confirmation is valid."""
LOOK_KINDS = [Event.Kind.EARLY_LOOK, Event.Kind.LOOK]


def can_look(study: Study, actor: str) -> bool:
    if study.is_draft:
        return False
    looks = study.events.filter(kind=Event.Kind.EARLY_LOOK, actor=actor)
    return not study.hides_results or looks.filter(at__gt=timezone.now() - LOOK_DURATION).exists()


def record_early_look(study: Study, actor: str) -> None:
    study.log_event(Event.Kind.EARLY_LOOK, actor, _describe_progress(study))


def record_first_look(study: Study, actor: str) -> None:
    """Record the first look at unsealed results: exclusions after it were not made blind."""
    if not study.events.filter(kind__in=LOOK_KINDS).exists():
        study.log_event(Event.Kind.LOOK, actor, _describe_progress(study))


@contextmanager
def record_look_unless_refused(study: Study, actor: str) -> Iterator[None]:
    """Record a look before the block, whose output must mention it. Undo that on InputError."""
    looks = study.events.filter(kind__in=LOOK_KINDS, actor=actor)
    earlier_ids = list(looks.values_list("pk", flat=True))
    (record_early_look if study.hides_results else record_first_look)(study, actor)
    new_ids = list(looks.exclude(pk__in=earlier_ids).values_list("pk", flat=True))
    try:
        yield
    except InputError:
        looks.filter(pk__in=new_ids).delete()
        raise


def find_exclusion_changes_after_look(study: Study) -> dict[int, str]:
    """Map subject ids to the kind of their last exclusion or inclusion after a look."""
    kinds = [*LOOK_KINDS, Event.Kind.EXCLUDED, Event.Kind.INCLUDED]
    latest_kinds: dict[int, str] = {}
    changes: dict[int, str] = {}
    has_looked = False
    for event in study.events.filter(kind__in=kinds).order_by("at", "pk"):
        subject_id = event.subject_id or -event.pk  # A withdrawn subject leaves one such event.
        if event.kind in LOOK_KINDS:
            has_looked = True
        elif latest_kinds.get(subject_id) != event.kind:  # Otherwise only the reason changed.
            latest_kinds[subject_id] = event.kind
            if has_looked:
                changes[subject_id] = event.kind
    return changes


def _describe_progress(study: Study) -> str:
    finished_count = study.subjects.filter_status(*FINISHED_STATUSES).count()
    return f"{finished_count} of {study.subjects.count()} subjects had finished."
