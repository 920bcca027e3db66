import pytest

from survey.views import newcomers
from tests.survey.newcomers.helpers import Newcomer, make_public_study


@pytest.fixture
def no_polling(monkeypatch):
    """For tests that look at the waiting page while no worker runs."""
    monkeypatch.setattr(newcomers, "POLL_TIMEOUT_SECONDS", 0)


@pytest.fixture
def newcomer(corpus):
    """A newcomer who has consented to a study of the paper's methods."""
    return Newcomer(make_public_study(corpus))
