"""How people become subjects, by the public link, Prolific or an invitation, or decline to."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from survey.models import AddressKey, Invitation, Study, Subject, Unsubscription
from survey.models.invitations import SAMPLE_TOKEN
from survey.models.study import new_token
from survey.subjects import enrollment, invitations
from survey.subjects.answers import SubmissionClosedError
from survey.subjects.newcomers.steps import request_invited_pool
from survey.views.base import get_active_subject, get_post_data, redirect_to_next_step, token_view
from survey.views.forms import ConsentForm, ProlificForm, VisitForm

RESUME_COOKIE = "personal_link"
"""Holds the subject's token, scoped to the join URL, for someone who closed their tab."""


@token_view
def open_personal_link(request: HttpRequest, token: str) -> HttpResponse:
    """Resume a subject's study, or ask for the consent of an author invited with `token`."""
    if token == SAMPLE_TOKEN:
        return render(request, "survey/refused.html", {"reason": "sample"})
    try:
        return redirect_to_next_step(get_active_subject(token))
    except Subject.DoesNotExist:
        invitation = Invitation.objects.get(token=token)
    if invitation.accepted and not Subject.objects.filter(token=token).exists():
        raise Subject.DoesNotExist  # A corrected address has revoked this token.
    study = invitation.study
    if ConsentForm(study, get_post_data(request)).is_valid():
        subject = invitations.accept_invitation(invitation)
        request_invited_pool(subject)
        return redirect_to_next_step(subject)
    if not study.is_open:
        raise SubmissionClosedError
    unsubscribe_link = invitation.email and AddressKey.load().build_unsubscribe_link(
        invitation.email
    )
    return _render_welcome(request, study, invitation=invitation, unsubscribe_link=unsubscribe_link)


@token_view
def confirm_unsubscription(request: HttpRequest, token: str) -> HttpResponse:
    """Only a POST unsubscribes (RFC 8058), since mail scanners follow links."""
    digest = AddressKey.load().verify_code(token)
    if request.method == "POST":
        invitations.unsubscribe(digest)
    context = {"is_unsubscribed": Unsubscription.objects.filter(pk=digest).exists()}
    return render(request, "survey/unsubscribe.html", context)


@token_view
def join_study(request: HttpRequest, token: str) -> HttpResponse:
    study = Study.objects.exclude(state=Study.State.DRAFT).get(join_token=token)
    if not study.has_enrollment_link:
        raise Study.DoesNotExist
    return (_join_from_prolific if study.uses_prolific else _join_from_public_link)(request, study)


def _join_from_prolific(request: HttpRequest, study: Study) -> HttpResponse:
    form = ProlificForm(request.GET)
    if not form.is_valid():
        return render(request, "survey/refused.html", {"reason": "no_prolific_ids"}, status=400)
    pid, study_id, session_id = form.cleaned_data.values()
    token = request.COOKIES.get(RESUME_COOKIE, "")
    if subject := enrollment.find_returning_subject(study, pid, session_id, token):
        return _redirect_to_subject(request, subject)
    if "decline" in request.POST:
        return render(request, "survey/declined.html", {"study": study})
    if ConsentForm(study, get_post_data(request)).is_valid():
        subject = enrollment.enroll_subject(study, pid, study_id, session_id)
        return _redirect_to_subject(request, subject)
    enrollment.check_admission(study, pid)
    return _render_welcome(request, study)


def _join_from_public_link(request: HttpRequest, study: Study) -> HttpResponse:
    form = VisitForm(get_post_data(request))
    if form.is_valid() and ConsentForm(study, request.POST).is_valid():
        subject = enrollment.enroll_subject(study, form.cleaned_data["visit"])
        return _redirect_to_subject(request, subject)
    if "someone_else" in request.POST:  # Redirect, so that Back cannot enroll them twice.
        response = redirect(request.path)
        response.delete_cookie(RESUME_COOKIE, path=request.path)
        return response
    if previous := study.subjects.filter(token=request.COOKIES.get(RESUME_COOKIE, "")).first():
        return render(request, "survey/welcome_back.html", {"study": study, "previous": previous})
    key = new_token()
    enrollment.check_admission(study, key)
    return _render_welcome(request, study, visit_form=VisitForm(initial={"visit": key}))


def _redirect_to_subject(request: HttpRequest, subject: Subject) -> HttpResponse:
    response = redirect(subject.path)
    response.set_cookie(
        RESUME_COOKIE,
        subject.token,
        max_age=timedelta(days=30),
        path=request.path,
        secure=request.is_secure(),
        httponly=True,
        samesite="Lax",
    )
    return response


def _render_welcome(request: HttpRequest, study: Study, **context: object) -> HttpResponse:
    context |= {
        "study": study,
        "consent_form": ConsentForm(study),
        "can_decline": study.uses_prolific,
        "consent_changed": request.method == "POST",
    }
    return render(request, "survey/welcome.html", context)
