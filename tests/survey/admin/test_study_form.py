import csv
import io
import re
from html import unescape

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from recommender.corpora.loading import load_posts
from recommender.jobs.models import Chunk
from recommender.models import Corpus
from survey.models import Judgment, Question, Study, Subject
from survey.studies import lifecycle
from tests.factories import make_study, make_works, rate_pool
from tests.pages import get_admin_url, get_answers
from tests.survey.admin.forms import ADD_URL, IDENTITY, get_form_data


@pytest.fixture
def save(researcher_client, run_jobs, transactional_db):
    def submit(url, **changes):
        data = get_form_data(researcher_client.get(url)) | changes
        response = researcher_client.post(url, data)
        run_jobs()
        return researcher_client.get(response.url) if response.status_code == 302 else response

    return submit


@pytest.fixture
def add(save, corpus):
    defaults = {"name": "study", "corpus": corpus.pk, "min_posts": 10, "random_subjects": 2}
    return lambda **changes: save(ADD_URL, **defaults | changes)


def test_saving_checks_the_draft_and_keeps_the_comment_box(add, researcher):
    page = add(selected_methods=["CCF"], custom_methods="bm25_10: k=5\r\n")
    study = Study.objects.get()
    assert study.owner == researcher
    assert study.state == "draft"
    assert study.subjects.count() == 2
    assert [arm.name for arm in study.arms.all()] == ["CCF", "BM25_10:k=5"]
    assert study.questions.get().kind == "text"
    assert "Open the study" in page.text


def test_comment_box_can_be_removed(add):
    add(**{"questions-TOTAL_FORMS": 0})
    assert Study.objects.count() == 1
    assert Question.objects.count() == 0


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"custom_methods": "CCF:k=none"}, "custom_methods"),
        ({"custom_methods": "Embedding:model=someone/else"}, "custom_methods"),
        ({"random_subjects": 0}, "invitees"),
        ({"deferred_arms": "mine"}, "lists_due"),
        ({"deferred_arms": "mine", "lists_due": "2020-01-31"}, "lists_due"),
        ({"since": 20}, "since"),
        ({"list_length": 21}, "list_length"),
        ({"list_length": 5, "primary_metric": "precision_2_at_10"}, "primary_metric"),
        ({"margin": 0.05}, "margin"),
        ({"margin": 0, "focal_method": "CCF"}, "margin"),
        ({"run_descriptions": "nobody: A model."}, "run_descriptions"),
        ({"enrollment": "prolific", "completion_code": "A"}, "screen_out_code"),
        (
            {"enrollment": "prolific", "completion_code": "A", "screen_out_code": "A"},
            "screen_out_code",
        ),
    ],
)
def test_error_is_attached_to_its_field(add, changes, field):
    assert list(add(**changes).context["adminform"].form.errors) == [field]


def test_duplicate_name_is_a_field_error(add, save, corpus):
    add()
    other = make_study("other", corpus, owner=corpus.owner)
    for page in [add(), save(get_admin_url(other, "change"), name="study")]:
        assert list(page.context["adminform"].form.errors) == ["name"]


def test_failed_check_shows_its_error_and_passes_after_a_fix(add, save, researcher_client):
    assert "no user named &quot;u99&quot;" in add(invitees="u99").text
    study = Study.objects.get()
    assert (
        "passed its check" in researcher_client.post(get_admin_url(study, "open"), follow=True).text
    )
    assert "Open the study" in save(get_admin_url(study, "change"), invitees="u09").text
    assert study.subjects.get(number=1).user == "u09"


def make_run_file(corpus):
    rows = [f"u00,{key},{n}" for n, key in enumerate(["nothing", *load_posts(corpus).articles], 1)]
    return SimpleUploadedFile("mine.csv", "\n".join(["user,article,rank", *rows]).encode())


def test_run_file_problems_are_shown_before_opening(add, corpus):
    page = add(run_file=make_run_file(corpus), invitees="u00", random_subjects=0).text
    assert "an article that the corpus does not have" in page
    assert "an article that the user has" in page
    assert Study.objects.get().arms.last().name == "mine"


def test_run_file_survives_form_errors(add, corpus, researcher_client, run_jobs):
    page = add(run_file=make_run_file(corpus), invitees="u00", random_subjects=0, name="")
    page = researcher_client.post(ADD_URL, get_form_data(page))
    assert "mine.csv" in page.text
    researcher_client.post(ADD_URL, get_form_data(page) | {"name": "study"})
    run_jobs()
    assert Study.objects.get().arms.last().name == "mine"
    assert Chunk.objects.count() == 0


def test_text_edited_during_a_check_is_saved(add, corpus, researcher_client, run_jobs):
    add(invitees="u00", random_subjects=0)
    url = get_admin_url(Study.objects.get(), "change")
    researcher_client.post(
        url, get_form_data(researcher_client.get(url)) | {"run_file": make_run_file(corpus)}
    )
    typed = get_form_data(researcher_client.get(url)) | {"thanks": "Typed meanwhile"}
    run_jobs()
    researcher_client.post(url, typed)
    run_jobs()
    study = Study.objects.get()
    assert study.thanks == "Typed meanwhile"
    assert study.arms.last().name == "mine"


def test_invalid_run_file_fails_the_check_until_removed(add, save):
    assert "mine.csv" in add(run_file=SimpleUploadedFile("mine.csv", b"no,such,columns")).text
    url = get_admin_url(Study.objects.get(), "change")
    assert "Open the study" not in save(url).text
    assert "Open the study" in save(url, kept_runs=[]).text


def test_deferred_arms_survive_saving_and_copying(add, save, researcher_client):
    add(
        deferred_arms="one, two",
        lists_due="2999-01-31",
        random_subjects=0,
        enrollment="public",
        **IDENTITY,
    )
    researcher_client.post(get_admin_url(Study.objects.get(), "copy"))
    copy = Study.objects.last()
    assert "Open the study" in save(get_admin_url(copy, "change")).text
    assert [arm.name for arm in copy.arms.all()][-2:] == ["one", "two"]
    assert copy.has_deferred_arms


def test_attention_checks_default_by_enrollment(add, save):
    prolific = {"enrollment": "prolific", "completion_code": "A", "screen_out_code": "B"}
    add()
    url, counts = (
        get_admin_url(Study.objects.get(), "change"),
        [Study.objects.get().attention_checks],
    )
    for changes in [prolific, {"attention_checks": 0}, {}]:
        save(url, **changes)
        counts.append(Study.objects.get().attention_checks)
    assert counts == [0, 2, 0, 0]


def test_corpus_of_posts_is_never_open_to_authors(add):
    add(enrollment="public", open_to="authors")
    assert Study.objects.get().open_to == "libraries"


def test_history_records_draft_changes(add, save):
    add()
    save(get_admin_url(Study.objects.get(), "change"), min_posts=12)
    events = Study.objects.get().events.values_list("kind", "actor", "detail")
    assert list(events) == [("created", "researcher", ""), ("revised", "researcher", "min_posts")]


def test_opening_freezes_the_design_and_the_questions(study, subject, save):
    rate_pool(subject)
    before = Study.objects.values(*lifecycle.DESIGN_FIELDS).get(), get_answers(subject)
    attempts = {"seed": 9, "primary_metric": "ndcg", "selected_methods": ["Popular"], "sealed": ""}
    attempts |= {"questions-0-DELETE": "on", "questions-0-text": "Changed"}
    save(get_admin_url(study, "change"), thanks="Many thanks", **attempts)
    assert (Study.objects.values(*lifecycle.DESIGN_FIELDS).get(), get_answers(subject)) == before
    assert study.questions.exclude(text="Changed").count() == 1
    assert study.events.last().kind == "edited"
    assert study.events.last().detail == "thanks"


@pytest.mark.parametrize(
    "concurrent_change",
    [
        lambda study: lifecycle.open_study(study, "researcher"),
        lambda study: study.questions.all().delete(),
        lambda study: study.runs.create(name="mine", lists={}),
        lambda study: Study.objects.update(consent="A newer text"),
    ],
)
def test_stale_submission_is_rejected_and_shown(add, researcher_client, concurrent_change):
    add()
    url = get_admin_url(Study.objects.get(), "change")
    stale = get_form_data(researcher_client.get(url)) | {"primary_metric": "ndcg", "thanks": "Bye"}
    concurrent_change(Study.objects.get())
    before = Study.objects.values().get()
    page = researcher_client.post(url, stale, follow=True).text
    assert "saved nothing" in page
    assert ">Bye<" in page
    assert Study.objects.values().get() == before


def test_close_page_lists_active_subjects(study, subject, researcher_client):
    rate_pool(subject, count=3)
    page = researcher_client.get(get_admin_url(study, "close")).text
    assert f"user_1: 3 of {subject.pool_size} rated" in page
    assert Study.objects.get().is_open


def test_links_can_be_downloaded_without_mail(study, researcher_client):
    assert "Mail is not set up" in researcher_client.get(get_admin_url(study, "overview")).text
    download = researcher_client.get(get_admin_url(study, "links")).content.decode("utf-8-sig")
    rows = [(r["subject"], r["user"], r["link"]) for r in csv.DictReader(io.StringIO(download))]
    assert rows == [(s.pseudonym, s.user, s.link) for s in study.subjects.order_by("number")]
    assert study.events.last().kind == "key"


def test_exclusion_requires_a_reason(subject, researcher_client):
    url = get_admin_url(subject, "exclude")
    assert researcher_client.post(url, {"reason": " "}).status_code == 200
    researcher_client.post(url, {"reason": "Rushed"})
    assert Subject.objects.get(number=1).exclusion == "Rushed"


def test_withdrawal_by_a_researcher_is_confirmed_and_logged(study, subject, researcher_client):
    researcher_client.get(get_admin_url(subject, "withdraw"))
    assert study.subjects.count() == 2
    researcher_client.post(get_admin_url(subject, "withdraw"))
    assert study.subjects.count() == 1
    assert study.events.last().kind == "withdrawn"
    assert study.events.last().actor == "researcher"


def test_only_a_closed_study_can_be_deleted(study, subject, researcher_client, run_jobs):
    rate_pool(subject, count=4)
    url = get_admin_url(study, "delete")
    assert researcher_client.post(url, {"post": "yes"}).status_code == 403
    lifecycle.close_study(study, "researcher")
    assert "Rated articles: 4" in researcher_client.get(url).text
    researcher_client.post(url, {"post": "yes"})
    assert Study.objects.count() == 0
    run_jobs()
    assert Study.all_objects.count() == 0
    assert Judgment.objects.count() == 0
    assert LogEntry.objects.get().object_repr == "study"


def test_deleting_related_objects_keeps_the_answers(study, subject, researcher, admin_client):
    before = get_answers(rate_pool(subject))
    for url in [
        reverse("admin:recommender_corpus_delete", args=[study.corpus_id]),
        get_admin_url(subject, "delete"),
        reverse("admin:auth_user_delete", args=[researcher.pk]),
    ]:
        admin_client.post(url, {"post": "yes"})
    User.objects.filter(pk=researcher.pk).delete()
    assert get_answers(subject) == before
    assert admin_client.get(get_admin_url(study, "overview")).status_code == 200


@pytest.mark.parametrize("url", ["/admin/", "/admin/survey/study/", "/admin/survey/subject/"])
def test_list_query_count_is_constant(study, researcher_client, url):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            assert researcher_client.get(url).status_code == 200
        return len(captured)

    few = count_queries()
    for name in ["second", "third"]:
        make_study(name, study.corpus, random_subjects=10, owner=study.owner)
    assert count_queries() == few


def test_study_filter_applies_to_a_study_without_subjects(study, researcher_client):
    empty = make_study("empty", study.corpus, [], enrollment="public", owner=study.owner)
    page = researcher_client.get("/admin/survey/subject/", {"study__id__exact": empty.pk})
    assert page.context["cl"].result_count == 0


def test_synthetic_notice_is_on_every_page(study, subject, researcher_client):
    Corpus.objects.update(synthetic=True)
    urls = ["/admin/survey/subject/", get_admin_url(study, "close"), get_admin_url(study, "links")]
    assert [url for url in urls if "Synthetic" not in researcher_client.get(url).text] == []


def test_history_shows_field_labels(add, save):
    add()
    url = get_admin_url(Study.objects.get(), "change")
    page = save(url, min_posts=12, selected_methods=["CCF"], custom_methods="CCF:k=5")
    assert "Methods, minimum posts<" in page.text


def test_minimum_posts_default_to_those_of_the_corpus(save, corpus, researcher):
    works = make_works(owner=researcher)
    for selected in [corpus, works]:
        save(ADD_URL, name=selected.name, corpus=selected.pk, enrollment="public")
    assert dict(Study.objects.values_list("name", "min_posts")) == {"corpus": 50, "works": 10}


def test_public_study_opens_only_with_its_identity(add, save, researcher_client):
    add(enrollment="public")
    study = Study.objects.get()
    page = researcher_client.post(get_admin_url(study, "open"), follow=True)
    assert "must state its researcher, institution, purpose and contact" in page.text
    assert Study.objects.get().is_draft
    save(get_admin_url(study, "change"), **IDENTITY)
    assert Study.objects.get().job == study.job  # Texts need no new check.
    researcher_client.post(get_admin_url(study, "open"))
    assert Study.objects.get().is_open
    page = save(get_admin_url(study, "change"), institution="")
    assert list(page.context["adminform"].form.errors) == ["institution"]


def test_prolific_study_of_authors_needs_approval(save, researcher):
    data = {"name": "study", "corpus": make_works(owner=researcher).pk, "enrollment": "prolific"}
    data |= {"completion_code": "A", "screen_out_code": "B"}
    assert list(save(ADD_URL, **data).context["adminform"].form.errors) == ["open_to"]
    save(ADD_URL, **data, prolific_identity_approved="on")
    assert Study.objects.get().check_report is not None


def test_run_description_reaches_its_arm_and_is_dropped_with_it(add, save, corpus):
    run = {"run_file": make_run_file(corpus), "run_descriptions": "mine: A two-tower model."}
    add(invitees="u00", random_subjects=0, **run)
    study = Study.objects.get()
    assert study.arms.last().description == "A two-tower model."
    assert "Open the study" in save(get_admin_url(study, "change"), kept_runs=[]).text


def test_expired_login_keeps_the_input(corpus, researcher_client):
    data = get_form_data(researcher_client.get(ADD_URL))
    data |= {"name": "study", "random_subjects": 2, "consent": 'Typed "at length"\r\n<b>.'}
    data |= {"selected_methods": ["CCF", "NwCF"]}
    researcher_client.logout()
    for password in ["a wrong password", "a test password"]:
        page = researcher_client.post(ADD_URL, data)
        assert page.status_code == 403
        data = {"username": "researcher", "password": password}
        for name, value in re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text):
            data.setdefault(name, []).append(unescape(value))
    assert "a wrong password" not in page.text
    researcher_client.post(ADD_URL, data)
    study = Study.objects.get()
    assert study.consent == 'Typed "at length"\n<b>.'
    assert study.methods == ["CCF", "NwCF"]
