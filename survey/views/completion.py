"""The last pages: thanks, the download of relevant articles, and withdrawal."""

from contextlib import suppress

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from recommender.downloads import build_download_response
from survey.models import Judgment, Subject, Withdrawal
from survey.subjects.enrollment import get_other_enrollments
from survey.subjects.withdrawal import withdraw_subject
from survey.views.base import (
    get_subject,
    redirect_to_next_step,
    render_page,
    render_withdrawal,
    token_view,
)


@token_view
def show_thanks(request: HttpRequest, token: str) -> HttpResponse:
    subject = get_subject(token)
    if subject.can_answer:
        return redirect_to_next_step(subject)
    code = ""
    if subject.prolific_pid and subject.screened_out_at:
        code = subject.study.screen_out_code
    elif subject.prolific_pid and subject.has_rated_pool:
        code = subject.study.completion_code
    relevant_count = _get_relevant_judgments(subject).count()
    return render_page(request, "thanks", subject, code=code, relevant_count=relevant_count)


@token_view
def download_relevant_articles(request: HttpRequest, token: str) -> HttpResponseBase:
    from recommender.formats.citations import format_bibtex

    subject = get_subject(token)
    judgments = _get_relevant_judgments(subject).select_related("article")
    bibtex = format_bibtex(judgment.article for judgment in judgments)
    if notice := subject.study.synthetic_notice:
        bibtex = f"% {notice}\n\n{bibtex}"
    return build_download_response("relevant.bib", bibtex, "application/x-bibtex; charset=utf-8")


@token_view
def confirm_withdrawal(request: HttpRequest, token: str) -> HttpResponse:
    with suppress(Subject.DoesNotExist):  # A double click or a reload gets the confirmation too.
        subject = get_subject(token)
        if request.method != "POST":
            others = get_other_enrollments(subject)
            return render_page(request, "withdraw", subject, other_enrollments=others)
        withdraw_subject(subject)
    if withdrawal := Withdrawal.objects.find_by_token(token):
        return render_withdrawal(request, withdrawal, status=200)
    raise Subject.DoesNotExist


def _get_relevant_judgments(subject: Subject) -> QuerySet[Judgment]:
    return subject.judgments.filter(relevance__gte=Judgment.Relevance.SOMEWHAT)
