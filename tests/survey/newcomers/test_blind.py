"""However a method fails, a newcomer sees the same page, and the researcher sees why."""

import os
import re
from pathlib import Path

import pytest
import requests
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from recommender.engine import registry
from recommender.engine.ranking import Recommender
from recommender.jobs.models import Chunk
from tests.factories import build_library_export, write_posts
from tests.pages import get_hidden_fields
from tests.sites import wait_until
from tests.survey.newcomers.helpers import (
    Newcomer,
    build_unmatched_export,
    make_public_study,
    run_queued_jobs,
)

PLUGIN = Path(__file__).parent / "plugin"
REVEALING_WORDS = re.compile("secret|sauce|popular|ccf|bm25|error|score|rank", re.IGNORECASE)
FAULTS = {
    "raises": "SecretSauce failed: KeyError",
    "exits": "the secret ingredient",
    "returns nothing": "SecretSauce",
    "scores unknown articles": "SecretSauce gave scores that cannot be ranked",
    "scores with words": "SecretSauce gave scores that cannot be ranked",
    "names odd neighbors": "SecretSauce gave scores that cannot be ranked",
}


@pytest.fixture
def fault(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN)
    monkeypatch.setenv("FAULT", str(tmp_path / "fault"))
    monkeypatch.setattr(registry, "_discover_plugins", registry._discover_plugins.__wrapped__)
    return tmp_path / "fault"


def test_a_method_that_raises_or_returns_junk_shows_only_to_the_researcher(
    corpus, fault, researcher_client
):
    study = make_public_study(corpus, ["Popular", "SecretSauce"])
    responses = set()
    for kind, error in FAULTS.items():
        fault.write_text(kind)
        person = Newcomer(study)
        page = person.upload_library(build_library_export(range(15)))
        responses.add((person.page.status_code, page.replace(person.token, "")))
        assert error in researcher_client.get(study.get_absolute_url()).text
        assert not Chunk.objects.exists()
        assert person.pool == set()
        fault.unlink()
        assert "Article 1 of" in person.post("waiting/")
    [(status, page)] = responses
    assert status == 200
    assert REVEALING_WORDS.findall(page) == []
    assert "Try again" in page


def test_no_request_runs_a_method_or_reads_the_tables_of_methods(corpus, monkeypatch, no_polling):
    person, queries = Newcomer(make_public_study(corpus)), []
    library = SimpleUploadedFile("library.bib", build_unmatched_export())
    steps = [("library/", {"library": library}), ("library/pick/", {"suggest": 1})]
    steps += [("library/pick/", {"article": number}) for number in range(10)]
    for path, data in [*steps, ("library/pick/", {"done": 1}), ("", {})]:
        with monkeypatch.context() as patch, CaptureQueriesContext(connection) as captured:
            patch.setattr(Recommender, "__init__", None)
            person.post_without_jobs(path, **data)
            queries += captured.captured_queries
            assert REVEALING_WORDS.findall(person.get()) == []
            queries += captured.captured_queries
        run_queued_jobs()
    assert "Article 1 of" in person.text
    tables = ["survey_arm", "survey_recommendation", "survey_neighborhood"]
    assert [table for table in tables if table in str(queries)] == []


@pytest.mark.any_database
def test_a_method_that_hangs_is_stopped_while_the_site_goes_on(new_site, fault, tmp_path):
    path = os.pathsep.join([str(PLUGIN), os.environ.get("PYTHONPATH", "")])
    site = new_site(PYTHONPATH=path, CITESTUDY_LIST_TIME_LIMIT="3", WEB_CONCURRENCY="1")
    join_token = site.run_python(
        f"""
from recommender.corpora.importing import import_corpus
from survey.studies.creation import create_study
corpus = import_corpus("corpus", {str(write_posts(tmp_path / "posts.csv"))!r})
methods = ["Popular", "SecretSauce"]
print(create_study("study", corpus, methods=methods, enrollment="public").join_token)
"""
    )
    (prepared := fault.with_name("prepared")).unlink()
    site.serve()
    wait_until(prepared.exists)  # The worker has loaded the study before anybody came.
    fault.write_text("hangs")
    session = requests.Session()
    session.trust_env = False
    welcome = session.get(f"{site.url}/join/{join_token}/")
    upload = session.post(welcome.url, get_hidden_fields(welcome)).url
    waiting = session.post(upload, files={"library": build_library_export(range(15))})
    assert "One moment" in waiting.text
    assert site.is_healthy()
    failed = wait_until(lambda: "Try again" in (page := session.get(waiting.url).text) and page)
    assert REVEALING_WORDS.findall(waiting.text + failed) == []
    errors = "print(*Job.objects.values_list('error', flat=True))"
    assert "SecretSauce" in wait_until(lambda: site.run_python(errors))
    fault.unlink()
    wait_until(lambda: "Article 1 of" in session.post(waiting.url).text)
