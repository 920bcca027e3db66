"""What the participant's views share: token lookup, error pages and the order of the steps."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt

from survey.models import Invitation, Question, Study, Subject, Withdrawal
from survey.subjects import answers, enrollment, judgments
from survey.subjects.newcomers.steps import get_step_url_name

Stage = Question.Stage
type View = Callable[..., HttpResponseBase]

# For each exception, the `reason` of refused.html and the HTTP status.
ERROR_RESPONSES: dict[type[Exception], tuple[str, int]] = {
    ObjectDoesNotExist: ("unknown", 404),
    answers.SubmissionClosedError: ("closed", 409),
    enrollment.CapacityError: ("full", 403),
    enrollment.AlreadyEnrolledError: ("already_enrolled", 403),
    enrollment.RateLimitError: ("rate_limited", 429),
}


def token_view(view: View) -> View:
    """Decorate a view whose only credential is the `token` in its URL.

    No cookie grants access, so there is no request for another site to forge. A CSRF check could
    only lose answers, whenever its cookie was blocked, cleared or rotated.
    """

    @csrf_exempt
    @wraps(view)
    def wrapper(request: HttpRequest, token: str, **kwargs: Any) -> HttpResponseBase:
        try:
            response = view(request, token, **kwargs)
        except tuple(ERROR_RESPONSES) as error:
            error_type = next(key for key in ERROR_RESPONSES if isinstance(error, key))
            response = _render_error(request, token, *ERROR_RESPONSES[error_type])
        response["Cache-Control"] = "no-store, private"
        response["X-Robots-Tag"] = "noindex, nofollow"
        return response

    return wrapper


def _render_error(request: HttpRequest, token: str, reason: str, status: int) -> HttpResponse:
    if withdrawal := Withdrawal.objects.find_by_token(token):
        return render_withdrawal(request, withdrawal, status)
    subject = Subject.with_previews.filter(token=token).first()
    study = subject.study if subject else _find_entry_study(token)
    if study and study.is_draft and not (subject and subject.preview):
        subject = study = None
    from_prolific = subject.prolific_pid if subject else study and study.uses_prolific
    context = {"reason": reason, "subject": subject, "study": study, "from_prolific": from_prolific}
    return render(request, "survey/refused.html", context, status=status)


def _find_entry_study(token: str) -> Study | None:
    """Return the study of a public link or an invitation."""
    invitation = Invitation.objects.filter(token=token).first()
    return invitation.study if invitation else Study.objects.filter(join_token=token).first()


def get_subject(token: str) -> Subject:
    """Return the subject with this token. In a draft, only a preview's token is valid."""
    subject = Subject.with_previews.select_related("study__corpus").get(token=token)
    if subject.study.is_draft and not subject.preview:
        raise Subject.DoesNotExist
    return subject


def get_active_subject(token: str) -> Subject:
    """Return the subject with this token, and renew their enrollment slot."""
    subject = get_subject(token)
    enrollment.renew_slot(subject)
    return subject


def render_page(
    request: HttpRequest, template: str, subject: Subject, **context: Any
) -> HttpResponse:
    context |= {"subject": subject, "study": subject.study}
    return render(request, f"survey/{template}.html", context)


def render_withdrawal(request: HttpRequest, withdrawal: Withdrawal, status: int) -> HttpResponse:
    context = {"withdrawal": withdrawal, "study": withdrawal.study}
    return render(request, "survey/withdrawn.html", context, status=status)


def get_post_data(request: HttpRequest) -> QueryDict | None:
    """Return a form's data. An empty POST binds the form too, so that it shows its errors."""
    return request.POST if request.method == "POST" else None


def get_next_url(subject: Subject) -> str:
    """Return the URL of the first step that `subject` has not completed."""

    def build_url(name: str, *args: object) -> str:
        return reverse(name, args=[subject.token, *args])

    if not subject.can_answer:
        return build_url("thanks")
    if not subject.consented_at:
        return build_url("welcome")
    stages = _get_pending_stages(subject)
    if Stage.BEFORE in stages:
        return build_url("questions", Stage.BEFORE)
    if not subject.pool_size:
        return build_url(get_step_url_name(subject))
    if url := get_next_rating_url(subject):
        return url
    if Stage.LIST in stages and not subject.frozen_at:
        return build_url("review")
    if subject.frozen_at and (unanswered := subject.lettered_lists.filter(replies=None).first()):
        return build_url("lettered_list", unanswered.place)
    if Stage.AFTER in stages:
        return build_url("questions", Stage.AFTER)
    return build_url("review")


def get_next_rating_url(subject: Subject) -> str | None:
    """Return the URL of the first unrated article, or of an attention check that precedes it."""
    position = judgments.get_first_unrated_position(subject)
    if number := answers.find_pending_attention_check(subject, position or subject.pool_size):
        return reverse("check", args=[subject.token, number])
    return reverse("article", args=[subject.token, position]) if position else None


def redirect_to_next_step(subject: Subject, fragment: str = "") -> HttpResponse:
    url = get_next_url(subject)
    return HttpResponseRedirect(f"{url}#{fragment}" if fragment else url)


def _get_pending_stages(subject: Subject) -> set[str]:
    """Return the stages that have questions, except those asked once and already answered."""
    answered = subject.replies.filter(judgment=None, lettered_list=None).values("question")
    return set(subject.study.questions.exclude(pk__in=answered).values_list("stage", flat=True))
