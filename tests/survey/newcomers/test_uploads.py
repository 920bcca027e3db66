import gzip

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from recommender.jobs.models import Chunk, Job
from recommender.jobs.queue import fail_job
from survey.models import Recommendation, Subject, SubmittedLibrary
from survey.studies.arms import build_study_recommender
from survey.studies.lifecycle import close_study
from survey.subjects.answers import record_consent
from survey.subjects.mail import change_address
from survey.subjects.newcomers import pools
from survey.subjects.newcomers.steps import request_pool
from tests.factories import build_library_export, get_title, make_study
from tests.survey.newcomers.helpers import (
    Newcomer,
    build_unmatched_export,
    get_article_number,
    make_public_study,
    run_queued_jobs,
)

PRIVATE_ENTRY = b"""@article{p, title = {Outlying remarks}, abstract = {On graphs.},
    note = {hidden-note}, annote = {hidden-note}, file = {/home/hidden/a.pdf}, url = {https://hidden.test/a}}
"""


def dump_stored_rows():
    return repr([list(model.objects.values()) for model in (SubmittedLibrary, Job, Chunk)])


def test_an_export_gives_a_pool_without_its_own_articles(newcomer):
    assert "Article 1 of" in newcomer.upload_library(build_library_export(range(15)))
    assert newcomer.pool & set(map(get_title, range(15))) == set()
    assert newcomer.subject.library == "uploaded"
    assert Recommendation.objects.count() == 40


def test_a_request_reads_no_upload_and_the_waiting_page_refreshes(newcomer, no_polling):
    file = SimpleUploadedFile("hidden.bib", build_library_export(range(15)))
    newcomer.post_without_jobs("library/", library=file)
    assert "One moment" in newcomer.get()
    assert newcomer.page["Refresh"].startswith("1;")
    assert newcomer.subject.known_articles == []
    assert "hidden" not in dump_stored_rows()
    run_queued_jobs()
    assert "Article 1 of" in newcomer.get("waiting/")


def test_a_second_click_or_upload_leaves_the_first_to_make_the_pool(newcomer):
    for parts in [range(15), range(50, 65)]:
        newcomer.post_without_jobs(
            "library/", library=SimpleUploadedFile("a", build_library_export(parts))
        )
    assert Job.objects.count() == 1
    run_queued_jobs()
    before = newcomer.pool
    newcomer.upload_library(build_library_export(range(50, 65)))
    assert newcomer.pool == before
    assert newcomer.subject.known_articles == sorted(map(get_article_number, range(15)))


def test_an_upload_that_failed_unread_is_asked_for_again(newcomer):
    newcomer.post_without_jobs(
        "library/", library=SimpleUploadedFile("a", build_library_export(range(15)))
    )
    fail_job(Job.objects.get(), "It was stopped.")
    assert "Please upload it again" in newcomer.post("waiting/")


def test_a_new_link_in_mid_job_still_leads_to_the_pool(corpus, monkeypatch):
    subject = make_study(corpus=corpus, subjects=["wrong@example.org"]).subjects.get()
    record_consent(subject)
    request_pool(subject, upload=SimpleUploadedFile("a", build_library_export(range(15))))

    def change_address_and_build(study):
        change_address(subject, "right@example.org", "researcher")
        return build_study_recommender(study)

    monkeypatch.setattr(pools, "build_study_recommender", change_address_and_build)
    run_queued_jobs()
    assert Subject.objects.get().pool_size > 0


def test_with_too_few_matches_they_are_asked_to_pick_more(newcomer):
    page = newcomer.upload_library(build_library_export([1, 2, 3, *range(500, 520)]))
    assert "We have 3 of the 23 articles in your library" in page
    assert "3 picked, 10 needed" in page
    assert "jaccard" not in page
    assert newcomer.subject.pool_size == 0


def test_an_export_without_tags_takes_those_of_its_articles(newcomer):
    untagged = build_library_export(range(15)).replace(b"keywords", b"note")
    assert "Article 1 of" in newcomer.upload_library(gzip.compress(untagged))
    assert newcomer.subject.library == "picked"
    assert Recommendation.objects.count() == 40


@pytest.mark.parametrize("name", ["paper.pdf", "é" * 300 + ".bib", "a." + "b" * 300, "?", "..bib"])
def test_a_file_that_is_no_library_gets_a_message(newcomer, name):
    assert 'role="alert">Your file: ' in newcomer.upload_library(
        b"%PDF-1.7\n\x00\xff\xfe\x81", name
    )
    assert Chunk.objects.count() == 0


def test_too_large_a_library_is_refused_and_a_smaller_one_taken(newcomer, monkeypatch):
    monkeypatch.setattr(pools, "MAX_ENTRIES", 20)
    assert "at most 20 entries" in newcomer.upload_library(build_library_export(range(21)))
    assert "Article 1 of" in newcomer.upload_library(build_library_export(range(20)))


@pytest.mark.parametrize("source", ["picks", "an upload", "an upload whose matches were removed"])
def test_nobody_is_recommended_what_they_gave_earlier(corpus, source):
    study, later = make_public_study(corpus), build_library_export(range(15))
    (control := Newcomer(study)).upload_library(later)
    parts = [int(title[-3:]) for title in sorted(control.pool)[:6]]
    person = Newcomer(study)
    if source == "picks":
        person.pick_articles(*map(get_article_number, parts))
    else:
        person.upload_library(build_library_export(parts))
    if source.endswith("removed"):
        person.pick_articles(*map(get_article_number, parts), remove=1)
    assert "Article 1 of" in person.upload_library(later)
    assert person.pool & set(map(get_title, parts)) == set()


def test_near_duplicates_of_an_earlier_upload_are_not_recommended(corpus):
    study = make_public_study(corpus, ["Popular"], min_picks=2)
    (control := Newcomer(study)).upload_library(build_library_export([0, 1]))
    title = min(control.pool)
    person = Newcomer(study)
    assert "too little" in person.upload_library(
        f"@book{{b, title = {{{title} (2nd ed.)}}}}".encode()
    )
    person.pick_articles(get_article_number(0), get_article_number(1))
    assert "Article 1 of" in person.submit_picks()
    assert title not in person.pool


def test_text_arms_take_any_ten_entries_from_one_upload_or_two(corpus):
    person = Newcomer(make_public_study(corpus, ["Text", "Popular"]))
    for _ in range(2):  # The same entries count once.
        assert "Your library has 6 articles" in person.upload_library(build_unmatched_export(6))
        assert "6 with your library, 10 needed" in person.text
    assert "Article 1 of" in person.upload_library(build_unmatched_export(4, topic=1))
    assert person.subject.library == "uploaded"
    assert person.subject.known_articles == []


def test_dois_that_the_corpus_lacks_give_a_text_arm_nothing_to_read(corpus):
    person = Newcomer(make_public_study(corpus, ["Text"]))
    dois = "\n".join(f"10.1000/unknown{n}" for n in range(12)).encode()
    assert "We have 0 of the 12 articles" in person.upload_library(dois)


@pytest.mark.parametrize("end", ["pool", "withdrawal", "screen-out", "close"])
def test_notes_and_paths_are_never_kept_and_the_rest_until_the_end(newcomer, end):
    newcomer.upload_library(PRIVATE_ENTRY)
    assert "Outlying remarks" in dump_stored_rows()
    assert "hidden" not in dump_stored_rows()
    {
        "pool": lambda: newcomer.upload_library(build_library_export(range(15))),
        "withdrawal": lambda: newcomer.post("withdraw/"),
        "screen-out": lambda: newcomer.post("library/none/", confirm=1),
        "close": lambda: close_study(newcomer.subject.study, "a researcher"),
    }[end]()
    assert dump_stored_rows() == "[[], [], []]"


def test_a_withdrawal_deletes_an_upload_that_no_job_has_read(newcomer):
    newcomer.post_without_jobs("library/", library=SimpleUploadedFile("a", PRIVATE_ENTRY))
    newcomer.post_without_jobs("withdraw/")
    assert dump_stored_rows() == "[[], [], []]"
