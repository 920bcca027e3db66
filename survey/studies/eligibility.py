"""Decide which users of a corpus can be subjects of a study, and explain why others cannot."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator

from recommender.engine.algorithms.tfidf import find_similar_articles
from recommender.engine.data.library import Library
from recommender.engine.eligibility import (
    EligibilityReport,
    IneligibleError,
    assess_eligibility,
    select_candidate_users,
    validate_lists,
)
from recommender.engine.ranking import RankedLists, Recommender
from recommender.engine.registry import parse_method
from recommender.errors import InputError
from recommender.progress import ProgressCallback, ignore_progress
from survey.models import Run, Study
from survey.studies.arms import build_study_recommender
from survey.studies.pools import Pool, build_pool

SYNTHETIC_LIBRARY_COUNT = 30
SYNTHETIC_LIBRARY_SIZE = 20
# Below either threshold, the check of a study for authors explains what excludes them.
MIN_ELIGIBLE_AUTHORS = 30
MIN_ELIGIBLE_SHARE = 0.8
# The methods that need the least of an author's library, and the authors to try them on.
FALLBACK_METHODS = ["Text", "Hybrid"]
FALLBACK_SAMPLE_SIZE = 100


def recommend_to_user(study: Study, recommender: Recommender, user: str) -> RankedLists:
    """Return the lists of the corpus user with the key `user`, or raise IneligibleError."""
    library = recommender.posts.get_library(user)
    if library.size < study.min_posts:
        raise IneligibleError(
            f"they have {library.size} posts, and the study requires {study.min_posts}"
        )
    lists = recommender.recommend(library)
    validate_lists(lists, study.allow_short_lists)
    return lists


def iter_eligible_users(
    study: Study,
    users: Iterable[str],
    progress: ProgressCallback = ignore_progress,
    recommender: Recommender | None = None,
) -> Iterator[str]:
    """Yield the eligible keys of `users`, lazily and in order. `recommender` overrides the arms."""
    recommender = recommender or build_study_recommender(study)
    recommender.prepare(progress)
    for user in users:
        try:
            recommend_to_user(study, recommender, user)
        except IneligibleError:
            continue
        yield user


def build_user_pools(recommender: Recommender, lists: dict[str, RankedLists]) -> dict[str, Pool]:
    get_library = recommender.posts.get_library
    return {user: build_pool(recommender, get_library(user), lists[user]) for user in lists}


def build_named_pools(
    study: Study, recommender: Recommender, users: Iterable[str]
) -> tuple[dict[str, Pool], dict[str, str]]:
    """Return the pools of the eligible `users`, and an error message for each other user."""
    lists, errors = {}, {}
    for user in users:
        try:
            lists[user] = recommend_to_user(study, recommender, user)
        except IneligibleError as error:
            errors[user] = f'"{user}" cannot be a subject: {error}.'
    return build_user_pools(recommender, lists), errors


def assess_users(
    study: Study, recommender: Recommender, named_users: set[str], progress: ProgressCallback
) -> EligibilityReport:
    """Measure each method's coverage, and draw the random subjects from the eligible users."""
    report = assess_eligibility(
        recommender,
        _select_candidates(study, recommender, study.min_posts),
        progress,
        allow_short=study.allow_short_lists,
        draw_count=study.random_subjects,
        excluded=named_users,
    )
    if len(report.drawn_lists) < study.random_subjects:
        raise InputError(_describe_short_draw(study, report))
    return report


def _select_candidates(study: Study, recommender: Recommender, min_posts: int) -> list[str]:
    candidates = select_candidate_users(recommender.posts, min_posts, study.seed)
    if not study.counts_active_users:
        return candidates
    active_users = set(study.corpus.users.active().values_list("key", flat=True))
    return [user for user in candidates if user in active_users]


def build_synthetic_pools(
    study: Study, recommender: Recommender, progress: ProgressCallback
) -> list[Pool]:
    """Return pools for synthetic libraries, each a random article and those most similar to it."""
    posts, size = recommender.posts, max(study.min_picks, SYNTHETIC_LIBRARY_SIZE)
    count = min(SYNTHETIC_LIBRARY_COUNT, len(posts.articles))
    libraries: dict[str, Library] = {}
    for article in random.Random(f"{study.seed}:stand-ins").sample(posts.articles.tolist(), count):
        first = posts.get_article_numbers([article])
        similar = find_similar_articles(posts, posts.build_picked_library(first), size - 1)
        libraries[article] = posts.build_picked_library([*first, *similar])
    report = assess_eligibility(
        recommender,
        list(libraries),
        progress,
        get_library=libraries.__getitem__,
        allow_short=study.allow_short_lists,
    )
    return [
        build_pool(recommender, libraries[article], lists)
        for article, lists in report.example_lists.items()
    ]


def reject_empty_arms(pools: list[Pool]) -> None:
    """Raise InputError if an arm's list is empty in more than half of `pools`."""
    empty_counts = Counter(
        name for pool in pools for name, ranked in pool.lists.items() if not len(ranked.articles)
    )
    if causes := [
        f"{name} finds nothing for {count} of {len(pools)} people."
        for name, count in empty_counts.items()
        if count * 2 > len(pools)
    ]:
        raise InputError(
            f"{' '.join(causes)} An arm that is empty for most subjects loses whatever they "
            "answer. Drop it, or do not allow short lists."
        )


def check_author_coverage(
    study: Study, recommender: Recommender, report: EligibilityReport
) -> list[str]:
    """Return notes on the authors whom the study would turn away. Raise InputError if it is all.

    If run files cover few of the examined authors, `report.example_lists` is taken from the
    authors that they have.
    """
    is_invitation_only = not (study.has_enrollment_link or study.invitees or study.random_subjects)
    if not (study.accepts_authors or is_invitation_only):
        return []
    candidates = _select_candidates(study, recommender, study.min_posts)
    runs = [] if study.allow_short_lists else study.runs.filter(to_come=False)
    notes = [note for run in runs if (note := _describe_run_coverage(run, candidates, report))]
    eligible_count = report.count_eligible(study.allow_short_lists)
    if eligible_count < MIN_ELIGIBLE_AUTHORS and notes:
        covered = [user for user in candidates if all(user in run.lists for run in runs)]
        covered_report = assess_eligibility(recommender, covered)
        eligible_count = covered_report.full_count
        report.example_lists = covered_report.example_lists
        advice = "Add lists for more authors to the run file."
    else:
        if eligible_count < MIN_ELIGIBLE_SHARE * report.examined_count and not notes:
            notes.append(_suggest_methods(study, recommender, report))
        advice = _suggest_lower_minimum(study, recommender, report)
    if eligible_count >= MIN_ELIGIBLE_AUTHORS:
        return notes
    if not eligible_count and not study.accepts_libraries:
        raise InputError(" ".join(["No author can take part.", *notes, advice]))
    return [*notes, f"Authors who can take part: only {eligible_count}. {advice}"]


def _describe_run_coverage(run: Run, candidates: list[str], report: EligibilityReport) -> str:
    """Return a note on the `candidates` without a full list in `run`, or "" if there are none.

    Absent authors are counted exactly. Short lists are extrapolated from the sample in `report`.
    """
    is_absent = [user not in run.lists for user in candidates]
    short_count = report.short_list_counts[run.name] - sum(is_absent[: report.examined_count])
    count = sum(is_absent) + round(short_count * len(candidates) / max(report.examined_count, 1))
    if not count:
        return ""
    about = "about " if short_count and report.examined_count < len(candidates) else ""
    return (
        f'The run file "{run.name}" has no full list for {about}{min(count, len(candidates)):,} '
        f"of the {len(candidates):,} authors with enough posts. They will be turned away."
    )


def _suggest_lower_minimum(
    study: Study, recommender: Recommender, report: EligibilityReport
) -> str:
    lower_minimum = study.min_posts // 2
    more_candidates = _select_candidates(study, recommender, lower_minimum)
    return (
        f"{'Active authors' if study.counts_active_users else 'Authors'} with at least "
        f"{study.min_posts} posts: {report.candidate_count:,}. With {lower_minimum}: "
        f"{len(more_candidates):,}. Lower the minimum posts, or open the study to anyone who "
        "brings a library."
    )


def _suggest_methods(study: Study, recommender: Recommender, report: EligibilityReport) -> str:
    """Name the method that excludes the most authors, and what the fallback methods would serve."""
    name, count = report.short_list_counts.most_common(1)[0]
    note = (
        f"{name} excludes the most authors: it has no full list for {count:,} of the "
        f"{report.examined_count:,} examined."
    )
    methods = [parse_method(spec) for spec in FALLBACK_METHODS]
    methods = [method for method in methods if not method.algorithm.obstacle(recommender.posts)]
    sample = _select_candidates(study, recommender, study.min_posts)[:FALLBACK_SAMPLE_SIZE]
    fallback = assess_eligibility(recommender.with_methods(methods), sample)
    share = fallback.full_count / fallback.examined_count
    if not methods or share <= report.full_count / report.examined_count:
        return note
    names = " and ".join(method.name for method in methods)
    return f"{note} A study of {names} would serve about {share:.0%} of them."


def _describe_short_draw(study: Study, report: EligibilityReport) -> str:
    if not report.candidate_count:
        return f"No user has {study.min_posts} posts. Lower the study's minimum posts."
    losses = [
        f"{name} has no full list for {count}." for name, count in report.short_list_counts.items()
    ]
    return " ".join(
        [
            f"Only {len(report.drawn_lists)} of {study.random_subjects} random subjects can be "
            f"drawn. Users with at least {study.min_posts} posts: {report.candidate_count}.",
            *losses,
            f"Ask for fewer subjects or fewer posts{', or allow short lists' if losses else ''}.",
        ]
    )
