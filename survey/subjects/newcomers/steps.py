"""The state changes of a newcomer's requests. Each is one transaction, and none runs a method."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from django.core.files import File
from django.utils import timezone
from django.utils.translation import gettext as _

from survey.models import Subject, SubmittedLibrary
from survey.subjects.answers import record_activity
from survey.subjects.newcomers.tasks import enqueue_pool_job

State = SubmittedLibrary.State


class StaleStepError(Exception):
    """Another request came first: the subject's pool exists or is being made."""


def get_library(subject: Subject) -> SubmittedLibrary:
    """Return the subject's library, or an empty unsaved one."""
    libraries = SubmittedLibrary.objects.defer_content().select_related("job__task")
    library = libraries.filter(subject=subject).first() or SubmittedLibrary()
    library.subject = subject
    return library


def get_step_url_name(subject: Subject) -> str:
    """Return the URL name of the next page of a subject without a pool."""
    library = get_library(subject)
    if library.state == State.PROCESSING or _needs_invited_claim(library):
        return "waiting"
    if library.state == State.DEFERRED:
        return "come_back"
    if library.file_error:
        return "upload"
    if library.author and not library.allows_picks:
        return "give_up"
    if library.author or subject.known_articles or library.uploaded:
        return "pick"
    return "authors" if library.allows_author_search else "upload"


def record_search(subject: Subject) -> None:
    with _edit_library(subject) as library:
        library.searches += 1


def update_picks(subject: Subject, add: Iterable[int] = (), remove: Iterable[int] = ()) -> None:
    with _edit_library(subject) as library:
        subject = library.subject
        subject.known_articles = sorted({*subject.known_articles, *add} - {*remove})
        subject.save(update_fields=["known_articles"])
        library.file_error = ""


def request_pool(subject: Subject, upload: File | None = None) -> None:
    """Queue the job that makes the pool from what the subject has submitted, and `upload`."""
    with _edit_library(subject) as library:
        enqueue_pool_job(library, upload=upload)


def claim_authors(subject: Subject, keys: Sequence[str]) -> None:
    """Replace any earlier claim by the corpus users `keys`, and queue the job."""
    with _edit_library(subject) as library:
        library.author, *library.other_authors = keys
        enqueue_pool_job(library)


def request_invited_pool(subject: Subject) -> None:
    """Queue the first job of an invited author who has consented. Do nothing for anyone else."""
    needs_pool = subject.consented_at and subject.can_answer and not subject.pool_size
    if needs_pool and _needs_invited_claim(get_library(subject)):
        with suppress(StaleStepError):
            claim_authors(subject, [subject.user])


def request_suggestions(subject: Subject) -> None:
    with _edit_library(subject) as library:
        enqueue_pool_job(library, suggest_only=True)


def retry_failed_job(subject: Subject) -> None:
    with _edit_library(subject) as library:
        if not library.has_failed:
            return
        if library.job and not library.job.can_retry:  # Its upload was deleted unread.
            library.state = State.CHOOSING
            library.file_error = _("We could not read your file then. Please upload it again.")
        else:
            suggest_only = bool(library.job and library.job.arguments["suggest_only"])
            enqueue_pool_job(library, suggest_only=suggest_only)


def set_notification_email(subject: Subject, email: str) -> None:
    """Store where to announce their deferred lists. `invited_at` prevents an invitation."""
    with record_activity(subject.token) as subject:
        subject.email, subject.invited_at = email, timezone.now()
        subject.save(update_fields=["email", "invited_at"])


def screen_out_subject(subject: Subject) -> None:
    with record_activity(subject.token) as subject:
        if not subject.pool_size:
            subject.screened_out_at, subject.known_articles = timezone.now(), []
            subject.save(update_fields=["screened_out_at", "known_articles"])
            SubmittedLibrary.objects.filter(subject=subject).delete_with_picks()


def _needs_invited_claim(library: SubmittedLibrary) -> bool:
    return bool(library.subject.user) and not (library.author or library.uploaded)


@contextmanager
def _edit_library(subject: Subject) -> Iterator[SubmittedLibrary]:
    """Lock the subject, yield their library, and save it."""
    with record_activity(subject.token) as subject:
        library = get_library(subject)
        if subject.pool_size or not library.can_change:
            raise StaleStepError
        yield library
        library.save()
