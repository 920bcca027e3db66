import io
import re
import zipfile

import pytest
from django.core.management import CommandError
from pandas.testing import assert_frame_equal

from survey.analysis.public import build_public_analysis
from survey.analysis.readers import DesignOverrides
from survey.analysis.reporting import figures
from survey.analysis.reporting.verdict import format_verdict
from survey.models import Subject
from survey.results.replies import redact_text
from survey.results.results import StudyResults
from survey.subjects import withdrawal
from tests.factories import make_study, make_works, rate_pool
from tests.survey.analysis.factories import analyze_rows, make_list, make_random_rows, write_rows
from tests.survey.results.helpers import get_study_url, read_numbers, read_table, read_text

ESTIMATE_TABLES = ["means.csv", "comparisons.csv"]


def select_public(files):
    prefix = "public/"
    return {name.removeprefix(prefix): files[name] for name in files if name.startswith(prefix)}


def join_texts(files):
    texts = (data.decode() for name, data in files.items() if name[-3:] not in ("png", "pdf"))
    return re.sub(r"base64,[^\"]+", "", "".join(texts))


@pytest.fixture
def analyze(run_command, stub_figures, tmp_path):
    def analyze(rows, **constants):
        rows = [[*row, *constants.values()] for row in rows]
        return run_command("analyze", write_rows(tmp_path / "in.csv", rows, constants))

    return analyze


def test_the_public_part_holds_no_subject_article_seed_time_or_free_text(corpus, run_command):
    users = [f"u0{number}" for number in range(6)]
    study = make_study("with Zebedee", corpus, subjects=users, seed=918273645)
    first, *_, last = map(rate_pool, study.subjects.order_by("number"))
    first.replies.create(question=study.questions.get(), value="As the only Fijian here")
    withdrawal.set_exclusion(last, "My supervisor", "researcher")
    files = run_command("export_results")
    public = select_public(files)
    figure_names = ["differences", "means", "relevance_novelty"]
    assert {name for name in public if not name.startswith("latex/")} == {
        *("report.html", "study.json", "codebook.csv", *ESTIMATE_TABLES),
        *(f"{name}.{suffix}" for name in figure_names for suffix in ("svg", "png", "pdf")),
    }
    text = join_texts(public)
    secrets = ["918273645", '"seed"', "Zebedee", "Fijian", "supervisor", "user_", "subject_"]
    assert [secret for secret in [*secrets, "synthetic study"] if secret in text] == []
    assert not re.search(r"\ba\d{3}\b|T\d\d:\d\d", text)
    assert public["means.svg"] != files["means.svg"]
    assert "5 of 6 subjects (1 excluded)" in read_text(public)
    assert "Private" in read_text(files)
    assert "Private" not in read_text(public)
    assert "Publish only" in read_text(files, "PRIVATE.txt")
    assert "Publish only" in run_command.stderr


def test_the_public_figure_of_means_has_no_point_for_a_subject():
    analysis = analyze_rows(make_random_rows(0, 7))

    def count_longest_line(analysis):
        lines = figures.plot_means(analysis, "ndcg").axes[0].lines
        return max(len(line.get_xydata()) for line in lines)

    assert count_longest_line(analysis) == 7
    assert count_longest_line(build_public_analysis(analysis)) == 2


def test_public_means_and_tests_are_exactly_the_studys(analyze):
    files = analyze(make_random_rows(1, 20, min_length=5))
    public = select_public(files)
    shared = [name for name in public if name in ESTIMATE_TABLES or name.endswith(".tex")]
    assert len(shared) > 10
    assert [name for name in shared if public[name] != files[name]] == []


@pytest.mark.parametrize("subject_count", [1, 2, 4])
def test_nothing_is_estimated_in_public_over_fewer_than_five(analyze, subject_count):
    public = select_public(analyze(make_random_rows(1, subject_count)))
    for name in ESTIMATE_TABLES:
        numbers = (
            read_numbers(public, name).query("n > 0").select_dtypes("number").drop(columns="n")
        )
        assert numbers.isna().all(axis=None)
    assert "withheld: fewer than five subjects" in read_text(public)
    report = read_text(public).partition("<body>")[2]
    tables = "".join(read_text(public, name) for name in public if name.endswith(".tex"))
    text = re.sub(r'base64,[^"]+|smallest possible p is .*?so no', "", report + tables)
    assert re.findall(r"\d\.\d{3,}", text) == []


def make_rows_with_rare_values():
    """Of eight subjects, only two have a novelty for C, and a full list from it."""
    rows = make_random_rows(0, 8, "AB", min_length=10)
    for subject in ("user_1", "user_2"):
        rows += make_list("C", [2] * 10, subject, novelty=2)
    return rows


def test_one_estimate_over_too_few_is_withheld_among_others(analyze):
    public = select_public(analyze(make_rows_with_rare_values(), primary_metric="novelty"))
    means = read_numbers(public, "means.csv").set_index(["metric", "method"])["mean"]
    assert means["novelty"].isna().to_dict() == {"A": False, "B": False, "C": True}
    assert "This leaves out C, for which fewer than five subjects have a value" in read_text(public)
    assert "2.000" not in read_text(public)


@pytest.mark.parametrize("focal_method", ["", "B", "C"])
def test_the_comparison_of_full_lists_is_withheld_over_too_few(tmp_path, focal_method):
    path = write_rows(tmp_path / "in.csv", make_rows_with_rare_values())
    results = StudyResults.from_path(path, DesignOverrides(focal_method=focal_method))
    assert "the two subjects with both lists full" in format_verdict(
        results.analysis, "ndcg_pooled"
    )
    assert "too few subjects have both" in format_verdict(results.public.analysis, "ndcg_pooled")


def test_the_replies_of_fewer_than_five_are_not_counted_in_public(closed_study, export_results):
    question = closed_study.questions.create(text="Role?", kind="choice", options="Dean\nStudent")
    question.replies.create(subject=closed_study.subjects.get(number=1), value="Dean")
    files = export_results()
    assert "Dean" in read_text(files)
    assert "Dean" not in read_text(files, "public/report.html")


@pytest.mark.parametrize(
    ("constants", "source"),
    [({"library": "uploaded"}, "metrics.csv"), ({"open_data": "true"}, "judgments.csv")],
)
def test_analyze_repeats_every_test_from_public_values(analyze, run_command, constants, source):
    hypothesis = {"primary_metric": "ndcg", "focal_method": "B", "margin": 0.1, "list_length": 5}
    files = analyze(make_random_rows(1, 20, list_length=5), **constants, **hypothesis)
    headline = run_command.stderr.splitlines()[0]
    assert "public/figure1.svg" in files
    assert ("public/judgments.csv" in files) == (source == "judgments.csv")
    again = run_command("analyze", run_command.output_directory / "public")
    for name in ESTIMATE_TABLES:
        actual, expected = read_numbers(again, name), read_numbers(files, name)
        assert_frame_equal(actual, expected, check_dtype=False, rtol=0, atol=1e-8)
    assert run_command.stderr.splitlines()[0] == headline


@pytest.mark.parametrize("library", ["corpus", "author", "extended", ""])
def test_one_library_from_the_corpus_keeps_all_metrics_private(library):
    rows = [[*row, library if row[0] == "user_1" else "picked"] for row in make_random_rows(0, 6)]
    assert build_public_analysis(analyze_rows(rows, ["library"])).is_aggregate


def test_analyze_says_why_an_aggregate_public_part_has_nothing_to_analyze(analyze, run_command):
    analyze(make_random_rows(0, 6))
    with pytest.raises(CommandError, match="only if the study is open data"):
        run_command("analyze", run_command.output_directory / "public")


def test_open_data_has_the_counted_subjects_ratings_and_no_free_text(corpus, export_results):
    study = make_study(corpus=corpus, subjects=["u00", "u01", "u02", "u03"], open_data=True)
    excluded, counted, unfinished, _ = study.subjects.order_by("number")
    rate_pool(excluded)
    rate_pool(counted)
    rate_pool(unfinished, count=3)
    counted.replies.create(question=study.questions.get(), value="As the only Fijian here")
    withdrawal.set_exclusion(excluded, "My supervisor", "researcher")
    files = export_results()
    public = select_public(files)
    judgments, private = read_table(public, "judgments.csv"), read_table(files, "judgments.csv")
    columns = ["method", "rank", "article", "relevance", "novelty"]
    expected = private.query("subject == 'user_2'")[columns].astype(str)
    assert judgments[columns].astype(str).to_numpy().tolist() == expected.to_numpy().tolist()
    assert set(judgments["subject"]) == {"subject_1"}
    assert set(judgments) & {"flags", "seconds", "exclusion_reason", "status"} == set()
    assert public["trec/qrels.txt"] == files["trec/qrels.txt"].replace(b"user_2", b"subject_1")
    assert public["means.csv"] == files["means.csv"]
    assert [word for word in ("Fijian", "supervisor", "user_") if word in join_texts(public)] == []
    codebook = read_table(public, "codebook.csv").query("file == 'judgments.csv'")
    assert list(codebook["column"]) == list(judgments)


def test_a_rounded_file_of_an_earlier_release_is_analyzed_with_a_caveat(
    analyze, run_command, tmp_path
):
    files = analyze(make_random_rows(1, 6), library="uploaded")
    metrics = read_table(files, "public/metrics.csv").loc[:, :"not_in_file"]
    metrics.assign(rounded="ndcg;ndcg_pooled").to_csv(tmp_path / "old.csv", index=False)
    run_command("analyze", tmp_path / "old.csv")
    assert "only approximate" in run_command.stderr


@pytest.mark.parametrize("count", [9, 10])
def test_statistics_of_the_lists_of_a_few_stay_private(analyze, count):
    rows = make_random_rows(0, count, "A", min_length=1)
    files = analyze(rows + [[row[0], "B", *row[2:]] for row in rows], diversity=0.5)
    phrases = ["Overlap", "Distinct articles", "mean pool of", "nearly the same lists", "Diversity"]
    public_report = read_text(files, "public/report.html")
    assert all(phrase in read_text(files) for phrase in phrases)
    assert {phrase in public_report for phrase in phrases} == {count == 10}
    assert ("public/latex/overlap.tex" in files) == (count == 10)
    assert ("may be confounded" in public_report) == (count == 9)


def test_its_button_gives_it_alone(closed_study, export_results, researcher_client):
    page = researcher_client.get(get_study_url("results", closed_study)).text
    link = re.search(r'href="([^"]+)">Download the public part', page)[1]
    archive = zipfile.ZipFile(io.BytesIO(researcher_client.get(link).content))
    files = {name: archive.read(name) for name in archive.namelist()}
    assert files == select_public(export_results())


def test_an_author_whose_key_is_an_id_loses_their_name_in_replies(db, export_results):
    corpus = make_works()
    user = corpus.users.order_by("number").first()
    study = make_study(corpus=corpus, subjects=[user.key], methods=["Popular"])
    corpus.users.filter(pk=user.pk).update(name="Ann Testa 0001", other_names=["A. B. Testa"])
    subject, text = rate_pool(study.subjects.get()), "I am Ann Testa, or A. B. Testa"
    subject.replies.create(question=study.questions.get(), value=text)
    withdrawal.set_exclusion(subject, text, "researcher")
    everything = join_texts(export_results())
    assert "I am [removed], or [removed]" in everything
    assert "Testa" not in everything


@pytest.mark.parametrize(
    ("user", "text", "expected"),
    [
        ("will", "I will read these. Will you?", None),
        ("7", "7 were new", None),
        ("Will Read", "I will read them. Will Read", "I will read them. [removed]"),
        ("u02", "I am U02, not u021", "I am [removed], not u021"),
        ("", "See https://example.org/~me, or a@example.org.", "See [removed], or [removed]."),
        ("", "At orcid.org/0000-0002, or 'o'b@example.org'", "At [removed], or '[removed]'"),
        ("", "Node.js/React and/or both", None),
        ("", "My id is 5f0a1b2c3d4e5f6a7b8c9d0e", "My id is [removed]"),
    ],
)
def test_redaction_removes_identifiers_and_leaves_ordinary_words(user, text, expected):
    assert redact_text(text, Subject(user=user)) == (expected or text)
