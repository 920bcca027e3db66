from django.db.migrations.recorder import MigrationRecorder
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache

from studysite.db.upgrade import get_known_migrations


@never_cache
def check_health(request: HttpRequest) -> HttpResponse:
    """Return 200 if the database is readable and has this version's migrations, else 503."""
    applied = set(MigrationRecorder.Migration.objects.values_list("app", "name"))
    if applied != get_known_migrations():
        text = "Another version has changed the tables. Start this server again.\n"
        return HttpResponse(text, content_type="text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")
