"""A subject and the pool that they rate. For blinding, nothing here refers to a method."""

from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Case, Count, Exists, F, Func, Max, Min, OuterRef, Q, Value, When
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from survey.analysis.definitions import MIN_ANSWERS_TO_FLAG, RUSHED_SECONDS
from survey.models.study import Study, new_token


class Status(models.TextChoices):
    INVITED = "invited", "Not started"
    STARTED = "started", "Started"
    RATED = "rated", "Finished, without pressing Finish"
    FINISHED = "finished", "Finished"
    SCREENED_OUT = "screened_out", "Screened out"
    EXCLUDED = "excluded", "Excluded"


FINISHED_STATUSES = [Status.RATED, Status.FINISHED]
"""Subjects with nothing required left to answer, whether or not they pressed Finish."""

FLAG_LABELS = {
    "rushed": "Rushed",
    "straight_lined": "One answer throughout",
    "failed_check": "Failed an attention check",
    "claimed_twice": "Claimed twice",
}
"""Reasons to inspect a subject's answers. A flag never excludes the subject."""


def count_rows(queryset: models.QuerySet) -> models.Subquery:
    """Return a COUNT subquery. Unlike `Count` it adds no join, so a query can have several."""
    return models.Subquery(queryset.order_by().values(count=Func("pk", function="COUNT")))


def _build_pending_questions_filter() -> Q:
    """Match subjects who have a list, or a required closing question, left to answer."""
    from survey.models.questions import LetteredList, Question, Reply  # They import this module.

    questions = Question.objects.filter(study=OuterRef("study"))
    unanswered_lists = LetteredList.objects.filter(subject=OuterRef("pk"), replies=None)
    closing_replies = Reply.objects.filter(
        subject=OuterRef("pk"), question__stage=Question.Stage.AFTER
    )
    return (
        Q(Exists(questions.filter(stage=Question.Stage.LIST)), frozen_at=None)
        | Q(Exists(unanswered_lists))
        | Q(
            Exists(questions.filter(stage=Question.Stage.AFTER, required=True)),
            ~Exists(closing_replies),
        )
    )


class SubjectQuerySet(models.QuerySet["Subject"]):
    def with_status(self) -> Self:
        """Annotate `status`, `progress` (the status, ignoring an exclusion) and `pool_rated`."""
        unrated = Judgment.objects.filter(subject=OuterRef("pk"), relevance=None)
        pool_rated = Q(~Exists(unrated), pool_size__gt=0)
        return self.annotate(
            pool_rated=pool_rated,
            progress=Case(
                When(screened_out_at__isnull=False, then=Value(Status.SCREENED_OUT)),
                When(finished_at__isnull=False, then=Value(Status.FINISHED)),
                When(pool_rated & ~_build_pending_questions_filter(), then=Value(Status.RATED)),
                When(consented_at__isnull=False, then=Value(Status.STARTED)),
                default=Value(Status.INVITED),
            ),
            status=Case(When(exclusion="", then="progress"), default=Value(Status.EXCLUDED)),
        )

    def filter_status(self, *statuses: Status) -> Self:
        return self.with_status().filter(Q(status__in=statuses))

    def with_rated_pool(self) -> Self:
        """Return subjects who have rated every article, including excluded ones."""
        return self.with_status().filter(Q(pool_rated=True))

    def counted(self) -> Self:
        """Return subjects whose ratings enter the metrics. They may have questions left."""
        return self.with_rated_pool().filter(exclusion="")

    def named(self) -> Self:
        """Return subjects whom the researcher named or drew: not self-enrolled, nor invited."""
        return self.filter(enrollment_key="", invitation=None)

    def in_progress(self) -> Self:
        return self.filter_status(Status.STARTED)

    def unfinished(self) -> Self:
        return self.filter_status(Status.INVITED, Status.STARTED)

    def flagged(self) -> Self:
        has_flag = Q(*((flag, True) for flag in FLAG_LABELS), _connector=Q.OR)
        return self.filter(pk__in=self.with_progress().filter(has_flag).values("pk"))

    def with_progress(self) -> Self:
        """Annotate the counts `rated` and `failed_checks`, and a boolean for each flag."""
        can_flag = Q(rated__gte=MIN_ANSWERS_TO_FLAG)
        failed_checks = AttentionCheck.objects.filter(subject=OuterRef("pk"), passed=False)
        others = Subject.objects.filter(study=OuterRef("study")).exclude(pk=OuterRef("pk"))
        same_user = others.filter(user=OuterRef("user"))
        same_key = others.filter(enrollment_key=OuterRef("enrollment_key"))
        return (
            self.alias(
                rushed_count=Count("judgments", filter=Q(judgments__seconds__lt=RUSHED_SECONDS)),
                rating_range=(Max("judgments__relevance") - Min("judgments__relevance"))
                + (Max("judgments__novelty") - Min("judgments__novelty")),
            )
            .annotate(rated=Count("judgments__relevance"), failed_checks=count_rows(failed_checks))
            .annotate(
                rushed=can_flag & Q(rated__lt=F("rushed_count") * 2),
                straight_lined=can_flag & Q(rating_range=0),
                failed_check=Exists(failed_checks),
                claimed_twice=(~Q(user="") & Exists(same_user))
                | (~Q(enrollment_key="") & Exists(same_key)),
            )
        )


class SubjectManager(models.Manager["Subject"]):
    def get_queryset(self) -> models.QuerySet[Subject]:
        return super().get_queryset().filter(preview=False)


class Subject(models.Model):
    class Source(models.TextChoices):
        CORPUS = "corpus", "Their posts in the corpus"
        AUTHOR = "author", "The works of the author that they said they are"
        UPLOADED = "uploaded", "An uploaded export"
        PICKED = "picked", "Articles that they picked"
        SUGGESTED = "suggested", "Articles that they picked, with suggestions"
        EXTENDED = "extended", "An author's works, and articles that they picked"

    study = models.ForeignKey(Study, models.CASCADE, related_name="subjects")
    number = models.PositiveIntegerField(null=True)  # A preview has none.
    token = models.CharField(max_length=32, unique=True, default=new_token)
    preview = models.BooleanField(default=False)

    # Identifying fields. No export of results contains them.
    user = models.TextField("user in the corpus", blank=True)
    email = models.EmailField("e-mail", blank=True)
    # Shared by one person's subjects in a study and its copies, so that a withdrawal reaches them.
    person_key = models.CharField(max_length=32, default=new_token, db_index=True)
    # Set on self-enrollment: the PROLIFIC_PID, or a random key per visit to the public link.
    enrollment_key = models.CharField(max_length=64, blank=True)
    prolific_study = models.CharField(max_length=64, blank=True)
    prolific_session = models.CharField(max_length=64, blank=True)

    library = models.CharField(max_length=10, choices=Source, blank=True)
    known_articles = models.JSONField(default=list, blank=True)  # A newcomer's, by number.
    pool_size = models.PositiveSmallIntegerField(default=0)

    invited_at = models.DateTimeField(null=True, blank=True)
    reminded_at = models.DateTimeField(null=True, blank=True)
    consented_at = models.DateTimeField(null=True, blank=True)
    consent_text = models.TextField(blank=True)
    # Updated by every submission.
    active_at = models.DateTimeField("last active", null=True, blank=True)
    # When the articles' ratings became final, just before the lettered lists were shown.
    frozen_at = models.DateTimeField(null=True, blank=True)
    list_order = models.PositiveIntegerField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)
    screened_out_at = models.DateTimeField(null=True, blank=True)
    freed_at = models.DateTimeField("place freed at", null=True, blank=True)
    # The state of their library at the close, if it was too small or gave short lists.
    refusal = models.CharField(max_length=10, blank=True)
    exclusion = models.CharField("reason for exclusion", max_length=300, blank=True)

    # Annotated by `with_status()`.
    status: str
    pool_rated: bool

    # The default manager, so `study.subjects` never contains a preview.
    objects = SubjectManager.from_queryset(SubjectQuerySet)()
    with_previews = SubjectQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["study", "number"], name="one_subject_a_pseudonym"),
            models.UniqueConstraint(
                fields=["study", "enrollment_key", "prolific_session"],
                condition=~Q(enrollment_key=""),
                name="a_visit_enrolls_once",
            ),
        ]
        indexes = [
            models.Index(fields=["study", "user"], name="subjects_by_user"),
            models.Index(fields=["study", "enrollment_key"], name="subjects_by_key"),
        ]

    def __str__(self) -> str:
        return self.pseudonym

    @property
    def path(self) -> str:
        # Not get_absolute_url: the admin's "view on site" would reveal the token to any staff user.
        return reverse("resume", args=[self.token])

    @property
    def pseudonym(self) -> str:
        return "preview" if self.preview else f"user_{self.number}"

    @property
    def link(self) -> str:
        return settings.SITE_URL + self.path

    @property
    def prolific_pid(self) -> str:
        return self.enrollment_key if self.prolific_session else ""

    @property
    def is_invited_by_mail(self) -> bool:
        """False for a self-enrolled subject, who got their link in the browser."""
        return bool(self.email) and not self.enrollment_key

    @property
    def flags(self) -> list[str]:
        """The names of the raised flags. Requires `with_progress()`."""
        return [flag for flag in FLAG_LABELS if getattr(self, flag)]

    @property
    def flag_labels(self) -> str:
        return ", ".join(FLAG_LABELS[flag] for flag in self.flags)

    @property
    def status_label(self) -> str:
        """Requires `with_status()`."""
        label = Status(self.status).label
        return f"{label}, slot released" if self.freed_at else label

    @property
    def minutes(self) -> float | None:
        """The time from consent to the last activity, including breaks."""
        if not (self.consented_at and self.active_at):
            return None
        return round((self.active_at - self.consented_at).total_seconds() / 60, 1)

    @property
    def can_answer(self) -> bool:
        has_ended = self.finished_at or self.screened_out_at
        return not has_ended and (self.preview or self.study.is_open)

    @property
    def can_rate(self) -> bool:
        return self.can_answer and not self.frozen_at

    @property
    def has_rated_pool(self) -> bool:
        return Subject.with_previews.filter(pk=self.pk).with_rated_pool().exists()

    def count_rated_articles(self) -> int:
        return self.judgments.exclude(relevance=None).count()


class Judgment(models.Model):
    """One article of a subject's pool, with its two ratings, which are null until given."""

    class Relevance(models.IntegerChoices):
        RELEVANT = 2, _("Relevant")
        SOMEWHAT = 1, _("Somewhat relevant")
        NOT = 0, _("Not relevant")

    class Novelty(models.IntegerChoices):
        NOVEL = 2, _("Novel")
        SOMEWHAT = 1, _("Somewhat novel")
        NOT = 0, _("Not novel")

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="judgments", db_index=False)
    article = models.ForeignKey("recommender.Article", models.PROTECT, related_name="+")
    position = models.PositiveSmallIntegerField()
    relevance = models.PositiveSmallIntegerField(choices=Relevance, null=True)
    novelty = models.PositiveSmallIntegerField(choices=Novelty, null=True)
    # From the subject's previous activity to their first answer on this article.
    seconds = models.FloatField(null=True)

    class Meta:
        ordering = ["position"]
        constraints = [
            models.UniqueConstraint(fields=["subject", "position"], name="one_article_a_page"),
            models.UniqueConstraint(fields=["subject", "article"], name="each_article_once"),
        ]

    def __str__(self) -> str:
        return f"Article {self.position} of {self.subject}"


class AttentionCheck(models.Model):
    """A subject's result on one attention check. No metric reads it."""

    subject = models.ForeignKey(Subject, models.CASCADE, related_name="checks", db_index=False)
    number = models.PositiveSmallIntegerField()
    passed = models.BooleanField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["subject", "number"], name="one_answer_a_check")
        ]

    def __str__(self) -> str:
        return f"Attention check {self.number} of {self.subject}"
