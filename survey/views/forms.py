from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from survey.fields import MultilineTextField
from survey.models import Judgment, Question, Reply, Study
from survey.subjects.answers import get_consent_text

MAX_REPLY_LENGTH = 20_000


class ConsentForm(forms.Form):
    """Carries a digest of the displayed text, so that the text recorded is the one read."""

    wording = forms.CharField(widget=forms.HiddenInput)

    def __init__(self, study: Study, data: Any = None) -> None:
        self.text = get_consent_text(study)
        self.digest = sha256(self.text.encode()).hexdigest()[:16]
        super().__init__(data, initial={"wording": self.digest})

    def clean_wording(self) -> str:
        if self.cleaned_data["wording"] != self.digest:
            raise forms.ValidationError("The consent text has changed.")
        return self.digest


class ProlificForm(forms.Form):
    PROLIFIC_PID = forms.SlugField(max_length=64)
    STUDY_ID = forms.SlugField(max_length=64)
    SESSION_ID = forms.SlugField(max_length=64)


class VisitForm(forms.Form):
    """Carries an idempotency key for the public page, so that a double click enrolls once."""

    visit = forms.SlugField(min_length=32, max_length=32, widget=forms.HiddenInput)


class ScaleSelect(forms.RadioSelect):
    """Ordered options, which field.html lays out in one row on a wide screen."""

    is_scale = True


class QuestionsForm(forms.Form):
    """The researcher's `questions`, with `stored_replies` as their initial values."""

    def __init__(
        self,
        data: Any = None,
        questions: Sequence[Question] = (),
        stored_replies: Iterable[Reply] = (),
        **initial: int | None,
    ) -> None:
        super().__init__(data, initial=initial)
        self.questions = {f"question_{n}": question for n, question in enumerate(questions, 1)}
        values = {reply.question_id: reply.value for reply in stored_replies}
        for name, question in self.questions.items():
            self.fields[name] = _build_question_field(question, values.get(question.pk))

    @property
    def has_text_field(self) -> bool:
        return any(question.kind == Question.Kind.TEXT for question in self.questions.values())

    @property
    def replies(self) -> dict[Question, str]:
        return {question: self.cleaned_data[name] for name, question in self.questions.items()}


def _build_question_field(question: Question, initial: str | None) -> forms.Field:
    label = question.text if question.required else gettext("%s (optional)") % question.text
    options: dict[str, Any] = {"label": label, "required": question.required, "initial": initial}
    options["error_messages"] = {"required": _("Please answer this question.")}
    if question.kind == Question.Kind.TEXT:
        textarea = forms.Textarea({"rows": 2 if question.is_repeated or question.contact else 4})
        return MultilineTextField(max_length=MAX_REPLY_LENGTH, widget=textarea, **options)
    # A radio button cannot be unchecked, so an optional question needs an option that clears it.
    choices = question.choices | ({} if question.required else {"": gettext("No answer")})
    widget = ScaleSelect if question.kind == Question.Kind.SCALE else forms.RadioSelect
    return forms.ChoiceField(choices=choices, widget=widget, **options)


def _build_rating_field(choices: Any, label: Any, error: Any) -> forms.TypedChoiceField:
    return forms.TypedChoiceField(
        choices=choices,
        coerce=int,
        label=label,
        widget=ScaleSelect,
        error_messages={"required": error, "invalid_choice": error},
    )


class RatingForm(QuestionsForm):
    """Relevance and novelty, followed by the researcher's questions for each article."""

    relevance = _build_rating_field(
        Judgment.Relevance.choices,
        _("How relevant is it to your interests?"),
        _("Please choose how relevant it is."),
    )
    novelty = _build_rating_field(
        Judgment.Novelty.choices, _("How novel is it to you?"), _("Please choose how novel it is.")
    )

    @property
    def ratings(self) -> tuple[int, int]:
        return self.cleaned_data["relevance"], self.cleaned_data["novelty"]


class AttentionCheckForm(RatingForm):
    """Prolific requires an attention check's instruction to be in the question itself."""

    def __init__(self, data: Any, expected: tuple[Judgment.Relevance, Judgment.Novelty]) -> None:
        super().__init__(data)
        for field, rating in zip(self.fields.values(), expected, strict=True):
            field.label = gettext("To show that you are reading, choose “%s”.") % rating.label
