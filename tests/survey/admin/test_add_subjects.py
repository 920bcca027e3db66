import pytest

from recommender.jobs.models import Chunk, Job
from survey.models import Recommendation, Study
from survey.studies import lifecycle
from survey.subjects.withdrawal import withdraw_subject
from tests.factories import make_study
from tests.pages import get_admin_url


@pytest.fixture
def add(study, researcher_client):
    return lambda text: researcher_client.post(
        get_admin_url(study, "add_subjects"), {"people": text}
    )


def get_lists(subject):
    rows = Recommendation.objects.filter(judgment__subject=subject)
    return sorted(rows.values_list("arm__name", "rank", "judgment__article"))


def test_added_subject_gets_lists_in_a_job_and_is_logged(study, add, run_jobs):
    add("u07 <seven@example.org>")
    assert study.subjects.count() == 2
    run_jobs()
    added, event = study.subjects.get(number=3), study.events.last()
    assert added.user == "u07"
    assert added.email == "seven@example.org"
    assert event.kind == "added"
    assert event.actor == "researcher"
    assert event.subject == added
    assert get_lists(added) == get_lists(make_study("other", study.corpus, ["u07"]).subjects.get())
    assert "seven" not in repr([*Job.objects.values(), *Chunk.objects.values()])


def test_invalid_lines_are_form_errors(study, add):
    study.subjects.filter(number=1).update(email="zero@example.org")
    assert "no user named &quot;u99&quot;" in add("u07\nu99").text
    assert "Already in the study: u01, u08." in add("u01\nu08, ZERO@example.org").text
    assert Job.objects.count() == 0


def test_subject_is_not_added_twice_or_after_closing(study, add, run_jobs):
    add("u07")
    add("u07")
    run_jobs()
    add("u09")
    lifecycle.close_study(study, "researcher")
    run_jobs()
    assert list(study.subjects.filter(number__gt=2).values_list("user", flat=True)) == ["u07"]
    assert "accepts no additional subjects" in Job.objects.latest("pk").error


def test_ineligible_line_is_quoted_and_the_others_are_added(study, add, run_jobs):
    Study.objects.update(min_posts=26)
    add("u07 <seven@example.org>\nnew@example.org")
    run_jobs()
    assert study.subjects.get(number=3).email == "new@example.org"
    assert "Added 1 of 2. Lines not added:\nu07 <seven@example.org>\n" in Job.objects.get().error


def test_withdrawal_deletes_a_failed_job_that_names_the_user(study, add, run_jobs):
    for min_posts in [26, 10]:
        Study.objects.update(min_posts=min_posts)
        add("u07")
        run_jobs()
    assert "u07" in repr(list(Job.objects.values()))
    withdraw_subject(study.subjects.get(user="u07"))
    assert "u07" not in repr(list(Job.objects.values()))
