"""The researcher's pages on newcomers without a pool, and on the lists of deferred arms."""

from collections import defaultdict
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from recommender.admin.pages import ObjectPagesAdmin
from recommender.downloads import build_download_response
from recommender.errors import InputError
from recommender.formats.io.csv_writer import stream_csv
from survey.models import Event, Study, SubmittedLibrary
from survey.subjects.newcomers.tasks import enqueue_deferred_run
from survey.subjects.roster import add_notice_column


class DeferredRunForm(forms.Form):
    file = forms.FileField(
        label="Run file",
        help_text="A table with the columns user, article, and rank or score, or a TREC run. "
        "The user is the pseudonym. Give three times the list length or more for each user: "
        "articles that they already know are dropped.",
    )

    def __init__(self, study: Study, *args: Any) -> None:
        super().__init__(*args)
        arms = study.runs.filter(to_come=True)
        initial = arms[0] if len(arms) == 1 else None
        self.fields["arm"] = forms.ModelChoiceField(arms, initial=initial, to_field_name="name")
        self.order_fields(["arm"])


class LibraryPagesAdmin(ObjectPagesAdmin):
    pages = ["libraries", "late_run"]

    def libraries_view(self, request: HttpRequest, study: Study) -> HttpResponseBase:
        from survey.subjects.newcomers.deferred import LIBRARY_COLUMNS, iter_library_rows

        count = _require_deferred_libraries(study)
        study.log_event(Event.Kind.LIBRARIES, request.user.get_username(), f"Libraries: {count}.")
        table = add_notice_column(study, LIBRARY_COLUMNS, iter_library_rows(study))
        return build_download_response("libraries.csv", stream_csv(*table, bom=True))

    def late_run_view(self, request: HttpRequest, study: Study) -> HttpResponse | None:
        count = _require_deferred_libraries(study)
        data = (request.POST, request.FILES) if request.method == "POST" else ()
        if (form := DeferredRunForm(study, *data)).is_valid():
            run, file = form.cleaned_data["arm"], form.cleaned_data["file"]
            enqueue_deferred_run(run, file, request.user.get_username())
            return None
        template = "admin/survey/libraries/deferred_run.html"
        return self.render_page(
            request, template, study, title="Upload lists", form=form, library_count=count
        )


def get_libraries_context(study: Study) -> dict[str, Any]:
    """Return the context of admin/survey/libraries/panel.html."""
    libraries = SubmittedLibrary.objects.defer_content().filter(subject__study=study)
    failures, shortfalls = defaultdict(list), defaultdict(list)
    for library in libraries.select_related("subject", "job__task").order_by("subject__number"):
        if library.has_failed:
            error = library.job.error if library.job else "The job was deleted."
            failures[error].append(library.subject)
        elif library.shortfall:
            shortfalls[library.shortfall].append(library.subject)
    return {
        "failures": dict(failures),
        "shortfalls": dict(shortfalls),
        "last_run": study.events.filter(kind=Event.Kind.RUN).order_by("pk").last(),
        "deferred_count": libraries.filter_deferred().count(),
    }


def _require_deferred_libraries(study: Study) -> int:
    """Return the number of waiting libraries. Raise InputError if there is none."""
    if count := SubmittedLibrary.objects.filter(subject__study=study).filter_deferred().count():
        return count
    raise InputError("No library is waiting for lists.")
