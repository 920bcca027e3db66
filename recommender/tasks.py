"""Job functions for corpora. Each returns the URL of its result, and is idempotent."""

from collections.abc import Sequence
from typing import Any

from django.urls import reverse

from recommender.corpora.storage import delete_unpublished_corpora
from recommender.corpora.user_table import filter_unchecked
from recommender.jobs.models import Job
from recommender.models import Corpus
from recommender.progress import ignore_progress


def import_upload(job: Job, name: str, **options: Any) -> str:
    from recommender.corpora.importing import import_corpus

    if not (corpus := _find_imported_corpus(job, name)):
        with job.open_uploads() as paths:
            options |= {"owner": job.owner, "progress": job.report_progress}
            corpus = import_corpus(name, paths["file"], paths.get("articles"), **options)
    return corpus.get_absolute_url()


def fetch_corpus(job: Job, name: str, works_filter: str) -> str:
    from recommender.corpora.openalex import import_openalex

    corpus = _find_imported_corpus(job, name) or import_openalex(
        name, works_filter, owner=job.owner, progress=job.report_progress
    )
    return corpus.get_absolute_url()


def _find_imported_corpus(job: Job, name: str) -> Corpus | None:
    """Return the corpus that an interrupted attempt of `job` has already published, if any."""
    corpus = Corpus.objects.filter(name=name, owner=job.owner, imported__gt=job.created).first()
    if corpus and Job.objects.filter(result_url=corpus.get_absolute_url()).exists():
        return None  # Another job imported it.
    return corpus


def purge_deleted_corpora(job: Job) -> str:
    delete_unpublished_corpora()
    return reverse("admin:recommender_corpus_changelist")


def evaluate_methods(job: Job, corpus_id: int, method_specs: list[str], split: int) -> str:
    from recommender.corpora.lists import evaluate_corpus
    from recommender.engine.registry import parse_method

    corpus = Corpus.objects.get_for_job(corpus_id)
    methods = [parse_method(spec) for spec in method_specs]
    for accuracy in evaluate_corpus(corpus, methods, split, job.report_progress):
        corpus.evaluations.update_or_create(
            method=accuracy.method, split=split, defaults={"accuracy": accuracy._asdict()}
        )
    return reverse("admin:recommender_corpus_evaluate", args=[corpus_id])


def check_users(
    job: Job, corpus_id: int, query: str, return_url: str, filters: Sequence[str] = ()
) -> str:
    """Record the eligibility of every unchecked user who matches `query` and `filters`."""
    from recommender.corpora.eligibility import record_user_eligibility
    from recommender.corpora.loading import load_posts

    corpus = Corpus.objects.get_for_job(corpus_id)
    posts = load_posts(corpus)
    keys = list(filter_unchecked(corpus, query, filters).values_list("key", flat=True))
    done = 0
    while done < len(keys):  # Each call examines and stores one batch.
        job.report_progress("Computing lists", done, len(keys))
        done += record_user_eligibility(corpus, posts, keys[done:], ignore_progress).examined_count
    return return_url
