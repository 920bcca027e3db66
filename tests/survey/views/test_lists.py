"""Questions for each article and each list, and attention checks."""

import re
from collections import Counter
from itertools import pairwise

import pytest

from survey.models import ListLabelAssignment, Recommendation, Reply, Study, Subject
from survey.studies import lifecycle
from survey.subjects import answers, withdrawal
from survey.subjects.list_labels import compute_williams_order
from tests.factories import make_study, rate_pool
from tests.pages import get_answers, get_heading, post_answer
from tests.survey.subjects.simulate import simulate_participant


def add_list_question(study):
    study.questions.create(text="Varied?", stage="list", kind="scale")
    return study


def find_titles(page):
    return re.findall(r"A synthetic study of \w+, part \d+", page.text)


def test_an_articles_replies_are_stored_with_its_answers_or_not_at_all(study, subject, client):
    study.questions.create(text="Will you read it?", stage="article", kind="scale")
    study.questions.create(text="Why?", stage="article")
    url, both = f"{subject.path}1/", {"relevance": 2, "novelty": 0}
    page = client.get(url).text
    assert page.index("How novel") < page.index("Will you read it?") < page.index("Why? (optional)")
    assert client.post(url, both).status_code == 200
    assert get_answers(subject) == []
    client.post(url, both | {"question_1": 2})
    client.post(url, both | {"question_1": 4, "question_2": "<b>"})
    stored = Reply.objects.order_by("question").values_list("judgment__position", "value")
    assert list(stored) == [(1, "4"), (1, "<b>")]
    page = client.get(url).text
    assert 'value="4" required checked' in page
    assert "&lt;b&gt;" in page
    assert "checked" not in client.get(f"{subject.path}2/").text


def test_lists_come_only_after_the_answers_are_frozen(study, subject, client):
    add_list_question(study)
    rate_pool(subject, count=subject.pool_size)
    assert client.get(f"{subject.path}lists/1/").status_code == 404
    assert "Go on to the lists" in client.get(subject.path, follow=True).text
    for _ in range(2):
        assert get_heading(client.post(f"{subject.path}review/", follow=True)) == "List A"
    before = get_answers(subject)
    page = post_answer(client, subject, 1, 0, 0)
    assert page.status_code == 409
    assert get_heading(page) == "Your answers on the articles are final"
    assert client.get(f"{subject.path}1/").url == f"{subject.path}lists/1/"
    assert get_answers(subject) == before


def test_each_letter_shows_its_arms_list_and_takes_its_reply(study, subject, client):
    simulate_participant(
        Subject.objects.get(pk=subject.pk, study=add_list_question(study)), list_count=0
    )
    assignments = ListLabelAssignment.objects.order_by("lettered_list__place")
    assert {assignment.arm for assignment in assignments} == set(study.arms.all())
    for assignment in assignments:
        url = f"{subject.path}lists/{assignment.lettered_list.place}/"
        ranked = assignment.arm.recommendations.filter(judgment__subject=subject).order_by("rank")
        assert find_titles(client.get(url)) == [row.judgment.article.title for row in ranked]
        page = client.post(url, {"question_1": assignment.lettered_list.place}, follow=True)
        assert assignment.lettered_list.replies.get().value == str(assignment.lettered_list.place)
    assert get_heading(page) == "Almost done"
    review = client.post(f"{subject.path}questions/after/", follow=True)
    assert "List A" in review.text
    assert find_titles(review) == []
    stale = client.post(f"{subject.path}review/", {"lists": 1}, follow=True)  # From another tab.
    assert get_heading(stale) == "Your answers"
    assert get_heading(client.post(f"{subject.path}review/", follow=True)) == "Thank you"


@pytest.mark.parametrize("size", range(1, 8))
def test_the_orders_balance_positions_and_neighbors(size):
    orders = [compute_williams_order(size, row_index) for row_index in range(2 * size)]
    assert all(sorted(column) == list(range(size)) for column in zip(*orders[:size], strict=True))
    follows = Counter(pair for order in orders for pair in pairwise(order))
    assert len(follows) == size * (size - 1)
    assert set(follows.values()) - {2} == set()


def test_every_arm_gets_every_letter_even_after_a_withdrawal(corpus):
    methods = ["CCF", "Popular", "Random"]
    study = make_study(corpus=corpus, subjects=["u00", "u01", "u02", "u03"], methods=methods)
    first, *others = add_list_question(study).subjects.all()
    simulate_participant(others[0], list_count=0)
    simulate_participant(first, list_count=0)
    withdrawal.withdraw_subject(first)
    for subject in others[1:]:
        simulate_participant(subject, list_count=0)
    assert len(set(ListLabelAssignment.objects.values_list("arm", "lettered_list__place"))) == 9


def test_equal_lists_are_shown_once_and_an_empty_one_never(study, subject):
    kept, duplicate, empty, _ = add_list_question(study).arms.all()
    Recommendation.objects.filter(arm__in=[duplicate, empty]).delete()
    for row in kept.recommendations.all():
        duplicate.recommendations.create(judgment=row.judgment, rank=row.rank, score=0)
    answers.freeze_ratings(rate_pool(subject, finish=False))
    shown = dict(ListLabelAssignment.objects.values_list("arm", "lettered_list"))
    assert shown[kept.pk] == shown[duplicate.pk]
    assert empty.pk not in shown
    assert [row.letter for row in subject.lettered_lists.all()] == ["A", "B"]


def test_a_preview_has_lists_and_uses_no_row_of_the_latin_square(study, client):
    preview = simulate_participant(lifecycle.create_preview(add_list_question(study)), list_count=0)
    assert find_titles(client.get(preview.path, follow=True))
    assert ListLabelAssignment.objects.count() == 0
    assert simulate_participant(study.subjects.first(), list_count=0).list_order == 0


def test_checks_come_among_the_articles_and_a_failure_only_flags(subject, client):
    Study.objects.update(attention_checks=2)
    page, responses = client.get(subject.path, follow=True), []
    points = {"Not": 0, "Somewhat": 1, "Relevant": 2, "Novel": 2}
    while 'name="relevance"' in page.text:
        instructions = [
            points[word] for word in re.findall(r"<legend>[^<]*choose “(\w+)", page.text)
        ]
        responses.append(bool(instructions))
        relevance, novelty = (
            instructions if instructions and sum(responses) == 1 else (2, len(responses) % 2)
        )
        data = {"relevance": relevance, "novelty": novelty}
        page = client.post(page.request["PATH_INFO"], data, follow=True)
    size = subject.pool_size
    assert [at for at, check in enumerate(responses) if check] == [size // 3, 2 * size // 3 + 1]
    assert {relevance for _, relevance, _ in get_answers(subject)} == {2}
    found = Subject.objects.with_status().with_progress().get(pk=subject.pk)
    assert found.rated == size
    assert found.failed_checks == 1
    assert found.status == "rated"
    assert "failed_check" in found.flags


def test_a_check_cannot_be_skipped_and_a_default_study_has_none(subject, client):
    assert client.get(f"{subject.path}next/1/").status_code == 404
    Study.objects.update(attention_checks=1)
    rate_pool(subject, count=subject.pool_size)
    assert client.post(f"{subject.path}review/").url == f"{subject.path}next/1/"


def test_the_first_answer_to_a_check_stands_and_back_shows_it_as_answered(subject, client):
    Study.objects.update(attention_checks=1)
    url = f"{subject.path}next/1/"
    client.post(url, {"relevance": 2, "novelty": 2})
    page = client.get(url).text
    assert "You have answered it" in page
    assert 'name="relevance"' not in page
    relevance, novelty = answers.get_expected_ratings(1)
    client.post(url, {"relevance": relevance, "novelty": novelty})
    assert not subject.checks.get().passed


def test_equal_articles_with_different_explanations_are_two_lists(study, subject, client):
    plain, explained, *others = add_list_question(study).arms.all()
    Recommendation.objects.filter(arm__in=[explained, *others]).delete()
    for row in plain.recommendations.all():
        explained.recommendations.create(
            judgment=row.judgment, rank=row.rank, score=0, explanation=f"Reason {row.rank}"
        )
    answers.freeze_ratings(rate_pool(subject, finish=False))
    pages = [client.get(f"{subject.path}lists/{position}/") for position in [1, 2]]
    assert find_titles(pages[0]) == find_titles(pages[1])
    reasons = sorted(re.findall(r"Reason (\d+)", page.text) for page in pages)
    assert reasons == [[], [str(rank) for rank in range(1, 11)]]


@pytest.mark.parametrize(("list_count", "status"), [(0, "started"), (1, "started"), (9, "rated")])
def test_a_subject_with_a_list_left_is_still_answering_but_counts(
    study, subject, list_count, status
):
    add_list_question(study)
    simulate_participant(subject, list_count=list_count)
    assert study.subjects.with_status().get(pk=subject.pk).status == status
    assert list(study.subjects.counted()) == [subject]


def test_a_subject_who_has_not_gone_on_to_the_lists_is_still_answering(study, subject):
    add_list_question(study)
    assert list(study.subjects.in_progress()) == [rate_pool(subject, finish=False)]
