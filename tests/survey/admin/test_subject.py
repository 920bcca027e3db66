import pytest

from survey.models import Subject
from tests.factories import make_study, rate_pool
from tests.pages import get_admin_url


def list_pseudonyms(client, **query):
    page = client.get("/admin/survey/subject/", query)
    return [subject.pseudonym for subject in page.context["cl"].result_list]


def test_a_pseudonym_finds_its_subject_and_nobody_elses(corpus, study, researcher_client):
    make_study("of another researcher", corpus)
    assert list_pseudonyms(researcher_client, q=" User_2") == ["user_2"]
    assert list_pseudonyms(researcher_client, q="u00") == ["user_1"]
    assert list_pseudonyms(researcher_client, q=f"user_{10**30}") == []


def test_each_subject_is_under_the_filter_of_their_status(corpus, researcher, researcher_client):
    study = make_study(corpus=corpus, subjects=[f"u0{n}" for n in range(6)], owner=researcher)
    _, started, rated, finished, out, excluded = study.subjects.order_by("number")
    rate_pool(started, count=1)
    rate_pool(rated, finish=False)
    rate_pool(finished)
    Subject.objects.filter(pk=out.pk).update(screened_out_at=study.opened_at)
    Subject.objects.filter(pk=rate_pool(excluded).pk).update(exclusion="Careless")
    filters = ["not started", "in progress", "finished", "screened out", "excluded"]
    assert [list_pseudonyms(researcher_client, status=status) for status in filters] == [
        ["user_1"],
        ["user_2"],
        ["user_3", "user_4"],
        ["user_5"],
        ["user_6"],
    ]


@pytest.fixture
def invited(corpus, researcher):
    people = ["u00, wrong@example.org", "u01, other@example.org"]
    return make_study(corpus=corpus, subjects=people, owner=researcher).subjects.get(number=1)


def test_correcting_an_address_ends_the_old_link(invited, researcher_client, client):
    url = get_admin_url(invited, "change")
    page = researcher_client.post(url, {"email": "right@example.org"}, follow=True)
    assert "has a new link" in page.text
    assert client.get(invited.path).status_code == 404
    invited.refresh_from_db()
    assert invited.email == "right@example.org"
    assert client.get(invited.path).status_code == 302


def test_once_the_link_was_used_a_correction_asks_who_used_it(invited, researcher_client):
    url, asked = (
        get_admin_url(rate_pool(invited, count=3), "change"),
        {"email": "right@example.org"},
    )
    assert "Say who that was" in researcher_client.post(url, asked).text
    researcher_client.post(url, asked | {"used_by": "them"})
    invited.refresh_from_db()
    assert invited.email == asked["email"]
    assert invited.count_rated_articles() == 3
    assert invited.exclusion == ""


def test_a_strangers_answers_are_excluded_and_the_right_person_starts_afresh(
    invited, researcher_client, client, run_jobs
):
    asked = {"email": "right@example.org", "used_by": "another"}
    researcher_client.post(get_admin_url(rate_pool(invited, count=3), "change"), asked)
    run_jobs()
    stranger, right = Subject.objects.with_status().get(pk=invited.pk), Subject.objects.latest("pk")
    assert stranger.status == "excluded"
    assert stranger.user == ""
    assert stranger.count_rated_articles() == 3
    assert right.user == invited.user
    assert right.email == asked["email"]
    assert right.count_rated_articles() == 0
    assert client.get(invited.path).status_code == 404
    assert client.get(right.path).url.endswith("/welcome/")


def test_an_address_that_another_has_is_refused(invited, researcher_client):
    url = get_admin_url(invited, "change")
    page = researcher_client.post(url, {"email": "OTHER@example.org"}, follow=True)
    assert "user_2 has this address already" in page.text
    assert Subject.objects.get(token=invited.token).email == "wrong@example.org"
