"""Import a corpus from OpenAlex's API. Each `works_filter` is a result of `parse_filter`."""

import hashlib
import shutil
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils import timezone

from recommender.corpora.storage import validate_corpus_name
from recommender.errors import InputError
from recommender.formats.dataset import Works
from recommender.formats.openalex import OpenAlexClient
from recommender.locks import acquire_site_lock
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress

CACHE_LIFETIME = timedelta(days=7)
"""How long the pages of a failed fetch are kept for a retry."""


def count_works(works_filter: str) -> int:
    """Return the number of matching works. Raises InputError for none, or too many to fetch."""
    client = OpenAlexClient.from_environment()
    if not (count := client.count_works(works_filter)):
        raise InputError("OpenAlex has no work for that filter.")
    client.validate_work_count(count)
    return count


def import_openalex(
    name: str, works_filter: str, *, owner: Any = None, progress: ProgressCallback = ignore_progress
) -> Corpus:
    from recommender.corpora.importing import build_corpus  # Imports pandas.

    _delete_expired_caches()
    digest = hashlib.sha256(works_filter.encode()).hexdigest()[:16]
    cache_directory = settings.HOME / "openalex" / digest
    with acquire_site_lock(f"openalex-{digest}"):
        validate_corpus_name(name)
        works = _fetch_works(works_filter, cache_directory, progress)
        origin = {"service": "OpenAlex", "filter": works_filter, "date": str(timezone.now().date())}
        corpus = Corpus(name=name, owner=owner, origin=origin)
        source_name = f"OpenAlex's answers to the filter {works_filter}"
        build_corpus(corpus, source_name, replace(works, format="JSON"), progress)
        shutil.rmtree(cache_directory, ignore_errors=True)
    return corpus


def _fetch_works(works_filter: str, cache_directory: Path, progress: ProgressCallback) -> Works:
    client = OpenAlexClient.from_environment()
    try:
        return client.fetch_works(works_filter, cache_directory, progress)
    except InputError as error:
        if any(cache_directory.glob("*")):
            raise InputError(
                f"{error} The pages so far are kept for {CACHE_LIFETIME.days} days, "
                "and are not fetched again."
            ) from error
        shutil.rmtree(cache_directory, ignore_errors=True)
        raise


def _delete_expired_caches() -> None:
    for directory in settings.HOME.glob("openalex/*"):
        if time.time() - directory.stat().st_mtime > CACHE_LIFETIME.total_seconds():
            shutil.rmtree(directory, ignore_errors=True)
