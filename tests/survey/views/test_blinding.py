"""Nothing that reaches a participant depends on which method recommended what."""

import dataclasses
import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from recommender.engine.ranking import Recommender
from survey.models import Recommendation, Subject
from survey.views import rating
from tests.factories import make_study
from tests.pages import get_hidden_fields

TOKEN = "0" * 32


def record_responses(study):
    """Every response from the link to the download, with its status and headers."""
    Subject.objects.filter(token=TOKEN).update(token="spent")
    study.subjects.filter(number=1).update(token=TOKEN)
    rating.get_article_questions.cache_clear()  # Only here does one link lead to several studies.
    subject, client, responses = study.subjects.get(number=1), Client(), []

    def request_page(page, data=None):
        url = subject.path + page
        response = client.get(url) if data is None else client.post(url, data)
        headers = {name: value for name, value in response.items() if name != "Expires"}
        responses.append((response.status_code, headers, response.cookies.output(), response.text))
        return response

    request_page("")
    request_page("welcome/", get_hidden_fields(request_page("welcome/")))
    checks = [f"next/{number + 1}/" for number in range(study.attention_checks)]
    for index, page in enumerate([f"{n + 1}/" for n in range(subject.pool_size)] + checks):
        request_page(page)
        request_page(page, {"relevance": index % 3, "novelty": 1, "question_1": 2})
    if "Go on to the lists" in request_page("review/").text:
        request_page("review/", {})
        for lettered_list in subject.lettered_lists.all():
            request_page(f"lists/{lettered_list.place}/")
            request_page(f"lists/{lettered_list.place}/", {"question_1": 3})
    request_page("questions/after/")
    request_page("questions/after/", {})
    request_page("review/")
    request_page("review/", {})
    assert "Download as BibTeX" in request_page("thanks/").text
    request_page("relevant.bib")
    request_page("withdraw/")
    return responses


def add_questions(study):
    explained = Recommendation.objects.filter(arm=study.arms.first())
    explained.update(explanation="Because it is <new>")
    for stage in ["article", "list"]:
        study.questions.create(text=f"Good {stage}?", stage=stage, kind="scale")
    return study


def get_attributions(study):
    rows = Recommendation.objects.filter(arm__study=study)
    return set(rows.values_list("arm__name", "rank", "judgment__article"))


@pytest.fixture
def plain_and_swapped(corpus, monkeypatch):
    plain = make_study("plain", corpus, attention_checks=1)
    recommend = Recommender.recommend

    def recommend_swapped(self, library):
        names, lists = zip(*recommend(self, library).items(), strict=True)
        reversed_lists = [
            dataclasses.replace(ranked, articles=ranked.articles[::-1]) for ranked in lists
        ]
        return dict(zip(names, reversed(reversed_lists), strict=True))

    monkeypatch.setattr(Recommender, "recommend", recommend_swapped)
    swapped = make_study("swapped", corpus, attention_checks=1)
    assert get_attributions(plain) != get_attributions(swapped)
    return plain, swapped


def test_swapping_methods_and_ranks_changes_no_response(plain_and_swapped):
    plain, swapped = map(record_responses, plain_and_swapped)
    assert plain == swapped


def test_with_lists_it_changes_only_the_articles_on_the_lists_pages(plain_and_swapped):
    def strip_lists(responses):
        for status, headers, cookies, text in responses:
            text, lists = re.subn(r'<ol class="rows ranked">.*</ol>', "", text, flags=re.DOTALL)
            yield status, headers | ({"Content-Length": 0} if lists else {}), cookies, text

    plain, swapped = (record_responses(add_questions(study)) for study in plain_and_swapped)
    assert plain != swapped
    assert list(strip_lists(plain)) == list(strip_lists(swapped))


def test_what_the_methods_are_called_changes_no_list_or_letter(corpus):
    plain, renamed = (
        add_questions(make_study(name, corpus, attention_checks=1)) for name in ["plain", "renamed"]
    )
    for index, arm in enumerate(renamed.arms.all()):
        renamed.arms.filter(pk=arm.pk).update(name=f"{9 - index}", method="", description="")
    Recommendation.objects.filter(arm__study=renamed).update(score=0)
    responses = record_responses(plain)
    assert responses == record_responses(renamed)
    assert all(words in str(responses) for words in ["Good article?", "attention check", "List B"])
    explained = [text for *_, text in responses if "Because it is &lt;new&gt;" in text]
    assert len(explained) == 1
    assert "<h1>List " in explained[0]
    assert [word for word in ["ccf", "bm25", "score"] if word in str(responses).lower()] == []


def test_no_page_names_a_method_or_reads_the_tables_that_do(corpus):
    study = make_study("NwCF against BM25", corpus)
    with CaptureQueriesContext(connection) as queries:
        sent = str(record_responses(study)).lower()
    assert [word for word in ["ccf", "nwcf", "bm25", "rank", "score"] if word in sent] == []
    tables = ["survey_arm", "survey_recommendation", "survey_neighborhood", "survey_run"]
    assert [table for table in tables if table in str(queries.captured_queries)] == []


def test_the_keys_of_a_pool_follow_its_shuffled_order(subject):
    keys, articles = zip(*subject.judgments.values_list("pk", "article__number"), strict=True)
    assert list(keys) == sorted(keys)
    assert list(articles) != sorted(articles)
