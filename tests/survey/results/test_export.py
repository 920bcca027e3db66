import io
import json
import zipfile
from statistics import median_low

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.urls import reverse

from recommender.corpora.loading import load_posts
from recommender.models import Article, AuthorEmail
from survey.analysis.definitions import SYNTHETIC_NOTICE
from survey.analysis.reporting.trec import SYNTHETIC_FIELD
from survey.models import Event, Judgment, ListProperties, Recommendation, Subject
from survey.results.queries import _load_cached_results
from survey.studies import lifecycle
from survey.subjects import answers, withdrawal
from survey.subjects.newcomers.steps import screen_out_subject
from tests.factories import make_corpus, make_draft, make_study, make_works, rate_pool
from tests.pages import give_consent
from tests.survey.analysis.factories import PAPER_DIRECTORY
from tests.survey.analysis.reporting.test_trec import list_trec_measures, run_trec_eval
from tests.survey.results.helpers import read_numbers, read_table, read_text


def test_the_papers_seven_subjects_cannot_show_significance(run_command, stub_figures):
    files = run_command("analyze", PAPER_DIRECTORY / "figure1-judgments.csv")
    pairs = read_table(files, "comparisons.csv").set_index(["metric", "method_a", "method_b"])
    assert pairs.loc[("ndcg", "CCF", "NwCF"), ["p", "p_holm"]].tolist() == [0.015625, 0.09375]
    assert "seven subjects cannot show significance" in files["report.html"].decode()


def test_judgments_hold_every_stored_list_with_its_answers(sealed_study, export_results):
    rows = read_table(export_results(), "judgments.csv").astype(str)
    stored = Recommendation.objects.order_by("judgment__subject__number", "arm", "rank")
    assert rows.iloc[:, :8].to_numpy().tolist() == [
        ["" if cell is None else str(cell) for cell in row]
        for entry in stored
        for j in [entry.judgment]
        for answer in [[j.relevance, j.novelty, j.article.title, j.article.citeulike_url]]
        for row in [[j.subject, entry.arm, entry.rank, j.article.key, *answer]]
    ]


def test_subjects_count_without_finish_and_previews_never_do(sealed_study, export_results):
    rate_pool(sealed_study.subjects.get(number=3), finish=False)
    rate_pool(lifecycle.create_preview(sealed_study))
    files = export_results()
    assert read_table(files, "subjects.csv").iloc[:, :3].to_numpy().tolist() == [
        ["user_1", "finished", 1],
        ["user_2", "finished", 1],
        ["user_3", "rated", 1],
        ["user_4", "invited", 0],
    ]
    assert json.loads(files["study.json"])["subjects"]["invited"] == 4


def test_an_empty_list_is_one_row_with_a_blank_rank(closed_study, export_results):
    Recommendation.objects.filter(arm__name="CCF", judgment__subject__number=1).delete()
    rows = read_table(export_results(), "judgments.csv").query(
        "subject == 'user_1' and method == 'CCF'"
    )
    assert rows.iloc[:, 2:6].to_numpy().tolist() == [["", "", "", ""]]


@pytest.mark.any_database
def test_analyze_gives_the_same_bytes_from_judgments_alone(corpus, run_command):
    study = make_study(corpus=corpus, random_subjects=2, primary_metric="novelty")
    *_, last = map(rate_pool, study.subjects.all()[:3])
    withdrawal.set_exclusion(last, "=rushed, twice", "researcher")
    Article.objects.update(title="=1+1 by Müller")
    exported = run_command("export_results")
    analyzed = run_command("analyze", run_command.output_directory / "judgments.csv")
    assert exported.keys() - analyzed.keys() == {
        "study.json",
        "public/study.json",
        "questionnaire.csv",
    }
    different = {name for name in analyzed if analyzed[name] != exported[name]}
    assert different == {"report.html", "public/report.html", "manifest.json", "latex/coverage.tex"}
    assert set(read_table(analyzed, "metrics.csv")["subject"]) == {"user_1", "user_2"}
    assert "=rushed, twice" in analyzed["report.html"].decode()
    assert set(read_table(exported, "judgments.csv")["title"]) == {"'=1+1 by Müller"}


def test_the_zip_and_the_directory_hold_the_same_bytes(
    closed_study, export_results, researcher_client
):
    files = export_results()
    _load_cached_results.cache_clear()
    response = researcher_client.get(reverse("admin:survey_study_download", args=[closed_study.pk]))
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    assert {name: archive.read(name) for name in archive.namelist()} == files


def test_trec_eval_on_the_exported_files_equals_metrics_csv(closed_study, export_results):
    files = export_results()
    metrics = read_table(files, "metrics.csv").set_index(["method", "subject"])
    for method in json.loads(files["study.json"])["methods"]:
        qrels, lists = files["trec/qrels.txt"].decode(), files[method["run"]].decode()
        for metric in list_trec_measures(10):
            actual = metrics.loc[method["name"], metric].to_dict()
            assert run_trec_eval(qrels, lists, *list_trec_measures(10)[metric]) == pytest.approx(
                actual, abs=1e-9
            )


def test_the_codebook_explains_every_column(closed_study, export_results):
    files = export_results()
    explained = {
        directory + name: list(rows["column"])
        for directory in ("", "public/")
        for name, rows in read_table(files, f"{directory}codebook.csv").groupby("file")
    }
    assert explained == {
        name: list(read_table(files, name)) for name in files if name.endswith(".csv")
    }


def test_the_report_tells_of_those_screened_out(corpus, export_results):
    study = make_study(corpus=corpus, subjects=["u00", "one@example.org", "two@example.org"])
    first, *others = study.subjects.order_by("number")
    rate_pool(first)
    for subject in others:
        screen_out_subject(subject)
    withdrawal.set_exclusion(others[0], "A duplicate", "researcher")
    assert (
        "1 of 3 subjects (1 screened out, 1 excluded)" in export_results()["report.html"].decode()
    )


def test_study_json_and_the_report_tell_how_the_study_was_run(closed_study, export_results):
    withdrawal.set_exclusion(closed_study.subjects.get(number=2), "Too quick", "researcher")
    withdrawal.withdraw_subject(closed_study.subjects.get(number=4))
    files = export_results()
    metadata, report = json.loads(files["study.json"]), files["report.html"].decode()
    assert metadata["seed"] == 1
    assert metadata["corpus"]["hash"] == closed_study.corpus.content_hash
    assert all(version[0].isdigit() for version in metadata["versions"].values())
    assert metadata["methods"][3]["parameters"]["k"] == 20
    assert metadata["exclusions"] == [{"subject": "user_2", "reason": "Too quick"}]
    assert list(metadata["subjects"].values()) == [4, 3, 0, 1, 1, 1, 1, 4, 0]
    assert "BM25_20 (b = 0.8, k = 20, k1 = 1.2, k3 = 1.2" in report
    assert "at least 10 posts and a full list from every method" in report
    assert "1 of 4 subjects (1 withdrew, 1 excluded, 1 did not rate every article)" in report
    assert "hidden from the researchers until the study closed" in report


def test_times_and_flags_are_reported(study, export_results):
    rate_pool(study.subjects.get(number=1), lambda judgment: (2, 2))
    rate_pool(study.subjects.get(number=2))
    Judgment.objects.filter(subject__number=2).update(seconds=12.5)
    first, second = read_table(export_results(), "subjects.csv").to_dict("records")
    assert first["flags"] == "rushed;straight_lined"
    assert second["flags"] == ""
    assert second["median_seconds"] == 12.5


def test_replies_are_exported_with_their_labels(study, subject, export_results):
    scale = study.questions.create(text="Tired?", kind="scale", options="No\nYes", stage="before")
    answers.record_replies(subject, {study.questions.first(): "Nice,\nthanks", scale: "2"})
    replies = read_table(export_results(), "questionnaire.csv").drop(columns="question").iloc[:, :7]
    assert replies.to_numpy().tolist() == [
        ["user_1", "after", "text", "Nice,\nthanks", "", "started", 0],
        ["user_1", "before", "scale", "2", "Yes", "started", 0],
    ]


def test_no_file_names_a_person(sealed_study, export_results):
    Subject.objects.filter(number=3).update(
        email="someone@example.org", enrollment_key="5f0prolific", prolific_session="5f0session"
    )
    subject = sealed_study.subjects.get(number=3)
    identifying_text = f"I am U02, someone@example.org, 5f0prolific at {subject.link}"
    answers.record_replies(subject, {sealed_study.questions.get(): identifying_text})
    withdrawal.set_exclusion(subject, identifying_text, "the_researcher")
    sealed_study.log_event(Event.Kind.EARLY_LOOK, "the_researcher")
    secrets = ["someone@", "5f0prolific", "5f0session", "the_researcher", sealed_study.join_token]
    secrets += [
        *load_posts(sealed_study.corpus).users,
        *sealed_study.subjects.values_list("token", flat=True),
    ]
    text = b"".join(export_results().values()).decode().lower()
    assert "i am [removed], [removed], [removed] at" in text
    assert [secret for secret in secrets if secret in text] == []


@pytest.mark.any_database
def test_every_file_of_a_synthetic_study_says_so_also_after_analyze(db, run_command):
    study = make_study(corpus=make_corpus(synthetic=True))
    answers.record_consent(first := study.subjects.get(number=1))
    answers.record_replies(first, {study.questions.get(): "Simulated"})
    rate_pool(first)
    marks = [SYNTHETIC_NOTICE.encode(), SYNTHETIC_FIELD.encode()]
    for files in (
        run_command("export_results"),
        run_command("analyze", run_command.output_directory / "judgments.csv"),
    ):
        assert [name for name in files if not any(mark in files[name] for mark in marks)] == []
        assert f">{SYNTHETIC_NOTICE}</text>" in files["figure1.svg"].decode()


@pytest.mark.any_database
def test_a_study_with_no_answers_exports_and_analyzes(study, run_command):
    files = run_command("export_results")
    assert read_table(files, "metrics.csv").empty
    assert "No results yet" in files["figure1.svg"].decode()
    assert (
        run_command("analyze", run_command.output_directory / "judgments.csv")["means.csv"]
        == files["means.csv"]
    )


def test_a_study_that_nobody_has_joined_exports_but_has_nothing_to_analyze(
    corpus, export_results, run_command
):
    make_study(corpus=corpus, subjects=(), enrollment="public")
    assert read_table(export_results(), "judgments.csv").empty
    with pytest.raises(CommandError, match="there are no judgments below the header"):
        run_command("analyze", run_command.output_directory / "judgments.csv")


def test_exporting_a_sealed_study_gives_a_notice_and_is_on_the_record(
    sealed_study, export_results, run_command
):
    [look] = json.loads(export_results()["study.json"])["early_looks"]
    assert "This early look is recorded" in run_command.stderr
    assert look["from"] == "command line"
    assert look["detail"] == "2 of 4 subjects had finished."
    lifecycle.close_study(sealed_study, "researcher")
    assert "with one early look recorded" in export_results()["report.html"].decode()


def test_the_study_may_be_left_out_only_when_there_is_one(corpus, export_results):
    with pytest.raises(CommandError, match="There is no study yet"):
        export_results()
    make_draft("a", corpus), make_draft("b", corpus)
    with pytest.raises(CommandError, match="Name the study: a, b"):
        export_results()
    with pytest.raises(CommandError, match="is a draft"):
        export_results("a")


@pytest.mark.parametrize("list_length", [3, 20])
def test_another_list_length_reaches_every_file(corpus, export_results, run_command, list_length):
    options = {"methods": ["Popular", "Random"], "list_length": list_length}
    study = make_study(corpus=corpus, focal_method="Random", margin=0.1, **options)
    for subject in study.subjects.all():
        rate_pool(subject)
    files, directory = export_results(), run_command.output_directory
    assert f"precision_2_at_{list_length}" in read_table(files, "metrics.csv")
    assert f"up to {list_length} articles" in read_text(files)
    assert "the verdict for Random is" in run_command.stderr
    assert run_command("analyze", directory)["comparisons.csv"] == files["comparisons.csv"]
    means = read_numbers(run_command("analyze", directory / "metrics.csv"), "means.csv")["mean"]
    assert means.tolist() == pytest.approx(read_numbers(files, "means.csv")["mean"].tolist())


def test_list_properties_stand_beside_the_metrics(closed_study, export_results):
    files = export_results()
    row = read_numbers(files, "metrics.csv").set_index(["subject", "method"]).loc["user_1", "CCF"]
    stored = ListProperties.objects.get(subject__number=1, arm__name="CCF")
    assert row["popularity"] == pytest.approx(stored.popularity)
    assert row["diversity"] == pytest.approx(stored.diversity)
    assert "Popularity" in read_text(files, "latex/list_properties.tex")


def test_pools_of_an_earlier_release_have_no_properties(closed_study, export_results):
    ListProperties.objects.all().delete()
    files = export_results()
    assert read_numbers(files, "metrics.csv")["popularity"].isna().all()
    assert "latex/list_properties.tex" not in files


def test_the_report_gives_the_funnel_and_compares_finishers_with_the_invited(
    researcher, run_command, smtp, run_jobs
):
    corpus = make_works(owner=researcher)
    AuthorEmail.objects.bulk_create(
        AuthorEmail(corpus=corpus, user=user, address=f"a{user.number}@example.org")
        for user in corpus.users.all()[:20]
    )
    identity = dict.fromkeys(["researcher_name", "institution", "purpose"], "A test")
    study = make_study(
        corpus=corpus, subjects=[], methods=["Popular"], contact="a@example.org", **identity
    )
    call_command("invite_authors", study.name, count=9, stderr=io.StringIO())
    run_jobs()
    for invitation in study.invitations.all()[:6]:
        give_consent(Client(), f"/s/{invitation.token}/")
    run_jobs()
    finishers = [rate_pool(subject).user for subject in study.subjects.all()[:5]]
    lifecycle.close_study(study, "researcher")
    files = run_command("export_results")
    report = read_text(files, "public/report.html")
    assert (
        "We invited 9 of them, drawn at random; 6 consented, 6 got a pool and 5 finished" in report
    )
    posts = median_low(corpus.users.filter(key__in=finishers).values_list("post_count", flat=True))
    assert f"number of posts was {posts} (all invited: " in report
    assert "5 of 6 subjects" in report
    assert ">With an address<" in read_text(files, "public/funnel.svg")
