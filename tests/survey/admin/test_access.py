"""Request every admin URL as a study's owner, as a member, and as outsiders."""

import re
from itertools import chain, product

import pytest
from django.contrib import admin
from django.contrib.admindocs.views import simplify_regex
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core import serializers
from django.db import transaction
from django.db.models import F
from django.test import Client
from django.urls import URLResolver

from recommender.jobs.models import Job
from recommender.models import Article, Corpus
from survey import tasks
from survey.models import Event, Judgment, Study, Subject
from tests.factories import make_corpus, make_draft, make_researcher, make_study, rate_pool
from tests.pages import get_admin_url


def iter_routes(patterns, prefix="/admin"):
    for entry in patterns:
        route = prefix.rstrip("/") + simplify_regex(str(entry.pattern))
        yield from (
            iter_routes(entry.url_patterns, route) if isinstance(entry, URLResolver) else [route]
        )


@pytest.fixture
def secrets(researcher, run_jobs):
    corpus = make_corpus("secret corpus", owner=researcher)
    people = ["u00, secret@example.org", "u01"]
    study = make_study("secret study", corpus, people, owner=researcher, sealed=False)
    rate_pool(study.subjects.get(number=1))
    draft = make_draft("secret draft", corpus, owner=researcher)
    member = make_researcher("member")
    member.shared_studies.add(study, draft)
    tasks.enqueue_check(draft)
    tasks.enqueue_check(draft)
    run_jobs()
    tokens = [subject.token for subject in Subject.objects.all()]
    return ["secret ", "secret@", "synthetic study of", "user_1", study.join_token, *tokens]


@pytest.fixture
def urls(secrets):
    models = [Study, Subject, Corpus, Job, Article, User]
    keys = {model._meta.model_name: [row.pk for row in model.objects.all()[:6]] for model in models}
    kinds = ContentType.objects.get_for_models(*models).values()
    values = {
        "content_type_id": [kind.pk for kind in kinds],
        "url": ["unknown"],
        "app_label": ["survey", "recommender", "jobs"],
    }
    study = Study.objects.get(name="secret study")
    found = [
        f"/admin/survey/subject/?study__id__exact={study.pk}",
        f"/admin/recommender/article/?corpus__id__exact={study.corpus_id}",
        "/admin/survey/subject/?q=u00",
        "/admin/recommender/article/?q=graphs",
        "/admin/autocomplete/?app_label=survey&model_name=subject&field_name=study",
        "/admin/autocomplete/?app_label=survey&model_name=study&field_name=corpus",
        "/admin/autocomplete/?app_label=survey&model_name=judgment&field_name=subject",
        "/admin/autocomplete/?app_label=survey&model_name=judgment&field_name=article",
    ]
    for route in set(iter_routes(admin.site.get_urls())) - {"/admin/logout/"}:
        names = re.findall(r"<(?:\w+:)?(\w+)>", route)
        template = re.sub(r"<[^>]+>", "{}", route)
        own = next((keys[name] for name in keys if f"/{name}/" in route), {*chain(*keys.values())})
        found += [template.format(*v) for v in product(*(values.get(n, own) for n in names))]
    return found


def dump_database():
    models = [Study, Subject, Judgment, Event, Corpus, Job]
    return [serializers.serialize("json", model.objects.order_by("pk")) for model in models]


@pytest.mark.parametrize("who", ["visitor", "another researcher", "former member"])
def test_outsider_can_neither_read_nor_write(urls, secrets, who):
    client = Client()
    if who == "another researcher":
        client.force_login(make_researcher("another"))
    elif who == "former member":
        client.force_login(member := User.objects.get(username="member"))
        member.shared_studies.clear()
    before = dump_database()
    leaks = []
    for url in urls:
        for response in [client.get(url), client.post(url, {"post": "yes", "reason": "None"})]:
            sent = response.getvalue().decode(errors="replace") + response.get("Location", "")
            is_page = response.get("Content-Type", "").startswith(("text/html", "application/json"))
            if any(s in sent for s in secrets) or (response.status_code == 200 and not is_page):
                leaks.append(url)
    assert sorted(set(leaks) - {"/admin/jsi18n/"}) == []
    assert dump_database() == before


def test_member_has_owner_access_except_deletion_and_membership(
    urls, secrets, researcher_client, client
):
    def is_denied(response):
        return response.status_code in (403, 404) or response.get("Location") == "/admin/"

    def request_all_urls(client):
        shown, denied = "", set()
        for url, method in product(urls, ["get", "post"]):
            with transaction.atomic():
                response = getattr(client, method)(
                    url, {"post": "yes"} if method == "post" else None
                )
                shown += response.getvalue().decode(errors="replace")
                transaction.set_rollback(True)
            if is_denied(response):
                denied.add((method, re.sub(r"\d+", "N", url), url))
        assert [secret for secret in secrets[:4] if secret not in shown] == []
        return denied

    Study.objects.update(sealed=True)  # Otherwise each pass would render every figure.
    client.force_login(User.objects.get(username="member"))
    assert {
        (method, route)
        for method, route, _ in request_all_urls(client) ^ request_all_urls(researcher_client)
    } == {
        *product(["get", "post"], ["/admin/survey/study/N/delete/"]),
        *product(["get", "post"], ["/admin/recommender/corpus/N/delete/"]),
        *product(["get", "post"], ["/admin/recommender/corpus/N/emails/"]),
        *product(["get", "post"], ["/admin/recommender/corpus/N/delete_emails/"]),
        ("post", "/admin/survey/study/N/members/"),
    }


def test_study_cannot_use_an_inaccessible_corpus(corpus, client):
    client.force_login(make_researcher("another"))
    page = client.post("/admin/survey/study/add/", {"corpus": corpus.pk})
    assert "corpus" in page.context["adminform"].form.errors


def test_pages_of_a_sealed_study_do_not_depend_on_ratings(study, subject, researcher_client):
    def get_pages():
        urls = [
            get_admin_url(study, "overview"),
            get_admin_url(subject, "change"),
            "/admin/survey/subject/",
        ]
        return [re.sub(r'value="\w{64}"', "", researcher_client.get(url).text) for url in urls]

    rate_pool(subject)
    before = get_pages()
    subject.judgments.update(relevance=2 - F("relevance"))
    assert get_pages() == before
