"""The two requests of a double click can run concurrently."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.contrib.messages import SUCCESS
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connections
from django.test import Client

from recommender.jobs.models import Job
from survey.models import Study
from survey.studies import lifecycle
from tests.factories import make_draft, write_posts
from tests.pages import get_admin_url, get_hidden_fields
from tests.survey.admin.forms import ADD_URL, get_form_data

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def post_twice(researcher_client):
    """Post twice from one page, discarding the responses' cookies."""

    def post(url, files=(), **data):
        data["csrfmiddlewaretoken"] = get_hidden_fields(researcher_client.get("/admin/"))[
            "csrfmiddlewaretoken"
        ]
        barrier = Barrier(2)

        def click(_):
            client = Client(enforce_csrf_checks=True)
            client.cookies.update(researcher_client.cookies)
            uploads = {field: SimpleUploadedFile(name, content) for field, name, content in files}
            barrier.wait()
            try:
                return client.post(url, data | uploads).url
            finally:
                connections.close_all()

        with ThreadPoolExecutor(2) as clicks:
            [location] = set(clicks.map(click, range(2)))
        page = researcher_client.get(location)
        assert page.status_code == 200
        assert [
            str(message) for message in page.context["messages"] if message.level > SUCCESS
        ] == []
        return page

    return post


def test_corpus_is_uploaded_once(post_twice, tmp_path):
    content = write_posts(tmp_path / "posts.csv").read_bytes()
    post_twice("/admin/recommender/corpus/add/", [("file", "posts.csv", content)], name="new")
    assert Job.objects.count() == 1


def test_study_is_created_once(post_twice, corpus, researcher_client):
    filled = {"name": "study", "corpus": corpus.pk, "random_subjects": 2}
    page = post_twice(ADD_URL, **get_form_data(researcher_client.get(ADD_URL)) | filled)
    assert Study.objects.count() == len(page.context["messages"]) == 1


def test_change_is_saved_once(post_twice, corpus, researcher_client):
    url = get_admin_url(make_draft(corpus=corpus, owner=corpus.owner), "change")
    post_twice(url, **get_form_data(researcher_client.get(url)) | {"title": "Another"})
    assert Study.objects.get().title == "Another"
    assert Job.objects.count() == 1


def test_invitations_are_sent_once(post_twice, study, smtp):
    study.subjects.filter(number=1).update(email="one@example.org")
    post_twice(get_admin_url(study, "invite"))
    assert Job.objects.count() == 1


def test_study_is_copied_once_per_page_load(post_twice, study):
    post_twice(get_admin_url(study, "copy"))
    assert Study.objects.count() == 2
    post_twice(get_admin_url(study, "copy"))
    assert Study.objects.count() == 3


def test_interim_look_is_recorded_once(post_twice, study):
    post_twice(get_admin_url(study, "results"))
    assert study.events.filter(kind="early_look").count() == 1


def test_subject_is_withdrawn_once(post_twice, subject):
    post_twice(get_admin_url(subject, "withdraw"))
    assert Study.objects.get().withdrawn == 1


def test_study_is_deleted_once(post_twice, study):
    lifecycle.close_study(study, "researcher")
    post_twice(get_admin_url(study, "delete"), post="yes")
    assert Study.objects.count() == 0
