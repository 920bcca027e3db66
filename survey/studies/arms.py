"""Turn a study's method specifications and run files into arms, and arms into a recommender."""

from collections import Counter

from recommender.corpora.lists import build_recommender
from recommender.corpora.loading import load_posts
from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.engine.ranking import Recommender
from recommender.engine.registry import get_default_methods, parse_method, restore_method
from recommender.errors import InputError
from survey.models import Arm, Study
from survey.models.study import DEFAULT_METHODS


def plan_arms(study: Study, has_newcomers: bool) -> tuple[list[Arm], list[str]]:
    """Return the study's unsaved arms, and notes on them for the researcher."""
    specs = list(study.methods)
    notes: list[str] = []
    if DEFAULT_METHODS in specs:
        index = specs.index(DEFAULT_METHODS)
        defaults, notes = get_default_methods(load_posts(study.corpus), has_newcomers)
        specs[index : index + 1] = defaults
    arms = []
    for spec in dict.fromkeys(spec for spec in specs if spec != DEFAULT_METHODS):
        method = parse_method(spec).pinned()
        fields = {"parameters": method.parameters, "description": method.description}
        arms.append(Arm(study=study, name=method.name, method=spec, **fields))
    for run in study.runs.defer("lists"):
        source = "made elsewhere for each library" if run.to_come else "from a run file"
        description = run.description or f"Lists {source}."
        arms.append(Arm(study=study, name=run.name, description=description))
        notes += run.problems
    if not arms:
        raise InputError("The study has no method. Choose one, or add a run file.")
    if len(arms) == 1:
        notes.append(f"{arms[0]} is the only arm, so the results will compare nothing.")
    # Exports name a file after each arm, and some file systems ignore case.
    name, count = Counter(arm.name.casefold() for arm in arms).most_common(1)[0]
    if count > 1:
        raise InputError(f'Two arms are named "{name}". Drop one, or rename the run file.')
    return arms, notes


def resolve_focal_method(study: Study, arms: list[Arm]) -> str:
    """Return the exact name of the arm that `study.focal_method` refers to, or "" if unset."""
    if not study.focal_method:
        return ""
    typed = _normalize_spec(study.focal_method)
    for arm in arms:
        if typed in (_normalize_spec(arm.name), _normalize_spec(arm.method)):
            return arm.name
    names = "; ".join(arm.name for arm in arms)
    raise InputError(f'The focal method "{study.focal_method}" is not one of the arms: {names}.')


def _normalize_spec(spec: str) -> str:
    return "".join(spec.casefold().split())


def build_study_recommender(study: Study, arms: list[Arm] | None = None) -> Recommender:
    """Return a recommender for `arms` (default: the stored ones), without deferred arms.

    It uses each arm's stored parameters, so a changed default never affects a running study.
    """
    run_lists = dict(study.runs.filter(to_come=False).values_list("name", "lists"))
    methods = [
        restore_method(arm.name, arm.method, arm.parameters)
        if arm.method
        else Method(arm.name, RunFileAlgorithm(run_lists[arm.name]))
        for arm in arms or study.arms.all()
        if arm.method or arm.name in run_lists
    ]
    return build_recommender(
        study.corpus,
        methods,
        study.abstracts_only,
        study.since,
        list_length=study.list_length,
        exclude_coauthors=study.exclude_coauthors,
    )


def validate_newcomer_arms(study: Study, recommender: Recommender) -> list[str]:
    """Raise InputError if an arm cannot serve an outside library. Return warnings otherwise."""
    study.require_no_run_files()
    warnings = [
        f"{method.name} finds nothing for a newcomer without ratings. Picked articles have none, "
        "nor do most exports."
        for method in recommender.methods
        if method.algorithm.needs_ratings()
    ]
    if warnings and study.allow_short_lists:
        raise InputError(f"{warnings[0]} It would be empty for most subjects, so drop it.")
    return warnings
