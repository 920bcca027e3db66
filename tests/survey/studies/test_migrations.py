"""The data migration of studies from before person keys, run on the current models."""

from importlib import import_module

import pytest
from django.apps import apps

from survey import texts
from survey.models import Study, Subject
from survey.studies.check import check_draft
from survey.studies.copies import copy_study
from survey.studies.lifecycle import open_study
from survey.subjects.withdrawal import withdraw_subject
from tests.factories import make_draft, make_study

migration = import_module("survey.migrations.0007_person_keys")
PEOPLE = ["u00, zero@example.org", "u01", "new@example.org"]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_existing_copies_are_linked(corpus, monkeypatch, number):
    study = make_study(corpus=corpus, subjects=PEOPLE)
    draft, opened = copy_study(study), copy_study(study)
    check_draft(opened)
    open_study(opened, "researcher")
    Study.objects.update(person_keys={})
    Subject.objects.update(person_key="the default, for every row")
    study.subjects.filter(number=3).update(email="moved@example.org", user="u00", library="author")
    former = {"moved@example.org": ["new@example.org"]}
    former_emails = property(lambda subject: former.get(subject.email, []))
    monkeypatch.setattr(Subject, "former_emails", former_emails, raising=False)
    migration.assign_person_keys(apps, None)
    withdraw_subject(study.subjects.get(number=number))
    draft.refresh_from_db()
    assert draft.invitees.splitlines() == PEOPLE[: number - 1] + PEOPLE[number:]
    assert {subject.number for subject in opened.subjects.all()} == {1, 2, 3} - {number}


def test_default_instructions_change_in_drafts_without_a_protocol_only(study):
    make_draft("untouched", study.corpus)
    make_draft("registered", study.corpus).log_event("protocol", "researcher")
    Study.objects.update(instructions=migration.OLD_INSTRUCTIONS)
    migration.fix_default_instructions(apps, None)
    assert Study.objects.get(instructions=texts.instructions()).name == "untouched"
    assert Study.objects.filter(instructions__contains=texts.PRIMING_PHRASE).count() == 2


def test_user_names_are_removed_from_stored_notes(study):
    note = "left out 2 rows (line 2: user Roe, Ann, article a1; line 3: user u01, article a2)."
    Study.objects.update(check_report={"notes": [note]})
    migration.remove_users_from_notes(apps, None)
    expected = "left out 2 rows (line 2: article a1; line 3: article a2)."
    assert Study.objects.get().check_report["notes"] == [expected]
