"""The report discloses looks, exclusions and attrition, and an export overwrites no other."""

import hashlib
import io
import json
import re
import shutil
import zipfile
from contextlib import nullcontext

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from recommender.corpora.loading import load_posts
from recommender.engine.algorithms.hybrid import Hybrid
from recommender.models import Article, Corpus
from survey.models import Arm, Study, Subject
from survey.results.looks import LOOK_KINDS
from survey.studies import lifecycle
from survey.studies.invitees import add_subjects
from survey.subjects import withdrawal
from tests.factories import get_author_name, make_study, make_works, rate_pool
from tests.survey.analysis.factories import make_random_rows, write_rows
from tests.survey.results.helpers import (
    read_table,
    read_text,
)

pytestmark = pytest.mark.usefixtures("stub_figures")


def exclude_subject(study, number, reason="Too quick"):
    withdrawal.set_exclusion(study.subjects.get(number=number), reason, "researcher")


class TestExclusions:
    @pytest.mark.parametrize("page", ["study_results", "study_download", "subject_lists"])
    def test_one_after_a_look_at_a_closed_study_is_disclosed(
        self, closed_study, researcher_client, export_results, page
    ):
        obj = closed_study.subjects.get(number=1) if page == "subject_lists" else closed_study
        researcher_client.get(reverse(f"admin:survey_{page}", args=[obj.pk]))
        exclude_subject(closed_study, 2)
        files = export_results()
        for report in (read_text(files), read_text(files, "public/report.html")):
            assert "After a look at the results, the researchers excluded one subject." in report
            assert "hidden from the researchers" not in report
        assert "Too quick (after a look at the results)" in read_text(files)

    def test_what_the_researchers_did_stays_disclosed_when_the_subject_withdraws(
        self, sealed_study, export_results
    ):
        add_subjects(sealed_study, "u09", "researcher")
        exclude_subject(sealed_study, 1)
        export_results()
        exclude_subject(sealed_study, 1, "Reworded")
        exclude_subject(sealed_study, 2)
        rate_pool(sealed_study.subjects.get(number=3))
        for number in [1, 2, 5]:
            withdrawal.withdraw_subject(sealed_study.subjects.get(number=number))
        report = read_text(export_results())
        assert "We chose four subjects by name. We added one named subject after" in report
        assert "After a look at the results, the researchers excluded one subject." in report
        assert "quick" not in str(sealed_study.events.values())

    def test_a_blind_one_stays_blind_if_reworded_and_taking_it_back_is_told(
        self, closed_study, export_results
    ):
        exclude_subject(closed_study, 2)
        assert "hidden from the researchers until" in read_text(export_results())
        exclude_subject(closed_study, 2, "Far too quick")
        assert "fter a look" not in read_text(export_results())
        exclude_subject(closed_study, 2, "")
        assert "the researchers took back one exclusion." in read_text(export_results())


def test_every_file_and_analyze_agree_on_who_counts(corpus, export_results, run_command):
    newcomers = [f"{name}@example.org" for name in "abc"]
    study = make_study(corpus=corpus, subjects=["u00", "u01", "u02", "u03", *newcomers])
    finished, unpressed, halfway, leaving, screened, _, _ = study.subjects.order_by("number")
    rate_pool(finished), rate_pool(unpressed, finish=False), rate_pool(halfway, count=2)
    withdrawal.withdraw_subject(leaving)
    Subject.objects.filter(pk=screened.pk).update(screened_out_at=timezone.now())
    exclude_subject(study, 6)
    for subject in (unpressed, screened):
        subject.replies.create(question=study.questions.get(), value="Hello")
    files, exported = export_results(), run_command.output_directory
    statuses = read_table(files, "subjects.csv").set_index("subject")[["status", "counted"]]
    assert statuses.to_numpy().tolist() == [
        ["finished", 1],
        ["rated", 1],
        ["started", 0],
        ["screened_out", 0],
        ["excluded", 0],
        ["invited", 0],
    ]
    replies = read_table(files, "questionnaire.csv").set_index("subject")[["status", "counted"]]
    assert replies.equals(statuses.loc[["user_2", "user_5"]])
    metadata = json.loads(files["study.json"])
    assert metadata["subjects"]["finished"] == 2
    assert metadata["early_looks"][0]["detail"] == "2 of 6 subjects had finished."
    sample = (
        "2 of 7 subjects (1 withdrew, 1 screened out, 1 excluded, 2 did not rate every article)"
    )
    assert sample in read_text(files)
    for source in ("judgments.csv", ""):
        assert sample in read_text(run_command("analyze", exported / source))


def test_an_export_without_the_newer_columns_is_analyzed_and_claims_no_more(
    closed_study, export_results, run_command, tmp_path
):
    files = export_results()
    read_table(files, "judgments.csv").loc[:, :"primary_metric"].to_csv(
        tmp_path / "old.csv", index=False
    )
    again = run_command("analyze", tmp_path / "old.csv")
    assert again["comparisons.csv"] == files["comparisons.csv"]
    assert "2 of the 4 subjects in the file" in read_text(again)


def test_years_and_dois_are_exported_and_the_real_lists_are_checked_for_confounds(
    closed_study, export_results
):
    Article.objects.update(year="2001", doi="10.1000/old")
    ccf_articles = Arm.objects.get(name="CCF").recommendations.values("judgment__article")
    Article.objects.filter(pk__in=ccf_articles).update(year="2020", doi="10.1000/new")
    files = export_results()
    rows = read_table(files, "judgments.csv").query("method == 'CCF'")
    assert rows[["year", "doi"]].drop_duplicates().to_numpy().tolist() == [[2020, "10.1000/new"]]
    assert "2020 for CCF" in read_text(files)


def test_the_report_reads_a_year_in_a_date_as_the_check_does(closed_study, export_results):
    Article.objects.update(year="May 2001")
    ccf_articles = Arm.objects.get(name="CCF").recommendations.values("judgment__article")
    Article.objects.filter(pk__in=ccf_articles).update(year="15/03/2020")
    assert "2020 for CCF" in read_text(export_results())


def test_the_paragraph_tells_of_works_authors_years_revisions_and_late_lists(
    closed_study, export_results
):
    origin = {"service": "OpenAlex", "filter": "topics.id:T1", "date": "2026-01-02"}
    Corpus.objects.update(of_works=True, origin=origin)
    Study.objects.update(since=2019)
    Subject.objects.filter(number=1).update(library="author")
    Arm.objects.filter(name="CCF").update(parameters={"model": "a/b", "revision": "0a1b2c"})
    closed_study.runs.create(name="NwCF", to_come=True)
    files = export_results()
    expected = [
        "fetched from OpenAlex on 2026-01-02 with the filter topics.id:T1",
        "Ratings and tags were inferred from citations",
        "found themselves among the corpus’s users",
        "among those published in 2019 or later",
        "CCF (revision = 0a1b2c)",
        "The researchers made its lists outside the study’s software while",
    ]
    assert [
        words for words in expected if words not in read_text(files, "public/report.html")
    ] == []
    metadata = json.loads(files["public/study.json"])
    assert metadata["settings"]["since"] == 2019
    assert metadata["corpus"]["origin"] == origin
    assert metadata["methods"][0]["parameters"]["revision"] == "0a1b2c"
    [coverage] = [
        row for row in read_text(files, "latex/coverage.tex").splitlines() if "NwCF" in row
    ]
    assert coverage.endswith(r"& -- & -- \\")


class TestAnalyzingAnArchive:
    @pytest.mark.parametrize("name", ["results.zip", "public.zip"])
    def test_either_zip_of_open_data_gives_the_same_tests(
        self, closed_study, researcher_client, run_command, tmp_path, name
    ):
        Study.objects.update(open_data=True)
        url_path = reverse("admin:survey_study_download", args=[closed_study.pk])
        (tmp_path / name).write_bytes(researcher_client.get(url_path, {"file": name}).content)
        files = {"comparisons.csv": zipfile.ZipFile(tmp_path / name).read("comparisons.csv")}
        actual, expected = (
            read_table(export, "comparisons.csv")
            for export in (run_command("analyze", tmp_path / name), files)
        )
        assert actual.equals(expected)

    def test_another_zip_is_refused_for_what_it_lacks(self, run_command, tmp_path):
        with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
            archive.writestr("a.txt", "a"), archive.writestr("b.txt", "b")
        with pytest.raises(CommandError, match=r"neither judgments\.csv nor metrics\.csv"):
            run_command("analyze", tmp_path / "photos.zip")


class TestOverwriting:
    @pytest.fixture
    def run_in_one_directory(self, tmp_path):
        def run_in_one_directory(*arguments):
            call_command(*map(str, arguments), out=tmp_path / "out", stderr=io.StringIO())

        return run_in_one_directory

    def test_a_new_study_of_the_same_name_and_seed_leaves_the_export(
        self, closed_study, run_in_one_directory
    ):
        run_in_one_directory("export_results")
        exclude_subject(closed_study, 1)
        run_in_one_directory("export_results")
        lifecycle.delete_study(closed_study)
        make_study(corpus=closed_study.corpus)
        with pytest.raises(CommandError, match="would be overwritten"):
            run_in_one_directory("export_results")

    @pytest.mark.parametrize("opened_at", [None, "2020-01-01T00:00:00+00:00"])
    def test_an_export_without_an_id_is_known_by_its_opening(
        self, closed_study, run_in_one_directory, tmp_path, opened_at
    ):
        run_in_one_directory("export_results")
        paths = [tmp_path / "out" / name for name in ("study.json", "manifest.json")]
        metadata, manifest = (json.loads(path.read_bytes()) for path in paths)
        del metadata["id"]
        paths[0].write_text(json.dumps(metadata | ({"opened_at": opened_at} if opened_at else {})))
        manifest["sha256"]["study.json"] = hashlib.sha256(paths[0].read_bytes()).hexdigest()
        paths[1].write_text(json.dumps(manifest))
        with pytest.raises(CommandError, match="another study") if opened_at else nullcontext():
            run_in_one_directory("export_results")
        assert ("id" in json.loads(paths[0].read_bytes())) == (not opened_at)

    def test_analyze_refreshes_a_file_that_has_grown_and_leaves_an_unrelated_one(
        self, run_in_one_directory, tmp_path
    ):
        for count in (4, 6):
            run_in_one_directory(
                "analyze", write_rows(tmp_path / "in.csv", make_random_rows(0, count))
            )
        assert b"user_6" in (before := (tmp_path / "out/metrics.csv").read_bytes())
        with pytest.raises(CommandError, match="would be overwritten"):
            run_in_one_directory("analyze", write_rows(tmp_path / "in.csv", make_random_rows(1, 6)))
        assert (tmp_path / "out/metrics.csv").read_bytes() == before

    def test_an_analyze_rows_metrics_does_not_replace_one_with_the_answers(
        self, run_in_one_directory, tmp_path
    ):
        run_in_one_directory("analyze", write_rows(tmp_path / "in.csv", make_random_rows(0, 3)))
        with pytest.raises(CommandError, match="would be overwritten"):
            run_in_one_directory("analyze", tmp_path / "out/metrics.csv")
        assert (tmp_path / "out/judgments.csv").exists()


def test_a_refused_export_is_no_look(sealed_study, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(CommandError, match="no intact earlier export"):
        call_command("export_results", out=tmp_path, stderr=io.StringIO())
    assert not sealed_study.events.filter(kind__in=LOOK_KINDS).exists()


def test_taking_back_an_unfinished_subjects_exclusion_keeps_the_directory(closed_study, tmp_path):
    for reason in ("Stopped early", ""):
        exclude_subject(closed_study, 3, reason)
        call_command("export_results", out=tmp_path, stderr=io.StringIO())
    assert json.loads((tmp_path / "study.json").read_bytes())["exclusions"] == []


def test_analyze_on_a_zip_carries_over_looks_and_exclusions(
    sealed_study, export_results, run_command, tmp_path
):
    export_results()
    exclude_subject(sealed_study, 2)
    export_results()
    archive = shutil.make_archive(tmp_path / "results", "zip", run_command.output_directory)
    files = run_command("analyze", archive)
    for report in (read_text(files), read_text(files, "public/report.html")):
        assert "with two early looks recorded" in report
        assert "After a look at the results, the researchers excluded one subject." in report
    assert "Too quick (after a look at the results)" in read_text(files)
    assert re.search(r"T\d\d:\d\d", read_text(files).rpartition("<section>")[2])
    assert not re.search(r"T\d\d:\d\d", read_text(files, "public/report.html"))


@pytest.mark.parametrize("content", ["{", "[]", '{"state": "open"}'])
def test_a_damaged_study_json_is_named(run_command, tmp_path, content):
    (tmp_path / "in").mkdir()
    write_rows(tmp_path / "in/judgments.csv", make_random_rows(0, 2))
    (tmp_path / "in/study.json").write_text(content)
    with pytest.raises(CommandError, match=r"study\.json is damaged"):
        run_command("analyze", tmp_path / "in")


def test_the_paragraph_names_the_paper_hybrids_weights_and_a_run_files_description(
    db, export_results, tmp_path
):
    corpus, author = make_works(), get_author_name(0)
    lines = ["user,article,rank", *(f"{author},w{n:03},{n - 199}" for n in range(200, 240))]
    (tmp_path / "Mine.csv").write_text("\n".join(lines))
    options = {"runs": [tmp_path / "Mine.csv"], "run_descriptions": ["Mine: Our new ranker"]}
    study = make_study(corpus=corpus, subjects=[author], methods=["Hybrid"], **options)
    rate_pool(study.subjects.get())
    report = read_text(export_results())
    assert "after Parra and Brusilovsky" in report
    assert "Mine: Our new ranker." in report
    assert "Hybrid (k = 100, power = 1.5):" in report
    weights = Hybrid().get_weights(load_posts(corpus))
    assert f"recent citations = {weights['recent_citations']}" in report
