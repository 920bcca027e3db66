"""The admin of subjects: links, progress and quality flags. Answers are read-only."""

import re
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import flatten_fieldsets
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from recommender.admin.pages import ObjectPagesAdmin
from recommender.admin.permissions import OwnedAdmin
from recommender.errors import InputError
from survey.admin.results import SubjectListsMixin
from survey.models import Status, Subject
from survey.models.subject import FINISHED_STATUSES
from survey.subjects import enrollment, mail, withdrawal


class ExclusionForm(forms.Form):
    reason = forms.CharField(
        max_length=300,
        widget=forms.TextInput({"size": 70}),
        help_text="It is in your team’s report and export, and not in their public part.",
    )


class AddressForm(forms.ModelForm):
    used_by = forms.ChoiceField(
        label="If you correct the address, who has used the link so far?",
        required=False,
        widget=forms.RadioSelect,
        choices={
            "them": "The right person. Their answers stay theirs.",
            "another": "Someone else. Exclude this subject, and add the right person anew.",
        },
    )

    def clean(self) -> None:
        super().clean()
        old, new = self.instance.email, self.cleaned_data.get("email", "")
        if not (new and new.lower() != old.lower() and has_used_link(self.instance)):
            self.cleaned_data["used_by"] = ""
        elif not self.cleaned_data.get("used_by"):
            self.add_error("used_by", "Someone has consented by this link. Say who that was.")


def has_used_link(subject: Subject) -> bool:
    return subject.is_invited_by_mail and bool(subject.consented_at)


class StudyFilter(admin.RelatedOnlyFieldListFilter):
    def has_output(self) -> bool:
        # Django drops a filter with one choice, and would list another study's subjects.
        return True


class StatusFilter(admin.SimpleListFilter):
    title = parameter_name = "status"
    statuses = {
        "not started": [Status.INVITED],
        "in progress": [Status.STARTED],
        "finished": FINISHED_STATUSES,
        "screened out": [Status.SCREENED_OUT],
        "excluded": [Status.EXCLUDED],
    }

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name.capitalize()) for name in [*self.statuses, "flagged"]]

    def queryset(self, request: HttpRequest, queryset: Any) -> QuerySet[Subject]:
        if statuses := self.statuses.get(self.value() or ""):
            return queryset.filter_status(*statuses)
        return queryset.flagged() if self.value() == "flagged" else queryset


class SubjectAdmin(SubjectListsMixin, ObjectPagesAdmin, OwnedAdmin):
    owner_field = "study__owner"
    pages = ["lists", "exclude", "include", "free", "withdraw"]
    list_display = ["name", "study", "person", "status", "articles_rated", "flags", "personal_link"]
    list_filter = [("study", StudyFilter), StatusFilter]
    list_select_related = ["study"]
    search_fields = ["user", "email", "enrollment_key", "prolific_session"]
    search_help_text = "A pseudonym, a user of the corpus, an e-mail address or a Prolific ID."
    ordering = ["-study", "number"]
    form = AddressForm

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        asks_user = self.has_change_permission(request, obj) and has_used_link(obj)
        address_fields = ["email", "used_by"] if asks_user else ["email"]
        return [
            (None, {"fields": ["study", "personal_link", "status", "articles_rated"]}),
            ("Quality", {"fields": ["flags", "attention_checks", "exclusion"]}),
            ("Person", {"fields": ["user", *address_fields, "prolific", "library"]}),
            ("Consent", {"fields": ["consented_at", "consent_text"]}),
            ("Times", {"fields": ["invited_at", "reminded_at", "active_at", "finished_at"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        names = flatten_fieldsets(self.get_fieldsets(request, obj))
        return [name for name in names if name not in ("email", "used_by")]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Subject]:
        # While a draft's check runs, only some of its subjects exist.
        return super().get_queryset(request).filter(study__check_report__isnull=False)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Subject], search_term: str
    ) -> tuple[QuerySet[Subject], bool]:
        matches, has_duplicates = super().get_search_results(request, queryset, search_term)
        if pseudonym := re.fullmatch(r"\s*user_([0-9]{1,9})\s*", search_term, re.IGNORECASE):
            matches |= queryset.filter(number=pseudonym[1])
        return matches, has_duplicates

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        """Annotate only the subjects on the current page, since counting answers is slow."""
        changelist = super().get_changelist_instance(request)
        page_ids = [subject.pk for subject in changelist.result_list]
        changelist.result_list = (
            changelist.queryset.filter(pk__in=page_ids).with_status().with_progress()
        )
        return changelist

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        subject = super().get_object(request, object_id, from_field)
        return subject and Subject.objects.with_status().with_progress().get(pk=subject.pk)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_change_permission(request) and bool(obj and obj.study.is_open)

    has_delete_permission = has_add_permission

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().change_view(request, object_id, *args, **kwargs)
        except InputError as error:
            messages.error(request, f"Nothing was saved. {error}")
            return redirect(request.get_full_path())

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        subject, study = context["original"], context["original"].study
        context["holds_slot"] = study.is_open and enrollment.get_slot_holders(study).contains(
            subject
        )
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Subject, form: Any, change: bool) -> None:
        if form.cleaned_data["used_by"] == "another":
            withdrawal.replace_subject(obj, obj.email, request.user.get_username())
            messages.warning(
                request,
                f"{obj} is excluded, and that link no longer works. The right person is being "
                "added: invite them from the study’s page.",
            )
        elif mail.change_address(obj, obj.email, request.user.get_username()):
            messages.warning(
                request,
                f"{obj} has a new link, and the old one no longer works, since it may have gone "
                "to the wrong person. Invite them again, or send them the new link yourself.",
            )

    @admin.display(description="Subject", ordering="number")
    def name(self, subject: Subject) -> str:
        return subject.pseudonym

    def person(self, subject: Subject) -> str | None:
        return ", ".join(filter(None, [subject.user, subject.email, subject.prolific_pid])) or None

    @admin.display(description="Prolific ID")
    def prolific(self, subject: Subject) -> str:
        return subject.prolific_pid

    def status(self, subject: Subject) -> str:
        return subject.status_label

    def articles_rated(self, subject: Any) -> str:
        if not subject.pool_size:
            return "No pool yet"
        bar = '<progress value="{0}" max="{1}" aria-hidden="true"></progress> {0} of {1}'
        return format_html(bar, subject.rated, subject.pool_size)

    def flags(self, subject: Subject) -> str:
        return subject.flag_labels or "-"

    def attention_checks(self, subject: Any) -> str:
        answered = subject.checks.count()
        return f"Failed {subject.failed_checks} of {answered}" if answered else "-"

    def personal_link(self, subject: Subject) -> str:
        # Not a link: a researcher who clicked through would answer as the subject.
        if subject.study.is_draft:
            return "Once the study opens"
        return format_html('<code class="copyable">{}</code>', subject.link)

    def exclude_view(self, request: HttpRequest, subject: Subject) -> HttpResponse | None:
        form = ExclusionForm(request.POST if request.method == "POST" else None)
        if form.is_valid():
            reason = form.cleaned_data["reason"]
            return withdrawal.set_exclusion(subject, reason, request.user.get_username())
        return self.render_confirmation(
            request,
            subject,
            f"Exclude {subject}",
            "Their answers stay stored and exported, but no metric counts them. "
            "The exclusion is reported, and you can undo it. Their link keeps working, and they "
            "are not told, but they get no further mail.",
            form=form,
        )

    def include_view(self, request: HttpRequest, subject: Subject) -> HttpResponse | None:
        if request.method == "POST":
            return withdrawal.set_exclusion(subject, "", request.user.get_username())
        return self.render_confirmation(
            request, subject, f"Include {subject}", "Their answers will count again."
        )

    def free_view(self, request: HttpRequest, subject: Subject) -> HttpResponse | None:
        if request.method == "POST":
            return enrollment.release_slot(subject, request.user.get_username())
        return self.render_confirmation(
            request,
            subject,
            f"Release the slot of {subject}",
            "Someone else can then join, as when a submission on Prolific was returned or timed "
            "out. Their answers stay. If they come back, they can still finish.",
        )

    def withdraw_view(self, request: HttpRequest, subject: Subject) -> HttpResponse:
        if request.method == "POST":
            withdrawal.withdraw_subject(subject, request.user.get_username())
            self.message_user(request, f"All that was stored about {subject} is erased.")
            return redirect(subject.study)
        return self.render_confirmation(
            request,
            subject,
            f"Erase {subject}",
            "Do this only if they asked to withdraw. It erases their answers, library and contact "
            "details for good, and takes them out of this study’s copies and its original. To "
            "leave them out of the results, exclude them instead.",
            danger=True,
        )
