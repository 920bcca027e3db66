import pytest
from django.core.exceptions import ValidationError

from survey.models import Question
from tests.factories import rate_pool
from tests.pages import get_heading


@pytest.fixture
def before(study, subject):
    ask = {"stage": "before", "required": True}
    study.questions.create(text="<b>Role</b>", kind="choice", options="Student\r\n<i>Staff", **ask)
    study.questions.create(text="Reading", kind="scale", options="Never\nWeekly\nDaily", **ask)
    return f"{subject.path}questions/before/"


def test_opening_questions_come_first_and_stay_text(subject, before, client):
    assert client.get(subject.path).url == before
    page = client.get(before).text
    assert "&lt;b&gt;Role" in page
    assert "<i>" not in page


def test_a_choice_stores_its_text_and_a_scale_its_point(subject, before, client):
    page = client.post(before, {"question_1": "Student"}).text
    assert page.index("Please answer this question") < page.index("<h1>")
    assert subject.replies.count() == 0
    assert client.post(before, {"question_1": "Student", "question_2": 3}).url.endswith("/1/")
    client.post(before, {"question_1": "<i>Staff", "question_2": 3})
    replies = subject.replies.order_by("question")
    assert [(reply.value, str(reply)) for reply in replies] == [("<i>Staff",) * 2, ("3", "Daily")]


def test_the_closing_comment_box_is_there_by_default_and_may_stay_empty(subject, client):
    rate_pool(subject, count=subject.pool_size)
    closing = client.get(subject.path).url
    assert "anything you would like to tell us" in client.get(closing).text
    assert get_heading(client.post(closing, {"question_1": ""}, follow=True)) == "Your answers"
    page = client.post(closing, {"question_1": "<script>\nTwo lines"}, follow=True)
    assert "&lt;script&gt;<br>Two lines" in page.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "choice", "options": "Only one"}, "two or more options"),
        ({"kind": "text", "options": "Yes\nNo"}, "has no options"),
        ({"kind": "scale", "contact": True}, "in a text question"),
        ({"stage": "article", "contact": True}, "before or after"),
        ({"stage": "list", "kind": "scale", "text": "多样性"}, "Use a to z"),
    ],
)
def test_a_question_that_cannot_be_asked_as_typed_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        Question(**fields).clean()


def test_a_metric_is_required_has_a_name_and_five_points_by_default():
    question = Question(text="How varied is this list, really?", stage="list", kind="scale")
    question.clean()
    assert question.name == "how_varied_is_this_list"
    assert question.required
    assert list(question.choices) == ["1", "2", "3", "4", "5"]


def test_an_optional_choice_can_be_cleared(study, subject, client):
    study.questions.create(text="Role", stage="before", kind="choice", options="Student\nStaff")
    url = f"{subject.path}questions/before/"
    client.post(url, {"question_1": "Staff"})
    assert 'name="question_1" value="">No answer' in client.get(url).text
    client.post(url, {"question_1": ""})
    assert subject.replies.get().value == ""


def test_a_subject_with_a_required_closing_question_left_is_still_answering(study, subject, client):
    study.questions.update(required=True)
    rate_pool(subject, finish=False)
    assert list(study.subjects.in_progress()) == [subject]
    client.post(f"{subject.path}questions/after/", {"question_1": "Done"})
    assert study.subjects.with_status().get(pk=subject.pk).status == "rated"
