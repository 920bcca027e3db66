"""Check a draft: validate it, choose its subjects, store their pools, and report on the lists.

Each pool is written in its own transaction, so that answers in other studies never wait long.
No link works before the study opens, and it opens only after the report is stored.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean, median_low
from typing import TypedDict

from recommender.corpora.bulk import short_transaction
from recommender.corpora.runs import read_run
from recommender.engine.eligibility import EligibilityReport
from recommender.engine.ranking import Recommender
from recommender.errors import InputError
from recommender.progress import ProgressCallback, ignore_progress
from survey.analysis import confounds
from survey.models import Arm, Run, Study
from survey.models.study import has_author_users
from survey.studies import eligibility
from survey.studies.arms import (
    build_study_recommender,
    plan_arms,
    resolve_focal_method,
    validate_newcomer_arms,
)
from survey.studies.copies import find_person_key
from survey.studies.invitees import (
    Invitee,
    format_invitee,
    load_unique_names,
    needs_libraries,
    parse_invitees,
    store_invitee,
)
from survey.studies.lifecycle import batch_subject_ids, delete_subjects, reset_draft
from survey.studies.pools import Pool, estimate_minutes, merge_lists

SAMPLE_POOL_COUNT = 30
NO_POOLS_NOTE = (
    "None of the libraries that were tried gets a pool, so newcomers are unlikely to. "
    "Allow short lists, or choose other methods."
)


class MethodReport(TypedDict):
    name: str
    ruled_out: int  # The examined users for whom the method has no full list.
    coverage: float | None
    abstracts: float | None  # The share of its articles that have an abstract.
    year: int | None  # The median.
    overlap: list[float]  # The mean number of articles shared with each method, in order.
    popularity: float | None  # This and the next two are means of `ListProperties`.
    diversity: float | None
    coauthor_share: float | None


class CheckReport(TypedDict):
    """Stored in `Study.check_report`. Reports of earlier releases lack some keys."""

    users: int
    candidates: int  # The users with enough posts.
    active_only: bool  # Whether `candidates` is limited to active authors.
    examined: int  # All candidates, or a random sample of them in a large corpus.
    eligible: int  # Of those examined.
    methods: list[MethodReport]
    pools: int  # The subjects' pools or, if there are none, those of users or synthetic libraries.
    pool_sizes: list[int]  # The minimum, the median and the maximum.
    sample_lists: list[dict[str, list[int]]]  # Article numbers by arm name, for the planner.
    minutes: int
    invited: int  # The named and drawn subjects.
    confounds: list[str]
    notes: list[str]


def check_draft(study: Study, progress: ProgressCallback = ignore_progress) -> None:
    """Store the draft's arms, subjects, pools and `check_report`, or raise InputError."""
    _delete_previous_results(study)
    invitees = parse_invitees(study.invitees, study.corpus)
    _validate_settings(study, invitees)
    _read_run_files(study, progress)
    has_newcomers = study.accepts_libraries or needs_libraries(study, invitees)
    arms, notes = plan_arms(study, has_newcomers)
    study.focal_method = resolve_focal_method(study, arms)
    recommender = build_study_recommender(study, arms)
    if has_newcomers:
        notes += validate_newcomer_arms(study, recommender)
    recommender.prepare(progress)

    named_users = [invitee.user for invitee in invitees if invitee.user]
    try:
        pools, errors = eligibility.build_named_pools(study, recommender, named_users)
        if errors:
            raise InputError("\n".join(errors.values()))
        users = eligibility.assess_users(study, recommender, set(named_users), progress)
        notes += eligibility.check_author_coverage(study, recommender, users)
        pools |= eligibility.build_user_pools(recommender, users.drawn_lists)
        eligibility.reject_empty_arms(list(pools.values()))
        examples = []
        if has_newcomers and not users.candidate_count:
            examples = eligibility.build_synthetic_pools(study, recommender, progress)
        elif has_newcomers or study.has_enrollment_link or not pools:
            examples = [*eligibility.build_user_pools(recommender, users.example_lists).values()]
        eligibility.reject_empty_arms(examples)
    except InputError as error:  # The cause is often the rows dropped from a run file.
        raise InputError("\n".join([str(error), *notes])) from error
    invitees += [Invitee(user) for user in users.drawn_lists]
    samples = list(pools.values()) or examples
    if not samples:
        notes.append(NO_POOLS_NOTE)
    report = _build_report(study, recommender, users, samples, len(invitees), notes)
    _store_results(study, arms, invitees, pools, report, progress)


def _delete_previous_results(study: Study) -> None:
    with _lock_if_current(study):
        reset_draft(study, study.job)
    for subject_ids in batch_subject_ids(study):
        with _lock_if_current(study):
            delete_subjects(subject_ids)
    with _lock_if_current(study):
        study.arms.all().delete()


def _validate_settings(study: Study, invitees: list[Invitee]) -> None:
    if not (invitees or study.random_subjects or study.can_recruit_later):
        raise InputError("The study has no subjects. Name some, or draw some at random.")
    if study.accepts_authors and not has_author_users(study.corpus):
        raise InputError(
            f'The users of "{study.corpus}" are not the authors of published works, so nobody may '
            "look them up. Let people bring a library instead."
        )
    if study.exclude_coauthors and not has_author_users(study.corpus):
        raise InputError(f'"{study.corpus}" has no authors, so it has no co-authors to exclude.')
    if study.random_subjects or any(invitee.user for invitee in invitees):
        study.require_no_deferred_arms()
    study.validate_prolific_rules()
    if study.primary_metric not in (metrics := study.get_metrics()):
        raise InputError(
            f'The primary metric "{study.primary_metric}" is not one of this study\'s: '
            f"{', '.join(metrics)}."
        )


def _read_run_files(study: Study, progress: ProgressCallback) -> None:
    """Parse the uploaded run files. An invalid one fails every check until it is removed."""
    for run in study.runs.filter(to_come=False, lists={}):
        progress(f"Reading the run file {run}", 0, 0)
        if run.upload is None:
            raise InputError(f'The run file "{run}" has expired. Add it again, or remove it.')
        with run.upload.open_path() as path:
            lists, problems = read_run(path, study.corpus)
        with _lock_if_current(study):
            # A copy of the draft may share the upload.
            runs = Run.objects.filter(upload=run.upload, study__corpus=study.corpus)
            runs.update(lists=lists, problems=problems, upload=None)
        run.upload.delete()


def _build_report(
    study: Study,
    recommender: Recommender,
    users: EligibilityReport,
    pools: list[Pool],
    invitee_count: int,
    notes: list[str],
) -> CheckReport:
    catalog = recommender.posts.catalog
    numbers = [
        {name: ranked.articles.tolist() for name, ranked in pool.lists.items()} for pool in pools
    ]

    def describe_article(number: int) -> confounds.ListedArticle:
        year, has_abstract = catalog.years[number], catalog.has_abstract[number]
        return confounds.ListedArticle(number, int(year), bool(has_abstract))

    lists = [{name: [*map(describe_article, row[name])] for name in row} for row in numbers]
    names = [method.name for method in recommender.methods]
    methods = [_build_method_report(name, names, users, pools, lists) for name in names]
    deferred_count = study.runs.filter(to_come=True).count()
    deferred_size = study.list_length * deferred_count
    sizes = sorted(len(merge_lists(pool.lists)) + deferred_size for pool in pools) or [0]
    coauthor_shares = {method["name"]: method["coauthor_share"] for method in methods}
    return {
        "users": study.corpus.user_count,
        "candidates": users.candidate_count,
        "active_only": study.counts_active_users,
        "examined": users.examined_count,
        "eligible": users.count_eligible(study.allow_short_lists),
        "methods": methods,
        "pools": len(pools),
        "pool_sizes": [sizes[0], median_low(sizes), sizes[-1]],
        "sample_lists": numbers[:SAMPLE_POOL_COUNT],
        "minutes": estimate_minutes(study, median_low(sizes), len(names) + deferred_count),
        "invited": invitee_count,
        "confounds": confounds.find_confounds(names, lists, coauthor_shares),
        "notes": notes,
    }


def _build_method_report(
    name: str,
    names: list[str],
    users: EligibilityReport,
    pools: list[Pool],
    lists: confounds.ListsBySubject,
) -> MethodReport:
    def average_property(key: str) -> float | None:
        values = [value for pool in pools if (value := pool.properties[name][key]) is not None]
        return fmean(values) if values else None

    short_count = users.short_list_counts[name]
    return {
        "name": name,
        "ruled_out": short_count,
        "coverage": 1 - short_count / users.examined_count if users.examined_count else None,
        "abstracts": confounds.compute_abstract_share(name, lists),
        "year": confounds.compute_median_year(name, lists),
        "overlap": [confounds.compute_overlap(name, other, lists) for other in names],
        "popularity": average_property("popularity"),
        "diversity": average_property("diversity"),
        "coauthor_share": average_property("coauthor_share"),
    }


def _store_results(
    study: Study,
    arms: list[Arm],
    invitees: list[Invitee],
    pools: dict[str, Pool],
    report: CheckReport,
    progress: ProgressCallback,
) -> None:
    with _lock_if_current(study):
        Arm.objects.bulk_create(arms)
    # A drawn subject has no line of their own, but a copy of this draft may have given them one.
    drawn_users = [invitee.user for invitee in invitees if not invitee.line]
    names = load_unique_names(study.corpus, drawn_users) if study.person_keys else {}
    for index, invitee in enumerate(invitees):
        progress("Storing pools", index, len(invitees))
        line = invitee.line or format_invitee(invitee, study.corpus, names)
        person_key = find_person_key(study, line)
        with _lock_if_current(study):
            store_invitee(study, invitee, pools, person_key)
    with _lock_if_current(study):
        study.check_report = report
        study.save(update_fields=["check_report", "focal_method"])


@contextmanager
def _lock_if_current(study: Study) -> Iterator[None]:
    """Hold the study's lock in a transaction. Raise InputError if this check was superseded."""
    with short_transaction():
        if Study.objects.select_for_update().only("job").get(pk=study.pk).job_id != study.job_id:
            raise InputError("The draft changed during this check, so the check has stopped.")
        yield
