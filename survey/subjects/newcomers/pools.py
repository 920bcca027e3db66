"""Make a newcomer's pool, or suggest articles to add. Only jobs call this: it runs the methods.

An upload is read as `Entry` objects, whose fields `SubmittedLibrary` stores. The methods get a
`Library`, which holds only articles that the newcomer submitted.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, zip_longest

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from recommender.corpora.keys import load_key_index
from recommender.corpora.loading import load_posts
from recommender.corpora.matching import match_entries, read_export
from recommender.engine.algorithms.tfidf import SHORTLIST_SIZE, TextProfile, find_similar_articles
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.eligibility import IneligibleError, is_eligible, validate_lists
from recommender.engine.ranking import RankedLists, Recommender
from recommender.errors import InputError
from recommender.formats.io.files import File
from recommender.formats.libraries import TooManyEntriesError
from recommender.formats.records import Entry
from recommender.jobs.models import Job
from recommender.progress import ProgressCallback, ignore_progress
from survey.models import Study, Subject, SubmittedLibrary
from survey.studies.arms import build_study_recommender
from survey.studies.pools import Pool, build_pool, store_pool
from survey.subjects.answers import lock_subject

MAX_ENTRIES = 20_000
STORED_FIELDS = [
    *("title", "authors", "year", "venue", "abstract", "tags", "rating"),
    *("doi", "arxiv_id", "citeulike_id"),
]
"""The fields of an entry that are stored. The upload page lists them."""
SUGGESTION_COUNT = 20
SIMULATED_PICK_COUNTS = (1, 2, 3, 5, 7, 10, 14, SUGGESTION_COUNT)
SIMULATION_REPEATS = 8

Source = Subject.Source
State = SubmittedLibrary.State
type SourcedLibraries = list[tuple[Source, Library]]


class UnreadableUploadError(InputError):
    """The only error whose message a participant may see, because no method is involved."""


def warm_caches(study: Study) -> None:
    """Compute what matching, picks, suggestions and the methods would compute on first use."""
    load_key_index(study.corpus)
    posts = load_posts(study.corpus)
    posts.build_picked_library([])
    if posts.catalog.has_text:
        TextProfile().prepare(posts, ignore_progress)
    build_study_recommender(study).prepare()


def process_library(submitted: SubmittedLibrary, job: Job, suggest_only: bool) -> None:
    """Read the job's upload, if any. Then make the pool, or store suggestions and the reason."""
    study = submitted.subject.study
    try:
        uploaded = (
            _read_upload(submitted, job) if job.uploads.exists() else match_uploads(submitted)
        )
    except UnreadableUploadError as error:
        return _update_fields(submitted, state=State.CHOOSING, file_error=str(error))
    recommender = build_study_recommender(study)
    _update_fields(submitted, counted=_count_other_articles(submitted, uploaded, recommender))
    libraries = build_libraries(submitted, uploaded)
    if submitted.is_too_small:
        state = State.CHOOSING if suggest_only else State.TOO_FEW
        return _store_suggestions(submitted, libraries[-1][1], recommender, state)
    try:
        source, library, lists = recommend_lists(study, libraries, recommender, job.report_progress)
    except IneligibleError as error:
        state = State.SHORT_LISTS
        return _store_suggestions(submitted, libraries[-1][1], recommender, state, str(error))
    if suggest_only:
        return _store_suggestions(submitted, libraries[-1][1], recommender, State.CHOOSING)
    if study.has_deferred_arms:
        return _update_fields(submitted, state=State.DEFERRED, shortfall="")
    return assign_pool(submitted, source, build_pool(recommender, library, lists))


def match_uploads(submitted: SubmittedLibrary) -> Library | None:
    """Return the library of the stored entries, with their own tags and ratings."""
    if submitted.author or not submitted.entries:
        return None
    return match_entries(submitted.subject.study.corpus, _load_entries(submitted))[0]


def build_libraries(submitted: SubmittedLibrary, uploaded: Library | None) -> SourcedLibraries:
    """Return the libraries to try, in order.

    Each excludes every article that the newcomer ever submitted, and its near-duplicates.
    """
    subject = submitted.subject
    near_duplicates = load_key_index(subject.study.corpus).find_near_duplicates(
        subject.known_articles
    )
    known = {*submitted.excluded, *subject.known_articles, *near_duplicates}
    libraries = []
    for source, library in _iter_libraries(submitted, uploaded):
        excluded = (known | _get_known_articles(library)) - set(library.articles.tolist())
        libraries.append((source, replace(library, excluded_articles=sorted(excluded))))
    return libraries


def recommend_lists(
    study: Study,
    libraries: SourcedLibraries,
    recommender: Recommender,
    progress: ProgressCallback = ignore_progress,
) -> tuple[Source, Library, RankedLists]:
    """Return the first library with eligible lists. Raise IneligibleError if there is none."""
    for source, library in libraries:  # noqa: B007
        if is_eligible(lists := recommender.recommend(library, progress), study.allow_short_lists):
            break
    validate_lists(lists, study.allow_short_lists)
    return source, library, lists


def assign_pool(submitted: SubmittedLibrary, source: Source, pool: Pool) -> None:
    """Store the subject's pool, and delete `submitted`."""
    with _lock_library(submitted) as subject:
        subject.library, subject.user = source, submitted.author or subject.user
        if submitted.state == State.PROCESSING:  # Waiting is not time spent on the first article.
            subject.active_at = timezone.now()
        store_pool(subject, pool)
        SubmittedLibrary.objects.filter(pk=submitted.pk).delete_with_picks()


def _iter_libraries(
    submitted: SubmittedLibrary, uploaded: Library | None
) -> Iterator[tuple[Source, Library]]:
    subject = submitted.subject
    posts, picks = load_posts(subject.study.corpus), subject.known_articles
    if submitted.author:
        library = posts.get_library(*submitted.authors)
        source = Source.CORPUS if subject.user else Source.AUTHOR
        if picks:
            library, source = posts.extend_library(library, picks), Source.EXTENDED
        # A run file may list the author under any of their keys.
        for key in [submitted.author] if submitted.allows_picks else submitted.authors:
            yield source, replace(library, name=key)
        return
    if uploaded and submitted.matched + submitted.counted >= submitted.min_size:
        yield Source.UPLOADED, replace(uploaded, name=subject.pseudonym)
    # Many exports have no tags. Their matches then serve as picks, with the corpus's tags.
    external = uploaded.external_articles.tolist() if uploaded else []
    picked = posts.build_library([-1] * len(external), [1] * len(external), {}, [], external)
    picked = replace(posts.extend_library(picked, picks), name=subject.pseudonym)
    if uploaded:
        unlisted = sorted(set(picks) - set(uploaded.articles.tolist()))
        picked = replace(picked, entries=[*uploaded.entries, *posts.catalog.texts_of(unlisted)])
    yield Source.SUGGESTED if submitted.suggested else Source.PICKED, picked


def _count_other_articles(
    submitted: SubmittedLibrary, uploaded: Library | None, recommender: Recommender
) -> int:
    """Return how many articles count toward the minimum besides the picks and matches."""
    if submitted.author:
        library = recommender.posts.get_library(*submitted.authors)
        return library.size - len(
            {*library.articles.tolist()} & {*submitted.subject.known_articles}
        )
    if not uploaded:
        return 0
    if any(method.algorithm.needs_matches() for method in recommender.methods):
        return len(uploaded.external_articles)
    return max(0, sum(bool(text.title) for text in uploaded.entries) - submitted.matched)


def _read_upload(submitted: SubmittedLibrary, job: Job) -> Library:
    """Replace the job's file by its stored entries, so that a retry needs no new upload."""
    entries = _merge_entries(_load_entries(submitted), job.uploads.get(field="library").read())
    library, numbers = match_entries(submitted.subject.study.corpus, entries)
    rows = [
        {name: getattr(entry, name) for name in STORED_FIELDS} | {"article": number}
        for entry, number in zip(entries, numbers, strict=True)
    ]
    with _lock_library(submitted) as subject:
        subject.known_articles = sorted({*subject.known_articles, *library.articles.tolist()})
        subject.save(update_fields=["known_articles"])
        _update_fields(
            submitted,
            author="",  # A readable upload replaces a claim that gave no pool.
            entries=rows,
            uploaded=library.size,
            matched=len(library.articles),
            excluded=sorted({*submitted.excluded, *_get_known_articles(library)}),
        )
        job.uploads.all().delete()
    submitted.subject.known_articles = subject.known_articles
    return library


def _merge_entries(entries: list[Entry], data: bytes) -> list[Entry]:
    """Return `entries` and those of the file `data`, without duplicates."""
    message = _("We take at most %(most)d entries. Please export a part of your library.")
    too_many_entries = UnreadableUploadError(message % {"most": MAX_ENTRIES})
    try:
        export = read_export(File(_("Your file"), data), MAX_ENTRIES)
    except TooManyEntriesError as error:
        raise too_many_entries from error
    except InputError as error:
        raise UnreadableUploadError(str(error)) from error
    new_entries = [replace(entry, line=0, url="") for entry in export.entries]
    distinct = list({repr(entry): entry for entry in entries + new_entries}.values())
    if len(distinct) > MAX_ENTRIES:
        raise too_many_entries
    return distinct


def _load_entries(submitted: SubmittedLibrary) -> list[Entry]:
    return [
        Entry(line=0, url="", **{name: row[name] for name in STORED_FIELDS})
        for row in submitted.entries
    ]


def _get_known_articles(library: Library) -> set[int]:
    return {*library.articles.tolist(), *map(int, library.excluded_articles)}


def _store_suggestions(
    submitted: SubmittedLibrary,
    library: Library,
    recommender: Recommender,
    state: State,
    shortfall: str = "",
) -> None:
    """Ask for more articles. `shortfall` is the reason if the lists of `library` were short."""
    posts, shown = recommender.posts, {*submitted.suggested_before, *submitted.suggested}
    suggested, target_size = [], 0
    # Most authors with too few posts would have short lists at the minimum too.
    expects_short_lists = bool(shortfall) or (bool(submitted.author) and submitted.is_too_small)
    if submitted.allows_picks:
        suggested = _suggest_articles(posts, library, shown, prefer_popular=expects_short_lists)
    if expects_short_lists:
        count = _estimate_missing_picks(submitted, library, recommender, suggested)
        target_size = submitted.size + count if count else 0
    if submitted.author:  # Their posts stay excluded if an upload or another claim follows.
        claimed = _get_known_articles(posts.get_library(*submitted.authors))
        submitted.excluded = sorted({*submitted.excluded, *claimed})
    _update_fields(
        submitted,
        state=state,
        shortfall=shortfall,
        excluded=submitted.excluded,
        suggested=suggested,
        suggested_before=sorted(shown),
        target_size=target_size,
    )


def _suggest_articles(
    posts: Posts, library: Library, shown: set[int], prefer_popular: bool
) -> list[int]:
    """Return articles that the owner of `library` may know, those not in `shown` first.

    Half are similar to the matches and picks alone, which a large upload would outweigh.
    Near-duplicates are allowed, because the owner is likely to know them. With `prefer_popular`,
    the most posted of the similar articles come first, because they bring the most neighbors.
    """
    if not posts.catalog.has_text:
        return []
    rankings = []
    for query in library, posts.build_picked_library(library.articles):
        similar = find_similar_articles(posts, replace(query, excluded_articles=()), SHORTLIST_SIZE)
        if prefer_popular:
            similar = similar[(-posts.popularity[similar]).argsort(kind="stable")]
        rankings.append(sorted(similar.tolist(), key=shown.__contains__))
    interleaved = dict.fromkeys(chain.from_iterable(zip_longest(*rankings)))
    return [number for number in interleaved if number is not None][:SUGGESTION_COUNT]


def _estimate_missing_picks(
    submitted: SubmittedLibrary, library: Library, recommender: Recommender, suggested: list[int]
) -> int:
    """Return how many of `suggested` give eligible lists in every one of several random draws.

    Return 0 if none is needed, or all of them do not suffice. The simulated lists are discarded.
    """
    posts, allow_short = recommender.posts, submitted.subject.study.allow_short_lists
    if not suggested or is_eligible(lists := recommender.recommend(library), allow_short):
        return 0
    recommender = recommender.with_methods(
        [method for method in recommender.methods if not lists[method.name].is_full]
    )

    def has_eligible_lists(picks: list[int]) -> bool:
        return is_eligible(recommender.recommend(posts.extend_library(library, picks)), allow_short)

    generator = random.Random(0)
    for count in sorted({min(count, len(suggested)) for count in SIMULATED_PICK_COUNTS}):
        draws = (generator.sample(suggested, count) for _ in range(SIMULATION_REPEATS))
        if all(map(has_eligible_lists, draws)):
            return count
    return 0


def _update_fields(submitted: SubmittedLibrary, **fields: object) -> None:
    """Set and store `fields`. Unlike `save()`, this never recreates a deleted row."""
    vars(submitted).update(fields)
    SubmittedLibrary.objects.filter(pk=submitted.pk, job=submitted.job_id).update(**fields)


@contextmanager
def _lock_library(submitted: SubmittedLibrary) -> Iterator[Subject]:
    """Yield the locked subject. Raise DoesNotExist if the library was deleted or has a new job."""
    with transaction.atomic():
        subject = lock_subject(pk=submitted.subject_id)
        SubmittedLibrary.objects.only("pk").get(pk=submitted.pk, job=submitted.job_id)
        yield subject
