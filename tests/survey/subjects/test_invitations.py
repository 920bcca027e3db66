import io
import re
from datetime import timedelta
from email.policy import SMTP
from urllib.parse import urlsplit

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F
from django.test import Client
from django.utils import timezone

from recommender.corpora.emails import delete_emails
from recommender.errors import InputError
from recommender.jobs.queue import retry_job
from recommender.models import AuthorEmail
from survey.models import Campaign, Invitation, Study, Subject
from survey.studies.copies import copy_study
from survey.studies.lifecycle import close_study, delete_study
from survey.studies.pools import create_subject
from survey.subjects import invitations, mail, tasks
from survey.subjects.funnel import count_stops, get_funnel, list_invitee_profiles
from survey.subjects.withdrawal import withdraw_subject
from tests.factories import make_study, make_works, rate_pool
from tests.pages import (
    copy_session,
    get_accessibility_violations,
    get_admin_url,
    get_heading,
    get_hidden_fields,
    give_consent,
    press_button,
)

IDENTITY = {
    "researcher_name": "Test Researcher",
    "institution": "Test Institute",
    "purpose": "To compare recommenders.",
    "contact": "lab@example.org",
}
AUTHOR_COUNT, ADDRESS_COUNT = 24, 12


@pytest.fixture
def corpus(researcher):
    corpus = make_works(authors=AUTHOR_COUNT, owner=researcher)
    article = corpus.articles.first()
    AuthorEmail.objects.bulk_create(
        AuthorEmail(corpus=corpus, user=user, article=article, address=f"a{n}@example.org")
        for n, user in enumerate(corpus.users.order_by("number")[:ADDRESS_COUNT])
    )
    return corpus


def make_inviting_study(corpus, name="study", **fields):
    fields = {"methods": ["Popular", "Text"], "subjects": [], "enrollment": "public"} | fields
    return make_study(name, corpus, owner=corpus.owner, **IDENTITY | fields)


@pytest.fixture
def study(corpus):
    return make_inviting_study(corpus)


@pytest.fixture
def invite(study, smtp, run_jobs):
    def invite_authors(count, study=study):
        call_command("invite_authors", study.name, count=count, stderr=io.StringIO())
        run_jobs()
        return list(study.invitations.all())

    return invite_authors


@pytest.fixture
def accept(run_jobs):
    def accept_invitation(invitation):
        path = f"/s/{invitation.token}/"
        client = Client()
        client.post(path, get_hidden_fields(client.get(path)))
        run_jobs()
        return Subject.objects.get(token=invitation.token)

    return accept_invitation


def get_unsubscribe_path(message):
    return urlsplit(message["List-Unsubscribe"].strip("<>")).path


def advance_clock(days):
    for model in [Invitation, Subject]:
        model.objects.update(
            invited_at=F("invited_at") - timedelta(days),
            reminded_at=F("reminded_at") - timedelta(days),
        )


def dump_database():
    output = io.StringIO()
    call_command("dumpdata", "survey", "jobs", "recommender.AuthorEmail", all=True, stdout=output)
    return output.getvalue()


def test_batches_invite_each_author_with_an_address_once(study, invite, smtp):
    invite(5)
    assert len(smtp) == 5
    invite(100)
    assert len({message["To"] for message in smtp}) == len(smtp) == ADDRESS_COUNT
    assert Subject.objects.count() == 0
    with pytest.raises(CommandError, match="is left to invite"):
        invite(1)


def test_batches_that_are_queued_before_a_worker_runs_are_all_sent(study, smtp, run_jobs):
    for _ in range(2):
        tasks.enqueue_invitations(study, "researcher", count=2)
        call_command("invite_authors", study.name, count=3, stderr=io.StringIO())
    run_jobs()
    assert len({message["To"] for message in smtp}) == len(smtp) == 10


def test_an_interrupted_draw_resumes_with_the_remaining_count(study, smtp, run_jobs, monkeypatch):
    def build_first_batch_only(study, numbers):
        if study.invitations.exists():
            raise InputError("Interrupted.")
        return build_invitations(study, numbers)

    build_invitations = invitations._build_invitations
    monkeypatch.setattr(invitations, "WRITE_BATCH_SIZE", 2)
    tasks.enqueue_invitations(study, "researcher", count=5)
    with monkeypatch.context() as patch:
        patch.setattr(invitations, "_build_invitations", build_first_batch_only)
        run_jobs()
    assert study.invitations.count() == 2
    retry_job(study.jobs.get())
    run_jobs()
    assert len(smtp) == 5


def test_deleting_the_corpus_addresses_cancels_waiting_invitations(study, smtp, run_jobs):
    call_command("invite_authors", study.name, count=3, stderr=io.StringIO())
    delete_emails(study.corpus)
    assert get_funnel(study).queued == 0
    run_jobs()
    assert smtp == []
    assert not study.invitations.exists()


def test_a_waiting_invitation_is_not_sent_to_a_replaced_address(study, invite, smtp):
    invitations.draw_invitations(study, 1)
    study.corpus.emails.filter(user__key=study.invitations.get().user).update(
        address="right@example.org"
    )
    invite(1)
    assert [message["To"] for message in smtp] == ["right@example.org"]


def test_a_waiting_invitation_is_not_sent_to_an_author_who_has_joined(study, invite, smtp):
    invitations.draw_invitations(study, 1)
    invitation = study.invitations.get()
    create_subject(study, user=invitation.user, enrollment_key="visit")
    mail.send_invitations(study, "researcher", reminder=False)
    assert smtp == []


def test_the_draw_follows_the_seed_and_not_the_batch_size(corpus, study, invite):
    def draw_users(seed, *counts):
        other = make_inviting_study(corpus, f"seed {seed} {counts}", seed=seed)
        *_, drawn = [invite(count, other) for count in counts]
        return [invitation.user for invitation in drawn]

    expected = draw_users(1, 6)
    assert draw_users(1, 2, 4) == expected
    assert draw_users(2, 6) != expected


def test_a_large_field_is_examined_only_as_far_as_needed(study, invite, monkeypatch):
    monkeypatch.setattr(invitations, "EXAMINATION_BATCH_SIZE", 4)
    assert len(invite(2)) == 2
    assert get_funnel(study).is_estimate
    assert len(invite(100)) == ADDRESS_COUNT
    assert get_funnel(study).eligible == AUTHOR_COUNT


def test_inactive_authors_small_libraries_and_subjects_are_not_invited(corpus, invite):
    inactive, small, named, *_ = corpus.users.order_by("number")
    corpus.users.filter(pk=inactive.pk).update(last_year=2000)
    corpus.users.filter(pk=small.pk).update(post_count=1)
    study = make_inviting_study(corpus, "other", subjects=[named.key])
    users = {invitation.user for invitation in invite(100, study)}
    assert len(users) == ADDRESS_COUNT - 3
    assert users.isdisjoint({inactive.key, small.key, named.key})


def test_a_copy_does_not_ask_the_same_authors(study, invite):
    invite(5)
    assert len(invitations.find_invitable_users(copy_study(study))) == ADDRESS_COUNT - 5


def test_a_copy_keeps_the_edited_message_but_not_the_sampling_frame(study, invite):
    Campaign.objects.create(study=study, message="Our own words.", daily_limit=7)
    invite(1)
    copy = copy_study(study)
    assert "Our own words." in mail.build_sample_message(copy).body
    assert copy.campaign.daily_limit == 7
    assert copy.campaign.eligible_users == []


def test_no_stranger_is_mailed_until_the_study_says_who_runs_it(study, invite, smtp):
    Study.objects.update(institution="")
    with pytest.raises(CommandError, match=r"(?i)fill in: institution"):
        invite(1)
    assert smtp == []


def test_the_message_says_who_asks_why_for_how_long_and_where_the_address_is_from(
    study, invite, smtp
):
    [invitation] = invite(1)
    expected = [*IDENTITY.values(), invitation.link, invitation.user, invitation.source_title]
    expected.append(f"about {study.check_report['minutes']} minutes")
    assert [text for text in expected if text not in smtp[0].get_content()] == []
    assert smtp[0].get_content_type() == "text/plain"
    assert smtp[0]["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"


def test_the_unsubscribe_header_is_not_encoded(study):
    raw = mail.build_sample_message(study).message(policy=SMTP).as_bytes()
    assert re.search(rb"\r\nList-Unsubscribe: <http\S+/unsubscribe/[0-9a-f]{64}/>\r\n", raw)


def test_the_message_id_has_the_sender_domain(study, settings):
    settings.DEFAULT_FROM_EMAIL = "Lab <lab@sender.example.org>"
    message = mail.build_sample_message(study).message()
    assert message["Message-ID"].endswith("@sender.example.org>")


def test_the_link_in_a_test_message_confirms_that_it_reaches_the_site(study, client):
    [path] = re.findall(r"/s/\S+", mail.build_sample_message(study).body)
    assert get_heading(client.get(path)) == "This link reaches the site"


def test_a_mail_scanner_changes_nothing(invite, smtp, client):
    [invitation] = invite(1)
    before = dump_database()
    for path in [f"/s/{invitation.token}/", get_unsubscribe_path(smtp[0])]:
        client.head(path)
        assert client.get(path).status_code == 200
    assert dump_database() == before


def test_consent_makes_the_subject_and_their_lists_once(study, invite, client, run_jobs):
    [invitation] = invite(1)
    path = f"/s/{invitation.token}/"
    fields = get_hidden_fields(client.get(path))
    for _ in range(2):
        client.post(path, fields)
    run_jobs()
    subject = Subject.objects.get()
    assert subject.user == invitation.user
    assert subject.consent_text == study.consent
    assert "Article 1 of" in client.get(path, follow=True).text
    assert not study.subjects.named().exists()


def test_the_cap_of_the_public_link_does_not_refuse_an_invited_author(invite, accept):
    Study.objects.update(enrollment_cap=0)
    assert accept(invite(1)[0]).pool_size


def test_sending_stops_at_the_daily_limit_and_resumes(study, invite, smtp, run_jobs):
    Campaign.objects.create(study=study, daily_limit=4)
    invite(6)
    run_jobs(include_scheduled=True)
    assert len(smtp) == 4
    assert study.jobs.get().task.run_after > timezone.now() + timedelta(hours=23)
    advance_clock(days=1)
    run_jobs(include_scheduled=True)
    assert len(smtp) == 6


def test_a_stranger_gets_one_reminder_even_if_they_start(study, invite, accept, smtp, run_jobs):
    def send_reminders():
        tasks.enqueue_invitations(study, "researcher", reminder=True)
        run_jobs()
        mail.send_links(study, "researcher", reminder=True)

    silent, started, finished, late = invite(4)
    accept(started)
    rate_pool(accept(finished))
    send_reminders()
    assert len(smtp) == 4
    advance_clock(days=4)
    send_reminders()
    accept(late)
    advance_clock(days=4)
    send_reminders()
    assert sorted(m["To"] for m in smtp[4:]) == sorted([silent.email, started.email, late.email])


def test_unsubscribing_holds_for_every_study_and_keeps_only_a_hash(corpus, study, invite, smtp):
    [invitation] = invite(1)
    response = Client(enforce_csrf_checks=True).post(
        get_unsubscribe_path(smtp[0]), {"List-Unsubscribe": "One-Click"}
    )
    assert get_heading(response) == "You are unsubscribed"
    assert invitation.email not in dump_database()

    user = corpus.users.get(key=invitation.user)
    AuthorEmail.objects.create(corpus=corpus, user=user, address=invitation.email.upper())
    assert len(invite(100, make_inviting_study(corpus, "second"))) == ADDRESS_COUNT - 1
    named = make_inviting_study(corpus, "third", subjects=[invitation.email])
    mail.send_links(named, "researcher", reminder=False)
    advance_clock(days=4)
    mail.send_invitations(study, "researcher", reminder=True)
    assert [message["To"].lower() for message in smtp].count(invitation.email) == 1


def test_the_unsubscribe_link_outlives_the_study_and_the_secret_key(
    study, invite, smtp, client, settings
):
    invite(1)
    close_study(study, "researcher")
    delete_study(study)
    settings.SECRET_KEY = "the key of the server that a backup was restored on"
    path = get_unsubscribe_path(smtp[0])
    assert client.post(path).status_code == 200
    assert client.post(path[:-2] + "/").status_code == 404


def test_an_invalid_address_is_counted_and_not_tried_again(corpus, study, invite, smtp):
    smtp.refusals["RCPT", "a0@example.org"] = "550 5.1.1 No such user"
    invite(100)
    funnel = get_funnel(study)
    assert funnel.invited == ADDRESS_COUNT - 1
    assert funnel.undeliverable == 1
    assert funnel.queued == 0
    assert study.jobs.get().has_succeeded


def test_a_server_that_will_not_relay_makes_no_address_undeliverable(study, invite, smtp):
    for number in range(ADDRESS_COUNT):
        smtp.refusals["RCPT", f"a{number}@example.org"] = "550 Relaying denied"
    invite(100)
    assert get_funnel(study).queued == ADDRESS_COUNT
    assert "The mail server failed: 550 Relaying denied" in study.jobs.get().error


def test_the_next_step_says_whether_sending_has_stopped(study, invite, smtp, researcher_client):
    call_command("invite_authors", study.name, count=1, stderr=io.StringIO())
    assert "Invitations are being sent" in researcher_client.get(study.get_absolute_url()).text
    for number in range(ADDRESS_COUNT):
        smtp.refusals["RCPT", f"a{number}@example.org"] = "550 Relaying denied"
    invite(1)
    assert "Sending has stopped" in researcher_client.get(study.get_absolute_url()).text


def test_the_close_deletes_the_addresses_of_those_who_never_came(study, invite, accept, client):
    absent, present = invite(2)
    accept(present)
    before = get_funnel(study).stages
    close_study(study, "researcher")
    assert absent.email not in dump_database()
    assert Subject.objects.get().email == present.email
    assert get_funnel(study).stages == before
    assert get_heading(client.get(f"/s/{absent.token}/")) == "This study has closed"


def test_the_close_cancels_what_is_waiting(study, invite):
    Campaign.objects.create(study=study, daily_limit=1)
    invite(3)
    close_study(study, "researcher")
    assert study.invitations.count() == 1
    assert not study.jobs.active().exists()


def test_a_withdrawal_anonymizes_the_invitation_and_prevents_another(study, invite, accept, client):
    [invitation] = invite(1)
    withdraw_subject(accept(invitation))
    assert invitation.email not in dump_database()
    user = study.corpus.users.get(key=invitation.user)
    AuthorEmail.objects.create(corpus=study.corpus, user=user, address=invitation.email)
    assert not {invitation.user, invitation.token} & {*Invitation.objects.values_list()[0]}
    assert get_heading(client.get(f"/s/{invitation.token}/")) == "You have withdrawn"
    assert invitation.user not in [row.user for row in invite(100)]


def test_a_corrected_address_revokes_the_invitations_link(invite, accept, client):
    [invitation] = invite(1)
    mail.change_address(accept(invitation), "right@example.org", "researcher")
    assert client.get(f"/s/{invitation.token}/").status_code == 404


def test_the_funnel_counts_each_stage_and_where_people_stop(study, invite, accept, client):
    assert get_funnel(study).available == ADDRESS_COUNT
    finished, partway, idle, withdrawn, _, waiting = invite(6)
    rate_pool(accept(finished))
    rate_pool(accept(partway), count=2)
    accept(idle)
    withdraw_subject(accept(withdrawn))
    give_consent(client, f"/s/{waiting.token}/")
    study.refresh_from_db()
    funnel = get_funnel(study)
    assert [stage.count for stage in funnel.stages] == [AUTHOR_COUNT, ADDRESS_COUNT, 6, 5, 3, 1]
    assert funnel.available == ADDRESS_COUNT - 6
    stops = {stage.key: stage.count for stage in count_stops(study)}
    assert stops == {"waiting": 1, "first_article": 1, "rating": 1, "withdrawn": 1}
    assert sorted(row.finished for row in list_invitee_profiles(study)) == [0, 0, 0, 0, 1]


def test_the_reason_for_turning_someone_away_outlasts_the_close(study, invite, accept):
    [invitation] = invite(1)
    Study.objects.update(min_posts=1000, min_picks=1000)
    accept(invitation)
    close_study(study, "researcher")
    assert [stage.key for stage in count_stops(study)] == ["too_few"]


def test_a_researcher_edits_tests_and_sends_in_a_browser(
    study, smtp, researcher_client, live_server, page, run_jobs
):
    copy_session(researcher_client, page, live_server.url)
    page.goto(live_server.url + get_admin_url(study, "invitations"))
    page.get_by_text("Edit the message").click()
    page.get_by_label("Message").fill("Our {{ own }} <words>.")
    page.get_by_label("Daily limit").fill("2")
    assert get_accessibility_violations(page, "#content") == []
    press_button(page, "Send me a test")
    assert smtp[0]["To"] == study.contact
    assert "Our {{ own }} <words>." in smtp[0].get_content()

    page.get_by_label("Authors to invite").fill("3")
    press_button(page, "Review and send")
    press_button(page, "Send invitations")
    run_jobs()
    page.reload()
    assert "Waiting for the daily limit of 2" in page.content()
    assert get_accessibility_violations(page, "#content") == []
    press_button(page, "Cancel the waiting ones")
    assert study.invitations.count() == len(smtp[1:]) == 2

    page.goto(f"{live_server.url}/s/{study.invitations.first().token}/")
    assert get_accessibility_violations(page) == []
    page.goto(live_server.url + get_unsubscribe_path(smtp[1]))
    assert get_accessibility_violations(page) == []
    press_button(page, "Unsubscribe")
    assert get_funnel(study).unsubscribed == 1


def test_the_page_says_what_is_missing_in_each_state(study, smtp, researcher_client):
    def get_page(study):
        return researcher_client.get(get_admin_url(study, "invitations")).text

    assert "Review and send" in get_page(study)
    draft_page = get_page(copy_study(study))
    assert "is not open" in draft_page
    assert "No active, eligible author has an address" not in draft_page
    assert "It takes about … minutes" in draft_page
    Study.objects.update(purpose="")
    assert "must say who is asking" in get_page(study)
    AuthorEmail.objects.all().delete()
    assert "No active, eligible author has an address" in get_page(study)
    close_study(study, "researcher")
    assert "Before you can send" not in get_page(study)
