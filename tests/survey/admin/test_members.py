import pytest
from django.test import Client

from survey.models import Event, Study
from tests.factories import make_researcher
from tests.pages import get_admin_url


@pytest.fixture
def colleague(db):
    client = Client()
    client.user = make_researcher("colleague")
    client.force_login(client.user)
    return client


def test_sharing_grants_access_and_is_logged(study, researcher_client, colleague):
    for _ in range(2):
        researcher_client.post(get_admin_url(study, "members"), {"username": "colleague"})
    assert "Owner: researcher" in colleague.get("/admin/").text
    assert ">researcher<" in colleague.get("/admin/survey/study/").text
    colleague.post(get_admin_url(study, "close"))
    researcher_client.post(get_admin_url(study, "members"), {"remove": "colleague"})
    events = study.events.filter(kind__in=[Event.Kind.SHARED, Event.Kind.CLOSED])
    assert [(event.actor, event.kind) for event in events] == [
        ("researcher", "shared"),
        ("colleague", "closed"),
        ("researcher", "shared"),
    ]
    assert colleague.get(get_admin_url(study, "overview")).status_code == 404


@pytest.mark.parametrize(
    ("name", "error"), [("nobody", "No active account"), ("researcher", "owns this study")]
)
def test_invalid_member_name_is_rejected(study, researcher_client, name, error):
    assert error in researcher_client.post(get_admin_url(study, "members"), {"username": name}).text
    assert not study.members.exists()


def test_member_cannot_share_the_corpus_through_a_copy(study, colleague, client):
    study.members.add(colleague.user)
    colleague.post(get_admin_url(study, "copy"))
    third = make_researcher("third")
    Study.objects.get(owner=colleague.user).members.add(third)
    client.force_login(third)
    export = f"/admin/recommender/corpus/{study.corpus_id}/export/"
    assert colleague.head(export).status_code == 200
    assert client.head(export).status_code == 404
