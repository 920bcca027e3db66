from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView

from studysite import views
from survey.public_address import answer_probe

urlpatterns = [
    path("", include("survey.urls")),
    # Django's index page of each app would list its models.
    re_path(r"^(?:admin/(?:auth|jobs|recommender|survey)/)?$", RedirectView.as_view(url="/admin/")),
    path("health", views.check_health),
    path("health/<slug:nonce>", answer_probe, name="probe"),
    path("admin/", admin.site.urls),
]
