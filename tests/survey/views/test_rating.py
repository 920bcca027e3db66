import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections
from django.test import Client
from django.utils.html import strip_tags

from recommender.models import Article, Corpus
from survey.models import Judgment, Study, Subject
from survey.studies import lifecycle
from tests.factories import rate_pool
from tests.pages import get_answers, get_heading, get_hidden_fields, give_consent, post_answer


def rate_all(client, subject):
    rate_pool(subject, count=subject.pool_size)
    client.post(f"{subject.path}questions/after/")


def test_a_mail_scanner_changes_nothing(study, client):
    subject = study.subjects.get(number=1)
    before = list(Subject.objects.values()), list(Judgment.objects.values())
    for page in ["", "welcome/", "1/", "review/", "withdraw/", "library/none/", "thanks/"]:
        client.head(subject.path + page)
        client.get(subject.path + page, follow=True)
    assert (list(Subject.objects.values()), list(Judgment.objects.values())) == before
    assert "Article 1 of" in give_consent(client, subject.path).text


def test_nothing_is_shown_or_taken_before_consent(study, client):
    subject = study.subjects.get(number=1)
    assert client.get(f"{subject.path}1/").url == f"{subject.path}welcome/"
    post_answer(client, subject, 1)
    client.post(f"{subject.path}questions/after/", {"question_1": "Too soon"})
    assert get_answers(subject) == []
    assert subject.replies.count() == 0


def test_the_consent_recorded_is_the_text_that_was_read(study, client):
    subject = study.subjects.get(number=1)
    welcome = f"{subject.path}welcome/"
    stale = get_hidden_fields(client.get(welcome))
    Study.objects.update(consent="Second wording")
    page = client.post(welcome, stale)
    assert page.text.index("text has changed") < page.text.index("<h1>")
    client.post(welcome, get_hidden_fields(page))
    Study.objects.update(consent="Third wording")
    subject.refresh_from_db()
    assert subject.consent_text == "Second wording"
    assert subject.consented_at
    assert "Second wording" in client.get(welcome).text


def test_an_answer_is_stored_and_the_link_resumes_after_it(subject, client):
    assert post_answer(client, subject, 1, 0, 0).url == f"{subject.path}2/"
    assert get_answers(subject) == [(1, 0, 0)]
    assert Client().get(subject.path).url == f"{subject.path}2/"


def test_the_same_post_twice_is_one_answer(subject, client):
    assert post_answer(client, subject, 1).url == post_answer(client, subject, 1).url
    assert get_answers(subject) == [(1, 2, 1)]


@pytest.mark.django_db(transaction=True)
def test_clicks_at_the_same_moment_are_one_answer(subject):
    def post_once(_):
        try:
            return post_answer(Client(), subject, 1).status_code
        finally:
            connections.close_all()

    with ThreadPoolExecutor(6) as tabs:
        assert list(tabs.map(post_once, range(6))) == [302] * 6
    assert get_answers(subject) == [(1, 2, 1)]


def test_going_back_shows_the_answer_and_a_change_lands_on_that_article(subject, client):
    post_answer(client, subject, 1, 0, 2)
    post_answer(client, subject, 2, 1, 1)
    page = client.get(f"{subject.path}1/").text
    assert re.findall(r'name="(\w+)" value="(\d)"[^>]* checked', page) == [
        ("relevance", "0"),
        ("novelty", "2"),
    ]
    assert post_answer(client, subject, 1, 2, 0).url == f"{subject.path}3/"
    assert get_answers(subject) == [(1, 2, 0), (2, 1, 1)]


def test_an_old_page_saves_without_any_cookie_and_under_a_new_secret_key(subject, settings):
    settings.SECRET_KEY = "the key after a move to another server"
    assert post_answer(Client(enforce_csrf_checks=True), subject, 1).status_code == 302
    assert get_answers(subject) == [(1, 2, 1)]


@pytest.mark.parametrize("novelty", ["", "3", "-1", "two"])
def test_half_an_answer_is_asked_for_again_with_the_other_half_kept(subject, client, novelty):
    page = post_answer(client, subject, 1, 1, novelty).text
    assert "Please choose how novel it is." in page
    assert re.findall(r'name="(\w+)" value="(\d)"[^>]* checked', page) == [("relevance", "1")]
    assert get_answers(subject) == []


@pytest.mark.parametrize("position", [0, 99, 10**30])
def test_a_position_outside_the_pool_is_not_found(subject, client, position):
    assert client.get(f"{subject.path}{position}/").status_code == 404
    assert post_answer(client, subject, position).status_code == 404


def test_finish_waits_for_the_whole_pool(subject, client):
    rate_pool(subject, count=3)
    assert client.post(f"{subject.path}review/").url == f"{subject.path}4/"
    assert Subject.objects.get(pk=subject.pk).finished_at is None


def test_a_change_from_the_review_leads_back_to_it(subject, client):
    rate_all(client, subject)
    assert client.get(subject.path, follow=True).text.count(">Change<") == subject.pool_size + 1
    assert post_answer(client, subject, 2).url == f"{subject.path}review/"
    changed = client.post(f"{subject.path}questions/after/?change", follow=True)
    assert changed.redirect_chain == [(f"{subject.path}review/#after", 302)]
    assert 'id="after"' in changed.text


def test_finish_freezes_the_answers_and_may_be_clicked_twice(subject, client):
    rate_all(client, subject)
    for _ in range(2):
        assert get_heading(client.post(f"{subject.path}review/", follow=True)) == "Thank you"
    before = list(Judgment.objects.values())
    for page in [
        post_answer(client, subject, 1, 0, 0),
        client.post(f"{subject.path}questions/after/"),
    ]:
        assert page.status_code == 409
        assert get_heading(page) == "You have already finished"
    assert list(Judgment.objects.values()) == before


def test_an_answer_after_the_close_is_refused(study, subject, client):
    post_answer(client, subject, 1)
    lifecycle.close_study(study, "researcher")
    page = post_answer(client, subject, 2)
    assert page.status_code == 409
    assert get_heading(page) == "This study has closed"
    assert get_heading(client.get(subject.path, follow=True)) == "This study has closed"
    assert get_answers(subject) == [(1, 2, 1)]


def test_the_closed_page_says_what_was_kept_and_whether_it_counts(study, client):
    partial, whole = study.subjects.order_by("number")
    rate_pool(partial, count=3)
    rate_pool(whole, finish=False)
    lifecycle.close_study(study, "researcher")
    for page in [client.get(partial.path, follow=True), post_answer(client, partial, 4)]:
        assert f"You rated 3 of {partial.pool_size} articles" in page.text
        assert "They do not count" in page.text
    assert "They count in the results" in client.get(whole.path, follow=True).text


def test_addresses_in_the_studys_texts_are_links_and_the_rest_stays_text(study, client):
    text = "See https://example.org/notice?a=1&b=2. <b> javascript:x"
    Study.objects.update(instructions=text, consent=text, thanks=text)
    subject, link = study.subjects.first(), '<a href="https://example.org/notice?a=1&amp;b=2"'
    pages = [
        client.get(subject.path, follow=True),
        client.get(rate_pool(subject).path, follow=True),
    ]
    assert [page.text.count(link) for page in pages] == [2, 1]
    assert [page for page in pages if "<b>" in page.text or '"javascript' in page.text] == []


def test_a_link_in_brackets_keeps_the_punctuation_after_it(study, client):
    Study.objects.update(consent="Read (https://example.org/a), then (b@example.org). Thanks")
    page = client.get(study.subjects.first().path, follow=True).text
    assert "Read (https://example.org/a), then (b@example.org). Thanks" in strip_tags(page)


def test_an_article_links_only_to_what_is_known_and_its_text_stays_text(subject, client):
    def find_links():
        return re.findall(r'href="(\w+:[^"]*)"', client.get(f"{subject.path}1/").text)

    Article.objects.update(title="<script>", doi="10.1/x", citeulike_id="42", url="javascript:x")
    assert find_links() == [
        "https://web.archive.org/web/2018/http://www.citeulike.org/article/42",
        "https://doi.org/10.1/x",
        "https://scholar.google.com/scholar?q=%3Cscript%3E",
    ]
    assert "<script>" not in client.get(f"{subject.path}1/").text
    Article.objects.update(title="", doi="", citeulike_id="")
    assert find_links() == []


@pytest.mark.parametrize("page", ["", "welcome/", "1/", "99/", "withdraw/", "relevant.bib"])
def test_pages_are_not_cached_indexed_or_told_to_other_sites(subject, client, page):
    response = client.get(subject.path + page)
    assert "no-store" in response["Cache-Control"]
    assert response["X-Robots-Tag"] == "noindex, nofollow"
    assert response["Referrer-Policy"] == "same-origin"
    assert "unsafe" not in response["Content-Security-Policy"]
    assert not response.cookies


@pytest.mark.parametrize("page", ["welcome/", "1/", "99/", "questions/after/", "relevant.bib"])
def test_synthetic_data_is_called_so(subject, client, page):
    assert "Synthetic data" not in client.get(subject.path + page).text
    Corpus.objects.update(synthetic=True)
    assert "Synthetic data" in client.get(subject.path + page).text


def test_the_download_holds_what_they_found_relevant(subject, client):
    rate_pool(subject, lambda judgment: ({1: 2, 2: 1}.get(judgment.position, 0), 0))
    bibtex = client.get(f"{subject.path}relevant.bib").text
    titles = [judgment.article.title for judgment in subject.judgments.all()]
    assert [title for title in titles if title in bibtex] == titles[:2]


def test_the_closed_page_says_that_replies_and_an_address_are_kept(study, subject, client):
    client.post(f"{subject.path}questions/after/", {"question_1": "A remark"})
    study.subjects.filter(pk=subject.pk).update(email="zero@example.org")
    lifecycle.close_study(study, "researcher")
    page = client.get(subject.path, follow=True).text
    assert "Your replies to the questions are kept" in page
    assert "Your e-mail address is kept" in page


def test_an_open_data_study_says_so_in_the_consent_that_it_records(study, client):
    subject, disclosure = study.subjects.first(), "could work out which ratings are yours"
    assert disclosure not in client.get(subject.path, follow=True).text
    Study.objects.update(open_data=True)
    assert disclosure in client.get(subject.path, follow=True).text
    give_consent(client, subject.path)
    assert disclosure in Subject.objects.get(pk=subject.pk).consent_text


def test_the_welcome_page_says_who_runs_the_study(study, client):
    fields = ["researcher_name", "institution", "purpose", "ethics_approval", "privacy_notice"]
    Study.objects.update(**{name: f"<{name}>" for name in fields})
    page = client.get(study.subjects.first().path, follow=True).text
    assert [name for name in fields if f"&lt;{name}&gt;" not in page] == []


def test_a_byline_omits_a_homonym_number(subject, client):
    Article.objects.update(authors="Synthetic Author 0001")
    assert "<span>Synthetic Author</span>" in client.get(f"{subject.path}1/").text
