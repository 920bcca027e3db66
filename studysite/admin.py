"""Accounts. Every account is a researcher's, and only a superuser manages them."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

admin.site.unregister([Group, User])  # Ownership replaces groups and permissions.


@admin.register(User)
class ResearcherAdmin(UserAdmin):
    list_display = ["username", "email", "is_superuser", "is_active", "last_login"]
    list_filter = []
    actions = None
    add_form = UserCreationForm
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2"]})]
    fieldsets = [(None, {"fields": ["username", "password", "email", "is_active", "is_superuser"]})]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = True
        super().save_model(request, obj, form, change)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        """Prevent a superuser from deactivating or demoting their own account."""
        return ["is_active", "is_superuser"] if obj == request.user else []

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Accounts are deactivated instead, so that their studies keep their owner."""
        return False
