"""The results pages, as mixins for the study and subject admins.

Modules that need pandas are imported inside the views, to keep start-up fast.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from django.core.paginator import Page, Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html

from recommender.admin.pages import ObjectPagesAdmin
from recommender.downloads import build_download_response
from recommender.errors import InputError
from survey.models import (
    Arm,
    ListLabelAssignment,
    Neighborhood,
    Recommendation,
    Reply,
    Study,
    Subject,
)
from survey.results import looks, planning, protocol
from survey.results.replies import get_comments, get_reportable_replies

if TYPE_CHECKING:
    from survey.analysis.reporting.tables import TextTable

SUBJECTS_PAGE_SIZE = 20
COMMENTS_PAGE_SIZE = 50
PUBLIC_FILES = ["report.html", "means.csv", "comparisons.csv"]
PRIVATE_FILES = ["report.html", "judgments.csv", "metrics.csv", "questionnaire.csv", "figure1.pdf"]


class SealedPagesAdmin(ObjectPagesAdmin):
    def confirm_look(self, request: HttpRequest, study: Study, obj: object) -> HttpResponse | None:
        """Record a look and return None if results may be shown, else return the confirmation."""
        actor = request.user.get_username()
        if study.is_draft:
            raise InputError("A draft has no results, and its lists may still change.")
        if request.method == "POST":
            if not looks.can_look(study, actor):
                looks.record_early_look(study, actor)
            return redirect(request.get_full_path())
        if looks.can_look(study, actor):
            looks.record_first_look(study, actor)
            return None
        return self.render_confirmation(
            request,
            obj,
            "Look at the results early",
            "This study hides its results until it closes, so that they cannot influence when you "
            "stop or whom you exclude. An interim look lasts for an hour. It is recorded in the "
            "study’s history and in every export.",
            "results/sealed.html",
            study=study,
        )


class StudyResultsMixin(SealedPagesAdmin):
    pages = ["results", "download", "planning", "comments", "protocol"]

    def results_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        metric = _get_metric(request, study)
        if confirmation := self.confirm_look(request, study, study):
            return confirmation
        from survey.results.queries import load_results
        from survey.results.report import build_context

        def get_download_url(**query: str) -> str:
            return reverse("admin:survey_study_download", args=[study.pk], query=query)

        results = load_results(study)
        paginator = Paginator(results.analysis.counted_subjects, SUBJECTS_PAGE_SIZE)
        page = paginator.get_page(request.GET.get("p"))
        context = build_context(
            results,
            metric,
            page,
            lambda name, metric: get_download_url(file=f"{name}.svg", metric=metric),
        )
        _link_subjects(study, [context["per_subject"], context["flagged"], context["exclusions"]])
        context |= {
            "download": get_download_url(),
            "public_analysis": results.public and results.public.analysis,
            "public_files": PUBLIC_FILES,
            "private_files": PRIVATE_FILES,
            **_get_page_context(page),
        }
        return self.render_page(request, "results/page.html", study, title="Results", **context)

    def download_view(self, request: HttpRequest, study: Study) -> HttpResponseBase:
        if not looks.can_look(study, actor := request.user.get_username()):
            return redirect("admin:survey_study_results", study.pk)
        from survey.results.export import list_archives, list_files
        from survey.results.queries import load_results

        results, name = load_results(study), request.GET.get("file", "results.zip")
        renderers = list_files(results, _get_metric(request, study)) | list_archives(results)
        if name not in renderers:
            raise Http404("The results have no such file.")
        looks.record_first_look(study, actor)
        return build_download_response(name, renderers[name]())

    def planning_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        pilots = self.get_queryset(request).filter(state=Study.State.CLOSED).order_by("name")
        context = planning.build_context(study, request.GET, pilots, request.user.get_username())
        context["synthetic"] = study.synthetic_notice
        return self.render_page(
            request, "results/planning.html", study, title="Planning", **context
        )

    def comments_view(self, request: HttpRequest, study: Study) -> HttpResponse:
        page = Paginator(get_comments(study), COMMENTS_PAGE_SIZE).get_page(request.GET.get("p"))
        context = _get_page_context(page) | {"synthetic": study.synthetic_notice}
        return self.render_page(
            request, "results/comments.html", study, title="Comments", **context
        )

    def protocol_view(self, request: HttpRequest, study: Study) -> HttpResponseBase:
        if request.method == "POST":
            document = protocol.register_protocol(study, request.user.get_username())
            return build_download_response(f"protocol-{document.hash[:8]}.txt", document.to_bytes())
        return self.render_page(
            request,
            "results/protocol.html",
            study,
            title="Protocol",
            protocol=protocol.get_protocol(study),
            registration=protocol.find_registration(study),
        )


class ArmList(NamedTuple):
    arm: Arm
    recommendations: list[tuple[Recommendation, list[Reply]]]
    neighbors: list[tuple[str, float]]
    replies: list[Reply]


class SubjectListsMixin(SealedPagesAdmin):
    def lists_view(self, request: HttpRequest, subject: Subject) -> HttpResponse:
        if confirmation := self.confirm_look(request, subject.study, subject):
            return confirmation
        return self.render_page(
            request,
            "results/lists.html",
            subject,
            title=f"Lists of {subject}",
            synthetic=subject.study.synthetic_notice,
            **_load_subject_lists(subject),
        )


def _load_subject_lists(subject: Subject) -> dict[str, Any]:
    """Return each arm's list with its replies and neighbors, and the questionnaire's replies."""
    replies: dict[tuple[int | None, int | None], list[Reply]] = defaultdict(list)
    for reply in get_reportable_replies(subject.study).filter(subject=subject).order_by("question"):
        replies[reply.judgment_id, reply.lettered_list_id].append(reply)
    recommendations = defaultdict(list)
    stored = Recommendation.objects.filter(judgment__subject=subject)
    for entry in stored.select_related("judgment__article").order_by("rank"):
        recommendations[entry.arm_id].append((entry, replies[entry.judgment_id, None]))
    neighbors = dict(Neighborhood.objects.filter(subject=subject).values_list("arm", "neighbors"))
    keys = {key for pairs in neighbors.values() for key, _ in pairs}
    names = dict(subject.study.corpus.users.filter(key__in=keys).values_list("key", "name"))
    neighbors = {
        arm_id: [[names.get(key, key), similarity] for key, similarity in pairs]
        for arm_id, pairs in neighbors.items()
    }
    labels = ListLabelAssignment.objects.filter(lettered_list__subject=subject)
    list_replies = {label.arm_id: replies[None, label.lettered_list_id] for label in labels}
    lists = [
        ArmList(
            arm, recommendations[arm.pk], neighbors.get(arm.pk, []), list_replies.get(arm.pk, [])
        )
        for arm in subject.study.arms.all()
    ]
    return {"lists": lists, "replies": replies[None, None]}


def _get_page_context(page: Page) -> dict[str, Any]:
    return {"page": page, "page_numbers": page.paginator.get_elided_page_range(page.number)}


def _get_metric(request: HttpRequest, study: Study) -> str:
    metric = request.GET.get("metric", study.primary_metric)
    if metric not in study.get_metrics():
        raise Http404("There is no such metric.")
    return metric


def _link_subjects(study: Study, tables: list[TextTable]) -> None:
    """Replace the pseudonym in each row's first cell by a link to that subject's lists."""
    subjects = study.subjects.only("study", "number", "preview")
    ids = {subject.pseudonym: subject.pk for subject in subjects}
    for row in (row for table in tables for row in table.rows if row[0] in ids):
        url = reverse("admin:survey_subject_lists", args=[ids[row[0]]])
        row[0] = format_html('<a href="{}">{}</a>', url, row[0])
