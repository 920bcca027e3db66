"""The study's settings form, with its run files and questions."""

import json
from datetime import date
from hashlib import sha256
from pathlib import PurePath
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from recommender.admin.forms import MethodSelectionForm
from recommender.admin.permissions import StaffPermissionsMixin, filter_accessible
from recommender.engine import MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.errors import InputError
from recommender.jobs.models import Upload
from recommender.models import Corpus
from survey import texts
from survey.analysis.definitions import DEFAULT_PRIMARY_METRIC, SCALE_PREFIX, build_metrics
from survey.fields import MultilineTextField
from survey.models import Question, Run, Study
from survey.models.lists import parse_run_descriptions
from survey.models.study import (
    DEFAULT_METHODS,
    IDENTITY_FIELDS,
    MAX_ATTENTION_CHECKS,
    PROLIFIC_IDENTITY_RULE,
    has_author_users,
)
from survey.studies.lifecycle import (
    DESIGN_FIELDS,
    PRESENTATION_FIELDS,
    RECRUITING_FIELDS,
    TEXT_FIELDS,
)

PROLIFIC_CODE_FIELDS = ["completion_code", "screen_out_code"]
MAX_ARM_NAME_LENGTH = 60


def compute_form_version(study: Study) -> str:
    """Return a digest of everything that the form shows, to detect a stale submission."""
    fields = ["name", "owner", "state", *DESIGN_FIELDS, *PRESENTATION_FIELDS, *RECRUITING_FIELDS]
    values = [study.serializable_value(name) for name in fields]
    values += [*study.questions.values_list(), *study.runs.values_list("pk", "description")]
    return sha256(repr(values).encode()).hexdigest()[:16]


def get_draft_fieldsets(study: Study | None, request: HttpRequest) -> list[Any]:
    runs = ["kept_runs"] if study and study.runs.filter(to_come=False).exists() else []
    runs += ["new_runs"] if "new_runs" in request.POST else []
    subjects = ["enrollment", "open_to", "enrollment_cap", *PROLIFIC_CODE_FIELDS]
    subjects += ["prolific_identity_approved", "invitees", "random_subjects"]
    own_methods = ["custom_methods", "run_file", "deferred_arms", "lists_due", "run_descriptions"]
    options = ["min_posts", "min_picks", "since", "abstracts_only", "exclude_coauthors"]
    options += ["allow_short_lists", "attention_checks", "sealed", "open_data", "seed"]
    options += ["owner"] if request.user.is_superuser else []
    collapsed = {
        "Your own methods": own_methods,
        "Hypothesis and list length": ["primary_metric", "focal_method", "margin", "list_length"],
        "What participants read": TEXT_FIELDS,
        "More options": options,
    }
    return [
        (None, {"fields": ["name", "corpus"]}),
        ("Who is asking", {"fields": IDENTITY_FIELDS}),
        ("Who takes part", {"fields": subjects}),
        ("What to compare", {"fields": ["selected_methods", *runs]}),
        *(
            (name, {"fields": fields, "classes": ["collapse"]})
            for name, fields in collapsed.items()
        ),
    ]


def get_opened_fieldsets(study: Study, request: HttpRequest) -> list[Any]:
    """Return the editable fields first, and omit those that do not apply."""
    editable = ["name", *(["owner"] if request.user.is_superuser else [])]
    editable += ["enrollment_cap"] if study.has_enrollment_link else []
    editable += PROLIFIC_CODE_FIELDS if study.uses_prolific else []
    editable += ["lists_due"] if study.has_deferred_arms else []
    omitted = ["methods", "primary_metric", "invitees"]
    omitted += [] if study.has_enrollment_link else ["open_to"]
    omitted += [] if study.uses_prolific else ["prolific_identity_approved"]
    design = ["arm_names", "metric_label", *(name for name in DESIGN_FIELDS if name not in omitted)]
    return [
        (None, {"fields": editable}),
        ("Who is asking", {"fields": IDENTITY_FIELDS}),
        ("What participants read", {"fields": TEXT_FIELDS}),
        ("The design", {"fields": design}),
    ]


class StudyForm(forms.ModelForm):
    """The form of an opened study. StudyAdmin chooses the fields, and sets `request`."""

    request: HttpRequest

    class Media:
        css = {"all": ["study_form.css"]}
        js = ["study_form.js"]

    def clean(self) -> None:
        super().clean()
        data, study = self.cleaned_data, self.instance
        if not study.is_draft and data.get("lists_due", True) is None:
            self.add_error("lists_due", "People are told to come back on this day, so give one.")
        for name in IDENTITY_FIELDS:
            if not study.is_draft and getattr(study, name) and data.get(name) == "":
                self.add_error(name, "Participants have been shown this, so it cannot be empty.")
        if data.get("enrollment", study.enrollment) != Study.Enrollment.PROLIFIC:
            return
        codes = {name: data.get(name) for name in PROLIFIC_CODE_FIELDS}
        for name, code in codes.items():
            if code == "":
                self.add_error(name, "A study on Prolific needs this code.")
        if all(codes.values()) and len(set(codes.values())) == 1:
            self.add_error("screen_out_code", "This must differ from the completion code.")


def store_run_uploads(request: HttpRequest) -> None:
    """Store the posted run files, and add their ids to `request.POST` as "new_runs".

    A browser drops a chosen file when the form returns with an error, but keeps such an id. Call
    this outside the form's transaction, in which a large file would block answers.
    """
    request.POST = data = request.POST.copy()  # type: ignore[assignment]
    for file in request.FILES.getlist("run_file"):
        data.appendlist("new_runs", str(Upload.objects.store(file, owner=request.user).pk))


class RunForm(forms.ModelForm):
    """The fields for arms whose lists are computed elsewhere: run files and deferred arms."""

    kept_runs = forms.ModelMultipleChoiceField(
        Run.objects.none(),
        label="Run files",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Untick one to remove it.",
    )
    new_runs = forms.ModelMultipleChoiceField(
        Upload.objects.none(),
        label="Run files to add",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"invalid_choice": "A file expires after a week. Choose it again."},
    )
    run_file = forms.FileField(
        label="Add a run file",
        required=False,
        allow_empty_file=True,  # The run file reader reports that.
        help_text="Your own algorithm's lists: a TREC run, or a table of user, article and rank "
        "or score. The arm is named after the file. Save once for each file.",
    )
    deferred_arms = forms.CharField(
        required=False,
        help_text="For a model that cannot run here. People submit a library, you download those, "
        "and you upload its lists later. Name the arm, or several separated by commas.",
    )
    run_descriptions = MultilineTextField(
        label="Descriptions",
        required=False,
        widget=forms.Textarea({"rows": 2, "placeholder": "mine: A two-tower model of titles."}),
        help_text="For the methods paragraph. One line for each run file or deferred arm: its "
        "name, a colon, and what it does.",
    )

    def set_run_choices(self, user: Any) -> None:
        runs = Run.objects.filter(study=self.instance.pk).defer("lists")
        posted = [key for key in self["new_runs"].data or [] if key.isdecimal() and len(key) < 10]
        uploads = Upload.objects.filter(owner=user, job=None, pk__in=posted).order_by("pk")
        fields: dict[str, Any] = self.fields
        fields["kept_runs"].queryset = runs.filter(to_come=False)
        fields["new_runs"].queryset = uploads
        self.initial["kept_runs"] = [run.pk for run in runs if not run.to_come]
        self.initial["deferred_arms"] = ", ".join(run.name for run in runs if run.to_come)
        self.initial["run_descriptions"] = "\n".join(
            f"{run.name}: {run.description}" for run in runs if run.description
        )

    def clean_deferred_arms(self) -> list[str]:
        names = list(filter(None, map(str.strip, self.cleaned_data["deferred_arms"].split(","))))
        if any(len(name) > MAX_ARM_NAME_LENGTH for name in names):
            raise forms.ValidationError(f"A name can have {MAX_ARM_NAME_LENGTH} characters.")
        return list(dict.fromkeys(names))

    def clean(self) -> None:
        super().clean()
        data = self.cleaned_data
        new, kept = self._get_new_uploads(), {run.name for run in data.get("kept_runs", [])}
        deferred = set(data.get("deferred_arms", []))
        if "corpus" in self.changed_data and kept - new.keys():
            self.add_error("corpus", "The run files are for the old corpus. Untick them.")
        if duplicates := (kept | new.keys()) & deferred:
            self.add_error("deferred_arms", f'A run file is already named "{min(duplicates)}".')
        due = data.get("lists_due") or date.min
        if not deferred:
            data["lists_due"] = None
        elif due < timezone.localdate() and "lists_due" not in self.errors:
            self.add_error("lists_due", "Give a day, from today on, for people to come back.")
        # The line of a run that is being removed is not an error.
        stored = Run.objects.filter(study=self.instance.pk).values_list("name", flat=True)
        try:
            data["run_descriptions"] = parse_run_descriptions(
                data.get("run_descriptions", "").splitlines(), sorted({*stored, *new, *deferred})
            )
        except InputError as error:
            self.add_error("run_descriptions", str(error))

    def save_runs(self) -> None:
        """Store the runs. A new file replaces the run of its name, and the check parses it."""
        runs, data, new = self.instance.runs, self.cleaned_data, self._get_new_uploads()
        kept = [run.pk for run in data["kept_runs"] if run.name not in new]
        runs.exclude(pk__in=kept).only("pk").delete()
        for name, upload in new.items():
            runs.create(name=name, upload=upload)
        for name in data["deferred_arms"]:
            runs.create(name=name, to_come=True)
        for pk, name in runs.values_list("pk", "name"):
            runs.filter(pk=pk).update(description=data["run_descriptions"].get(name, ""))

    def _get_new_uploads(self) -> dict[str, Upload]:
        uploads = self.cleaned_data.get("new_runs", [])
        return {PurePath(upload.name).stem: upload for upload in uploads}


class CorpusSelect(forms.Select):
    """Marks the corpora that have posts and authors, for study_form.js."""

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        corpus = value.instance
        option["attrs"] |= {
            "data-posts": corpus.post_count > 0,
            "data-authors": has_author_users(corpus),
        }
        return option


class DraftForm(MethodSelectionForm, RunForm, StudyForm):
    corpus = forms.ModelChoiceField(Corpus.objects.none(), empty_label=None, widget=CorpusSelect)
    open_to = forms.ChoiceField(
        choices=Study.OpenTo.choices,
        required=False,
        help_text="Authors find themselves by name, and need no file. That requires a corpus of "
        "published works: on any other, people bring a library.",
    )
    min_posts = forms.IntegerField(
        label="Minimum posts",
        required=False,
        min_value=0,
        max_value=1_000_000,
        help_text="A user of the corpus with fewer cannot be a subject. "
        "Left empty: 10 on a corpus of works, otherwise 50.",
    )
    attention_checks = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=MAX_ATTENTION_CHECKS,
        help_text="Pages among the articles that say what to answer. "
        "Left empty: two on Prolific, otherwise none.",
    )
    primary_metric = forms.ChoiceField(
        initial=DEFAULT_PRIMARY_METRIC,
        help_text="The results lead with it. A named scale question for each article or list "
        "can be chosen too.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        study, corpus = self.instance, self._set_corpus_choices()
        default = "The paper's four, or the nearest that suit the corpus and the subjects."
        self.set_method_choices(study.methods, corpus, extra_choices={DEFAULT_METHODS: default})
        self.set_run_choices(self.request.user)
        self._set_metric_choices()
        self.fields["list_length"].widget.attrs.update(min=MIN_LIST_LENGTH, max=MAX_LIST_LENGTH)
        if study.attention_checks == study.default_attention_checks:
            self.initial["attention_checks"] = None
        if study.pk is None or study.min_posts == study.corpus.default_min_posts:
            self.initial["min_posts"] = None
        if study.pk is None and corpus:
            self._set_new_study_defaults(corpus)

    def _set_corpus_choices(self) -> Corpus | None:
        """Return the selected corpus, which is the newest by default."""
        corpora: QuerySet[Corpus] = filter_accessible(Corpus.objects.all(), self.request)
        # A superuser may have assigned them a study on someone else's corpus.
        corpora |= Corpus.objects.filter(pk=self.instance.corpus_id)
        self.fields["corpus"].queryset = corpora  # type: ignore[attr-defined]
        newest_first = {str(corpus.pk): corpus for corpus in corpora.order_by("-imported")}
        selected = newest_first.get(str(self.data.get("corpus", self.initial.get("corpus"))))
        return selected or next(iter(newest_first.values()), None)

    def _set_metric_choices(self) -> None:
        study = self.instance
        metrics = study.get_metrics() if study.pk else build_metrics(study.list_length)
        choices = {name: metric.label for name, metric in metrics.items()}
        # The question may be added by this same submission. The check verifies that it exists.
        if (selected := self["primary_metric"].value() or "").startswith(SCALE_PREFIX):
            choices.setdefault(selected, selected.removeprefix(SCALE_PREFIX))
        elif selected and not self.is_bound:
            choices.setdefault(selected, selected)
        self.fields["primary_metric"].choices = choices  # type: ignore[attr-defined]

    def _set_new_study_defaults(self, corpus: Corpus) -> None:
        self.initial.update(corpus=corpus.pk, open_to=Study.OpenTo.AUTHORS)
        if has_author_users(corpus) or not corpus.post_count:
            self.initial["enrollment"] = Study.Enrollment.PUBLIC
        own_studies = Study.objects.filter(owner=self.request.user.pk).order_by("created_at")
        if identity := own_studies.values("researcher_name", "institution", "contact").last():
            self.initial.update(identity)

    def clean(self) -> None:
        super().clean()
        data, corpus = self.cleaned_data, self.cleaned_data.get("corpus")
        self.instance.methods = self.get_method_specs()
        has_authors = bool(corpus and has_author_users(corpus))
        if not (data.get("open_to") and has_authors):
            data["open_to"] = Study.OpenTo.LIBRARIES
        if not has_authors:
            data["exclude_coauthors"] = False
        if corpus and data.get("min_posts", 0) is None:
            data["min_posts"] = corpus.default_min_posts
        design = Study(
            corpus=corpus, enrollment=data.get("enrollment", ""), open_to=data["open_to"]
        )
        if data.get("attention_checks", 0) is None:
            data["attention_checks"] = design.default_attention_checks
        if (
            design.uses_prolific
            and design.accepts_authors
            and not data["prolific_identity_approved"]
        ):
            remedy = "Open it to libraries only"
            self.add_error("open_to", PROLIFIC_IDENTITY_RULE.format(remedy=remedy))
        has_subjects = data.get("invitees") or data.get("random_subjects")
        if corpus and not has_subjects and not design.can_recruit_later:
            self.add_error("invitees", "Name subjects, draw some at random, or let people enroll.")
        self._validate_primary_metric()

    def _validate_primary_metric(self) -> None:
        length, metric = (self.cleaned_data.get(name) for name in ["list_length", "primary_metric"])
        if not (length and metric) or metric.startswith(SCALE_PREFIX):
            return
        if metric not in build_metrics(length):
            self.add_error("primary_metric", f"Lists of {length} articles do not have this metric.")


class PresetField(forms.ChoiceField):
    """A menu whose selection fills in other fields of its question, through questions.js."""

    def __init__(self, label: str, presets: dict[str, dict[str, str]]) -> None:
        choices = [("", "Choose…"), *((json.dumps(presets[name]), name) for name in presets)]
        widget = forms.Select({"class": "preset"})
        super().__init__(label=label, choices=choices, required=False, widget=widget)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return False


class QuestionForm(forms.ModelForm):
    preset = PresetField("Start from", texts.get_question_presets())
    scale = PresetField("Preset scale", texts.get_scale_presets())

    class Meta:
        widgets = {
            "text": forms.TextInput({"class": "vLargeTextField"}),
            "options": forms.Textarea({"rows": 3}),
        }

    class Media:
        js = ["questions.js"]


class QuestionFormSet(forms.BaseInlineFormSet):
    def get_form_kwargs(self, index: int | None) -> dict[str, Any]:
        """Prefill a new study's first question with the paper's comment box."""
        if index == 0 and not self.is_bound and self.instance.pk is None:
            return {"initial": {"text": texts.get_closing_question()}}
        return {}

    def clean(self) -> None:
        super().clean()
        macro_names = set()
        for form in self.forms:
            if form.is_valid() and form.instance.is_metric and not form.cleaned_data.get("DELETE"):
                macro_name = form.instance.name.replace("_", "")  # As in the LaTeX export.
                if macro_name in macro_names:
                    form.add_error("name", f"Another question is named {form.instance.name}.")
                macro_names.add(macro_name)


class QuestionInline(StaffPermissionsMixin, admin.StackedInline):
    """Replies refer to the questions, so they are editable in a draft only."""

    model = Question
    form = QuestionForm
    formset = QuestionFormSet

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        fields = ["preset", "text", "stage", "kind", "scale", "options", "name"]
        fields += ["required", "contact"]
        if self.has_change_permission(request, obj):
            return fields
        return [name for name in fields if name not in QuestionForm.declared_fields]

    def get_extra(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> int:
        return 0 if obj else 1

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj is None or obj.is_draft

    has_add_permission = has_delete_permission = has_change_permission
