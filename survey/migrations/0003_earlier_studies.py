"""Bring the studies of the first release, and their jobs, under the new rules."""

import re
import secrets
from itertools import chain
from typing import Any

from django.contrib.admin.models import ADDITION
from django.db import migrations
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

OPENED_BY_COMMAND = {"kind": "opened", "actor": "command line"}
MOVED = {
    "recommender.admin.uploads.erase_withdrawn": "recommender.admin.uploads.erase_deleted",
    "survey.jobs.check": "survey.design.jobs.check",
    "survey.jobs.mail": "survey.participation.mail.mailing",
}


def find_families(apps: Any, schema_editor: Any) -> None:
    """Copies were not marked. But only they came from neither the form nor the command line.

    A copy's original is the earlier study of its owner that has the most of its people.
    """
    added = {entry.object_id for entry in _logged(apps, "study").filter(action_flag=ADDITION)}
    earlier: list[tuple[Any, set[str]]] = []
    for study in apps.get_model("survey", "Study").objects.order_by("pk"):
        study.family, people = secrets.token_hex(16), _people(study)
        if not (str(study.pk) in added or study.events.filter(**OPENED_BY_COMMAND).exists()):
            likeness = {
                other: (study.name.startswith(f"{other.name[:85]} (copy "), len(shared), other.pk)
                for other, theirs in earlier
                if other.owner_id == study.owner_id and (shared := people & theirs)
            }
            study.family = max(likeness, key=likeness.__getitem__, default=study).family
        study.save(update_fields=["family"])
        earlier.append((study, people))


def _people(study: Any) -> set[str]:
    subjects = study.subjects.filter(enrollment_key="").values_list("user", "email")
    names = [*re.split("[,;\t\n]", study.invitees), *chain.from_iterable(subjects)]
    return {name.strip().casefold() for name in names} - {""}


def erase_logs_of_the_withdrawn(apps: Any, schema_editor: Any) -> None:
    """The admin's recent actions kept their pseudonyms."""
    left = apps.get_model("survey", "Subject")._base_manager.values(id_=Cast("pk", TextField()))
    _logged(apps, "subject").exclude(object_id__in=left).delete()


def _logged(apps: Any, model: str) -> Any:
    entries = apps.get_model("admin", "LogEntry").objects
    return entries.filter(content_type__app_label="survey", content_type__model=model)


def ask_for_another_check(apps: Any, schema_editor: Any) -> None:
    """The earlier check passed an arm that was empty for everyone."""
    drafts = apps.get_model("survey", "Study").objects.filter(state="draft")
    drafts.filter(allow_short_lists=True).update(check_report=None, job=None)


def assume_looks(apps: Any, schema_editor: Any) -> None:
    """Looks outside the seal went unrecorded, so no exclusion since then may pass for blind."""
    Event = apps.get_model("survey", "Event")
    for study in apps.get_model("survey", "Study").objects.all():
        if visible_since := study.closed_at if study.sealed else study.opened_at:
            detail = "Assumed: such looks were not yet recorded."
            look = Event.objects.create(
                study=study, kind="look", actor="the upgrade", detail=detail
            )
            Event.objects.filter(pk=look.pk).update(at=visible_since)


def follow_moved_jobs(apps: Any, schema_editor: Any) -> None:
    """A job that waits, or is run again, must find its function."""
    jobs = apps.get_model("jobs", "Job").objects
    for old, new in MOVED.items():
        jobs.filter(function=old).update(function=new)
    for job in jobs.filter(function__endswith=".evaluate_job"):
        job.arguments["split"] = job.arguments.pop("seed")
        job.save(update_fields=["arguments"])
    # A check no longer reads a run file of its own, and must not pass without that arm.
    with_run_file = jobs.filter(file_names__has_key="run", result_url="")
    apps.get_model("jobs", "Chunk").objects.filter(job__in=with_run_file).delete()
    error = "An upgrade stopped this check. Add its run file to the study again."
    with_run_file.filter(ended=None).update(ended=timezone.now(), error=error)


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("survey", "0002_newcomers_questions_teams"),
    ]
    operations = [
        migrations.RunPython(find_families),
        migrations.RunPython(erase_logs_of_the_withdrawn),
        migrations.RunPython(ask_for_another_check),
        migrations.RunPython(assume_looks),
        migrations.RunPython(follow_moved_jobs),
    ]
