"""A study's overview page, the next step that it recommends, and the actions taken from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.text import get_text_list

from recommender.admin.pages import ObjectPagesAdmin
from recommender.downloads import build_download_response
from recommender.errors import InputError
from recommender.models import AuthorEmail
from survey import tasks, texts
from survey.admin.libraries import get_libraries_context
from survey.models import Event, Invitation, Status, Study, Subject, SubmittedLibrary
from survey.models.subject import FINISHED_STATUSES, count_rows
from survey.public_address import PublicAddressError, check_public_address, render_qr_code
from survey.studies import lifecycle
from survey.studies.copies import copy_study
from survey.studies.invitees import parse_additional_invitees
from survey.studies.pools import SECONDS_PER_ARTICLE
from survey.subjects import mail
from survey.subjects.funnel import RESPONSE_TIME, count_stops, get_funnel
from survey.subjects.invitations import supports_invitations
from survey.subjects.tasks import get_invitation_jobs

type StudyView = Callable[[Any, HttpRequest, Study], HttpResponse | None]


def annotate_subject_counts(studies: QuerySet[Study]) -> QuerySet[Any]:
    subjects = Subject.objects.filter(study=OuterRef("pk"))
    finished = subjects.filter_status(*FINISHED_STATUSES)
    deferred = SubmittedLibrary.objects.filter_deferred().filter(subject__study=OuterRef("pk"))
    invitations = Invitation.objects.filter(study=OuterRef("pk"))
    link_events = Event.objects.filter(kind__in=[Event.Kind.INVITED, Event.Kind.KEY])
    return studies.annotate(
        subject_count=count_rows(subjects),
        not_started_count=count_rows(subjects.filter_status(Status.INVITED)),
        started_count=count_rows(subjects.filter_status(Status.STARTED)),
        finished_count=count_rows(finished),
        screened_out_count=count_rows(subjects.filter_status(Status.SCREENED_OUT)),
        excluded_count=count_rows(subjects.filter_status(Status.EXCLUDED)),
        enrolled_finished_count=count_rows(finished.exclude(enrollment_key="")),
        deferred_count=count_rows(deferred),
        queued_invitation_count=count_rows(invitations.due()),
        sent_invitation_count=count_rows(invitations.sent()),
        has_recent_invitations=Exists(
            invitations.filter(invited_at__gt=timezone.now() - RESPONSE_TIME)
        ),
        has_author_emails=Exists(AuthorEmail.objects.filter(corpus=OuterRef("corpus"))),
        has_sent_links=Exists(link_events.filter(study=OuterRef("pk"))),
    )


@dataclass(frozen=True)
class NextStep:
    advice: str
    action: str = ""  # The label of its button. Blank if the researcher only has to wait.
    page: str = "overview"  # The admin page that the button leads to.
    is_post: bool = False


def get_next_step(study: Any) -> NextStep:
    """Return what the researcher should do next. `study` is from `annotate_subject_counts`."""
    if study.is_closed:
        return NextStep("Read and download the results.", "Results", "results")
    return _get_draft_step(study) if study.is_draft else _get_open_step(study)


def _get_draft_step(study: Study) -> NextStep:
    if study.check_report and (problem := _find_identity_problem(study)):
        return NextStep(problem, "Say who is asking", "change")
    if study.check_report:
        advice = "Read the check, try the preview, then open the study."
        return NextStep(advice, "Open the study", "open")
    if not study.job:
        advice = "It has not been checked. Change its settings, or run the check."
        return NextStep(advice, "Run the check", "check", is_post=True)
    if study.job.is_active:
        return NextStep("The lists are being computed.")
    return NextStep("The check has failed. Fix the settings.", "Change the settings", "change")


def _get_open_step(study: Any) -> NextStep:
    if study.deferred_count:
        advice = "People are waiting for your lists."
        return NextStep(advice, "Download their libraries", "libraries")
    if step := _get_invitation_step(study):
        return step
    if not study.subject_count and study.has_enrollment_link:
        return NextStep("Nobody has joined yet. Share the study’s link.")
    if not study.subject_count:
        advice = "The study has no subjects left. Add one, or close it."
        return NextStep(advice, "Add subjects", "add_subjects")
    if study.not_started_count == study.subject_count and not study.has_sent_links:
        return NextStep("Nobody has started. Send out the links.", "Download the links", "links")
    if study.not_started_count == study.subject_count:
        return NextStep("Nobody has started yet. Wait, or remind them.")
    has_room = study.has_enrollment_link and study.enrolled_finished_count < study.enrollment_cap
    if study.not_started_count or study.started_count or has_room:
        return NextStep("Wait for more answers, or close the study when you have enough.")
    advice = "Nobody is left to answer. Close the study to see its results."
    return NextStep(advice, "Close the study", "close")


def _get_invitation_step(study: Any) -> NextStep | None:
    """Return the next step of inviting authors, or None if the study recruits otherwise."""
    sent_count, queued_count = study.sent_invitation_count, study.queued_invitation_count
    if queued_count and not get_invitation_jobs(study).active().exists():
        advice = f"Sending has stopped: {sent_count:,} invitations sent, {queued_count:,} waiting."
        return NextStep(advice, "Resume sending", "invitations")
    if queued_count:
        return NextStep(f"Invitations are being sent: {sent_count:,} sent, {queued_count:,} to go.")
    if study.has_recent_invitations:
        return NextStep("Give the latest invitations a week, then invite more or close the study.")
    if sent_count:
        advice = "Remind the invited authors, invite more, or close the study if you have enough."
        return NextStep(advice, "Remind or invite authors", "invitations")
    if not (supports_invitations(study) and study.has_author_emails) or study.not_started_count:
        return None
    if not study.is_identified:
        advice = f"To invite authors, the study must state its {_list_missing_fields(study)}."
        return NextStep(advice, "Say who is asking", "change")
    return NextStep("Invite a first batch of authors.", "Invite authors", "invitations")


def _list_missing_fields(study: Study) -> str:
    return get_text_list(study.missing_identity_fields, "and")


def _find_address_problem(study: Any) -> str | None:
    """Return why the links may not work for others. The URL is tested until mail has been sent."""
    if not settings.PUBLIC_URL:
        return (
            "The links work only on this computer until the site has a public URL (CITESTUDY_URL)."
        )
    if study.sent_invitation_count or study.events.filter(kind=Event.Kind.INVITED).exists():
        return None
    try:
        check_public_address()
    except PublicAddressError as error:
        return str(error)
    return None


def _get_recruitment_context(study: Any) -> dict[str, Any]:
    funnel = get_funnel(study)
    return {
        "funnel": funnel,
        "funnel_maximum": max(1, *(stage.count for stage in funnel.stages)),
        "stops": count_stops(study),
        # By the values of the subject list's status filter.
        "status_counts": {
            "not started": study.not_started_count,
            "in progress": study.started_count,
            "finished": study.finished_count,
            "screened out": study.screened_out_count,
            "excluded": study.excluded_count,
            "flagged": study.subjects.flagged().count(),
        },
        "supports_invitations": supports_invitations(study),
        "mail_problem": mail.find_configuration_problem(),
        "address_problem": study.is_open and _find_address_problem(study),
        "invitation_count": mail.get_recipients(study, reminder=False).count(),
        "reminder_count": mail.get_recipients(study, reminder=True).count(),
    }


def _find_identity_problem(study: Study) -> str | None:
    """Return why strangers may not be asked to join the study yet, or None if they may."""
    if study.has_enrollment_link and not study.is_identified:
        missing = _list_missing_fields(study)
        return f"Strangers can join this study, so it must state its {missing} before it opens."
    return None


def require_post(view: StudyView) -> StudyView:
    """Redirect other methods to the study: logging in again turns a button's POST into a GET."""
    return lambda self, request, study: (
        view(self, request, study) if request.method == "POST" else None
    )


class AddSubjectsForm(forms.Form):
    people = forms.CharField(
        label="Subjects by name",
        widget=forms.Textarea({"rows": 5, "class": "vLargeTextField"}),
        help_text=Study._meta.get_field("invitees").help_text,
    )

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        self.study = study

    def clean_people(self) -> str:
        try:
            parse_additional_invitees(self.study, self.cleaned_data["people"])
        except InputError as error:
            raise forms.ValidationError(str(error).splitlines()) from error
        return self.cleaned_data["people"]


class OverviewPages(ObjectPagesAdmin):
    pages = ["overview", "check", "preview", "open", "add_subjects", "qr_code", "close", "copy"]

    def get_object_url(self, obj: Any) -> str:
        return obj.get_absolute_url()

    def overview_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        study = annotate_subject_counts(Study.all_objects.all()).get(pk=study.pk)
        step = get_next_step(study)
        recruitment = {} if study.is_draft else _get_recruitment_context(study)
        if (
            step.page == "links"
            and recruitment["invitation_count"]
            and not recruitment["mail_problem"]
        ):
            step = NextStep(
                step.advice, f"Invite {recruitment['invitation_count']} by e-mail", "invite"
            )
        return self.render_page(
            request,
            "admin/survey/study/overview.html",
            study,
            title=study.name,
            study=study,
            step=step,
            step_url=reverse(f"admin:survey_study_{step.page}", args=[study.pk]),
            check_report=study.check_report,
            seconds_per_article=SECONDS_PER_ARTICLE,
            has_priming_instructions=texts.PRIMING_PHRASE in study.instructions,
            has_protocol=study.events.filter(kind=Event.Kind.PROTOCOL).exists(),
            libraries=get_libraries_context(study),
            events=study.events.select_related("subject").defer("protocol").reverse(),
            **recruitment,
        )

    @require_post
    def check_view(self, request: HttpRequest, study: Study) -> None:
        tasks.enqueue_check(study)

    @require_post
    def preview_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        return redirect(lifecycle.create_preview(study).path)

    def open_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        if study.is_draft and (problem := _find_identity_problem(study)):
            raise InputError(problem)
        if request.method == "POST":
            return lifecycle.open_study(study, request.user.get_username())
        return self.render_confirmation(
            request,
            study,
            "Open the study",
            "The links start to work. The corpus, the methods, the seed, the planned analysis and "
            "the questions are frozen: to change them later, copy the study. To pre-register it, "
            "download its protocol first.",
        )

    def add_subjects_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        form = AddSubjectsForm(study, request.POST or None)
        if form.is_valid():
            actor = request.user.get_username()
            tasks.enqueue_add_subjects(study, actor, form.cleaned_data["people"])
            return None
        return self.render_confirmation(
            request,
            study,
            "Add subjects",
            "Each gets the next pseudonym, and lists from the study's methods. The history and "
            "the report will say that they were added after the study opened.",
            form=form,
        )

    def qr_code_view(self, request: HttpRequest, study: Study) -> Any:
        if study.enrollment != Study.Enrollment.PUBLIC:
            raise InputError(f'"{study}" has no public link.')
        return build_download_response("qr-code.svg", render_qr_code(study.join_link))

    def close_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        if request.method == "POST":
            lifecycle.close_study(study, request.user.get_username())
            return None
        return self.render_confirmation(
            request,
            study,
            "Close the study",
            "It will accept no more answers, and it cannot be opened again.",
            "admin/survey/study/close.html",
            active_subjects=study.subjects.in_progress().with_progress().order_by("-active_at"),
            has_invitations=study.invitations.exists(),
        )

    @require_post
    def copy_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        copy = copy_study(study, request.user)
        self.message_user(request, "This is the copy. Change what you like, then save it.")
        return redirect("admin:survey_study_change", copy.pk)
