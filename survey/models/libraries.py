"""What a newcomer submits between consent and their pool."""

from typing import Any, Self

from django.db import models
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.db.models.signals import post_delete
from django.dispatch import receiver

from recommender.jobs.models import Job
from survey.models.subject import Subject

MIN_SEARCHES_PER_ATTEMPT = 3


class SubmittedLibraryQuerySet(models.QuerySet["SubmittedLibrary"]):
    def defer_content(self) -> Self:
        return self.defer("entries", "late_lists")

    def filter_deferred(self) -> Self:
        """Return the libraries that wait for the researcher's lists."""
        return self.filter(
            state=SubmittedLibrary.State.DEFERRED, subject__preview=False, subject__exclusion=""
        )

    def delete_with_picks(self) -> None:
        """Delete the libraries, and the picks of those subjects who have no pool.

        `Subject.refusal` keeps the state of a library that was refused.
        """
        refused_states = [SubmittedLibrary.State.TOO_FEW, SubmittedLibrary.State.SHORT_LISTS]
        refused = SubmittedLibrary.objects.filter(subject=OuterRef("pk"), state__in=refused_states)
        subjects = Subject.with_previews.filter(submitted_library__in=self, pool_size=0)
        subjects.update(
            known_articles=[], refusal=Coalesce(Subquery(refused.values("state")), "refusal")
        )
        self.only("job").delete()


class SubmittedLibrary(models.Model):
    """The input for a newcomer's lists. It is deleted once they have a pool.

    Their picks and the matches of their uploads are in `Subject.known_articles`.
    """

    class State(models.TextChoices):
        CHOOSING = "choosing"
        PROCESSING = "working"  # Also after the job has failed.
        TOO_FEW = "too_few"
        SHORT_LISTS = "short"  # There are enough articles, but a method has no full list.
        DEFERRED = "later"  # Waiting for the lists of a deferred arm.

    subject = models.OneToOneField(Subject, models.CASCADE, related_name="submitted_library")
    state = models.CharField(max_length=10, choices=State, default=State.CHOOSING)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    # The keys of the corpus users that they claim to be. `author` has the most posts.
    author = models.TextField(blank=True)
    other_authors = models.JSONField(default=list)

    # Counts of uploaded articles: all, and those that the corpus has.
    uploaded = models.PositiveIntegerField(default=0)
    matched = models.PositiveIntegerField(default=0)
    # What counts toward the minimum besides `known_articles`: an author's posts, or the entries
    # that the corpus's works cite, or all unmatched entries if no arm needs matches.
    counted = models.PositiveIntegerField(default=0)
    # The estimated `size` at which short lists become full. 0 if there is no estimate.
    target_size = models.PositiveIntegerField(default=0)
    file_error = models.TextField(blank=True)

    # Article numbers: all that they ever submitted, with near-duplicates, and the suggestions.
    excluded = models.JSONField(default=list)
    suggested = models.JSONField(default=list)
    suggested_before = models.JSONField(default=list)

    searches = models.PositiveIntegerField(default=0)
    # Why their lists are short. It names methods, so only researchers may see it.
    shortfall = models.TextField(blank=True)
    # For each deferred arm, the subject's rows of its run file.
    late_lists = models.JSONField(default=dict)
    # The stored fields of each uploaded entry, with its article number (or -1) as "article".
    entries = models.JSONField(default=list)

    objects = SubmittedLibraryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "submitted libraries"

    def __str__(self) -> str:
        return f"Library of {self.subject}"

    def delete_job(self) -> None:
        """Delete the job, which may hold the upload or an error that quotes it."""
        if self.job_id:
            Job.objects.filter(pk=self.job_id).delete()

    @property
    def authors(self) -> list[str]:
        return [self.author, *self.other_authors] if self.author else []

    @property
    def allows_author_search(self) -> bool:
        # The users of a corpus of posts are private people, whose names must not be searchable.
        study = self.subject.study
        return study.accepts_authors and study.corpus.of_works and not self.subject.user

    @property
    def allows_upload(self) -> bool:
        expects_author = self.allows_author_search or self.subject.user
        return self.subject.study.accepts_libraries or not expects_author

    @property
    def allows_picks(self) -> bool:
        """An author can add picks to their posts, unless a run file has fixed their list."""
        if self.author:
            return not self.subject.study.runs.filter(to_come=False).exists()
        return self.allows_upload

    @property
    def size(self) -> int:
        """The number of articles that count toward the minimum."""
        return len(self.subject.known_articles) + self.counted

    @property
    def min_size(self) -> int:
        """An author needs `min_posts` in all, or else `min_picks` picks like anyone else."""
        study = self.subject.study
        if self.author:
            return min(study.min_posts, self.counted + study.min_picks)
        return study.min_picks

    @property
    def is_too_small(self) -> bool:
        return self.size < self.min_size

    @property
    def has_attempted(self) -> bool:
        """True after a readable upload, an author claim, or `MIN_SEARCHES_PER_ATTEMPT` searches."""
        has_submitted = self.uploaded or self.author or self.excluded
        return bool(has_submitted) or self.searches >= MIN_SEARCHES_PER_ATTEMPT

    @property
    def can_screen_out(self) -> bool:
        """Prolific pays for a screen-out, so there it requires an attempt."""
        return self.has_attempted or not self.subject.prolific_pid

    @property
    def has_failed(self) -> bool:
        return self.state == self.State.PROCESSING and (not self.job or self.job.has_failed)

    @property
    def can_change(self) -> bool:
        return self.state not in (self.State.PROCESSING, self.State.DEFERRED) or self.has_failed


@receiver(post_delete, sender=SubmittedLibrary)
def _delete_library_job(instance: SubmittedLibrary, **kwargs: Any) -> None:
    instance.delete_job()
