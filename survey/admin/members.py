"""Co-researchers, who can do anything with a study except delete it or change its members."""

from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from recommender.admin.pages import ObjectPagesAdmin
from recommender.jobs.models import Job
from recommender.models import Corpus
from survey.models import Event, Study


def _build_study_filter(user: User) -> Q:
    return Q(owner=user) | Q(members=user)


def _build_corpus_filter(user: User) -> Q:
    """Match the user's corpora, and those of studies that the corpus's own owner has shared."""
    may_share = Q(owner=F("corpus__owner")) | Q(owner__is_superuser=True) | Q(owner=None)
    shared_studies = Study.objects.filter(may_share, members=user)
    return Q(owner=user) | Q(pk__in=shared_studies.values("corpus"))


def _build_job_filter(user: User) -> Q:
    """Match the user's jobs and their studies' jobs, which have no owner."""
    studies = Study.objects.filter(_build_study_filter(user))
    return Q(owner=user) | Q(studyjob__study__in=studies)


ACCESS_FILTERS = {Study: _build_study_filter, Corpus: _build_corpus_filter, Job: _build_job_filter}


def can_manage(user: Any, study: Study) -> bool:
    return user.is_superuser or user.pk == study.owner_id


class MemberForm(forms.Form):
    username = forms.CharField(
        label="User name",
        help_text="The name with which they log in. The site’s administrator creates the accounts.",
        widget=forms.TextInput({"class": "vTextField", "autocapitalize": "none"}),
    )

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        self.study = study

    def clean_username(self) -> User:
        name = self.cleaned_data["username"]
        user = User.objects.filter(username=name, is_active=True, is_staff=True).first()
        if user is None:
            raise forms.ValidationError(f"No active account has the name “{name}”.")
        if user == self.study.owner:
            raise forms.ValidationError(f"{name} owns this study.")
        return user


@transaction.atomic
def set_membership(study: Study, user: User, is_member: bool, actor: str) -> None:
    study.lock()
    if study.members.contains(user) != is_member:
        (study.members.add if is_member else study.members.remove)(user)
        action = "Added" if is_member else "Removed"
        study.log_event(Event.Kind.SHARED, actor, f"{action} {user}.")


class MemberPages(ObjectPagesAdmin):
    pages = ["members"]

    def members_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        may_change, actor = can_manage(request.user, study), request.user.get_username()
        if request.method == "POST" and not may_change:
            raise PermissionDenied
        if "remove" in request.POST:
            for user in study.members.all():
                if user.username == request.POST["remove"]:
                    set_membership(study, user, False, actor)
            return redirect(request.path)
        form = MemberForm(study, request.POST or None)
        if form.is_valid():
            set_membership(study, form.cleaned_data["username"], True, actor)
            return redirect(request.path)
        return self.render_page(
            request,
            "admin/survey/study/members.html",
            study,
            title="Co-researchers",
            members=study.members.order_by("username"),
            form=may_change and form,
        )

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        allowed = super().has_delete_permission(request, obj)
        return allowed and (obj is None or can_manage(request.user, obj))
