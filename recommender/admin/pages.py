"""Additional admin pages for one object."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from recommender.errors import InputError


class ObjectPagesAdmin(admin.ModelAdmin):
    """Routes `<pk>/NAME/` to `NAME_view(request, obj)` for each NAME in `pages`.

    An object outside the user's queryset gives a 404. A view that returns None redirects to the
    object, as does one that raises InputError, whose message is displayed there.
    """

    pages: list[str]

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self._dispatch_page)
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        patterns = [
            path(f"<int:pk>/{page}/", view, {"page": page}, f"{prefix}_{page}")
            for page in self.pages
        ]
        return patterns + super().get_urls()

    def _dispatch_page(self, request: HttpRequest, pk: int, page: str) -> HttpResponseBase:
        obj = get_object_or_404(self.get_queryset(request), pk=pk)
        try:
            response = getattr(self, f"{page}_view")(request, obj)
        except InputError as error:
            response = None
            messages.error(request, str(error))
        return response or redirect(self.get_object_url(obj))

    def get_object_url(self, obj: Any) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_change", args=[obj.pk])

    def render_page(
        self, request: HttpRequest, template: str, obj: Any, **context: Any
    ) -> HttpResponse:
        context |= {"opts": self.opts, "original": obj, "object_url": self.get_object_url(obj)}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def render_confirmation(
        self,
        request: HttpRequest,
        obj: Any,
        action: str,
        consequence: str,
        template: str = "admin/confirm.html",
        **context: Any,
    ) -> HttpResponse:
        """Render a page that states `consequence`, with a POST button labelled `action`."""
        context |= {"title": f"{action}?", "action": action, "consequence": consequence}
        return self.render_page(request, template, obj, **context)
