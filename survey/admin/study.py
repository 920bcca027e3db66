"""The admin of studies: their list, their settings, and all pages about one study."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.html import format_html

from recommender.admin.permissions import OwnedAdmin
from survey import tasks
from survey.admin import study_form
from survey.admin.expired_login import resume_post_after_login
from survey.admin.libraries import LibraryPagesAdmin
from survey.admin.members import MemberPages
from survey.admin.overview import OverviewPages, annotate_subject_counts, get_next_step
from survey.admin.recruitment import RecruitmentPages
from survey.admin.results import StudyResultsMixin
from survey.fields import MultilineTextField
from survey.models import Event, Judgment, Study
from survey.models.study import IDENTITY_FIELDS
from survey.studies.lifecycle import (
    DESIGN_FIELDS,
    PRESENTATION_FIELDS,
    RECRUITING_FIELDS,
    TEXT_FIELDS,
)

PAGES_WITH_TEXT_INPUT = ["add", "change", "add_subjects", "invitations"]


class StudyAdmin(
    OverviewPages, RecruitmentPages, LibraryPagesAdmin, MemberPages, StudyResultsMixin, OwnedAdmin
):
    pages = [
        *OverviewPages.pages,
        *RecruitmentPages.pages,
        *LibraryPagesAdmin.pages,
        *MemberPages.pages,
        *StudyResultsMixin.pages,
    ]
    inlines = [study_form.QuestionInline]
    list_display = [
        "study_link",
        "state",
        "owner",
        "corpus",
        "subject_count",
        "finished_count",
        "next_step",
    ]
    list_display_links = None
    list_filter = ["state"]
    list_select_related = ["owner", "corpus", "job__task"]
    search_fields = ["name"]
    ordering = ["-created_at"]
    view_on_site = False
    formfield_overrides = {
        models.TextField: {
            "form_class": MultilineTextField,
            "widget": forms.Textarea({"rows": 3, "cols": 80}),
        }
    }

    def get_urls(self) -> list[URLPattern]:
        patterns = super().get_urls()
        for pattern in patterns:
            if (pattern.name or "").removeprefix("survey_study_") in PAGES_WITH_TEXT_INPUT:
                pattern.callback = resume_post_after_login(pattern.callback)
        return patterns

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        changelist.result_list = annotate_subject_counts(changelist.result_list)
        return changelist

    @admin.display(description="Study", ordering="name")
    def study_link(self, study: Study) -> str:
        return format_html('<a href="{}"><b>{}</b></a>', study.get_absolute_url(), study)

    @admin.display(description="Subjects")
    def subject_count(self, study: Any) -> int:
        return study.subject_count

    @admin.display(description="Finished")
    def finished_count(self, study: Any) -> int:
        return study.finished_count

    @admin.display
    def next_step(self, study: Study) -> str:
        return get_next_step(study).advice

    @admin.display(description="Methods")
    def arm_names(self, study: Study) -> str:
        return "; ".join(arm.name for arm in study.arms.all())

    @admin.display(description="Primary metric")
    def metric_label(self, study: Study) -> str:
        return study.get_metrics()[study.primary_metric].label

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None or obj.is_draft:
            return study_form.get_draft_fieldsets(obj, request)
        return study_form.get_opened_fieldsets(obj, request)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        if obj is None or obj.is_draft:
            return []
        frozen = ["arm_names", "metric_label", *DESIGN_FIELDS]
        return frozen + PRESENTATION_FIELDS + RECRUITING_FIELDS if obj.is_closed else frozen

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        is_draft = obj is None or obj.is_draft
        kwargs["form"] = study_form.DraftForm if is_draft else study_form.StudyForm
        form: Any = super().get_form(request, obj, change, **kwargs)  # A new class each time.
        form.request = request
        return form

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        study_form.store_run_uploads(request)
        if object_id is None or not (study := self.get_object(request, object_id)):
            return super().changeform_view(request, object_id)
        if request.method != "POST":
            context = {"version": study_form.compute_form_version(study)}
            return super().changeform_view(request, object_id, "", context)
        with transaction.atomic():
            study.lock()  # Otherwise the save could undo a concurrent opening or withdrawal.
            version = study_form.compute_form_version(study)
            if request.POST.get("version", version) != version:
                return self._render_conflict(request, study)
            return super().changeform_view(request, object_id, "", {"version": version})

    def _render_conflict(self, request: HttpRequest, study: Study) -> HttpResponse:
        """Show the texts of a stale submission that differ from the study's, for copying."""
        names = ["name", "invitees", *IDENTITY_FIELDS, *TEXT_FIELDS]
        stored = {name: getattr(study, name) for name in names}
        questions = set(study.questions.values_list("text", flat=True))
        posted = {name: request.POST[name].replace("\r\n", "\n").strip() for name in request.POST}
        unsaved_texts = [
            text
            for name, text in posted.items()
            if text != stored.get(name, text) or (name.endswith("-text") and text not in questions)
        ]
        return self.render_page(
            request,
            "admin/survey/study/not_saved.html",
            study,
            title="Not saved",
            unsaved_texts=filter(None, unsaved_texts),
        )

    def save_model(self, request: HttpRequest, obj: Study, form: Any, change: bool) -> None:
        if not change and obj.owner is None:
            obj.owner_id = request.user.pk
        obj.save()

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        study, actor = form.instance, request.user.get_username()
        changed_fields = list(form.changed_data)
        if any(formset.has_changed() for formset in formsets):
            changed_fields.append("questions")
        if not change:
            study.log_event(Event.Kind.CREATED, actor)
        elif changed_fields:
            kind = Event.Kind.REVISED if study.is_draft else Event.Kind.EDITED
            study.log_event(kind, actor, ", ".join(changed_fields))
        # The lists do not depend on the texts, so editing only those needs no new check.
        only_texts = changed_fields and set(changed_fields) <= set(PRESENTATION_FIELDS)
        if study.is_draft and not (only_texts and study.check_report):
            form.save_runs()
            tasks.enqueue_check(study)

    def response_post_save_add(self, request: HttpRequest, obj: Study) -> HttpResponseRedirect:
        return redirect(obj)

    response_post_save_change = response_post_save_add

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and obj.is_open)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        subjects = objs[0].subjects.all()
        rated = Judgment.objects.filter(subject__in=subjects).exclude(relevance=None)
        counts = {"subjects": subjects.count(), "rated articles": rated.count()}
        return [str(objs[0])], counts, set(), []

    def delete_model(self, request: HttpRequest, obj: Study) -> None:
        tasks.enqueue_deletion(obj, request.user)
