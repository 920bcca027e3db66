import math
import re
import secrets
from collections.abc import Iterable

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.urls import reverse

from recommender.engine import DEFAULT_LIST_LENGTH, MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.errors import InputError
from recommender.models import MIN_POSTS, Corpus
from survey import texts
from survey.analysis.definitions import (
    DEFAULT_PRIMARY_METRIC,
    METRICS,
    SYNTHETIC_NOTICE,
    Metric,
    build_metrics,
)

DEFAULT_METHODS = "default"
"""In `Study.methods`, stands for the methods that suit the corpus and the subjects."""
MAX_ATTENTION_CHECKS = 5
IDENTITY_FIELDS = ["researcher_name", "institution", "purpose", "contact"]
"""What a study must state before strangers are asked to take part."""
PROLIFIC_IDENTITY_RULE = (
    "As a rule, Prolific forbids asking for a name or an e-mail address. {remedy}, or confirm in "
    "the settings that Prolific has agreed."
)


# Released migrations import these four functions by name.
def new_token() -> str:
    # Hexadecimal, because mail clients drop a trailing "-" or "_" from a link.
    return secrets.token_hex(16)


def new_seed() -> int:
    return secrets.randbits(63)


def default_methods() -> list[str]:
    return [DEFAULT_METHODS]


def metric_choices() -> dict[str, str]:
    return {name: metric.label for name, metric in METRICS.items()}


def has_author_users(corpus: Corpus) -> bool:
    """Return True if its users are published authors. Other users' libraries are private."""
    return corpus.of_works and corpus.user_count > 0


def get_field_label(name: str) -> str:
    """Return the verbose name of the Study field `name`, or else `name` with spaces."""
    labels = {field.name: str(field.verbose_name) for field in Study._meta.fields}
    return labels.get(name, name.replace("_", " "))


class StudyManager(models.Manager["Study"]):
    def get_queryset(self) -> models.QuerySet[Study]:
        return super().get_queryset().filter(is_deleted=False)

    def get_by_name(self, name: str) -> Study:
        if study := self.filter(name=name).first():
            return study
        names = ", ".join(self.order_by("name").values_list("name", flat=True)) or "none"
        raise InputError(f'There is no study named "{name}". Studies: {names}.')


class Study(models.Model):
    class State(models.TextChoices):
        DRAFT = "draft"
        OPEN = "open"
        CLOSED = "closed"

    class Enrollment(models.TextChoices):
        PERSONAL = "personal", "Personal links only"
        PUBLIC = "public", "Also a public link"
        PROLIFIC = "prolific", "Also through Prolific"

    class OpenTo(models.TextChoices):
        LIBRARIES = "libraries", "Anyone who brings a library"
        AUTHORS = "authors", "Authors of the corpus"
        BOTH = "both", "Authors of the corpus, and anyone who brings a library"

    name = models.CharField(max_length=100, unique=True, help_text="Participants never see it.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    members = models.ManyToManyField(
        settings.AUTH_USER_MODEL, related_name="shared_studies", blank=True
    )

    # The design, which opening freezes.
    corpus = models.ForeignKey("recommender.Corpus", models.PROTECT, related_name="studies")
    methods = models.JSONField(default=default_methods, blank=True)
    list_length = models.PositiveSmallIntegerField(
        default=DEFAULT_LIST_LENGTH,
        validators=[MinValueValidator(MIN_LIST_LENGTH), MaxValueValidator(MAX_LIST_LENGTH)],
        help_text=f"Articles from each method: {MIN_LIST_LENGTH} to {MAX_LIST_LENGTH}. Shorter "
        "lists take less time to rate, and give noisier scores.",
    )
    # A key of `get_metrics()`.
    primary_metric = models.CharField(max_length=50, default=DEFAULT_PRIMARY_METRIC)
    focal_method = models.CharField(
        max_length=200,
        blank=True,
        help_text="The name of the arm that the study is about. Only its comparisons are planned, "
        "which needs fewer subjects. Left empty, every pair of arms is compared.",
    )
    margin = models.FloatField(
        "equivalence margin",
        null=True,
        blank=True,
        help_text="The largest difference in the primary metric that does not matter, such as "
        "0.05. The verdict can then be “equivalent”.",
    )
    seed = models.PositiveBigIntegerField(
        default=new_seed, help_text="Draws the random subjects and shuffles the pools."
    )
    min_posts = models.PositiveIntegerField(
        "minimum posts",
        default=MIN_POSTS,
        help_text="A user of the corpus with fewer cannot be a subject.",
    )
    allow_short_lists = models.BooleanField(
        default=False,
        help_text="Take subjects for whom a method has no full list. "
        "That method then loses precision for them.",
    )
    abstracts_only = models.BooleanField("only articles with an abstract", default=False)
    since = models.PositiveSmallIntegerField(
        "only articles since",
        null=True,
        blank=True,
        validators=[MinValueValidator(1000), MaxValueValidator(9999)],
        help_text="A year. No method may recommend an article that is older, or has no year.",
    )
    exclude_coauthors = models.BooleanField(
        "leave out co-authors’ works",
        default=False,
        help_text="No method may recommend a work by someone who has written with the subject.",
    )
    invitees = models.TextField(
        "subjects by name",
        blank=True,
        help_text="One per line: a user of the corpus, perhaps with an address, as in "
        "“Name &lt;address&gt;”. Someone with only an address is asked for their articles.",
    )
    random_subjects = models.PositiveIntegerField(
        "subjects at random", default=0, help_text="Drawn from the corpus's eligible users."
    )
    enrollment = models.CharField(max_length=10, choices=Enrollment, default=Enrollment.PERSONAL)
    open_to = models.CharField(max_length=10, choices=OpenTo, default=OpenTo.LIBRARIES)
    prolific_identity_approved = models.BooleanField(
        "Prolific has agreed to identifying questions",
        default=False,
        help_text="As a rule, Prolific forbids asking people which author they are, or for an "
        "e-mail address.",
    )
    attention_checks = models.PositiveSmallIntegerField(
        default=0, validators=[MaxValueValidator(MAX_ATTENTION_CHECKS)]
    )
    min_picks = models.PositiveSmallIntegerField(
        "minimum articles of a newcomer",
        default=10,
        validators=[MinValueValidator(1)],
        help_text="How many articles someone from outside the corpus must upload or pick.",
    )
    sealed = models.BooleanField(
        "hide results until the study closes",
        default=True,
        help_text="You can still take an interim look, which is recorded.",
    )
    open_data = models.BooleanField(
        default=False,
        help_text="Subjects consent to the publication of their ratings, which the public export "
        "then contains. Someone who has the corpus could tell whose they are.",
    )

    enrollment_cap = models.PositiveIntegerField(
        default=100, help_text="The most people who may join by the public link or Prolific."
    )
    completion_code = models.CharField("Prolific completion code", max_length=40, blank=True)
    screen_out_code = models.CharField("Prolific screen-out code", max_length=40, blank=True)
    title = models.CharField(max_length=150, default=texts.title)
    instructions = models.TextField(
        default=texts.instructions, help_text="The meaning of the two questions follows this text."
    )
    consent = models.TextField(default=texts.consent)
    thanks = models.TextField(default=texts.thanks)
    lists_due = models.DateField(
        "deferred lists are due on",
        null=True,
        blank=True,
        help_text="People who have given a library are told to come back then.",
    )
    researcher_name = models.CharField("researcher", max_length=200, blank=True)
    institution = models.CharField(max_length=200, blank=True)
    purpose = models.TextField(
        blank=True, help_text="What the study is for, in a sentence or two. Name no method."
    )
    ethics_approval = models.CharField(
        max_length=300, blank=True, help_text="The committee, and its reference number."
    )
    privacy_notice = models.TextField(
        blank=True, help_text="Your institution’s notice, or its web address."
    )
    contact = models.EmailField(blank=True, help_text="Where participants can send questions.")

    state = models.CharField(max_length=10, choices=State, default=State.DRAFT)
    join_token = models.CharField(max_length=32, unique=True, default=new_token)
    # Shared by a study and all its copies, so that a withdrawal reaches them.
    family = models.CharField(max_length=32, default=new_token)
    # In a draft, links lines of `invitees` to subjects of other copies: see `studies.copies`.
    person_keys = models.JSONField(default=dict, blank=True)
    check_report = models.JSONField(null=True, blank=True)  # A `CheckReport`.
    # The latest job. A check that is no longer this job has been superseded, and stops writing.
    job = models.ForeignKey("jobs.Job", models.SET_NULL, null=True, blank=True, related_name="+")
    # Never decreases, so that a withdrawn subject's pseudonym is not reused.
    last_number = models.PositiveIntegerField(default=0)
    withdrawn = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)
    opened_at = models.DateTimeField(null=True, blank=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    # Hides the study while its rows are deleted in batches.
    is_deleted = models.BooleanField(default=False)

    objects = StudyManager()
    all_objects = models.Manager()  # noqa: DJ012

    class Meta:
        verbose_name_plural = "studies"

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:survey_study_overview", args=[self.pk])

    def clean(self) -> None:
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise ValidationError({"margin": "Give a number above 0."})
        if self.margin and not self.focal_method:
            raise ValidationError({"margin": "A margin needs a focal method."})

    def lock(self) -> None:
        """Reload the study, and lock its row until the transaction ends."""
        self.refresh_from_db(from_queryset=Study.objects.select_for_update())

    def log_event(self, kind: str, actor: str, detail: str = "") -> None:
        self.events.create(kind=kind, actor=actor, detail=detail)

    def get_metrics(self) -> dict[str, Metric]:
        """Return the built-in metrics, then those of the scale questions, by column name."""
        questions = (question for question in self.questions.all() if question.is_metric)
        scales = {question.metric_name: question.metric for question in questions}
        return build_metrics(self.list_length) | scales

    def count_invited(self) -> int:
        """Count the subjects named or drawn before opening. Old check reports lack the count."""
        if (invited := (self.check_report or {}).get("invited")) is None:
            invited = max(self.subjects.named().count(), self.random_subjects)
        return invited

    def delete_failed_jobs(self, mentioning: Iterable[str] | None = None) -> None:
        """Delete the failed jobs whose error contains a string of `mentioning` (default: all).

        An error may identify a person, so it must not outlive their withdrawal.
        """
        failed = self.jobs.failed()
        if mentioning is None:
            failed.delete()
        for name in filter(None, mentioning or ()):  # "user_1" must not match "user_12".
            failed.filter(error__iregex=rf"{re.escape(name)}([^0-9]|$)").delete()

    def require_no_run_files(self) -> None:
        """Raise InputError if an arm has lists for corpus users only."""
        if run := self.runs.filter(to_come=False).only("name").first():
            raise InputError(
                f'The run file "{run}" has no list for people from outside the corpus. Use a '
                "plug-in or a deferred arm instead, or take only users of the corpus as subjects."
            )

    def require_no_deferred_arms(self) -> None:
        """Raise InputError if an arm has lists for submitted libraries only."""
        if self.has_deferred_arms:
            raise InputError(
                "A deferred arm is for people who submit a library, so users of the corpus cannot "
                "be named or drawn. For them, compute the lists now and add them as a run file."
            )

    def validate_prolific_rules(self) -> None:
        """Raise InputError if the study recruits on Prolific with a design that it rules out."""
        if not self.uses_prolific:
            return
        if self.has_deferred_arms:
            raise InputError(
                "A submission on Prolific times out long before a deferred arm's lists are ready. "
                "Use a plug-in instead of that arm, or recruit by the public link."
            )
        if self.prolific_identity_approved:
            return
        if self.accepts_authors:
            raise InputError(PROLIFIC_IDENTITY_RULE.format(remedy="Open it to libraries only"))
        if self.questions.filter(contact=True).exists():
            raise InputError(PROLIFIC_IDENTITY_RULE.format(remedy="Remove the contact question"))

    @property
    def synthetic_notice(self) -> str:
        """The notice on every page and file of a study on synthetic data, or "" otherwise."""
        return SYNTHETIC_NOTICE if self.corpus.synthetic else ""

    @property
    def missing_identity_fields(self) -> list[str]:
        """The labels of the blank IDENTITY_FIELDS."""
        return [get_field_label(name) for name in IDENTITY_FIELDS if not getattr(self, name)]

    @property
    def is_identified(self) -> bool:
        return not self.missing_identity_fields

    @property
    def can_recruit_later(self) -> bool:
        """Whether people can join after the opening: by a link, or by an invitation to authors."""
        return self.has_enrollment_link or self.corpus.emails.exists()

    @property
    def counts_active_users(self) -> bool:
        """Whether the check examines active authors only. A random draw is from all users."""
        return self.corpus.of_works and not self.random_subjects

    @property
    def eligible_count(self) -> int:
        """The check's count of eligible users, scaled up if it examined a sample."""
        report = self.check_report
        if not (report and report["examined"]):
            return 0
        return round(report["eligible"] * report["candidates"] / report["examined"])

    @property
    def is_draft(self) -> bool:
        return self.state == self.State.DRAFT

    @property
    def is_open(self) -> bool:
        return self.state == self.State.OPEN

    @property
    def is_closed(self) -> bool:
        return self.state == self.State.CLOSED

    @property
    def hides_results(self) -> bool:
        return self.sealed and self.is_open

    @property
    def has_enrollment_link(self) -> bool:
        return self.enrollment != self.Enrollment.PERSONAL

    @property
    def accepts_authors(self) -> bool:
        return self.has_enrollment_link and self.open_to != self.OpenTo.LIBRARIES

    @property
    def accepts_libraries(self) -> bool:
        return self.has_enrollment_link and self.open_to != self.OpenTo.AUTHORS

    @property
    def has_deferred_arms(self) -> bool:
        return self.runs.filter(to_come=True).exists()

    @property
    def uses_prolific(self) -> bool:
        return self.enrollment == self.Enrollment.PROLIFIC

    @property
    def default_attention_checks(self) -> int:
        # Prolific allows a rejection only after two failed checks.
        return 2 if self.uses_prolific else 0

    @property
    def join_link(self) -> str:
        link = settings.SITE_URL + reverse("join", args=[self.join_token])
        if self.uses_prolific:
            link += "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}"
            link += "&SESSION_ID={{%SESSION_ID%}}"
        return link
