"""Deferred arms: export the waiting libraries, and make pools from the researcher's run file."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.db import transaction

from recommender.corpora.loading import load_posts
from recommender.corpora.runs import read_run
from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.engine.eligibility import IneligibleError
from recommender.engine.ranking import Recommender
from recommender.errors import InputError
from recommender.progress import ProgressCallback
from survey.models import Event, Run, Study, Subject, SubmittedLibrary
from survey.studies.arms import build_study_recommender
from survey.studies.pools import build_pool
from survey.subjects import mail
from survey.subjects.newcomers import pools

POOL_STAGE = "Making pools"
METADATA_FIELDS = ["title", "authors", "year", "venue", "abstract", "doi"]
LIBRARY_COLUMNS = ["user", "article", *METADATA_FIELDS, "keywords", "rating"]


def iter_library_rows(study: Study) -> Iterator[list[object]]:
    """Yield a row of `LIBRARY_COLUMNS` for each entry, pick or post of the waiting libraries."""
    posts = load_posts(study.corpus)
    for submitted in _iter_deferred_libraries(study):
        pseudonym = submitted.subject.pseudonym
        entries, ratings = submitted.entries, dict.fromkeys(submitted.subject.known_articles)
        if submitted.author:
            entries, library = [], posts.get_library(*submitted.authors)
            ratings |= zip(library.articles.tolist(), library.ratings.tolist(), strict=True)
        for entry in entries:
            ratings.pop(number := entry["article"], None)
            key = posts.articles[number] if number >= 0 else ""
            metadata = map(entry.get, METADATA_FIELDS)
            yield [pseudonym, key, *metadata, ";".join(entry["tags"]), entry["rating"]]
        articles = study.corpus.articles.filter(number__in=ratings).order_by("number")
        for number, *cells in articles.values_list("number", "key", *METADATA_FIELDS, "keywords"):
            yield [pseudonym, *cells, ratings[number]]


def apply_run_file(
    run: Run, path: Path, actor: str, progress: ProgressCallback, *, is_resumed: bool = False
) -> None:
    """Make the pool of every waiting subject whose lists the run file at `path` completes.

    `is_resumed` says that an interrupted attempt had accepted the file, and may have used it up.
    """
    study = run.study
    progress(POOL_STAGE if is_resumed else "Reading the libraries", 0, 0)
    waiting = {row.subject.pseudonym: row for row in _iter_deferred_libraries(study)}
    libraries = {
        pseudonym: pools.build_libraries(submitted, pools.match_uploads(submitted))
        for pseudonym, submitted in waiting.items()
    }
    try:
        if not waiting:
            raise InputError("No library is waiting for lists.")
        # All libraries of one subject exclude the same articles, so the first validates the run.
        first_libraries = {pseudonym: options[0][1] for pseudonym, options in libraries.items()}
        lists, problems = read_run(path, study.corpus, first_libraries)
    except InputError:
        if is_resumed:
            return
        raise
    digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]

    def describe_run(pool_count: int) -> str:
        counts = f"Lists: {len(lists)}. Pools made: {pool_count}."
        return " ".join([f"For {run}, with SHA-256 {digest}.", counts, *problems])

    recommender, arm_count = build_study_recommender(study), study.runs.filter(to_come=True).count()
    # The entry is updated after each pool, so the history is right after an interruption too.
    event = study.events.create(kind=Event.Kind.RUN, actor=actor, detail=describe_run(0))
    pool_count = 0
    for done, (pseudonym, rows) in enumerate(lists.items()):
        progress(POOL_STAGE, done, len(lists))
        submitted = waiting[pseudonym]
        submitted.late_lists[run.name] = rows
        with suppress(SubmittedLibrary.DoesNotExist, Subject.DoesNotExist):  # A withdrawal.
            pool_count += _try_pool(submitted, libraries[pseudonym], recommender, arm_count)
        study.events.filter(pk=event.pk).update(detail=describe_run(pool_count))


def _try_pool(
    submitted: SubmittedLibrary,
    libraries: pools.SourcedLibraries,
    recommender: Recommender,
    deferred_arm_count: int,
) -> bool:
    """Make the pool if every deferred arm has an eligible list. Else store the lists so far."""
    subject, shortfall = submitted.subject, ""
    if len(submitted.late_lists) == deferred_arm_count:
        deferred_methods = [
            Method(name, RunFileAlgorithm({library.name: rows for _, library in libraries}))
            for name, rows in submitted.late_lists.items()
        ]
        recommender = recommender.with_methods([*recommender.methods, *deferred_methods])
        try:
            source, library, lists = pools.recommend_lists(subject.study, libraries, recommender)
        except IneligibleError as error:
            shortfall = str(error)
        else:
            pool = build_pool(recommender, library, lists)
            with transaction.atomic():
                pools.assign_pool(submitted, source, pool)
                mail.mark_unsent(subject)
            return True
    stored = SubmittedLibrary.objects.filter(pk=submitted.pk)
    stored.update(late_lists=submitted.late_lists, shortfall=shortfall)
    return False


def _iter_deferred_libraries(study: Study) -> Iterator[SubmittedLibrary]:
    """Load one library per query: each may be megabytes, and no cursor stays open in between."""
    libraries = SubmittedLibrary.objects.filter(subject__study=study).filter_deferred()
    for pk in list(libraries.order_by("subject__number").values_list("pk", flat=True)):
        yield from libraries.select_related("subject__study__corpus").filter(pk=pk)
