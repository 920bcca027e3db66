import hashlib
import time
from typing import Any

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.messages.middleware import MessageMiddleware
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.middleware import SessionMiddleware
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response

from recommender.locks import acquire_site_lock

DUPLICATE_POST_SECONDS = 5
"""An identical POST that arrives later than this after the first has finished is deliberate."""


def get_upload_limit(path: str) -> int:
    return settings.ADMIN_UPLOAD_LIMIT if path.startswith("/admin/") else settings.UPLOAD_LIMIT


class UploadLimitMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        limit = get_upload_limit(request.path)
        if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
            return HttpResponse(render_to_string("413.html", {"limit": limit}), status=413)
        return None


class DatabaseErrorMiddleware(MiddlewareMixin):
    """Responds with 503 when the database is unreachable or its disk is full."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        page = HttpResponse(render_to_string("500.html"), status=503, headers={"Retry-After": "5"})
        log_response("Service Unavailable: %s", request.path, response=page, exception=error)
        return page


class DuplicatePostMiddleware(MiddlewareMixin):
    """Serializes a researcher's POSTs, and answers a double click with the first one's redirect.

    The browser discards the first response, so messages are stored in the session, not a cookie.
    This precedes the session middleware, so that they are saved before the lock is released.
    """

    def __call__(self, request: HttpRequest) -> Any:
        if request.method != "POST" or not request.path.startswith("/admin/"):
            return self.get_response(request)
        session_key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
        if not (user_id := SessionStore(session_key).get(SESSION_KEY)):
            return self.get_response(request)
        received_at, fingerprint = time.time(), _compute_fingerprint(request)
        with acquire_site_lock(f"researcher-{user_id}"):
            last = SessionStore(session_key).get("last_post")
            if last and last["fingerprint"] == fingerprint and received_at < last["expires_at"]:
                return HttpResponseRedirect(last["location"])
            response = self.get_response(request)
            is_same_session = request.session.session_key == session_key
            if fingerprint and is_same_session and isinstance(response, HttpResponseRedirect):
                request.session["last_post"] = {
                    "fingerprint": fingerprint,
                    "location": response.url,
                    "expires_at": time.time() + DUPLICATE_POST_SECONDS,
                }
                request.session.save()
        return response


def _compute_fingerprint(request: HttpRequest) -> str | None:
    """Hash the request. The CSRF token is masked per page, so only one page's POSTs can match."""
    if "csrfmiddlewaretoken" not in request.POST:
        return None
    files = [
        (field, file.name, file.size) for field, group in request.FILES.lists() for file in group
    ]
    parts = [request.get_full_path(), list(request.POST.lists()), files]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class SkipSubjectPagesMixin(MiddlewareMixin):
    """Bypasses a middleware on a subject's pages, which have no cookie and no login."""

    def __call__(self, request: HttpRequest) -> Any:
        if request.path.startswith("/s/"):
            return self.get_response(request)
        return super().__call__(request)


class ResearcherSessionMiddleware(SkipSubjectPagesMixin, SessionMiddleware):
    pass


class ResearcherAuthenticationMiddleware(SkipSubjectPagesMixin, AuthenticationMiddleware):
    pass


class ResearcherMessageMiddleware(SkipSubjectPagesMixin, MessageMiddleware):
    pass
