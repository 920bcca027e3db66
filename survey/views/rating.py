"""The steps from consent to Finish. A GET request never changes an answer."""

from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest

from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _

from survey.models import Judgment, Question, Reply, Subject
from survey.studies.pools import estimate_minutes
from survey.subjects import answers, judgments
from survey.views.base import (
    get_active_subject,
    get_next_rating_url,
    get_next_url,
    get_post_data,
    redirect_to_next_step,
    render_page,
    token_view,
)
from survey.views.forms import AttentionCheckForm, ConsentForm, QuestionsForm, RatingForm

Stage = Question.Stage


@token_view
def request_consent(request: HttpRequest, token: str) -> HttpResponse:
    subject = get_active_subject(token)
    form = ConsentForm(subject.study, get_post_data(request))
    if not subject.can_answer:
        return redirect_to_next_step(subject)
    if form.is_valid():
        answers.record_consent(subject)
        return redirect_to_next_step(subject)
    return render_page(
        request,
        "welcome",
        subject,
        consent_form=ConsentForm(subject.study),
        consent_changed=form.is_bound,
        minutes=subject.pool_size and estimate_minutes(subject.study, subject.pool_size),
    )


@token_view
def rate_article(request: HttpRequest, token: str, position: int) -> HttpResponse:
    """`position` is in the URL, so an answer is stored for the article that its page showed."""
    questions = get_article_questions(token)
    form = RatingForm(request.POST, questions) if request.method == "POST" else None
    if form and form.is_valid():
        subject = answers.record_answer(token, position, *form.ratings, replies=form.replies)
        if url := get_next_rating_url(subject):
            return HttpResponseRedirect(url)
        return _redirect_after_save(request, subject, f"a{position}")
    judgment = judgments.load_judgment(token, position)
    subject = judgment.subject
    if not (subject.can_rate and subject.consented_at):
        return redirect_to_next_step(get_active_subject(token))
    if not form and (questions or judgment.relevance is not None):
        initial = {"relevance": judgment.relevance, "novelty": judgment.novelty}
        form = RatingForm(None, questions, judgment.replies.all(), **initial)
    numbers = {"position": position, "total": subject.pool_size}
    return render_page(
        request,
        "article",
        subject,
        article=judgment.article,
        position=position,
        progress=_("Article %(position)s of %(total)s") % numbers,
        form=form,
        blank_form=RatingForm,  # The template instantiates and renders it once per process.
    )


@lru_cache(maxsize=10_000)
def get_article_questions(token: str) -> list[Question]:
    """Safe to cache: opening a study freezes its questions, and editing a draft revokes tokens."""
    return list(Question.objects.filter(study__subjects__token=token, stage=Stage.ARTICLE))


@token_view
def answer_attention_check(request: HttpRequest, token: str, number: int) -> HttpResponse:
    subject = get_active_subject(token)
    if not (position := answers.get_attention_check_positions(subject).get(number)):
        raise Judgment.DoesNotExist
    if not (subject.consented_at and subject.pool_size):
        return redirect_to_next_step(subject)
    form = AttentionCheckForm(get_post_data(request), answers.get_expected_ratings(number))
    if form.is_valid():
        answers.record_attention_check(subject, number, *form.ratings)
        return redirect_to_next_step(subject)
    if not subject.can_rate:
        return redirect_to_next_step(subject)
    is_answered = subject.checks.filter(number=number).exists()
    return render_page(
        request, "attention_check", subject, form=None if is_answered else form, position=position
    )


@token_view
def answer_questions(request: HttpRequest, token: str, stage: str) -> HttpResponse:
    subject = get_active_subject(token)
    questions = list(subject.study.questions.filter(stage=stage))
    if not (questions and subject.consented_at):
        return redirect_to_next_step(subject)
    stored_replies = subject.replies.filter(question__in=questions)
    form = QuestionsForm(get_post_data(request), questions, stored_replies)
    if form.is_valid():
        answers.record_replies(subject, form.replies)
        return _redirect_after_save(request, subject, stage)
    if not subject.can_answer:
        return redirect_to_next_step(subject)
    return render_page(request, "questions", subject, form=form, is_before=stage == Stage.BEFORE)


@token_view
def rate_list(request: HttpRequest, token: str, position: int) -> HttpResponse:
    """Responds 404 until the subject's ratings are frozen, which creates the lettered lists."""
    subject = get_active_subject(token)
    lettered_list = subject.lettered_lists.get(place=position)
    questions = list(subject.study.questions.filter(stage=Stage.LIST))
    form = QuestionsForm(get_post_data(request), questions, lettered_list.replies.all())
    if form.is_valid():
        answers.record_replies(subject, form.replies, lettered_list)
        return _redirect_after_save(request, subject, f"list{position}")
    if not subject.can_answer:
        return redirect_to_next_step(subject)
    pool = {row.position: row.article for row in subject.judgments.select_related("article")}
    articles = [pool[pool_position] for pool_position in lettered_list.positions]
    return render_page(
        request,
        "list",
        subject,
        form=form,
        list=lettered_list,
        rows=zip_longest(articles, lettered_list.explanations, fillvalue=""),
        total=subject.lettered_lists.count(),
    )


@token_view
def review_answers(request: HttpRequest, token: str) -> HttpResponse:
    """Show the answers that can still be changed. With list questions, this step occurs twice."""
    subject = get_active_subject(token)
    if get_next_url(subject) != request.path:
        return redirect_to_next_step(subject)
    stages = set(subject.study.questions.values_list("stage", flat=True))
    lists_follow = Stage.LIST in stages and not subject.frozen_at
    if "lists" in request.POST and not lists_follow:  # A stale tab's POST must not mean Finish.
        return redirect_to_next_step(subject)
    if request.method == "POST":
        with suppress(answers.SubmissionClosedError):  # A double click.
            subject = (answers.freeze_ratings if lists_follow else answers.finish_study)(subject)
        return redirect_to_next_step(subject)
    context = _get_review_context(subject, stages)
    return render_page(request, "review", subject, lists_follow=lists_follow, **context)


def _get_review_context(subject: Subject, stages: set[str]) -> dict[str, object]:
    replies = Reply.objects.select_related("question").order_by("-question__stage", "question")
    prefetch = Prefetch("replies", replies, to_attr="ordered_replies")
    single_replies = replies.filter(subject=subject, judgment=None, lettered_list=None)
    if subject.frozen_at:
        lists = subject.lettered_lists.prefetch_related(prefetch)
        return {"replies": single_replies, "lists": lists}
    pool = subject.judgments.select_related("article")
    if has_replies := Stage.ARTICLE in stages:
        pool = pool.prefetch_related(prefetch)
    return {"replies": single_replies, "judgments": pool, "has_replies": has_replies}


def _redirect_after_save(request: HttpRequest, subject: Subject, fragment: str) -> HttpResponse:
    """Redirect to the next step. After a review's Change link, scroll the review to `fragment`."""
    return redirect_to_next_step(subject, fragment if "change" in request.GET else "")
