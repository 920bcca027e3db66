"""The planner: the subjects, minutes and invitations that a design needs.

The functions import pandas and scipy locally, because the admin loads this module at start-up.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import TYPE_CHECKING, Any

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from recommender.errors import InputError
from survey.analysis.definitions import ALPHA, build_metrics
from survey.models import Study
from survey.models.study import DEFAULT_METHODS
from survey.results.looks import record_first_look
from survey.studies.pools import estimate_minutes
from survey.subjects.funnel import Funnel, get_funnel

if TYPE_CHECKING:
    from survey.analysis.reporting.tables import TextTable
    from survey.analysis.scores import JudgmentAnalysis

CONVENTIONAL_EFFECTS = {0.2: "Small", 0.5: "Medium", 0.8: "Large"}
DEFAULT_EFFECT = 0.5
MIN_EFFECT, MAX_EFFECT = 0.01, 5
DEFAULT_POWER_PERCENT = 80
DEFAULT_RESPONSE_PERCENT = 5
"""An assumption, until the study has a response rate of its own."""
DEFAULT_METHOD_COUNT = 4
SHORTER_LENGTHS = [10, 5, 3]


@dataclass(frozen=True)
class Design:
    label: str
    arms: list[str]
    list_length: int
    has_focal_method: bool

    @property
    def pair_count(self) -> int:
        return count_planned_pairs(len(self.arms), self.has_focal_method)


def count_planned_pairs(method_count: int, has_focal_method: bool) -> int:
    return method_count - 1 if has_focal_method else math.comb(method_count, 2)


class PlanForm(forms.Form):
    effect = forms.FloatField(
        label="Smallest effect of interest",
        min_value=MIN_EFFECT,
        max_value=MAX_EFFECT,
        help_text="As d_z: the mean difference between two methods over its standard deviation "
        "across subjects.",
    )
    pilot = forms.ModelChoiceField(
        Study.objects.none(),
        label="Or take the spread from a pilot",
        required=False,
        empty_label="No pilot",
        help_text="A closed study. Using it counts as a look at its results.",
    )
    difference = forms.FloatField(
        label="With a pilot: smallest difference of interest",
        required=False,
        min_value=0.001,
        help_text="On the primary metric’s own scale.",
    )
    subjects = forms.IntegerField(
        label="Planned subjects",
        min_value=0,
        max_value=1_000_000,
        help_text="Only those who rate every article count, so allow for some who will not.",
    )
    methods = forms.IntegerField(min_value=2, max_value=30)
    power = forms.IntegerField(label="Power, in percent", min_value=50, max_value=99)
    response = forms.FloatField(
        label="Response rate, in percent",
        min_value=0.1,
        max_value=100,
        help_text="The share of invited authors who finish. The default is an assumption.",
    )

    def __init__(self, data: dict[str, Any], pilots: QuerySet[Study], has_addresses: bool) -> None:
        super().__init__(data)
        self.fields["pilot"].queryset = pilots  # type: ignore[attr-defined]
        if not (pilots.exists() or data.get("pilot")):
            del self.fields["pilot"], self.fields["difference"]
        if not has_addresses:
            del self.fields["response"]

    def clean(self) -> None:
        if self.cleaned_data.get("pilot") and not self.data.get("difference"):
            self.add_error("difference", "Give the difference that the study should detect.")


def build_context(
    study: Study, query: QueryDict, pilots: QuerySet[Study], actor: str
) -> dict[str, Any]:
    """Return the template context. `pilots` are the closed studies that `actor` may see."""
    funnel = get_funnel(study)
    form = PlanForm(_get_initial_values(study) | query.dict(), pilots, funnel.with_address > 0)
    context = {"form": form, "metric": study.get_metrics().get(study.primary_metric)}
    if not form.is_valid():
        return context
    try:
        return context | _build_plan(study, funnel, form.cleaned_data, actor)
    except InputError as error:
        form.add_error("pilot", str(error))
        return context


def plan_invitations(
    study: Study,
    funnel: Funnel,
    subject_count: int = 0,
    response_percent: float = DEFAULT_RESPONSE_PERCENT,
) -> str:
    """Say how many more invitations `subject_count` needs, and whether the field has that many.

    By default the target is the sample for a medium effect. The observed response rate replaces
    `response_percent` once it has settled.
    """
    from survey.analysis.power import compute_sample_size

    if not subject_count:
        alpha = ALPHA / count_planned_pairs(_count_methods(study), bool(study.focal_method))
        subject_count = compute_sample_size(DEFAULT_EFFECT, alpha, DEFAULT_POWER_PERCENT / 100)
    finished_count = funnel.finished + funnel.other_finished
    if finished_count >= subject_count:
        return f"{finished_count:,} have finished, which reaches the {subject_count:,} needed."
    rate, basis = response_percent / 100, "an assumed"
    if funnel.is_rate_settled:
        rate, basis = funnel.response_rate or 0, "the observed"
    if not rate:
        return f"None of {funnel.invited:,} invited authors has finished: the response rate is 0."
    asked_count = funnel.invited + funnel.queued
    expected_count: float = finished_count
    if asked_count:  # Invitations that are already out are expected to yield the same rate.
        expected_count += max(0, asked_count * rate - funnel.finished)
    needed_count = math.ceil(round((subject_count - expected_count) / rate, 6))
    target = f"At {basis} response rate of {rate * 100:.3g}%, {subject_count:,} finished subjects"
    if needed_count <= 0:
        return f"{target} need no invitations beyond the {asked_count:,} so far."
    available = f"{'about ' if funnel.is_estimate else ''}{funnel.available:,}"
    conclusion = "which is enough"
    if needed_count > funnel.available:
        max_count = expected_count + funnel.available * rate
        conclusion = f"which is too few: expect {max_count:,.0f} subjects in all"
    return (
        f"{target} need {needed_count:,} {'more ' if asked_count else ''}invitations. The field "
        f"has {available} eligible authors with an address who were not yet asked, {conclusion}."
    )


def _count_methods(study: Study) -> int:
    built_in = sum(DEFAULT_METHOD_COUNT if spec == DEFAULT_METHODS else 1 for spec in study.methods)
    return max(2, study.arms.count() if study.check_report else built_in + study.runs.count())


def _get_initial_values(study: Study) -> dict[str, Any]:
    named_count = sum(bool(line.strip()) for line in study.invitees.splitlines())
    count = study.subjects.count() if study.check_report else named_count + study.random_subjects
    return {
        "effect": DEFAULT_EFFECT,
        "subjects": count + (study.enrollment_cap if study.has_enrollment_link else 0),
        "methods": _count_methods(study),
        "power": DEFAULT_POWER_PERCENT,
        "response": DEFAULT_RESPONSE_PERCENT,
    }


def _build_plan(study: Study, funnel: Funnel, values: dict[str, Any], actor: str) -> dict[str, Any]:
    from survey.analysis.power import (
        compute_detectable_effect,
        compute_equivalence_sample_size,
        compute_sample_size,
        get_min_sample_size,
    )
    from survey.analysis.reporting.formatting import format_count

    power, method_count = values["power"] / 100, values["methods"]
    pair_count = count_planned_pairs(method_count, bool(study.focal_method))
    alpha, notes = ALPHA / pair_count, []
    designs = _list_designs(study)
    lengths = {study.list_length, *(design.list_length for design in designs)}
    effects = dict.fromkeys(lengths, values["effect"])
    if pilot := values.get("pilot"):
        analysis = _load_pilot(pilot, study.primary_metric, actor)
        spreads = {length: _estimate_spread(analysis, study, length) for length in lengths}
        effects = {
            length: min(max(values["difference"] / spread, MIN_EFFECT), MAX_EFFECT)
            for length, spread in spreads.items()
        }
        spread = spreads[study.list_length]
        notes.append(
            f"In the pilot, with {format_count(len(analysis.counted_subjects), 'subject')}, the "
            f"standard deviation of a pair’s differences was up to {spread:.3f}. A small pilot "
            "gives only a rough estimate."
        )
        if study.margin:
            margin = min(max(study.margin / spread, MIN_EFFECT), MAX_EFFECT)
            notes.append(
                f"To show that two equal methods are equivalent within {study.margin:g}, you need "
                f"{compute_equivalence_sample_size(margin, alpha, power):,} subjects."
            )
    effect = effects[study.list_length]
    sample_size = compute_sample_size(effect, alpha, power)
    if "response" in values:
        notes.append(plan_invitations(study, funnel, sample_size, values["response"]))
    planned = format_count(values["subjects"], "subject").capitalize()
    reach = f"{planned} cannot show significance: it takes {get_min_sample_size(alpha)} or more."
    if detectable := compute_detectable_effect(values["subjects"], alpha, power):
        reach = f"{planned} can detect an effect of {detectable:.2g} or more."
    scope = f"among {format_count(method_count, 'method')}"
    if study.focal_method:
        scope = f"between {study.focal_method} and {format_count(method_count - 1, 'other method')}"
    return {
        "requirement": f"To detect an effect of {effect:.3g} {scope} with {power:.0%} power, you "
        f"need {sample_size:,} subjects.",
        "reach": reach if values["subjects"] else "",
        "notes": notes,
        "has_pilot": bool(pilot),
        "effects_table": _build_effects_table(effect, pair_count, power),
        "designs_table": _build_designs_table(study, designs, effects, power),
    }


def _list_designs(study: Study) -> list[Design]:
    """Return the study's design and its cheaper variants, or none if it has no check to go by."""
    arms = list(study.arms.values_list("name", flat=True))
    if len(arms) < 2 or not (study.check_report or {}).get("sample_lists"):
        return []
    current = Design("As it is", arms, study.list_length, bool(study.focal_method))
    designs = [current]
    if len(arms) > 2 and not study.focal_method:
        designs.append(replace(current, label="With a focal method", has_focal_method=True))
    if len(arms) > 3:
        designs += [
            replace(
                current, label=f"Without {dropped}", arms=[arm for arm in arms if arm != dropped]
            )
            for dropped in arms
            if dropped != study.focal_method
        ]
    first = study.focal_method or arms[-1]
    pairs = [[first, arm] for arm in arms if arm != first]
    if len(arms) > 2:
        designs += [replace(current, label=f"Only {a} and {b}", arms=[a, b]) for a, b in pairs]
    lengths = [length for length in SHORTER_LENGTHS if length < study.list_length]
    designs += [replace(current, label=f"Lists of {n}", list_length=n) for n in lengths]
    if lengths and len(arms) > 2:
        label = f"Only {' and '.join(pairs[0])}, with lists of {lengths[0]}"
        designs.append(replace(current, label=label, arms=pairs[0], list_length=lengths[0]))
    return designs


def _build_designs_table(
    study: Study, designs: list[Design], effects: dict[int, float], power: float
) -> TextTable:
    from survey.analysis.power import compute_sample_size
    from survey.analysis.reporting.tables import TextTable

    rows, samples = [], (study.check_report or {}).get("sample_lists", [])
    for design in designs:
        count = compute_sample_size(effects[design.list_length], ALPHA / design.pair_count, power)
        pool_size = fmean(_count_pooled_articles(lists, design) for lists in samples)
        minutes = estimate_minutes(study, round(pool_size), len(design.arms))
        cells = [count, minutes, count * minutes, round(pool_size), design.pair_count]
        rows.append([design.label, *(f"{cell:,}" for cell in cells)])
    return TextTable(
        f"What each design costs, for {power:.0%} power. Pool sizes are means over the lists of "
        "the check.",
        ["Design", "Subjects", "Minutes each", "Minutes in all", "Articles each", "Planned pairs"],
        rows,
    )


def _count_pooled_articles(lists: dict[str, list[int]], design: Design) -> int:
    """A deferred arm has no list yet, and is assumed to share no article with the others."""
    articles = {
        article for arm in design.arms for article in lists.get(arm, [])[: design.list_length]
    }
    return len(articles) + design.list_length * len(set(design.arms) - set(lists))


def _build_effects_table(effect: float, pair_count: int, power: float) -> TextTable:
    from survey.analysis.power import compute_sample_size
    from survey.analysis.reporting.tables import TextTable

    alphas = {f"One pair (α = {ALPHA})": ALPHA}
    if pair_count > 1:
        alphas[f"{pair_count} pairs (α = {ALPHA} / {pair_count})"] = ALPHA / pair_count
    rows = [
        [
            name,
            f"{size:.3g}",
            *(f"{compute_sample_size(size, a, power):,}" for a in alphas.values()),
        ]
        for size, name in sorted((CONVENTIONAL_EFFECTS | {float(f"{effect:.3g}"): "Yours"}).items())
    ]
    return TextTable(f"Subjects needed for {power:.0%} power.", ["Effect", "d_z", *alphas], rows)


def _load_pilot(pilot: Study, metric: str, actor: str) -> JudgmentAnalysis:
    from survey.results.queries import load_results

    if metric not in pilot.get_metrics():
        raise InputError(f"“{pilot}” does not have this study’s primary metric.")
    analysis = load_results(pilot).judgment_analysis
    assert analysis
    record_first_look(pilot, actor)
    return analysis


def _estimate_spread(pilot: JudgmentAnalysis, study: Study, list_length: int) -> float:
    """Return the largest standard deviation of a pair's differences on the primary metric.

    The pilot's lists are cut to `list_length` and scored again. Its pairs of methods that `study`
    has too are used if there are any, and otherwise all its pairs.
    """
    from survey.analysis.scores import JudgmentAnalysis

    metric, definitions = study.primary_metric, build_metrics(list_length)
    is_defined = metric in definitions or metric not in build_metrics(pilot.setup.list_length)
    if list_length < pilot.setup.list_length and is_defined:
        setup = replace(pilot.setup, list_length=list_length, definitions=definitions)
        pilot = JudgmentAnalysis(pilot.ranked[pilot.ranked["rank"] <= list_length], setup)
    scores = pilot.get_scores(metric)
    shared = [arm.name for arm in study.arms.all() if arm.name in pilot.methods]
    pairs = combinations(shared if len(shared) > 1 else pilot.methods, 2)
    spreads = [(scores[a] - scores[b]).std() for a, b in pairs]
    if not (spreads := [spread for spread in spreads if spread > 1e-9]):
        raise InputError("That pilot has no two methods whose difference varies across subjects.")
    return float(max(spreads))
