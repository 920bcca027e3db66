"""A study's pages for recruiting: invitations and other mail, the list of people, and Prolific."""

import re
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.mail import EmailMessage
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from recommender.admin.pages import ObjectPagesAdmin
from recommender.downloads import build_download_response
from recommender.errors import InputError
from recommender.formats.io.csv_writer import encode_csv
from survey.fields import MultilineTextField
from survey.models import Campaign, Event, Status, Study
from survey.subjects import invitations, mail, roster, tasks
from survey.subjects.funnel import get_funnel

DEFAULT_BATCH_SIZE = 100


class BatchForm(forms.Form):
    count = forms.IntegerField(label="Authors to invite", min_value=0, max_value=1_000_000)


class CampaignForm(forms.ModelForm):
    """Shows the default texts, and stores a text only if it differs, so that defaults follow."""

    class Meta:
        model = Campaign
        fields = Campaign.EDITABLE_FIELDS
        field_classes = {"message": MultilineTextField}
        help_texts = {
            "message": "The greeting, your purpose, the time, the link, who you are, the source of "
            "the address and the unsubscribe link are added around it. "
            "Clear a text to restore its default."
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.default_texts = mail.get_default_texts(self.instance.study)
        for name, text in self.default_texts.items():
            self.initial[name] = self.initial[name] or text
        if not self.instance.study.corpus.emails.filter(article=None).exists():
            del self.fields["address_source"]

    def clean(self) -> None:
        super().clean()
        for name, text in self.default_texts.items():
            if self.cleaned_data.get(name) == text:
                self.cleaned_data[name] = ""


class ProlificIdsForm(forms.Form):
    ids = forms.CharField(
        label="IDs that await your review on Prolific",
        max_length=200_000,
        widget=forms.Textarea({"rows": 4, "cols": 30}),
    )

    def clean_ids(self) -> list[str]:
        return re.findall(r"[\w-]+", self.cleaned_data["ids"])


class RecruitmentPages(ObjectPagesAdmin):
    pages = ["links", "prolific", "approve", "invite", "remind"]
    pages += ["invitations", "invite_authors", "remind_authors", "cancel_invitations"]

    def links_view(self, request: HttpRequest, study: Study) -> HttpResponseBase:
        _log_identity_download(request, study)
        content = encode_csv(*roster.build_roster(study))
        return build_download_response("links-and-identities.csv", content)

    def approve_view(self, request: HttpRequest, study: Study) -> HttpResponseBase:
        _log_identity_download(request, study)
        content = "".join(f"{pid}\n" for pid in roster.list_payable_ids(study))
        return build_download_response("prolific-ids-to-approve.txt", content)

    def prolific_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        if not study.uses_prolific:
            raise InputError("This study does not recruit through Prolific.")
        form = ProlificIdsForm(request.POST or None)
        ids = roster.list_payable_ids(study, form.cleaned_data["ids"] if form.is_valid() else [])
        subjects = [subject for subject in roster.list_subjects(study) if subject.prolific_pid]
        payable = [subject for subject in subjects if subject.pool_rated]
        return self.render_page(
            request,
            "admin/survey/recruitment/prolific.html",
            study,
            title="Prolific",
            study=study,
            address_is_local=not settings.PUBLIC_URL,
            ids=ids,
            form=form,
            withdrawn_count=len(roster.get_payable_withdrawals(study)),
            found_count=len(set(ids) - {subject.prolific_pid for subject in payable}),
            to_review=[s for s in payable if s.flags or s.status != Status.FINISHED],
            unfinished=[subject for subject in subjects if not subject.pool_rated],
        )

    def invite_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        return self._confirm_mailing(request, study, reminder=False)

    def remind_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        return self._confirm_mailing(request, study, reminder=True)

    def _confirm_mailing(
        self, request: HttpRequest, study: Study, reminder: bool
    ) -> HttpResponse | None:
        mail.check_can_send(study)
        recipients = mail.get_recipients(study, reminder)
        if not (first := recipients.first()):
            raise InputError("There is nobody to write to.")
        warning = mail.verify_public_address(study)
        if request.method == "POST":
            tasks.enqueue_mailing(study, request.user.get_username(), reminder)
            return None
        if warning:
            messages.warning(request, warning)
        return self.render_confirmation(
            request,
            study,
            "Send reminders" if reminder else "Send invitations",
            f"Recipients: {recipients.count()}. Each gets their own link, in a message like this.",
            sample=_format_message(mail.build_message(first, reminder)),
        )

    def invitations_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        from survey.results.planning import plan_invitations  # It imports scipy.

        if not invitations.supports_invitations(study):
            invitations.check_can_invite(study)  # Raises the reason.
        campaign = Campaign.objects.filter(study=study).first() or Campaign(study=study)
        form = CampaignForm(request.POST or None, instance=campaign)
        test_address = getattr(request.user, "email", "") or study.contact
        if form.is_valid():
            # Only the form's fields: a running draw may be writing the others.
            Campaign.objects.update_or_create(study=study, defaults=form.cleaned_data)
            messages.success(request, "The message is saved.")
            if "test" in request.POST and test_address:
                try:
                    mail.send_sample_message(study, test_address)
                    messages.success(request, f"A test message was sent to {test_address}.")
                except InputError as error:
                    messages.error(request, str(error))
            return redirect(request.path)
        problem = None
        try:
            invitations.check_can_invite(study)
        except InputError as error:
            problem = str(error)
        funnel, job = get_funnel(study), tasks.get_invitation_jobs(study).order_by("pk").last()
        is_sending = job and job.is_active and not job.is_scheduled and not form.is_bound
        response = self.render_page(
            request,
            "admin/survey/recruitment/invitations.html",
            study,
            title="Invitations",
            study=study,
            problem=problem,
            funnel=funnel,
            plan=plan_invitations(study, funnel),
            form=form,
            batch_form=BatchForm(initial={"count": min(DEFAULT_BATCH_SIZE, funnel.available)}),
            reminder_count=_count_due_reminders(study),
            reminder_delay=mail.INVITEE_REMINDER_DELAY,
            job=job,
            is_sending=is_sending,
            sample=_format_message(mail.build_sample_message(study)),
            test_address=test_address,
        )
        if is_sending:
            response["Refresh"] = "2"
        return response

    def invite_authors_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        """`count` is in the query string. With 0, only the waiting invitations are sent."""
        invitations.check_can_invite(study)
        form = BatchForm(request.GET)
        if not form.is_valid():
            raise InputError("Give the number of authors to invite, as a whole number.")
        count, warning = form.cleaned_data["count"], mail.verify_public_address(study)
        if request.method == "POST":
            tasks.enqueue_invitations(study, request.user.get_username(), count)
            return _redirect_to_invitations(study)
        if warning:
            messages.warning(request, warning)
        funnel = get_funnel(study)
        total = funnel.queued + (count if funnel.is_estimate else min(count, funnel.available))
        limit = (Campaign.objects.filter(study=study).first() or Campaign()).daily_limit
        return self.render_confirmation(
            request,
            study,
            "Send invitations",
            f"Recipients: up to {total:,}, at most {limit:,} a day. They are drawn at random, and "
            "each gets their own link in a message like this.",
            sample=_format_message(mail.build_sample_message(study)),
        )

    def remind_authors_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        invitations.check_can_invite(study)
        if not (count := _count_due_reminders(study)):
            raise InputError("No invited author is due a reminder.")
        if request.method == "POST":
            tasks.enqueue_invitations(study, request.user.get_username(), reminder=True)
            return _redirect_to_invitations(study)
        return self.render_confirmation(
            request,
            study,
            "Send reminders",
            f"Recipients: {count:,}. This is the only reminder that each of them can get.",
            sample=_format_message(mail.build_sample_message(study, reminder=True)),
        )

    def cancel_invitations_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        if request.method == "POST":
            tasks.cancel_scheduled_invitations(study, reminder=False)
            count, _ = study.invitations.unsent().delete()
            messages.success(request, f"Invitations cancelled: {count:,}.")
        return _redirect_to_invitations(study)


def _redirect_to_invitations(study: Study) -> HttpResponse:
    return redirect("admin:survey_study_invitations", study.pk)


def _count_due_reminders(study: Study) -> int:
    return sum(rows.count() for rows in mail.get_invitee_recipients(study, reminder=True))


def _format_message(message: EmailMessage) -> str:
    return f"To: {message.to[0]}\nSubject: {message.subject}\n\n{message.body}"


def _log_identity_download(request: HttpRequest, study: Study) -> None:
    if study.is_draft:
        raise InputError("Open the study first: every check of a draft creates new links.")
    study.log_event(Event.Kind.KEY, request.user.get_username())
