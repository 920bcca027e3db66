import io

import pytest
from django.core.management import CommandError, call_command

from recommender.errors import InputError
from survey import tasks
from survey.models import Judgment, Recommendation, Study, Subject
from survey.studies import lifecycle
from survey.studies.check import check_draft
from tests.factories import make_draft, rate_pool
from tests.pages import get_heading, give_consent, post_answer


def test_draft_links_return_404(corpus, client):
    draft = make_draft(corpus=corpus)
    check_draft(draft)
    subject = draft.subjects.get(number=1)
    page = client.get(subject.path)
    assert page.status_code == 404
    assert get_heading(page) == "This link does not work"
    post_answer(client, subject, 1)
    assert Judgment.objects.exclude(relevance=None).count() == 0


def test_interrupted_check_blocks_opening_and_can_be_repeated(corpus):
    draft = make_draft(corpus=corpus)

    def interrupt(stage, done, total):
        if (stage, done) == ("Storing pools", 1):
            raise SystemExit

    with pytest.raises(SystemExit):
        check_draft(draft, interrupt)
    with pytest.raises(InputError, match="passed its check"):
        lifecycle.open_study(draft, "researcher")
    check_draft(draft)
    assert sorted(draft.subjects.values_list("number", "user")) == [(1, "u00"), (2, "u01")]
    assert Recommendation.objects.count() == 80


def test_check_stops_when_the_draft_changes(corpus):
    draft = make_draft(corpus=corpus)

    def edit_draft(stage, done, total):
        if (stage, done) == ("Storing pools", 1):
            tasks.enqueue_check(Study.objects.get())

    with pytest.raises(InputError, match="changed during this check"):
        check_draft(draft, edit_draft)
    assert Study.objects.get().check_report is None
    assert Subject.objects.count() == 1  # The next check deletes it.


def test_open_study_cannot_be_checked_or_deleted(study):
    before = list(Judgment.objects.values())
    for change in [check_draft, lifecycle.delete_study]:
        with pytest.raises(InputError):
            change(study)
    assert list(Judgment.objects.values()) == before


def test_closing_reports_active_subjects_and_is_final(study, subject):
    stderr = io.StringIO()
    call_command("close_study", "study", stderr=stderr)
    assert "Still answering: 1" in stderr.getvalue()
    assert [event.kind for event in study.events.all()] == ["opened", "closed"]
    with pytest.raises(CommandError, match="not open"):
        call_command("close_study", "study")
    with pytest.raises(InputError, match="already closed"):
        lifecycle.open_study(study, "researcher")


def test_preview_does_not_affect_the_results(study, subject, client, tmp_path, stub_figures):
    rate_pool(subject)
    lifecycle.close_study(study, "researcher")

    def export_tables(directory):
        call_command("export_results", out=tmp_path / directory, stderr=io.StringIO())
        return {path.name: path.read_bytes() for path in (tmp_path / directory).glob("*.csv")}

    before = export_tables("before")
    preview = lifecycle.create_preview(study)
    assert "Preview:" in give_consent(client, preview.path).text
    rate_pool(preview, count=preview.pool_size)
    client.post(f"{preview.path}questions/after/", {"question_1": "A trial."})
    assert get_heading(client.post(f"{preview.path}review/", follow=True)) == "Thank you"
    assert export_tables("after") == before
    client.post(f"{preview.path}withdraw/")
    assert Study.objects.get().withdrawn == 0


def test_deleted_study_is_hidden_before_its_rows_are_purged(study, run_jobs, monkeypatch):
    monkeypatch.setattr(lifecycle, "DELETE_BATCH_SIZE", 1)
    lifecycle.close_study(study, "researcher")
    tasks.enqueue_deletion(study, study.owner)
    assert Study.objects.count() == 0
    assert Subject.objects.count() == 2
    make_draft("study", study.corpus)  # The name is free at once.
    run_jobs()
    assert [remaining.name for remaining in Study.all_objects.all()] == ["study"]
    assert Judgment.objects.count() == 0


def test_prolific_draft_with_a_contact_question_needs_approval(corpus):
    draft = make_draft(corpus=corpus, enrollment="prolific")
    check_draft(draft)
    draft.questions.create(text="Your address?", contact=True)
    for step in [lambda study: lifecycle.open_study(study, "researcher"), check_draft]:
        with pytest.raises(InputError, match="Prolific forbids"):
            step(draft)
    Study.objects.update(prolific_identity_approved=True)
    check_draft(draft)
    assert draft.check_report is not None
