"""Keep a form's input when the researcher's login expires before they submit it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin, auth
from django.contrib.admin.forms import AdminAuthenticationForm
from django.http import HttpRequest, HttpResponseBase
from django.template.response import TemplateResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

LOGIN_FIELDS = {"csrfmiddlewaretoken", "username", "password"}


def resume_post_after_login(
    view: Callable[..., HttpResponseBase],
) -> Callable[..., HttpResponseBase]:
    """Answer an anonymous POST with a login form that carries its data, not with a redirect.

    That form posts to the same URL, so a valid login continues to `view` with the data.
    """

    @never_cache
    @sensitive_post_parameters("password")
    @wraps(view)
    def wrapper(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        data = [(name, values) for name, values in request.POST.lists() if name not in LOGIN_FIELDS]
        if data and not request.user.is_authenticated:
            form = AdminAuthenticationForm(
                request, request.POST if "password" in request.POST else None
            )
            if not form.is_valid():
                context = {"title": "Log in to save", "form": form, "data": data}
                context |= admin.site.each_context(request)
                return TemplateResponse(
                    request, "admin/survey/expired_login.html", context, status=403
                )
            auth.login(request, form.get_user())
        return view(request, *args, **kwargs)

    return wrapper
