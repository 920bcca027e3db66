from datetime import timedelta

import pytest
from django.utils import timezone

from recommender.models import AuthorEmail
from survey import tasks, texts
from survey.models import Study, Subject
from survey.public_address import PublicAddressError
from survey.studies import lifecycle
from survey.subjects import answers
from survey.subjects.tasks import enqueue_invitations
from tests.factories import make_draft, make_study, make_works, rate_pool
from tests.pages import get_admin_url
from tests.survey.admin.forms import IDENTITY


@pytest.mark.parametrize("step", ["check", "preview", "copy"])
def test_get_of_a_post_action_redirects_to_the_study(study, researcher_client, step):
    assert (
        researcher_client.get(get_admin_url(study, step)).get("Location")
        == study.get_absolute_url()
    )
    assert Study.objects.count() == 1
    assert Subject.with_previews.count() == 2


def test_unchecked_copy_offers_the_check(study, researcher_client):
    researcher_client.post(get_admin_url(study, "copy"))
    page = researcher_client.get(Study.objects.last().get_absolute_url()).text
    assert "not been checked" in page
    assert "Run the check" in page


def test_failed_check_links_to_the_settings(corpus, researcher_client, run_jobs):
    draft = make_draft(corpus=corpus, owner=corpus.owner, invitees="u99")
    tasks.enqueue_check(draft)
    run_jobs()
    page = researcher_client.get(draft.get_absolute_url()).text
    assert f'class="button default" href="{get_admin_url(draft, "change")}"' in page
    assert "Run the check" not in page


def test_close_page_lists_a_newcomer_without_a_pool(corpus, researcher_client):
    study = make_study(corpus=corpus, owner=corpus.owner, subjects=["new@example.org"])
    answers.record_consent(study.subjects.get())
    assert "user_1: no pool yet" in researcher_client.get(get_admin_url(study, "close")).text


def test_changelist_counts_are_independent_of_ordering(study, researcher_client):
    for column in range(7):
        page = researcher_client.get("/admin/survey/study/", {"o": column})
        assert [row.subject_count for row in page.context["cl"].result_list] == [2]


def test_next_step_changes_after_the_links_are_downloaded(study, researcher_client):
    assert "Send out the links" in researcher_client.get(study.get_absolute_url()).text
    researcher_client.get(get_admin_url(study, "links"))
    assert "Send out the links" not in researcher_client.get(study.get_absolute_url()).text


def test_closing_is_suggested_when_all_are_finished_or_excluded(study, researcher_client):
    rate_pool(study.subjects.get(number=1), finish=False)
    study.subjects.filter(number=2).update(exclusion="Left the field")
    page = researcher_client.get(study.get_absolute_url())
    assert page.context["study"].finished_count == 1
    assert page.context["study"].excluded_count == 1
    assert "Close the study to see its results" in page.text
    assert lifecycle.close_study(study, "researcher") == 0


def test_subject_at_a_list_question_is_still_answering(study, researcher_client):
    study.questions.create(text="Varied?", kind="scale", stage="list")
    for subject in study.subjects.all():
        rate_pool(subject, finish=False)
    page = researcher_client.get(study.get_absolute_url()).text
    assert "Wait for more answers" in page
    assert "At the lists" in page
    assert (
        "2 subjects are still answering"
        in researcher_client.get(get_admin_url(study, "close")).text
    )


def test_owner_is_warned_of_the_earlier_default_instructions(study, researcher_client):
    warning = "The instructions may bias novelty"
    assert warning not in researcher_client.get(study.get_absolute_url()).text
    Study.objects.update(instructions=f"Articles that were {texts.PRIMING_PHRASE}.")
    assert warning in researcher_client.get(study.get_absolute_url()).text


def test_next_step_follows_the_invitations(researcher, researcher_client):
    corpus = make_works(owner=researcher)
    author = corpus.users.first()
    AuthorEmail.objects.create(corpus=corpus, user=author, address="author@example.org")
    study = make_study(corpus=corpus, subjects=[], owner=researcher)

    def get_step():
        return researcher_client.get(study.get_absolute_url()).context["step"]

    assert get_step().action == "Say who is asking"
    Study.objects.update(**IDENTITY)
    assert get_step().action == "Invite authors"
    study.invitations.create(user=author.key, email="author@example.org")
    assert get_step().action == "Resume sending"
    enqueue_invitations(study, "researcher")
    assert "0 sent, 1 to go" in get_step().advice
    study.invitations.update(invited_at=timezone.now())
    assert "a week" in get_step().advice
    study.invitations.update(invited_at=timezone.now() - timedelta(days=8))
    assert get_step().action == "Remind or invite authors"
    lifecycle.close_study(study, "researcher")
    assert AuthorEmail.objects.count() == 0


def test_public_address_is_checked_until_the_first_mail(
    study, researcher_client, settings, monkeypatch
):
    def fail_check():
        raise PublicAddressError("Another site answers.")

    settings.PUBLIC_URL = settings.SITE_URL
    monkeypatch.setattr("survey.admin.overview.check_public_address", fail_check)
    assert "Another site answers." in researcher_client.get(study.get_absolute_url()).text
    study.log_event("invited", "researcher")
    assert "Another site answers." not in researcher_client.get(study.get_absolute_url()).text


def test_qr_code_is_offered_for_a_public_link_only(study, researcher_client):
    url = get_admin_url(study, "qr_code")
    assert researcher_client.get(url).status_code == 302
    Study.objects.update(enrollment="public")
    assert b"<svg" in researcher_client.get(url).getvalue()


def test_home_page_counts_the_active_eligible_authors(researcher, researcher_client):
    corpus = make_works(owner=researcher)
    corpus.users.filter(number__lt=4).update(last_year=2010)
    corpus.users.filter(number=4).update(shortfall="no method finds an article")
    assert "<b>19</b> of 20 active authors can take part" in researcher_client.get("/admin/").text
