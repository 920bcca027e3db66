from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_delete, pre_migrate
from django.http import multipartparser

from studysite.db.upgrade import require_exclusive_access, truncate_write_ahead_log


class SiteConfig(AppConfig):
    name = "studysite"

    def ready(self) -> None:
        post_delete.connect(_purge_deleted_subject, sender="survey.Subject")
        pre_migrate.connect(require_exclusive_access, sender=self)
        # Django has no setting for this. Its default of 1,024 bytes rejects long file names.
        multipartparser.MAX_TOTAL_HEADER_SIZE = 2**14  # type: ignore[attr-defined]


def _purge_deleted_subject(instance: object, origin: object, **kwargs: object) -> None:
    """Remove a withdrawn subject from the log. Bulk deletions wait for the periodic checkpoint."""
    if origin is instance:
        transaction.on_commit(truncate_write_ahead_log)
