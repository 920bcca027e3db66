"""The admin of corpora: upload, report, export, evaluation and deletion. None can be edited."""

from itertools import groupby
from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import AdminForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.html import format_html
from django.utils.text import slugify

from recommender import tasks
from recommender.admin.forms import EvaluationForm, UploadForm
from recommender.admin.openalex import OpenAlexPagesAdmin
from recommender.admin.permissions import OwnedAdmin
from recommender.admin.users import UserPagesAdmin
from recommender.corpora.storage import get_protecting_objects, unpublish_corpus
from recommender.downloads import build_download_response
from recommender.formats.io.csv_writer import stream_csv
from recommender.jobs.queue import enqueue_job
from recommender.models import Corpus


def _build_count_column(noun: str) -> Any:
    @admin.display(description=f"{noun}s", ordering=f"{noun}_count")
    def format_count(corpus: Corpus) -> str:
        return f"{getattr(corpus, f'{noun}_count'):,}"

    return format_count


class CorpusAdmin(OpenAlexPagesAdmin, UserPagesAdmin, OwnedAdmin):
    pages = ["export", "evaluate", *UserPagesAdmin.pages]
    list_display = [
        "display_name",
        *map(_build_count_column, ["user", "article", "tag", "annotation"]),
        "imported",
        "owner",
    ]
    list_select_related = ["owner"]
    search_fields = ["name"]
    fields = ["name"]
    change_form_template = "admin/recommender/corpus/report.html"

    @admin.display(description="corpus", ordering="name")
    def display_name(self, corpus: Corpus) -> str:
        badge = '{} <span class="badge synthetic">Synthetic data</span>'
        return format_html(badge, corpus.name) if corpus.synthetic else corpus.name

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Allow the owner only: the members of a study have read access to its corpus."""
        return obj is None or request.user.is_superuser or obj.owner_id == request.user.pk

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
        if form.is_valid():
            options = dict(form.cleaned_data)
            options["files"] = {field: options.pop(field) for field in ("file", "articles")}
            title = f"Import {options['name']}"
            return redirect(enqueue_job(title, tasks.import_upload, owner=request.user, **options))
        context = self.admin_site.each_context(request) | {
            "title": "Upload a corpus",
            "opts": self.opts,
            "adminform": AdminForm(form, form.fieldsets, {}),  # type: ignore[arg-type]
        }
        return render(request, "admin/recommender/corpus/upload.html", context)

    def export_view(self, request: HttpRequest, corpus: Corpus) -> HttpResponseBase:
        from recommender.corpora.exporting import export_corpus

        as_works = corpus.of_works and "posts" not in request.GET
        header, rows = export_corpus(corpus, as_works=as_works)
        suffix = "-synthetic" if corpus.synthetic else ""
        filename = f"{slugify(corpus.name) or 'corpus'}{suffix}.csv"
        return build_download_response(filename, stream_csv(header, rows, bom=True))

    def evaluate_view(self, request: HttpRequest, corpus: Corpus) -> HttpResponse:
        from recommender.engine.evaluation import runner, splits

        form = EvaluationForm(corpus, request.POST or None)
        if form.is_valid():
            job = enqueue_job(
                f"Evaluate methods on {corpus}",
                tasks.evaluate_methods,
                owner=request.user,
                corpus_id=corpus.pk,
                method_specs=form.get_method_specs(),
                split=form.cleaned_data["split"],
            )
            return redirect(job)
        groups = []
        for split, evaluations in groupby(corpus.evaluations.all(), attrgetter("split")):
            rows = [evaluation.accuracy for evaluation in evaluations]
            user_count = rows[0]["users"]
            is_reliable = user_count >= runner.MIN_RELIABLE_USERS
            warning = "" if is_reliable else runner.format_sample_warning(user_count)
            groups.append((split, rows, warning))
        return self.render_page(
            request,
            "admin/recommender/corpus/evaluate.html",
            corpus,
            title="Evaluate methods",
            form=form,
            groups=groups,
            protocol=splits,
            pooled_tags_warning=runner.POOLED_TAGS_WARNING,
        )

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Summarize the deletion: Django's implementation would load and list every article."""
        (corpus,) = objs
        user = request.user
        protected = [
            f"Study: {study}"
            if user.is_superuser or study.owner_id == user.pk
            else "Someone else's study"
            for study in get_protecting_objects(corpus)
        ]
        return [f"Corpus: {corpus}"], {"articles": f"{corpus.article_count:,}"}, set(), protected

    def delete_model(self, request: HttpRequest, obj: Corpus) -> None:
        unpublish_corpus(obj)
        enqueue_job(f"Delete {obj}", tasks.purge_deleted_corpora, owner=request.user)
