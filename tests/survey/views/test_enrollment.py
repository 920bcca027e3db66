from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.db.models import F
from django.test import Client
from django.utils import timezone

from survey.models import Study, Subject
from survey.studies import lifecycle
from survey.subjects import enrollment
from tests.pages import get_heading, get_hidden_fields, give_consent
from tests.survey.subjects.simulate import assign_pool, simulate_participant


def get_join_path(study):
    return f"/join/{study.join_token}/"


def test_nobody_is_stored_until_they_consent_and_a_double_click_enrolls_once(public, client):
    fields = get_hidden_fields(client.get(get_join_path(public)))
    assert Subject.objects.count() == 0
    assert (
        client.post(get_join_path(public), fields).url
        == client.post(get_join_path(public), fields).url
    )
    assert Subject.objects.get().consent_text == public.consent


def test_a_newcomer_is_told_the_likely_size_and_time_before_consenting(public, client):
    size, minutes = public.check_report["pool_sizes"][1], public.check_report["minutes"]
    assert (
        f"about {size} others, in about {minutes} minutes" in client.get(get_join_path(public)).text
    )


def test_a_study_that_enrolls_uses_methods_that_need_no_ratings(public):
    names = [arm.name for arm in public.arms.all()]
    assert names == ["CCF_jaccard", "NwCF_jaccard", "BM25_10", "BM25_20"]


def test_the_public_link_offers_the_way_back_and_a_fresh_start(public, client):
    give_consent(client, get_join_path(public))
    assert Subject.objects.get().path in client.get(get_join_path(public)).text
    give_consent(client, client.post(get_join_path(public), {"someone_else": 1}).url)
    assert Subject.objects.count() == 2
    assert Subject.objects.get(number=2).path in client.get(get_join_path(public)).text


def test_a_study_without_a_public_link_has_no_join_page(study, client):
    assert client.get(get_join_path(study)).status_code == 404


def test_a_closed_study_enrolls_nobody(public, client):
    fields = get_hidden_fields(client.get(get_join_path(public)))
    lifecycle.close_study(public, "researcher")
    assert get_heading(client.post(get_join_path(public), fields)) == "This study has closed"
    assert Subject.objects.count() == 0


@pytest.mark.django_db(transaction=True)
def test_the_cap_holds_when_people_join_at_the_same_moment(public):
    forms = [get_hidden_fields(Client().get(get_join_path(public))) for _ in range(6)]

    def post_consent(fields):
        try:
            return Client().post(get_join_path(public), fields).status_code
        finally:
            connections.close_all()

    with ThreadPoolExecutor(6) as executor:
        assert sorted(executor.map(post_consent, forms)) == [302, 302, 403, 403, 403, 403]
    assert get_heading(Client().get(get_join_path(public))) == "This study is full"


def test_an_idle_slot_goes_to_the_next_person_and_both_may_finish(public, client):
    assign_pool(enrollment.enroll_subject(public, "rating"))
    idle = enrollment.enroll_subject(public, "idle")
    Subject.objects.update(active_at=timezone.now() - enrollment.SLOT_TIMEOUT)
    late = enrollment.enroll_subject(public, "late")
    for page in ["", "library/", "library/pick/"]:
        assert client.get(idle.path + page, follow=True).status_code == 200
    assert simulate_participant(assign_pool(idle)).finished_at
    assert simulate_participant(assign_pool(late)).finished_at
    refusal = Client().get(get_join_path(public))
    assert get_heading(refusal) == "This study is full"
    assert "Prolific" not in refusal.text


def test_activity_renews_a_slot(public, client):
    assign_pool(enrollment.enroll_subject(public, "rating"))
    active = enrollment.enroll_subject(public, "active")
    for _ in range(2):
        Subject.objects.update(
            consented_at=F("consented_at") - timedelta(minutes=50),
            active_at=F("active_at") - timedelta(minutes=50),
        )
        assert get_heading(Client().get(get_join_path(public))) == "This study is full"
        assert client.get(active.path, follow=True).status_code == 200


def test_two_hundred_people_join_in_a_minute(public):
    Study.objects.update(enrollment_cap=200)
    Subject.objects.bulk_create(
        Subject(study=public, enrollment_key=key, consented_at=timezone.now()) for key in range(199)
    )
    assert give_consent(Client(), get_join_path(public)).status_code == 200


def test_an_author_is_not_told_to_bring_a_library(public, client):
    Study.objects.update(open_to="authors")
    page = client.get(get_join_path(public)).text
    assert "find your name" in page
    assert "tell us which articles" not in page


def test_enrollment_is_rate_limited(public, monkeypatch):
    monkeypatch.setattr(enrollment, "MAX_ENROLLMENTS_PER_MINUTE", 1)
    assert [give_consent(Client(), get_join_path(public)).status_code for _ in range(2)] == [
        200,
        429,
    ]
    assert Subject.objects.count() == 1


def test_a_pseudonym_is_never_given_twice(public, client):
    client.post(enrollment.enroll_subject(public, "first").path + "withdraw/")
    assert enrollment.enroll_subject(public, "second").pseudonym == "user_2"
    assert Study.objects.get().withdrawn == 1
