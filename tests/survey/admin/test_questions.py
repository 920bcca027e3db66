import pytest

from survey.models import Question
from tests.factories import make_draft
from tests.pages import get_admin_url


def get_question_errors(client, draft, *questions):
    data = {"questions-TOTAL_FORMS": len(questions), "questions-INITIAL_FORMS": 0}
    for row, fields in enumerate(questions):
        fields = {"text": "Well?", "stage": "after", "kind": "text"} | fields
        data |= {f"questions-{row}-{name}": value for name, value in fields.items()}
    page = client.post(get_admin_url(draft, "change"), data)
    return [sorted(row) for row in page.context["inline_admin_formsets"][0].formset.errors]


@pytest.fixture
def draft(corpus):
    return make_draft(corpus=corpus, owner=corpus.owner)


def test_text_question_rejects_options(draft, researcher_client):
    assert get_question_errors(researcher_client, draft, {"options": "Yes\r\nNo"}) == [["options"]]
    assert Question.objects.count() == 0


def test_metric_names_must_differ(draft, researcher_client):
    metric = {"stage": "list", "kind": "scale"}
    rows = [metric | {"name": name} for name in ["will_read", "Will-Read", "willread", "other"]]
    assert get_question_errors(researcher_client, draft, *rows) == [[], ["name"], ["name"], []]
