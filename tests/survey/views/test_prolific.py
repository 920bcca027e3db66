import csv
import io
from functools import partial

import pytest
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.test import Client

from survey.models import Study, Subject
from survey.studies import lifecycle
from survey.subjects import enrollment, withdrawal
from survey.subjects.newcomers.steps import screen_out_subject
from survey.subjects.roster import list_payable_ids
from tests.factories import rate_pool
from tests.pages import get_admin_url, get_answers, get_heading, give_consent, post_answer
from tests.survey.newcomers.helpers import build_unmatched_export
from tests.survey.subjects.simulate import assign_pool, simulate_participant
from tests.survey.views.prolific import Prolific

RETURN_TEXT = "return your submission"


@pytest.fixture
def platform(prolific):
    return Prolific(prolific)


def join_study(submission, client=None):
    give_consent(client or Client(), submission.url)
    return assign_pool(Subject.objects.get(prolific_session=submission.session))


def reopen_study(submission, client=None):
    return (client or Client()).get(submission.url, follow=True)


def test_a_launch_ends_with_everyone_paid_who_should_be(prolific, platform, researcher_client):
    Study.objects.update(enrollment_cap=5)
    people = {
        name: platform.invite_participant(name)
        for name in ["careful", "careless", "unpressed", "slow", "returned", "late"]
    }
    joined = {name: join_study(people[name]) for name in list(people)[:5]}
    turned_away = reopen_study(people["late"])
    assert get_heading(turned_away) == "This study is full"
    assert RETURN_TEXT in turned_away.text

    researcher_client.post(get_admin_url(rate_pool(joined["returned"], count=1), "free"))
    simulate_participant(join_study(people["late"]))
    assert "Article 2 of" in reopen_study(people["returned"]).text

    simulate_participant(joined["careful"])
    withdrawal.set_exclusion(
        simulate_participant(joined["careless"], failed_check_count=2), "Careless", "researcher"
    )
    simulate_participant(joined["unpressed"], finish=False)
    rate_pool(joined["slow"], count=3)
    lifecycle.close_study(prolific, "researcher")
    for name in ["careful", "careless", "unpressed", "late"]:
        platform.receive_completion(people[name], reopen_study(people[name]).text)
    for interrupted in [
        reopen_study(people["slow"]),
        reopen_study(platform.invite_participant("after")),
    ]:
        assert RETURN_TEXT in interrupted.text
        assert "DONE1" not in interrupted.text

    platform.approve_ids(researcher_client.get(get_admin_url(prolific, "approve")).text)
    assert platform.list_awaiting_review() == []
    download = researcher_client.get(get_admin_url(prolific, "links")).content.decode("utf-8-sig")
    columns = ["prolific_pid", "status", "completed", "failed_checks"]
    assert [[row[name] for name in columns] for row in csv.DictReader(io.StringIO(download))] == [
        ["careful", "finished", "yes", "0"],
        ["careless", "excluded", "yes", "2"],
        ["unpressed", "rated", "yes", "0"],
        ["slow", "started", "no", "0"],
        ["returned", "started", "no", "0"],
        ["late", "finished", "yes", "0"],
    ]


def test_whoever_declines_is_asked_to_return_and_is_not_stored(platform, client):
    url = platform.invite_participant("pid").url
    assert "I do not agree" in client.get(url).text
    assert RETURN_TEXT in client.post(url, {"decline": 1}).text
    assert Subject.objects.count() == 0


def test_reopening_resumes_in_any_browser(platform):
    submission = platform.invite_participant("pid")
    rate_pool(join_study(submission), count=2)
    assert "Article 3 of" in reopen_study(submission).text


def test_someone_invited_again_resumes_in_their_own_browser(platform, client):
    subject = rate_pool(join_study(platform.invite_participant("pid"), client), count=2)
    again = platform.invite_participant("pid")
    assert client.get(again.url).url == Client().get(again.url).url == subject.path
    assert Subject.objects.get().prolific_session == again.session


def test_a_bare_id_enrolls_again_in_the_same_slot_and_is_flagged(prolific, platform, client):
    join_study(platform.invite_participant("another"), client)
    first, again = (
        rate_pool(join_study(platform.invite_participant("pid")), count=2),
        platform.invite_participant("pid"),
    )
    assert first.token not in reopen_study(again, client).text
    second = simulate_participant(join_study(again, client))
    assert second.token != first.token
    assert len(get_answers(first)) == 2
    flags = [subject.flags.count("claimed_twice") for subject in Subject.objects.with_progress()]
    assert sorted(flags) == [0, 1, 1]
    assert "another browser" in client.get(f"{second.path}withdraw/").text


def test_an_id_has_a_limit_of_enrollments(platform):
    pages = [
        give_consent(Client(), platform.invite_participant("pid").url)
        for _ in range(enrollment.MAX_ENROLLMENTS_PER_ID + 1)
    ]
    assert [page.status_code for page in pages] == [200] * enrollment.MAX_ENROLLMENTS_PER_ID + [403]


@pytest.mark.parametrize(
    "end",
    [
        simulate_participant,
        screen_out_subject,
        lambda subject: withdrawal.set_exclusion(subject, "No", "me"),
    ],
)
def test_an_id_whose_study_has_ended_cannot_enroll_again(prolific, platform, end):
    subject = enrollment.enroll_subject(prolific, "pid", "study", "session")
    end(assign_pool(subject) if end is simulate_participant else subject)
    page = reopen_study(platform.invite_participant("pid"))
    assert page.status_code == 403
    assert subject.token not in page.text


def test_a_withdrawn_id_is_erased_yet_cannot_rejoin_and_can_be_paid(
    prolific, platform, researcher_client, settings
):
    submission = platform.invite_participant("pid-that-left")
    subject = simulate_participant(join_study(submission))
    platform.receive_completion(submission, reopen_study(submission).text)
    withdrawal.set_exclusion(subject, "Rushed", "researcher")
    assert "no need to return" in Client().post(f"{subject.path}withdraw/").text

    page = researcher_client.post(
        get_admin_url(prolific, "prolific"), {"ids": "x, pid-that-left\r\n"}
    )
    platform.approve_ids("\n".join(page.context["ids"]))
    assert submission.status == "approved"
    dump = io.StringIO()
    call_command("dumpdata", all=True, stdout=dump)
    assert "pid-that-left" not in dump.getvalue()

    settings.SECRET_KEY = "the key of the server that a backup was restored on"
    for attempt in [submission, platform.invite_participant("pid-that-left")]:
        assert give_consent(Client(), attempt.url).status_code == 403
    assert Subject.objects.count() == 0


def test_whoever_withdraws_just_before_finish_still_gets_the_code(platform, client):
    submission = platform.invite_participant("pid")
    subject = simulate_participant(join_study(submission), finish=False)
    platform.receive_completion(submission, client.post(f"{subject.path}withdraw/").text)
    assert submission.status == "awaiting review"
    halfway = rate_pool(join_study(platform.invite_participant("other")), count=1)
    assert "DONE1" not in client.post(f"{halfway.path}withdraw/").text


def test_the_enrollments_of_one_id_share_a_slot_and_a_payment(
    prolific, platform, researcher_client
):
    Study.objects.update(enrollment_cap=1)
    first, second = (join_study(platform.invite_participant("pid")) for _ in range(2))
    enrollment.release_slot(first, "researcher")
    assert reopen_study(platform.invite_participant("next")).status_code == 200
    simulate_participant(first)
    withdrawal.withdraw_subject(simulate_participant(second))
    page = researcher_client.get(get_admin_url(prolific, "prolific"))
    assert page.context["ids"] == ["pid"]
    assert page.context["withdrawn_count"] == 0


def test_an_answer_restores_a_released_slot(prolific, platform, client):
    subject = join_study(platform.invite_participant("pid"))
    enrollment.release_slot(subject, "researcher")
    post_answer(client, subject, 1)
    assert Subject.objects.get().freed_at is None
    assert len(get_answers(subject)) == 1
    assert prolific.events.last().kind == "freed"


def test_a_subject_whose_slot_went_to_another_still_earns_the_code(platform, client):
    subject = join_study(platform.invite_participant("pid"))
    enrollment.release_slot(subject, "researcher")
    join_study(platform.invite_participant("second"))
    join_study(platform.invite_participant("third"))
    assert client.get(f"{subject.path}1/").status_code == 200
    simulate_participant(subject, finish=False)
    assert "DONE1" in client.post(f"{subject.path}review/", follow=True).text


def test_the_screen_out_code_takes_a_real_attempt(platform, client, run_jobs):
    submission = platform.invite_participant("pid")
    give_consent(client, submission.url)
    subject = Subject.objects.get()
    end = partial(client.post, f"{subject.path}library/none/", {"confirm": 1}, follow=True)
    assert "OUT1" not in end().text
    client.post(
        f"{subject.path}library/", {"library": ContentFile(build_unmatched_export(), "mine.bib")}
    )
    run_jobs()
    platform.receive_completion(submission, end().text)
    assert submission.status == "screened out"
    assert list_payable_ids(subject.study) == []


@pytest.mark.parametrize("pid", ["", "{{%PROLIFIC_PID%}}", "x" * 65])
def test_without_its_ids_the_link_says_so(platform, pid):
    page = reopen_study(platform.invite_participant(pid))
    assert page.status_code == 400
    assert get_heading(page) == "Please open this study from Prolific"


def test_the_completion_code_appears_only_once_the_answers_are_stored(platform, client):
    subject = rate_pool(join_study(platform.invite_participant("pid")), count=5)
    for page in ["", "thanks/", "review/", "welcome/", "withdraw/"]:
        assert "DONE1" not in client.get(subject.path + page, follow=True).text
    page = client.get(f"{rate_pool(subject).path}thanks/")
    assert 'href="https://app.prolific.com/submissions/complete?cc=DONE1"' in page.text
    assert "OUT1" not in page.text
