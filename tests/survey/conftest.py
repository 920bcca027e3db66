import pytest
from django.test import Client

from survey.subjects import answers
from tests.factories import make_corpus, make_researcher, make_study


@pytest.fixture
def researcher(db):
    return make_researcher()


@pytest.fixture
def researcher_client(researcher):
    client = Client()
    client.force_login(researcher)
    return client


@pytest.fixture
def corpus(researcher):
    return make_corpus(owner=researcher)


@pytest.fixture
def study(corpus):
    return make_study(corpus=corpus, owner=corpus.owner)


@pytest.fixture
def subject(study):
    """The first subject, who has consented."""
    subject = study.subjects.get(number=1)
    answers.record_consent(subject)
    subject.refresh_from_db()
    return subject


@pytest.fixture
def stub_figures(monkeypatch):
    """Skip rendering, which takes most of an export's time, in tests of other output."""
    monkeypatch.setattr(
        "survey.results.results.StudyResults.render_figure", lambda *arguments: b"figure"
    )
