from urllib.parse import quote

import pytest
from django.utils import timezone

from recommender.errors import InputError
from recommender.jobs.queue import JobDeferred
from survey.models import Subject, SubmittedLibrary
from survey.subjects import mail, tasks
from survey.subjects.mail import REMINDER_INTERVAL, send_links
from survey.subjects.withdrawal import set_exclusion
from tests.factories import make_study, rate_pool
from tests.postgres import find_free_port
from tests.studysite.mail_server import PASSWORD, USERNAME, configure_mail, run_mail_server

INVITEES = ["u00, zero@example.org", "u01, one@example.org", "u02"]


@pytest.fixture
def study(corpus):
    return make_study(corpus=corpus, subjects=INVITEES, contact="lab@example.org")


def test_each_subject_is_invited_once_with_their_own_link(study, smtp):
    send_links(study, "researcher", reminder=False)
    send_links(study, "researcher", reminder=False)
    links = [[s.email for s in study.subjects.all() if s.link in m.get_content()] for m in smtp]
    assert (
        links
        == [[message["To"]] for message in smtp]
        == [["zero@example.org"], ["one@example.org"]]
    )
    assert smtp[0]["Reply-To"] == "lab@example.org"
    assert [event.detail for event in study.events.filter(kind="invited")] == ["Messages: 2."]


def test_reminders_go_to_the_unfinished_and_not_twice_in_a_row(study, smtp):
    send_links(study, "researcher", reminder=False)
    rate_pool(study.subjects.get(user="u00"))
    for _ in range(2):
        send_links(study, "researcher", reminder=True)
    study.subjects.update(reminded_at=timezone.now() - REMINDER_INTERVAL)
    send_links(study, "researcher", reminder=True)
    assert [(m["To"], m["Subject"][:9]) for m in smtp[2:]] == [("one@example.org", "Reminder:")] * 2


def test_a_title_stays_text_in_the_header_and_the_body(study, smtp):
    study.title = "Müller & <b>\r\nBcc: other@example.org"
    study.save()
    send_links(study, "researcher", reminder=False)
    assert smtp[0]["Subject"].strip() == "Invitation: Müller & <b> Bcc: other@example.org"
    assert "Müller & <b>" in smtp[0].get_content()


def test_one_bad_address_does_not_hold_up_the_others(study, smtp):
    study.subjects.filter(user="u00").update(email="zero@example..org")
    with pytest.raises(InputError, match=r"Sent 1 of 2\.\nNot sent to user_1: Invalid address"):
        send_links(study, "researcher", reminder=False)
    assert [message["To"] for message in smtp] == ["one@example.org"]


def test_a_server_that_is_down_marks_nobody_as_invited(study, smtp, settings):
    configure_mail(settings, f"smtp://127.0.0.1:{find_free_port()}")
    with pytest.raises(InputError, match=r"Sent 0 of 2\.\nThe mail server failed: .*refused"):
        send_links(study, "researcher", reminder=False)
    assert study.subjects.exclude(invited_at=None).count() == 0


def test_without_a_server_it_says_what_to_set(study):
    with pytest.raises(InputError, match="EMAIL_URL"):
        send_links(study, "researcher", reminder=False)


@pytest.mark.parametrize(
    ("step", "reply", "reason"),
    [
        ("RCPT", "550 No zero@example.org here", "550 No … here"),
        ("DATA", "554 It looks like spam", "554 It looks like spam"),
        ("DATA", "421 Goodbye", "421 Goodbye"),
        ("DATA", None, "Connection unexpectedly closed"),
    ],
)
def test_a_refused_message_is_named_holds_up_nobody_and_stays_due(study, smtp, step, reply, reason):
    smtp.refusals[step, "zero@example.org"] = reply
    with pytest.raises(InputError) as error:
        send_links(study, "researcher", reminder=False)
    assert str(error.value) == f"Sent 1 of 2.\nNot sent to user_1: {reason}"
    smtp.refusals.clear()
    send_links(study, "researcher", reminder=False)
    assert [message["To"] for message in smtp] == ["one@example.org", "zero@example.org"]


@pytest.mark.parametrize(
    ("scheme", "tls"), [("smtp+tls", "starttls"), ("smtp+ssl", "implicit"), ("smtps", "implicit")]
)
def test_mail_goes_through_a_server_that_needs_tls_and_a_login(
    study, settings, monkeypatch, scheme, tls
):
    settings.PUBLIC_URL = "https://study.example.org"
    with run_mail_server(tls) as mailbox:

        def send_with(password):
            account = f"{quote(USERNAME)}:{quote(password, safe='')}"
            configure_mail(settings, f"{scheme}://{account}@127.0.0.1:{mailbox.port}")
            send_links(study, "researcher", reminder=False)

        with pytest.raises(InputError, match="certificate verify failed"):
            send_with(PASSWORD)
        monkeypatch.setenv("SSL_CERT_FILE", mailbox.ca_file)
        with pytest.raises(InputError, match="The mail server failed: 535"):
            send_with("wrong")
        send_with(PASSWORD)
    assert [message["To"] for message in mailbox] == ["zero@example.org", "one@example.org"]


def test_no_link_is_mailed_before_the_site_has_a_public_address(study, smtp, settings):
    settings.PUBLIC_URL = ""
    with pytest.raises(InputError, match="CITESTUDY_URL"):
        send_links(study, "researcher", reminder=False)
    assert smtp == []


def test_an_excluded_subject_is_neither_invited_nor_reminded(study, smtp):
    set_exclusion(study.subjects.get(user="u00"), "A colleague", "researcher")
    send_links(study, "researcher", reminder=False)
    set_exclusion(study.subjects.get(user="u01"), "A colleague", "researcher")
    send_links(study, "researcher", reminder=True)
    assert [message["To"] for message in smtp] == ["one@example.org"]


def test_a_corrected_address_gets_a_new_link_and_the_wrong_one_loses_its_own(study, smtp, client):
    send_links(study, "researcher", reminder=False)
    before = study.subjects.get(user="u00")
    assert mail.change_address(before, "right@example.org", "researcher")
    send_links(study, "researcher", reminder=False)
    after = study.subjects.get(user="u00")
    assert [message["To"] for message in smtp[2:]] == ["right@example.org"]
    assert after.link in smtp[2].get_content()
    assert client.get(before.path, follow=True).status_code == 404
    assert client.get(after.path, follow=True).status_code == 200


def test_a_first_address_keeps_the_link_and_no_address_is_given_twice(study):
    subject = study.subjects.get(user="u02")
    with pytest.raises(InputError, match="user_2 has this address already"):
        mail.change_address(subject, "One@Example.org", "researcher")
    assert not mail.change_address(subject, "two@example.org", "researcher")
    assert study.subjects.get(token=subject.token).email == "two@example.org"


def test_who_waits_for_lists_hears_nothing_until_they_have_come_and_then_once(study, smtp):
    study.runs.create(name="Late", to_come=True, lists={})
    waiting = study.subjects.get(user="u00")
    study.subjects.filter(user="u00").update(consented_at=timezone.now(), invited_at=timezone.now())
    library = SubmittedLibrary.objects.create(
        subject=waiting, state=SubmittedLibrary.State.DEFERRED
    )
    send_links(study, "researcher", reminder=True)
    library.delete()
    mail.mark_unsent(waiting)
    for _ in range(2):
        mail.announce_lists(study, "researcher")
    assert [(m["To"], m["Subject"][:23]) for m in smtp] == [
        ("zero@example.org", "Your articles are ready")
    ]


@pytest.fixture
def large_study(study):
    Subject.objects.bulk_create(
        Subject(study=study, number=n, email=f"s{n}@example.org") for n in range(4, 12)
    )
    return study


def test_a_quota_defers_the_mailing_and_blames_nobody(large_study, smtp, run_jobs):
    smtp.quota = 3
    tasks.enqueue_mailing(large_study, "researcher", reminder=False)
    run_jobs()
    job = large_study.jobs.get()
    assert job.is_scheduled
    assert job.error == ""
    smtp.quota = 100
    run_jobs(include_scheduled=True)
    assert len({message["To"] for message in smtp}) == len(smtp) == 10
    events = large_study.events.filter(kind="invited")
    assert [event.detail for event in events] == ["Messages: 3.", "Messages: 7."]


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ("550 5.4.5 Daily user sending limit exceeded", JobDeferred),
        ("454 Throttling failure: Daily message quota exceeded", JobDeferred),
        ("552 5.2.2 The account that you tried to reach is over quota", InputError),
    ],
)
def test_only_the_senders_quota_defers_a_mailing(study, smtp, reply, error):
    smtp.refusals["DATA", "zero@example.org"] = reply
    with pytest.raises(error):
        send_links(study, "researcher", reminder=False)


def test_a_server_that_refuses_everything_stops_the_mailing(large_study, smtp):
    for address in large_study.subjects.values_list("email", flat=True):
        smtp.refusals["DATA", address] = "554 Account suspended"
    with pytest.raises(InputError) as error:
        send_links(large_study, "researcher", reminder=False)
    assert str(error.value) == "Sent 0 of 10.\nThe mail server failed: 554 Account suspended"


def test_the_history_counts_each_message_as_it_is_sent(large_study, smtp):
    details = []

    def read_history(*_):
        details.extend(large_study.events.filter(kind="invited").values_list("detail", flat=True))

    send_links(large_study, "researcher", reminder=False, progress=read_history)
    assert details == [f"Messages: {count}." for count in range(1, 10)]


def test_a_resumed_job_reminds_nobody_twice(study, smtp):
    send_links(study, "researcher", reminder=False)
    requested_at = timezone.now() - 2 * REMINDER_INTERVAL
    study.subjects.filter(user="u00").update(reminded_at=requested_at)
    send_links(study, "researcher", reminder=True, requested_at=requested_at)
    assert [message["To"] for message in smtp[2:]] == ["one@example.org"]


def test_a_subject_with_lists_left_is_reminded(study, smtp):
    study.questions.create(text="Varied?", stage="list", kind="scale")
    send_links(study, "researcher", reminder=False)
    subject = rate_pool(study.subjects.get(user="u00"), finish=False)
    assert subject in mail.get_recipients(study, reminder=True)
