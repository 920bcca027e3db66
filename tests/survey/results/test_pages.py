import re
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape

from survey.admin.results import PRIVATE_FILES, PUBLIC_FILES
from survey.analysis.definitions import METRICS, SYNTHETIC_NOTICE
from survey.models import Arm, Event, Neighborhood, Recommendation
from survey.results.queries import load_results
from survey.studies import lifecycle
from survey.subjects import answers, withdrawal
from tests.factories import make_corpus, make_researcher, make_study, rate_pool
from tests.survey.results.helpers import get_study_url


def get_lists_url(study):
    return reverse("admin:survey_subject_lists", args=[study.subjects.get(number=1).pk])


def list_early_looks(study):
    return list(study.events.filter(kind=Event.Kind.EARLY_LOOK).values_list("actor", flat=True))


def is_sealed(client, study):
    pages = [client.get(get_study_url("results", study)), client.get(get_lists_url(study))]
    sealed = {"CCF" not in page.text and "early" in page.text for page in pages}
    for name in ("means.svg", "judgments.csv", "results.zip", "public.zip", "public/means.csv"):
        download = client.get(get_study_url("download", study), {"file": name})
        sealed.add(download.get("Location") == get_study_url("results", study))
    [answer] = sealed
    return answer


@pytest.mark.usefixtures("stub_figures")
class TestTheSeal:
    @pytest.mark.parametrize("page", [lambda study: get_study_url("results", study), get_lists_url])
    def test_one_recorded_confirmation_opens_everything(
        self, sealed_study, researcher_client, page
    ):
        assert is_sealed(researcher_client, sealed_study)
        assert list_early_looks(sealed_study) == []
        for _double_click in range(2):
            assert researcher_client.post(page(sealed_study)).url == page(sealed_study)
        assert not is_sealed(researcher_client, sealed_study)
        assert list_early_looks(sealed_study) == ["researcher"]

    def test_a_look_is_one_researchers_and_ends(
        self, sealed_study, researcher_client, admin_client
    ):
        researcher_client.post(get_study_url("results", sealed_study))
        assert is_sealed(admin_client, sealed_study)
        sealed_study.events.update(at=timezone.now() - timedelta(minutes=61))
        assert is_sealed(researcher_client, sealed_study)

    def test_closing_lifts_it(self, closed_study, researcher_client):
        researcher_client.post(get_study_url("results", closed_study))
        assert not is_sealed(researcher_client, closed_study)
        assert list_early_looks(closed_study) == []

    def test_a_draft_shows_no_lists(self, sealed_study, researcher_client):
        sealed_study.state = "draft"
        sealed_study.save()
        for page in (
            get_study_url("results", sealed_study),
            get_study_url("download", sealed_study),
            get_lists_url(sealed_study),
        ):
            assert "A draft has no results" in researcher_client.get(page, follow=True).text


def test_another_researcher_gets_nothing(closed_study, client):
    client.force_login(make_researcher("another"))
    pages = [get_study_url(page, closed_study) for page in ("results", "download", "planning")]
    assert {client.get(page).status_code for page in [*pages, get_lists_url(closed_study)]} == {404}


@pytest.mark.parametrize("methods", [["CCF"], ["default"]])
@pytest.mark.parametrize("finished", [0, 1, 2])
def test_the_page_makes_sense_with_very_little(corpus, researcher_client, methods, finished):
    study = make_study(corpus=corpus, owner=corpus.owner, sealed=False, methods=methods)
    for subject in study.subjects.all()[:finished]:
        rate_pool(subject, lambda judgment: (0, 0))
    for metric in ("ndcg_pooled", "novelty_relevant"):
        page = researcher_client.get(get_study_url("results", study), {"metric": metric}).text
        assert ("There are no results yet" in page) == ("<img" not in page) == (not finished)
        assert [word for word in ("nan", "NaN", "None", "inf<") if word in page] == []


def test_every_metric_has_its_comparisons_and_explains_itself(closed_study, researcher_client):
    for name, metric in METRICS.items():
        page = researcher_client.get(get_study_url("results", closed_study), {"metric": name}).text
        assert f"Paired comparisons on {metric.label}." in page
        assert escape(metric.explanation) in page


def test_with_many_subjects_figure_1_is_folded_and_the_table_has_pages(corpus, researcher_client):
    study = make_study(corpus=corpus, owner=corpus.owner, random_subjects=19, sealed=False)
    for subject in study.subjects.all():
        subject.judgments.update(relevance=1, novelty=1)
    page = researcher_client.get(get_study_url("results", study), {"p": 2})
    assert "<details><summary>Figure 1" in page.text
    last = reverse("admin:survey_subject_lists", args=[study.subjects.get(number=21).pk])
    assert {row[0] for row in page.context["per_subject"].rows} == {f'<a href="{last}">user_21</a>'}


def test_each_offered_file_downloads_and_no_other(closed_study, researcher_client):
    for name in [*PRIVATE_FILES, *(f"public/{name}" for name in PUBLIC_FILES)]:
        response = researcher_client.get(get_study_url("download", closed_study), {"file": name})
        assert response["Content-Disposition"] == f'attachment; filename="{name.replace("/", "-")}"'
    for query in ({"file": "../manage.py"}, {"file": "means.svg", "metric": "speed"}):
        assert (
            researcher_client.get(get_study_url("download", closed_study), query).status_code == 404
        )


def test_results_are_kept_until_anything_changes(sealed_study):
    first, second, third, fourth = sealed_study.subjects.order_by("number")
    changes = [
        lambda: rate_pool(third, finish=False),
        lambda: answers.record_answer(third.token, 1, 0, 0),
        lambda: answers.record_replies(third, {sealed_study.questions.get(): "Later"}),
        lambda: answers.record_consent(fourth),
        lambda: fourth.judgments.update(relevance=0, novelty=0),
        lambda: withdrawal.set_exclusion(first, "Rushed", "researcher"),
        lambda: withdrawal.set_exclusion(first, "", "researcher"),
        lambda: withdrawal.withdraw_subject(second),
        lambda: sealed_study.log_event(Event.Kind.EARLY_LOOK, "researcher"),
        lambda: lifecycle.close_study(sealed_study, "researcher"),
    ]
    seen = [load_results(sealed_study)]
    for change in changes:
        assert load_results(sealed_study) is seen[-1]
        change()
        seen.append(load_results(sealed_study))
    assert len(set(map(id, seen))) == len(seen)
    assert [item.turnout["counted"] for item in seen] == [2, 3, 3, 3, 3, 4, 3, 4, 3, 3, 3]


def test_a_subjects_page_has_each_list_with_its_answers_and_neighbors(
    closed_study, researcher_client
):
    page = researcher_client.get(get_lists_url(closed_study))
    for arm, recommendations, neighbors, _ in page.context["lists"]:
        stored = Recommendation.objects.filter(arm=arm, judgment__subject__number=1)
        assert [item for item, _ in recommendations] == list(stored.order_by("rank"))
        assert neighbors == Neighborhood.objects.get(arm=arm, subject__number=1).neighbors
        assert f">{neighbors[0][0]}<" in page.text
    assert page.text.count('class="answer relevance-') == 40


def test_names_and_reasons_stay_text(closed_study, researcher_client, stub_figures):
    closed_study.check_report["methods"][0]["name"] = markup = "<script>alert(1)</script>"
    closed_study.save()
    Arm.objects.filter(name="CCF").update(name=markup, description=markup)
    withdrawal.set_exclusion(closed_study.subjects.get(number=2), markup, "researcher")
    closed_study.subjects.get(number=1).replies.create(
        question=closed_study.questions.get(), value=markup
    )
    report = get_study_url("download", closed_study) + "?file=report.html"
    for url_path in (get_study_url("results", closed_study), get_lists_url(closed_study), report):
        page = researcher_client.get(url_path).text
        assert escape(markup) in page
        assert markup not in page


def test_every_page_of_a_synthetic_study_says_so(researcher, researcher_client):
    study = make_study(corpus=make_corpus(synthetic=True), owner=researcher, sealed=False)
    for url_path in (
        get_study_url("results", study),
        get_study_url("planning", study),
        get_lists_url(study),
    ):
        assert SYNTHETIC_NOTICE in researcher_client.get(url_path).text


def test_the_page_reads_from_the_top(closed_study, researcher_client):
    page = researcher_client.get(get_study_url("results", closed_study)).text
    markers = ['class="verdict"', "file=differences.svg", "file=figure1.svg", "file=means.svg"]
    assert sorted(markers, key=page.index) == markers
    assert re.search(r"<details>\s*<summary>Every metric of every list", page)


def test_a_study_that_is_deleted_while_its_results_load_gives_no_error(
    closed_study, researcher_client, monkeypatch
):
    def delete_study(study):
        lifecycle.delete_study(study)
        return b""

    monkeypatch.setattr("survey.results.queries._compute_fingerprint", delete_study)
    page = researcher_client.get(get_study_url("results", closed_study), follow=True)
    assert page.status_code == 404
