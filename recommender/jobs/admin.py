from typing import Any

import django_tasks_db.admin  # noqa: F401  (Registers the model that is unregistered below.)
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django_tasks_db.models import DBTaskResult

from recommender.admin.permissions import OwnedAdmin
from recommender.jobs.models import Job, QueueName
from recommender.jobs.queue import retry_job

admin.site.unregister(DBTaskResult)  # It would list every researcher's jobs.


@admin.register(Job)
class JobAdmin(OwnedAdmin):
    list_display = ["title", "get_state", "created"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        """Omit participants' jobs unless they failed: a launch creates hundreds."""
        is_listed = Q(task__queue_name=QueueName.RESEARCHERS) | Q(task__status=Job.State.FAILED)
        return super().get_queryset(request).filter(is_listed).defer("arguments")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(description="State")
    def get_state(self, job: Job) -> str:
        return "Scheduled" if job.is_scheduled else str(job.state.label)

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Show the job's progress or outcome. A POST retries the job."""
        job = get_object_or_404(
            self.get_queryset(request), pk=object_id if object_id.isdecimal() else None
        )
        if request.method == "POST":
            retry_job(job)
            return redirect(job)
        if job.result_url and "watching" in request.GET:
            return redirect(job.result_url)
        context = {"title": job.title, "opts": self.opts, "job": job}
        return TemplateResponse(
            request, "admin/jobs/job/page.html", self.admin_site.each_context(request) | context
        )
