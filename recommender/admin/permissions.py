"""Access control: every staff user is a researcher, with access to owned and shared objects."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.utils import get_fields_from_path
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.module_loading import import_string
from django.utils.text import capfirst


def filter_accessible(
    queryset: QuerySet[Any], request: HttpRequest, owner_field: str = "owner"
) -> QuerySet[Any]:
    """Return the rows that `request.user` may access. A superuser may access all.

    `owner_field` is the lookup path to the owner. `settings.ACCESS_FILTERS` names a mapping from
    model to `f(user) -> Q`, for the models whose rows can be shared.
    """
    if request.user.is_superuser:
        return queryset
    model = get_fields_from_path(queryset.model, owner_field)[-1].model
    build_filter = import_string(settings.ACCESS_FILTERS).get(model, lambda user: Q(owner=user))
    accessible = model._base_manager.filter(build_filter(request.user)).values("pk")
    return queryset.filter(**{owner_field.removesuffix("owner") + "pk__in": accessible})


class StaffPermissionsMixin:
    """Grants every model permission to staff. The queryset restricts which objects they reach."""

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.is_staff


class OwnedAdmin(StaffPermissionsMixin, admin.ModelAdmin):
    """A model admin limited to the objects that the researcher may access."""

    owner_field = "owner"
    actions = None
    show_facets = admin.ShowFacets.NEVER

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return filter_accessible(super().get_queryset(request), request, self.owner_field)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": capfirst(self.opts.verbose_name_plural)})
