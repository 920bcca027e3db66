import csv
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from recommender.jobs.models import Job
from tests.factories import get_author_name, make_researcher, make_study, make_works
from tests.pages import copy_session, get_accessibility_violations
from tests.recommender.helpers import import_content

LIBRARIES = {
    "Ann Roe": range(51),
    "<i>Bo</i>": range(20, 70),
    "Lone Wolf": range(100, 150),
    "Sam Small": range(3),
}
ELIGIBILITY = ["Yes", "Yes", "No: no method finds an article", "No: too few posts"]


@pytest.fixture
def corpus(db, client):
    client.force_login(owner := make_researcher())
    rows = (f"{user},{article}\n" for user, articles in LIBRARIES.items() for article in articles)
    return import_content("user,article\n" + "".join(rows), owner=owner)


@pytest.fixture
def users_url(corpus):
    return reverse("admin:recommender_corpus_users", args=[corpus.pk])


def get_eligibility(response):
    return re.findall(r"(?:Yes|No: [a-z ]+|Not yet checked)(?=</span>|\n)", response.text)


def test_users_are_listed_with_their_posts_and_whether_they_could_be_subjects(client, users_url):
    page = client.get(users_url)
    assert re.findall(r"<td>(\d+)</td>", page.text) == ["51", "50", "50", "3"]
    assert get_eligibility(page) == ELIGIBILITY
    assert "&lt;i&gt;Bo" in page.text
    assert "Check them" not in page.text


def test_the_list_is_paged_and_searched_and_offers_near_names(client, users_url, monkeypatch):
    monkeypatch.setattr("recommender.admin.users.USER_PAGE_SIZE", 3)
    assert get_eligibility(client.get(users_url, {"page": 2})) == ELIGIBILITY[3:]
    assert "1 to 1 of 1" in client.get(users_url, {"q": "roe, ann"}).text
    page = client.get(users_url, {"q": "Lone Wolfe"})
    assert "names are near it" in page.text
    assert get_eligibility(page) == ELIGIBILITY[2:3]


def test_users_whom_the_import_did_not_reach_are_checked_in_a_job(
    client, corpus, users_url, run_jobs
):
    corpus.users.update(examined=False, shortfall="")
    assert get_eligibility(client.get(users_url))[:3] == ["Not yet checked"] * 3
    client.post(users_url)
    run_jobs()
    assert get_eligibility(client.get(Job.objects.get().result_url)) == ELIGIBILITY


def test_the_check_covers_more_users_than_one_sample(
    client, corpus, users_url, run_jobs, monkeypatch
):
    monkeypatch.setattr("recommender.corpora.eligibility.get_sample_size", lambda posts: 2)
    corpus.users.update(examined=False, shortfall="")
    client.post(f"{users_url}?eligible=on")
    run_jobs()
    assert get_eligibility(client.get(users_url)) == ELIGIBILITY


def download_users(client, corpus, **filters):
    response = client.get(build_url(corpus, "users"), {"download": "", **filters})
    return list(csv.DictReader(response.getvalue().decode("utf-8-sig").splitlines()))


def build_url(corpus, page):
    return reverse(f"admin:recommender_corpus_{page}", args=[corpus.pk])


def upload_emails(client, corpus, content):
    file = SimpleUploadedFile("people.csv", content.encode())
    return client.post(build_url(corpus, "emails"), {"file": file}, follow=True)


def test_the_download_follows_the_filters_and_leaves_unchecked_eligibility_empty(client, corpus):
    corpus.users.filter(key="Lone Wolf").update(examined=False, shortfall="")
    assert [row["eligible"] for row in download_users(client, corpus)] == [
        "true",
        "true",
        "",
        "false",
    ]
    eligible_rows = download_users(client, corpus, eligible="on")
    assert [row["user"] for row in eligible_rows] == ["Ann Roe", "<i>Bo</i>"]


@pytest.fixture
def works(db, client):
    """A corpus of works in which the first author has an address."""
    client.force_login(owner := make_researcher())
    corpus = make_works(owner=owner)
    page = upload_emails(client, corpus, f"name,email\n{get_author_name(0)},zero@example.org\n")
    assert "Addresses stored: 1." in page.text
    return corpus


def test_addresses_are_listed_downloaded_and_deleted(client, works):
    assert "zero@example.org" in client.get(build_url(works, "users"), {"has_email": "on"}).text
    [row] = download_users(client, works, has_email="on")
    assert row["email"] == "zero@example.org"
    client.get(build_url(works, "delete_emails"))
    assert works.emails.exists()
    client.post(build_url(works, "delete_emails"))
    assert not works.emails.exists()


def test_an_unusable_table_of_addresses_is_refused_on_the_form(client, works):
    page = upload_emails(client, works, "name,email\nNobody Known,one@example.org\n")
    assert "they match no user" in page.context["form"].errors["file"][0]
    assert works.emails.count() == 1


def test_a_member_of_a_study_neither_reads_nor_changes_the_addresses(client, works):
    member = make_researcher("member")
    make_study(corpus=works, subjects=[get_author_name(0)], owner=works.owner).members.add(member)
    client.force_login(member)
    page = client.get(build_url(works, "users")).text
    assert get_author_name(0) in page
    assert "zero@example.org" not in page
    assert {row["email"] for row in download_users(client, works)} == {""}
    assert client.get(build_url(works, "emails")).status_code == 403
    assert client.post(build_url(works, "delete_emails")).status_code == 403


def test_the_pages_of_authors_are_accessible_on_a_phone(live_server, client, works, new_page):
    page = copy_session(client, new_page(viewport={"width": 320, "height": 700}), live_server.url)
    for name in "users", "emails", "delete_emails":
        page.goto(live_server.url + build_url(works, name))
        assert get_accessibility_violations(page, "#content") == []
