import shutil

import pytest

from tests.conftest import skip_missing_tool
from tests.sites import Site
from tests.studysite.clients import SimulatedParticipants

OPEN_STUDY_CODE = """
from survey.subjects.answers import record_consent
from tests.factories import make_corpus, make_researcher, make_study
owner = make_researcher()
corpus = make_corpus(users=80, owner=owner)
study = make_study(corpus=corpus, subjects=[], random_subjects=50, owner=owner)
for subject in study.subjects.all():
    record_consent(subject)
"""


@pytest.fixture(scope="session")
def study_backup(tmp_path_factory):
    """The backup of a site on SQLite where 50 subjects are about to rate their first article."""
    site = Site(tmp_path_factory.mktemp("study"))
    site.run_python(OPEN_STUDY_CODE)
    site.run("backup", "study.sqlite3")
    return site.directory / "study.sqlite3"


@pytest.fixture
def caddy_program():
    return shutil.which("caddy") or skip_missing_tool("Caddy", "`apt install caddy`")


@pytest.fixture
def participants(site, study_backup):
    """The subjects of `study_backup`, which is loaded into `site`."""
    site.load_backup(study_backup)
    return SimulatedParticipants(site)
