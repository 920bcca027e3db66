import re
from string import ascii_uppercase
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.text import slugify

from survey.analysis.definitions import SCALE_PREFIX, Metric, build_scale_metric
from survey.models.study import Study
from survey.models.subject import Judgment, Subject


class Question(models.Model):
    """A question of the researcher's own, asked once, or about each article or list."""

    class Stage(models.TextChoices):
        BEFORE = "before", "Before the ratings"
        ARTICLE = "article", "For each article"
        LIST = "list", "For each list"
        AFTER = "after", "After the ratings"

    class Kind(models.TextChoices):
        TEXT = "text"
        CHOICE = "choice"
        SCALE = "scale"

    study = models.ForeignKey(Study, models.CASCADE, related_name="questions")
    text = models.CharField(max_length=300)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.AFTER)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.TEXT)
    options = models.TextField(
        blank=True,
        help_text="One per line. A scale stores 1 for the first, 2 for the second and so on; "
        "without options it runs from 1 to 5.",
    )
    required = models.BooleanField(default=False)
    name = models.SlugField(
        max_length=40,
        blank=True,
        db_index=False,
        help_text="A scale for each article or list is a metric, and this names its column.",
    )
    contact = models.BooleanField(
        "contact details", default=False, help_text="Replies go to the list of people alone."
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.text

    def save(self, **options: Any) -> None:
        self._normalize_metric_fields()
        super().save(**options)

    def clean(self) -> None:
        self._normalize_metric_fields()
        errors, is_text = {}, self.kind == self.Kind.TEXT
        if is_text and self.choices:
            errors["options"] = (
                "A text question has no options. Choose another kind, or clear them."
            )
        if not is_text and len(self.choices) < 2:
            errors["options"] = "Give two or more options, one per line."
        if self.contact and (self.is_repeated or not is_text):
            errors["contact"] = "Ask for these in a text question, before or after the ratings."
        if self.is_metric and not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            errors["name"] = "Use a to z, digits and _, and begin with a letter."
        if errors:
            raise ValidationError(errors)

    def _normalize_metric_fields(self) -> None:
        """Give a metric a column name, and require it: skipped answers would bias its mean."""
        if self.is_metric:
            self.name = "_".join(slugify(self.name or self.text).split("-")[:5])[:40]
            self.required = True

    @property
    def is_repeated(self) -> bool:
        return self.stage in (self.Stage.ARTICLE, self.Stage.LIST)

    @property
    def is_metric(self) -> bool:
        return self.kind == self.Kind.SCALE and self.is_repeated

    @property
    def metric_name(self) -> str:
        return SCALE_PREFIX + self.name

    @property
    def metric(self) -> Metric:
        per_list = self.stage == self.Stage.LIST
        return build_scale_metric(self.metric_name, len(self.choices), self.text, per_list)

    @property
    def choices(self) -> dict[str, str]:
        """The label of each option, by its stored value."""
        labels = [line.strip() for line in self.options.splitlines() if line.strip()]
        if self.kind == self.Kind.SCALE:
            return {str(point): label for point, label in enumerate(labels or "12345", 1)}
        return {label: label for label in labels}


class LetteredList(models.Model):
    """A list as its subject sees it once their ratings are frozen: "List A", without a method."""

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="lettered_lists")
    place = models.PositiveSmallIntegerField()  # The letter's 1-based index.
    positions = models.JSONField()  # Its articles' positions in the pool, best first.
    explanations = models.JSONField(default=list)  # Parallel to `positions`, or empty.

    class Meta:
        ordering = ["place"]
        constraints = [
            models.UniqueConstraint(fields=["subject", "place"], name="one_list_a_letter")
        ]

    def __str__(self) -> str:
        return f"List {self.letter} of {self.subject}"

    @property
    def letter(self) -> str:
        """A to Z, then AA, BB and so on."""
        repeats, index = divmod(self.place - 1, len(ascii_uppercase))
        return ascii_uppercase[index] * (repeats + 1)


class Reply(models.Model):
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="replies")
    question = models.ForeignKey(Question, models.CASCADE, related_name="replies")
    # The article or list that the reply refers to, if the question is repeated.
    judgment = models.ForeignKey(Judgment, models.CASCADE, null=True, related_name="replies")
    lettered_list = models.ForeignKey(
        LetteredList, models.CASCADE, null=True, related_name="replies"
    )
    value = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["subject", "question"],
                condition=models.Q(judgment=None, lettered_list=None),
                name="one_reply_a_question",
            ),
            models.UniqueConstraint(fields=["judgment", "question"], name="one_reply_an_article"),
            models.UniqueConstraint(fields=["lettered_list", "question"], name="one_reply_a_list"),
        ]

    def __str__(self) -> str:
        return self.question.choices.get(self.value, self.value)
