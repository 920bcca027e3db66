from typing import Any

from django import template
from django.db.models import Count, Q
from django.http import HttpRequest

from recommender.admin.permissions import filter_accessible
from recommender.jobs.models import Job, QueueName
from recommender.models import Corpus
from survey.admin.overview import annotate_subject_counts, get_next_step
from survey.models import Study

register = template.Library()
DASHBOARD_SIZE = 10


@register.inclusion_tag("admin/survey/home.html")
def render_dashboard(request: HttpRequest) -> dict[str, Any]:
    studies = filter_accessible(Study.objects.order_by("-created_at"), request)
    newest_studies = annotate_subject_counts(studies).select_related("corpus", "owner", "job__task")
    corpora = filter_accessible(Corpus.objects.order_by("-imported"), request)
    newest_corpora = corpora.select_related("owner").defer("report")
    jobs = Job.objects.in_queue(QueueName.RESEARCHERS).active().filter(studyjob=None)
    return {
        "user": request.user,
        "studies": [(study, get_next_step(study)) for study in newest_studies[:DASHBOARD_SIZE]],
        "study_count": studies.count(),
        "corpora": [(corpus, _count_users(corpus)) for corpus in newest_corpora[:DASHBOARD_SIZE]],
        "corpus_count": corpora.count(),
        "jobs": filter_accessible(jobs, request),
    }


def _count_users(corpus: Corpus) -> dict[str, int]:
    """Count the active users, and estimate how many are eligible under the default settings."""
    is_candidate = Q(post_count__gte=corpus.default_min_posts)
    counts = corpus.users.active().aggregate(
        active=Count("pk"),
        candidates=Count("pk", filter=is_candidate),
        examined_count=Count("pk", filter=is_candidate & Q(examined=True)),
        eligible=Count("pk", filter=is_candidate & Q(examined=True, shortfall="")),
    )
    if counts["examined_count"]:
        counts["eligible"] = round(
            counts["eligible"] * counts["candidates"] / counts["examined_count"]
        )
    return counts


@register.simple_tag
def get_synthetic_corpora(request: HttpRequest) -> list[str]:
    if not request.user.is_staff:
        return []
    corpora = filter_accessible(Corpus.objects.filter(synthetic=True), request)
    return list(corpora.values_list("name", flat=True))
