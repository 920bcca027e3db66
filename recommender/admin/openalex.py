"""Admin pages that search OpenAlex for journals and topics, count their works and fetch them."""

import re
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils import timezone

from recommender.admin.forms import CorpusNameForm, YearField
from recommender.errors import InputError
from recommender.jobs.queue import enqueue_job
from recommender.tasks import fetch_corpus

DEFAULT_YEAR_SPAN = 15
_URL_OR_FILTER = re.compile(r"://|=|openalex\.org|^[a-z_.]+:\S")


class YearRangeForm(forms.Form):
    first = YearField(label="From the year")
    last = YearField(label="to")


class OpenAlexPagesAdmin(admin.ModelAdmin):
    """The views import the client lazily, to keep `requests` out of start-up."""

    def get_urls(self) -> list[URLPattern]:
        wrap = self.admin_site.admin_view
        return [
            path("openalex/", wrap(self.search_view), name="recommender_corpus_openalex"),
            path("openalex/fetch/", wrap(self.fetch_view), name="recommender_corpus_fetch"),
            *super().get_urls(),
        ]

    def search_view(self, request: HttpRequest) -> HttpResponse:
        """The form uses POST, because a pasted URL may contain an API key that no log may hold."""
        from recommender.formats.openalex import OpenAlexClient, parse_filter

        submitted, query = request.POST.get("text", "").strip(), request.GET.get("q", "").strip()
        context: dict[str, Any] = {"query": query}
        try:
            if _URL_OR_FILTER.search(submitted):
                return redirect(_build_url("fetch", filter=parse_filter(submitted)))
            if request.method == "POST":
                return redirect(_build_url("openalex", q=submitted[:200]))
            if query:
                client = OpenAlexClient.from_environment()
                groups = {
                    "Journals and conferences": client.search_entities("sources", query),
                    "Topics": client.search_entities("topics", query),
                }
                context["groups"] = {label: found for label, found in groups.items() if found}
                first_year = timezone.now().year - DEFAULT_YEAR_SPAN
                context["year_form"] = YearRangeForm(initial={"first": first_year}, label_suffix="")
        except InputError as error:
            context["error"] = error
        return self._render_step(request, "openalex", title="Find works at OpenAlex", **context)

    def fetch_view(self, request: HttpRequest) -> HttpResponse:
        from recommender.corpora.openalex import count_works

        context: dict[str, Any] = {"search_url": _build_url("openalex", q=request.GET.get("q", ""))}
        try:
            works_filter, name = _parse_selection(request)
            context["filter"] = works_filter
            form = CorpusNameForm(request.POST or None, initial={"name": name}, label_suffix="")
            if form.is_valid():
                name = form.cleaned_data["name"]
                job = enqueue_job(
                    f"Fetch {name} from OpenAlex",
                    fetch_corpus,
                    owner=request.user,
                    name=name,
                    works_filter=works_filter,
                )
                return redirect(job)
            context |= {"work_count": count_works(works_filter), "form": form}
        except InputError as error:
            context["error"] = error
        return self._render_step(request, "fetch", title="Fetch works from OpenAlex", **context)

    def _render_step(self, request: HttpRequest, step: str, **context: Any) -> HttpResponse:
        context |= self.admin_site.each_context(request) | {"opts": self.opts}
        return render(request, f"admin/recommender/corpus/{step}.html", context)


def _parse_selection(request: HttpRequest) -> tuple[str, str]:
    """Return the filter and a default corpus name. Each checkbox's value is "ID NAME"."""
    from recommender.formats.openalex import build_filter, parse_filter

    if pasted := request.GET.get("filter"):
        return parse_filter(pasted), ""
    if not (year_form := YearRangeForm(request.GET)).is_valid():
        raise InputError("Give each year in four digits, or leave it out.")
    names_by_id = dict(value.partition(" ")[::2] for value in request.GET.getlist("entity"))
    works_filter = build_filter(list(names_by_id), *year_form.cleaned_data.values())
    return works_filter, ", ".join(names_by_id.values())[:100].strip()


def _build_url(step: str, **query: str) -> str:
    return reverse(f"admin:recommender_corpus_{step}", query=query)
