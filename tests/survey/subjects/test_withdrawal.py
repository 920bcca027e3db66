import io
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.management import call_command

from survey.models import Judgment, Study, Subject
from survey.studies.copies import copy_study
from survey.subjects import answers, withdrawal
from tests.factories import make_study, rate_pool
from tests.pages import get_admin_url, get_answers, get_heading, give_consent


def rate_with_delays(subject, steps):
    now = subject.active_at
    for position, (seconds, relevance) in enumerate(steps, 1):
        now += timedelta(seconds=seconds)
        answers.record_answer(subject.token, position, relevance, 1, now)
    return now


@pytest.mark.parametrize(
    ("steps", "flags"),
    [
        ([(20, 0), (20, 1), (20, 2), (1, 1), (1, 1)], (False, False)),
        ([(20, 0), (20, 1), (1, 2), (1, 1), (1, 1)], (True, False)),
        ([(20, 0)] * 5, (False, True)),
        ([(1, 0)] * 4, (False, False)),
        ([], (False, False)),
    ],
)
def test_rushing_and_one_answer_throughout_are_flagged(subject, steps, flags):
    rate_with_delays(subject, steps)
    found = Subject.objects.with_progress().get(pk=subject.pk)
    assert (found.rated, found.rushed, found.straight_lined) == (len(steps), *flags)
    assert list(Subject.objects.flagged()) == [subject] * any(flags)


def test_the_time_on_an_article_is_that_until_its_first_answer(subject):
    now = rate_with_delays(subject, [(12, 0), (30, 1)])
    answers.record_answer(subject.token, 1, 2, 2, now + timedelta(seconds=99))
    assert [judgment.seconds for judgment in subject.judgments.all()[:3]] == [12, 30, None]


def test_an_exclusion_deletes_nothing_and_is_recorded(study, subject):
    before = get_answers(rate_pool(subject))
    withdrawal.set_exclusion(subject, "Rushed", "researcher")
    assert Subject.objects.get(number=1).exclusion == "Rushed"
    assert get_answers(subject) == before
    withdrawal.set_exclusion(subject, "", "researcher")
    history = list(study.events.values_list("kind", "detail"))
    assert history == [("opened", ""), ("excluded", "Rushed"), ("included", "")]


def test_withdrawing_leaves_only_a_count(corpus, client):
    study = make_study(corpus=corpus, subjects=["u00, leaving@example.org", "u01"])
    leaving, staying = study.subjects.order_by("number")
    give_consent(client, leaving.path)
    client.post(f"{leaving.path}questions/after/", {"question_1": "A private remark"})
    withdrawal.set_exclusion(rate_pool(leaving), "A telling reason", "researcher")
    kept = get_answers(rate_pool(staying))

    assert get_heading(client.get(f"{leaving.path}withdraw/")) == "Withdraw from this study?"
    assert get_heading(client.post(f"{leaving.path}withdraw/")) == "You have withdrawn"

    dump = io.StringIO()
    call_command("dumpdata", "survey", "jobs", "admin", all=True, stdout=dump)
    traces = ["leaving@", leaving.token, "A private remark", "A telling reason"]
    assert [trace for trace in traces if trace in dump.getvalue()] == []
    study.refresh_from_db()
    assert study.withdrawn == 1
    assert Judgment.objects.count() == staying.pool_size
    assert get_answers(staying) == kept


def test_a_second_press_or_a_reload_confirms_the_withdrawal(study, subject, client):
    url = f"{subject.path}withdraw/"
    pages = [client.post(url), client.post(url), client.get(url), client.get(subject.path)]
    assert [get_heading(page) for page in pages] == ["You have withdrawn"] * 4
    assert [page.status_code for page in pages] == [200, 200, 200, 404]
    assert Study.objects.get().withdrawn == 1
    assert get_heading(client.post(f"/s/{'0' * 32}/withdraw/")) == "This link does not work"


def test_a_withdrawal_reaches_copies_and_recent_actions(study, researcher_client, client):
    subject = study.subjects.get(number=1)
    researcher_client.post(get_admin_url(subject, "change"), {"email": "leaving@example.org"})
    copy = copy_study(study)
    assert "leaving@" in copy.invitees
    assert LogEntry.objects.count() == 1
    client.post(f"{Subject.objects.get(pk=subject.pk).path}withdraw/")
    copy.refresh_from_db()
    assert copy.invitees == "u01"
    assert LogEntry.objects.count() == 0


def test_two_claims_to_one_author_are_both_flagged(corpus, study):
    make_study("elsewhere", corpus)
    second = study.subjects.create(number=3, user="u00", enrollment_key="visit")
    study.subjects.bulk_create(Subject(study=study, number=number) for number in [4, 5])
    assert set(Subject.objects.flagged()) == {study.subjects.get(number=1), second}
