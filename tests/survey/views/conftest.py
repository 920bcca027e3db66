import pytest

from tests.factories import make_study


@pytest.fixture
def public(corpus):
    return make_study(corpus=corpus, subjects=[], enrollment="public", enrollment_cap=2)


@pytest.fixture
def prolific(corpus):
    codes = {"completion_code": "DONE1", "screen_out_code": "OUT1"}
    options = {"enrollment": "prolific", "enrollment_cap": 2, "attention_checks": 2}
    return make_study(corpus=corpus, subjects=[], owner=corpus.owner, **options, **codes)
