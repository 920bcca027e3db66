import json
from statistics import fmean

import pytest
from django.urls import reverse
from pandas.testing import assert_frame_equal

from survey.models import Event, Judgment, ListLabelAssignment, Recommendation, Study
from survey.studies import lifecycle
from survey.subjects import withdrawal
from tests.factories import make_study
from tests.survey.results.helpers import (
    get_study_url,
    read_numbers,
    read_table,
    read_text,
)
from tests.survey.subjects.simulate import simulate_participant

PHONE = "phone 555-0100"


def make_reply(question, about):
    if question.stage == "article":
        return 1 + about.article.number % 7
    if question.stage == "list":
        return 1 + sum(about.positions) % 5 if question.is_metric else "An odd list"
    return PHONE if question.contact else "3" if question.kind == "scale" else "The page froze"


@pytest.fixture
def question_study(corpus):
    """Open and sealed. Of four subjects, the third stopped after one list, the last is excluded."""
    users = ["u00", "u01", "u02", "u03"]
    study = make_study(corpus=corpus, owner=corpus.owner, subjects=users, attention_checks=1)
    ask = study.questions.create
    points = "\n".join("1234567")
    ask(text="A surprise?", stage="article", kind="scale", name="surprise", options=points)
    ask(text="Varied?", stage="list", kind="scale", name="variety")
    ask(text="Why?", stage="list")
    ask(text="Content?", kind="scale", options="Very\nHardly\nVery dissatisfied")
    ask(text="Your number?", contact=True)
    Study.objects.update(primary_metric="scale_variety", open_data=True)
    study.refresh_from_db()
    for subject in study.subjects.all():
        lists = 1 if subject.number == 3 else None
        simulate_participant(
            subject, reply=make_reply, list_count=lists, failed_check_count=subject.number == 2
        )
    withdrawal.set_exclusion(study.subjects.get(number=4), "A colleague", "researcher")
    return study


def test_scales_become_metrics_that_analyze_gives_again(
    question_study, export_results, run_command
):
    files, exported = export_results(), run_command.output_directory
    metrics = read_numbers(files, "metrics.csv").set_index(["subject", "method"])
    for subject in question_study.subjects.exclude(number=4):
        for arm in question_study.arms.all():
            row = metrics.loc[subject.pseudonym, arm.name]
            listed = Recommendation.objects.filter(arm=arm, judgment__subject=subject)
            surprise = fmean(1 + item.judgment.article.number % 7 for item in listed)
            assert row["scale_surprise"] == pytest.approx(surprise)
            shown = ListLabelAssignment.objects.get(
                arm=arm, lettered_list__subject=subject
            ).lettered_list
            answered = subject.number < 3 or shown.place == 1
            variety = 1 + sum(shown.positions) % 5 if answered else float("nan")
            assert row["scale_variety"] == pytest.approx(variety, nan_ok=True)
    assert "On Variety," in run_command.stderr
    assert "(n = 2)" in read_text(files, "latex/means.tex")
    assert "Paired comparisons on Surprise" in read_text(
        files, "latex/comparisons_scale_surprise.tex"
    )
    assert "from 1 to 7, to the question “A surprise?”" in read_text(files, "public/codebook.csv")
    assert "one further question on each article" in read_text(files)
    assert read_table(files, "subjects.csv")["flags"].str.contains("failed_check").tolist() == [
        0,
        1,
        0,
        0,
    ]

    tests = read_numbers(files, "comparisons.csv").query("metric.str.startswith('scale')")
    for source in ("judgments.csv", "public/metrics.csv"):
        again = read_numbers(run_command("analyze", exported / source), "comparisons.csv")
        assert_frame_equal(again.loc[tests.index], tests, check_dtype=False, rtol=0, atol=1e-8)
        assert "On Variety," in run_command.stderr


def test_replies_are_counted_and_comments_stay_private(
    question_study, export_results, researcher_client
):
    lifecycle.close_study(question_study, "researcher")
    files, page = export_results(), researcher_client.get(get_study_url("results", question_study))
    counts = {item.header[0]: item.rows for item in page.context["reply_counts"]}
    assert counts["Content?"] == [
        ["Very (1)", "0", "0%"],
        ["Hardly (2)", "0", "0%"],
        ["Very dissatisfied (3)", "2", "100%"],
    ]
    rated = Judgment.objects.exclude(subject__number=4).count()
    assert sum(int(row[1]) for row in counts["A surprise?"]) == rated
    for shown in (page.text, read_text(files)):
        assert "Very dissatisfied" in shown
    assert "The page froze" in page.text
    assert "The page froze" in read_text(files)
    assert "The page froze" not in read_text(files, "public/report.html")
    replies = read_table(files, "questionnaire.csv")
    assert replies.groupby("subject")["counted"].max().tolist() == [1, 1, 1, 0]
    why = replies.query("subject == 'user_1' and question == 'Why?'")
    assert sorted(";".join(why["methods"]).split(";")) == sorted(
        arm.name for arm in question_study.arms.all()
    )
    assert why["list"].tolist() == list("ABCD")[: len(why)]

    first = question_study.subjects.get(number=1)
    lists = researcher_client.get(reverse("admin:survey_subject_lists", args=[first.pk])).text
    assert "<b>Content?</b> Very dissatisfied" in lists
    assert lists.count("<b>A surprise?</b>") == 40
    figure = researcher_client.get(
        get_study_url("results", question_study), {"metric": "scale_surprise"}
    ).text
    assert "Paired comparisons on Surprise" in figure

    comments = researcher_client.get(get_study_url("comments", question_study)).text
    everything = [page.text, lists, comments, b"".join(files.values()).decode()]
    assert [PHONE in item for item in everything] == [False] * 4


def test_comments_are_read_under_the_seal_without_breaking_it(
    question_study, researcher_client, export_results
):
    assert (
        get_study_url("comments", question_study)
        in researcher_client.get(get_study_url("results", question_study)).text
    )
    page = researcher_client.get(get_study_url("comments", question_study)).text
    assert page.count("The page froze") == 3
    assert "An odd list" in page
    assert [word for word in ("CCF", "BM25", "List A", "dissatisfied") if word in page] == []
    assert not question_study.events.filter(kind__in=[Event.Kind.EARLY_LOOK, Event.Kind.LOOK])
    lifecycle.close_study(question_study, "researcher")
    assert json.loads(export_results()["study.json"])["early_looks"] == []


@pytest.mark.parametrize("users", [(), ("u00", "u01")])
def test_a_primary_question_that_nobody_has_answered_is_undefined(corpus, export_results, users):
    study = make_study(corpus=corpus, subjects=users, enrollment="public")
    study.questions.create(text="A surprise?", stage="article", kind="scale", name="surprise")
    study.questions.create(text="Varied?", stage="list", kind="scale", name="variety")
    Study.objects.update(primary_metric="scale_variety")
    for subject in study.subjects.all():
        simulate_participant(subject, list_count=0)
    files = export_results()
    assert ("Variety is undefined" if users else "no results yet") in read_text(files)
    assert read_numbers(files, "metrics.csv")["scale_variety"].count() == 0


def test_a_subject_who_stopped_at_the_lists_is_still_answering(question_study, export_results):
    report = read_text(export_results())
    assert "Still answering: one subject" in report
    assert "values of the primary metric are missing: its analysis covers two subjects" in report
    assert "The analysis covers 3 of" not in report
