"""The pages between consent and the first article. None reveals who else has taken part."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from recommender.corpora.search import MAX_RESULTS, search_articles
from recommender.corpora.users import (
    find_name_variants,
    find_similar_users,
    load_recent_works,
    search_users,
)
from recommender.jobs.models import Job
from recommender.models import Article, Corpus, CorpusUser
from survey.models import Subject, SubmittedLibrary
from survey.models.libraries import MIN_SEARCHES_PER_ATTEMPT
from survey.subjects import mail
from survey.subjects.newcomers import steps
from survey.views.base import (
    View,
    get_active_subject,
    get_post_data,
    redirect_to_next_step,
    render_page,
    token_view,
)

AUTHOR_PAGE_SIZE = 10
SIMILAR_AUTHOR_COUNT = 5
NAME_VARIANT_COUNT = 8
ARTICLE_PAGE_SIZE = 20
POLL_TIMEOUT_SECONDS = 0.7
"""A browser refreshes after whole seconds only, so a request waits this long for a fast job."""
POLL_INTERVAL_SECONDS = 0.03
SLOW_JOB_AGE = timedelta(seconds=10)

_poll_lock = threading.Lock()


class UploadForm(forms.Form):
    library = forms.FileField(
        label=_("Your library"),
        help_text=_("BibTeX, RIS, CSL-JSON, a CSV table with titles, or a list of DOIs."),
    )


class SearchForm(forms.Form):
    q = forms.CharField(max_length=1000, required=False, widget=forms.SearchInput)

    def __init__(self, data: Any, label: Any = "") -> None:
        super().__init__(data)
        self.fields["q"].label = label

    @property
    def query(self) -> str:
        return self.cleaned_data["q"] if self.is_valid() else ""


class PickForm(forms.Form):
    remove = forms.BooleanField(required=False)

    def __init__(self, articles: QuerySet[Article], data: Any) -> None:
        super().__init__(data)
        self.fields["article"] = forms.ModelChoiceField(articles, to_field_name="number")


class NotificationForm(forms.Form):
    email = forms.EmailField(
        label=_("Your e-mail address (optional)"),
        help_text=_("We use it only to write to you about this study."),
        max_length=254,
        required=False,
        widget=forms.EmailInput({"autocomplete": "email"}),
    )


def require_editable_library(
    is_allowed: Callable[[SubmittedLibrary], bool] = lambda library: True,
) -> Callable[[View], View]:
    """Pass the view the subject's library in place of their token, or redirect to their step."""

    def decorate_view(view: View) -> View:
        @token_view
        @wraps(view)
        def call_view(request: HttpRequest, token: str, **kwargs: Any) -> HttpResponseBase:
            subject = get_active_subject(token)
            library = steps.get_library(subject)
            needs_pool = subject.can_answer and subject.consented_at and not subject.pool_size
            if needs_pool and library.can_change and is_allowed(library):
                with suppress(steps.StaleStepError):
                    return view(request, library, **kwargs)
            return _redirect_to_step(library)

        return call_view

    return decorate_view


@require_editable_library(lambda library: library.allows_author_search)
def search_authors(request: HttpRequest, library: SubmittedLibrary) -> HttpResponse:
    if request.method == "POST":
        return _submit_search(request, library)
    corpus = library.subject.study.corpus
    form = SearchForm(request.GET, _("Your name or ORCID"))
    page, similar = None, []
    if form.query:
        matches = search_users(corpus, form.query)
        page = Paginator(matches, AUTHOR_PAGE_SIZE).get_page(request.GET.get("page"))
        similar = find_similar_users(corpus, form.query, SIMILAR_AUTHOR_COUNT, exclude=matches)
    return _render_step(
        request,
        "authors",
        library,
        form=form,
        page=page,
        matches=load_recent_works(page or []),
        similar=load_recent_works(similar),
        claimed=_get_claimed_authors(corpus, request.GET),
    )


@require_editable_library(lambda library: library.allows_author_search)
def confirm_author(request: HttpRequest, library: SubmittedLibrary, number: int) -> HttpResponse:
    """Confirm the author `number`, together with those in the parameter `also`."""
    subject, corpus = library.subject, library.subject.study.corpus
    author = corpus.users.get(number=number)
    parameters = request.POST if request.method == "POST" else request.GET
    others = [user for user in _get_claimed_authors(corpus, parameters) if user != author]
    if request.method == "POST":
        claimed = sorted([author, *others], key=lambda user: (-user.post_count, user.number))
        if "search" in request.POST:
            return redirect(_get_author_search_url(subject, claimed))
        steps.claim_authors(subject, [user.key for user in claimed])
        return _redirect_to_step(library)
    likely = find_name_variants(author, NAME_VARIANT_COUNT)
    [(author, works), *variants] = load_recent_works(dict.fromkeys([author, *others, *likely]))
    context = {"author": author, "works": works, "variants": variants, "claimed": others}
    return _render_step(request, "author", library, **context)


@require_editable_library(lambda library: library.allows_upload)
def upload_library(request: HttpRequest, library: SubmittedLibrary) -> HttpResponse:
    form = UploadForm(get_post_data(request), request.FILES or None)
    if form.is_valid():
        steps.request_pool(library.subject, upload=form.cleaned_data["library"])
        return _redirect_to_step(library)
    return _render_step(request, "upload", library, form=form)


@require_editable_library(lambda library: library.allows_picks)
def pick_articles(request: HttpRequest, library: SubmittedLibrary) -> HttpResponse:
    if "q" in request.POST:
        return _submit_search(request, library)
    if "done" in request.POST:
        steps.request_pool(library.subject)
        return _redirect_to_step(library)
    if "suggest" in request.POST:
        steps.request_suggestions(library.subject)
        return _redirect_to_step(library)
    articles = library.subject.study.corpus.articles.defer("abstract", "relations")
    if (form := PickForm(articles, request.POST)).is_valid():
        return _submit_pick(request, library, **form.cleaned_data)
    return _render_picks(request, library, articles)


@require_editable_library()
def confirm_screen_out(request: HttpRequest, library: SubmittedLibrary) -> HttpResponse:
    if library.can_screen_out and "confirm" in request.POST:
        steps.screen_out_subject(library.subject)
        return _redirect_to_step(library)
    return _render_step(request, "screen_out", library, searches=MIN_SEARCHES_PER_ATTEMPT)


@token_view
def wait_for_pool(request: HttpRequest, token: str) -> HttpResponse:
    subject = get_active_subject(token)
    if request.method == "POST":
        with suppress(steps.StaleStepError):
            steps.retry_failed_job(subject)
        return redirect_to_next_step(get_active_subject(token))
    steps.request_invited_pool(subject)  # In case the consent request stopped before queueing it.
    _poll_job_status(token)
    library = steps.get_library(get_active_subject(token))
    if library.has_failed:
        return _render_step(request, "failed", library)
    if not (library.job and library.state == SubmittedLibrary.State.PROCESSING):
        return _redirect_to_step(library)
    is_slow = timezone.now() - library.job.created > SLOW_JOB_AGE
    response = _render_step(request, "waiting", library, is_slow=is_slow)
    # Without the URL, a browser whose address has a fragment would only scroll.
    response["Refresh"] = f"{3 if is_slow else 1}; url={request.path}"
    return response


@token_view
def show_deferred_notice(request: HttpRequest, token: str) -> HttpResponse:
    subject = get_active_subject(token)
    library = steps.get_library(subject)
    if library.state != SubmittedLibrary.State.DEFERRED:
        return _redirect_to_step(library)
    can_mail = not mail.find_configuration_problem()
    asks_for_email = can_mail and subject.enrollment_key
    form = NotificationForm(get_post_data(request), initial={"email": subject.email})
    if asks_for_email and form.is_valid():
        steps.set_notification_email(subject, form.cleaned_data["email"])
        return _redirect_to_step(library)
    due_date = subject.study.lists_due
    return _render_step(
        request,
        "deferred",
        library,
        form=form if asks_for_email else None,
        will_notify=can_mail and subject.email,
        is_overdue=not due_date or due_date < timezone.localdate(),
    )


def _render_step(
    request: HttpRequest, template: str, library: SubmittedLibrary, **context: Any
) -> HttpResponse:
    return render_page(
        request, f"newcomers/{template}", library.subject, library=library, **context
    )


def _redirect_to_step(library: SubmittedLibrary) -> HttpResponse:
    """Reload the subject, whom a job may have changed, and redirect to their next step."""
    return redirect_to_next_step(get_active_subject(library.subject.token))


def _submit_search(request: HttpRequest, library: SubmittedLibrary) -> HttpResponse:
    """A search is a POST because it counts toward an attempt. The query is not stored."""
    query = SearchForm(request.POST).query
    if query and query != SearchForm(request.GET).query:
        steps.record_search(library.subject)
    parameters = {"q": query, "also": request.GET.getlist("also")}
    return redirect(f"{request.path}?{urlencode(parameters, doseq=True)}")


def _get_claimed_authors(corpus: Corpus, parameters: QueryDict) -> list[CorpusUser]:
    """Return the users whose numbers are in the parameter `also`. Other values are ignored."""
    numbers = [value for value in parameters.getlist("also") if re.fullmatch("[0-9]{1,9}", value)]
    return list(corpus.users.filter(number__in=numbers).order_by("number"))


def _get_author_search_url(subject: Subject, claimed: Iterable[CorpusUser]) -> str:
    """Return the URL at which to search for one more name, in addition to `claimed`."""
    return reverse("authors", args=[subject.token], query={"also": [u.number for u in claimed]})


def _submit_pick(
    request: HttpRequest, library: SubmittedLibrary, article: Article, remove: bool
) -> HttpResponse:
    """Store a pick and redirect to its row. A removed pick stays listed, so it can be restored."""
    parameters = request.GET.copy()
    parameters.pop("removed", None)
    if remove:
        steps.update_picks(library.subject, remove=[article.number])
        parameters["removed"] = str(article.number)
    else:
        steps.update_picks(library.subject, add=[article.number])
    prefix = "picked" if request.POST.get("list") == "picked" else "a"
    return redirect(f"{request.path}?{parameters.urlencode()}#{prefix}{article.number}")


def _render_picks(
    request: HttpRequest, library: SubmittedLibrary, articles: QuerySet[Article]
) -> HttpResponse:
    subject, corpus = library.subject, library.subject.study.corpus
    label = (
        _("Words, an author or a DOI") if corpus.has_authors else _("Words from a title, or a DOI")
    )
    form = SearchForm(request.GET, label)
    page, suggested = None, []
    if form.query:
        paginator = Paginator(search_articles([corpus], form.query), ARTICLE_PAGE_SIZE)
        page = paginator.get_page(request.GET.get("page"))
    else:
        by_number = {row.number: row for row in articles.filter(number__in=library.suggested)}
        suggested = [by_number[number] for number in library.suggested]
    numbers = [*subject.known_articles]
    if (removed := PickForm(articles, {"article": request.GET.get("removed")})).is_valid():
        numbers.append(removed.cleaned_data["article"].number)
    return _render_step(
        request,
        "pick",
        library,
        form=form,
        page=page,
        max_results=MAX_RESULTS,
        author_search_url=_get_author_search_url(
            subject, corpus.users.filter(key__in=library.authors)
        ),
        suggested=suggested,
        picks=articles.filter(number__in=numbers).order_by("title", "number"),
    )


def _poll_job_status(token: str) -> None:
    """Wait briefly for the subject's job. Only one thread polls, so other requests never queue."""
    if not _poll_lock.acquire(blocking=False):
        return
    try:
        deadline = time.monotonic() + POLL_TIMEOUT_SECONDS
        job_ids = SubmittedLibrary.objects.filter(subject__token=token).values("job")
        while time.monotonic() < deadline and Job.objects.active().filter(pk__in=job_ids).exists():
            time.sleep(POLL_INTERVAL_SECONDS)
    finally:
        _poll_lock.release()
