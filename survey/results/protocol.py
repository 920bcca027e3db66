"""Build a draft's protocol for pre-registration, and compare the study with it later.

The protocol is meant to be published, so it has no seed, name, link or completion code.
"""

import hashlib
import json
import re
from itertools import groupby
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from recommender.errors import InputError
from survey.analysis.definitions import ALPHA, MAX_EXACT_SUBJECTS, PERMUTATION_COUNT
from survey.models import Event, Question, Study
from survey.results.planning import count_planned_pairs

# Registered protocols are compared by their values, so the values must never change. That is why
# these tables do not use the models' labels.
SETTINGS = {
    "min_posts": "Minimum posts",
    "allow_short_lists": "Allow short lists",
    "abstracts_only": "Only articles with an abstract",
    "since": "Only articles since",
    "enrollment": "Enrollment",
    "open_to": "Open to",
    "min_picks": "Minimum articles of a newcomer",
    "attention_checks": "Attention checks",
    "sealed": "Hide results until the study closes",
}
TEXTS = {"title": "Title", "instructions": "Instructions", "consent": "Consent", "thanks": "Thanks"}
OPTIONAL_SETTINGS = {
    "list_length": "List length",
    "exclude_coauthors": "Leave out co-authors’ works",
    "open_data": "Open data",
    "focal_method": "Focal method",
    "margin": "Margin of equivalence",
}
"""These have a line only if they differ from their default, as in protocols from before them."""
SAMPLE_SETTINGS = {"random_subjects": "Subjects at random", "enrollment_cap": "Enrollment cap"}
LABELS = SETTINGS | OPTIONAL_SETTINGS | SAMPLE_SETTINGS | TEXTS
METRIC_VALUES = {"ndcg": "nDCG"}
"""For the metrics whose label has changed."""
CHOICE_VALUES = {
    "enrollment": {
        "personal": "Personal links only",
        "public": "Also a public link",
        "prolific": "Also through Prolific",
    },
    "open_to": {
        "libraries": "Anyone who brings a library",
        "authors": "Authors of the corpus",
        "both": "Authors of the corpus, and anyone who brings a library",
    },
}
STAGE_VALUES = {
    "before": "Before the ratings",
    "article": "For each article",
    "list": "For each list",
    "after": "After the ratings",
}
ARM_PARAMETERS_PATTERN = re.compile(r"\w+ = |SHA-256 of its lists: |Its lists are made outside")
"""Matches the last line of an arm's value, unless the arm has only a description."""
MAX_QUOTED_LENGTH = 100
"""Longer values are reported as changed, without quoting them."""
POWER = 0.8

PROCEDURE = (
    "Each method recommends up to {list_length} articles to each subject. A subject’s "
    "lists are merged and shuffled into one pool, in which they rate each article once for "
    "relevance and for novelty on three-point scales, without seeing which method recommended it."
)
WHO_COUNTS = (
    "Every subject who rates their whole pool, unless the researchers exclude them. Flags and "
    "failed attention checks exclude nobody by themselves. The report counts all exclusions, and "
    "those made after a look at the results."
)


class Line(NamedTuple):
    section: str
    label: str
    value: str
    key: str = ""  # Lines are compared by key. A line without one is not compared.


class Protocol(NamedTuple):
    lines: list[Line]
    hash: str

    @classmethod
    def from_study(cls, study: Study) -> Protocol:
        lines = [*_describe_plan(study), *_describe_power(study)]
        return cls(lines, hashlib.sha256(_format_lines(lines).encode()).hexdigest())

    @classmethod
    def from_event(cls, event: Event) -> Protocol:
        return cls([Line(*line) for line in event.protocol or []], event.detail)

    def to_bytes(self) -> bytes:
        return f"{_format_lines(self.lines)}SHA-256 of the lines above: {self.hash}\n".encode()


class Registration(NamedTuple):
    event: Event
    differences: list[str]
    version_count: int


@transaction.atomic
def register_protocol(study: Study, actor: str) -> Protocol:
    """Return the protocol to download. A draft's is stored in its history for later comparison."""
    study.lock()
    protocol = get_protocol(study)
    if study.is_draft and not _get_protocol_events(study).filter(detail=protocol.hash).exists():
        details = {"actor": actor, "detail": protocol.hash, "protocol": protocol.lines}
        study.events.create(kind=Event.Kind.PROTOCOL, **details)
    return protocol


def get_protocol(study: Study) -> Protocol:
    if study.is_draft and study.check_report is None:
        raise InputError("A draft has a protocol once it has passed its check.")
    if study.is_draft:
        return Protocol.from_study(study)
    if not (registration := find_registration(study)):
        raise InputError("No protocol was downloaded before this study opened, so it has none.")
    return Protocol.from_event(registration.event)


def find_registration(study: Study) -> Registration | None:
    """Return the latest registered protocol that the study fits, else the latest of all."""
    events = list(_get_protocol_events(study).reverse())
    if not events:
        return None
    current = _describe_plan(study)
    compared = [
        (event, _find_differences(Protocol.from_event(event).lines, current)) for event in events
    ]
    event, differences = next((pair for pair in compared if not pair[1]), compared[0])
    return Registration(
        event, differences + _find_departures(study, differences, current), len(events)
    )


def _get_protocol_events(study: Study) -> QuerySet[Event]:
    return study.events.filter(kind=Event.Kind.PROTOCOL)


def _find_differences(planned: list[Line], actual: list[Line]) -> list[str]:
    """The messages are published, so they never quote a text, which may hold an address."""
    before, after = ({line.key: line for line in lines if line.key} for lines in (planned, actual))
    messages = []
    for key, line in (before | after).items():
        if key not in before or key not in after:
            messages.append(f"{line.label}: {'added' if key in after else 'dropped'}")
        elif (old := _get_compared_value(before[key])) != (new := _get_compared_value(line)):
            change = f"“{new}”, not “{old}”"
            is_text = key in TEXTS or key.startswith("question ")
            messages.append(
                f"{line.label}: "
                f"{'changed' if is_text or len(change) > MAX_QUOTED_LENGTH else change}"
            )
    return messages


def _get_compared_value(line: Line) -> str:
    """An arm's description is not compared, because a later release may reword it."""
    if not line.key.startswith("arm "):
        return line.value
    last_line = line.value.rpartition("\n")[2]
    return last_line if ARM_PARAMETERS_PATTERN.match(last_line) else ""


def _find_departures(study: Study, differences: list[str], current: list[Line]) -> list[str]:
    """Return the departures that the history records and the current settings do not show."""
    events = list(study.events.values_list("kind", "detail"))
    edited = {key for kind, keys in events if kind == Event.Kind.EDITED for key in keys.split(", ")}
    messages = [
        f"{line.label}: changed for a time while the study was open"
        for line in current
        if line.key in edited and not any(d.startswith(f"{line.label}: ") for d in differences)
    ]
    kinds = [kind for kind, _ in events]
    counts = {
        "Subjects added after opening": Event.Kind.ADDED,
        "Early looks": Event.Kind.EARLY_LOOK,
    }
    return messages + [
        f"{what}: {kinds.count(kind)}" for what, kind in counts.items() if kind in kinds
    ]


def _describe_plan(study: Study) -> list[Line]:
    corpus, metric = study.corpus, study.get_metrics()[study.primary_metric]
    skipped = {name for name in OPTIONAL_SETTINGS if getattr(study, name) == getattr(Study(), name)}
    if not study.has_enrollment_link:
        skipped |= {"open_to", "enrollment_cap"}

    def describe_settings(section: str, *names: str) -> list[Line]:
        return [_describe_setting(study, section, name) for name in names if name not in skipped]

    questions = enumerate(study.questions.all(), 1)
    metric_value = METRIC_VALUES.get(study.primary_metric, metric.label)
    return [
        *([Line("Design", "Notice", study.synthetic_notice)] if study.synthetic_notice else []),
        Line("Design", "Procedure", PROCEDURE.format(list_length=study.list_length)),
        Line("Design", "Corpus", " ".join([corpus.name, *map(str, corpus.origin.values())])),
        Line("Design", "Hash of the corpus", corpus.content_hash, "corpus"),
        *describe_settings("Design", *SETTINGS, "list_length", "exclude_coauthors", "open_data"),
        *_describe_arms(study),
        *describe_settings("Texts", *TEXTS),
        *(
            Line("Questions", f"Question {n}", _describe_question(q), f"question {n}")
            for n, q in questions
        ),
        Line("Planned analysis", "Primary metric", metric_value, "primary_metric"),
        Line("Planned analysis", "Its meaning", metric.explanation),
        *describe_settings("Planned analysis", "focal_method", "margin"),
        Line("Planned analysis", "Who counts", WHO_COUNTS),
        Line("Planned analysis", "Tests", _describe_tests(study)),
        Line("Sample size", "Subjects named or drawn", f"{study.count_invited():,}", "invited"),
        *describe_settings("Sample size", *SAMPLE_SETTINGS),
    ]


def _describe_tests(study: Study) -> str:
    pairs = (
        "the focal method against each other one" if study.focal_method else "every pair of methods"
    )
    sentences = [
        f"Two-sided paired sign-flip permutation tests over subjects, for {pairs}: exact up to "
        f"{MAX_EXACT_SUBJECTS} subjects, and from {PERMUTATION_COUNT:,} draws above that. A pair "
        f"is significant at a Holm-corrected p of {ALPHA} or less. All other metrics are secondary."
    ]
    if study.focal_method:
        sentences.append("All other pairs are exploratory.")
    if study.margin:
        sentences.append(
            "A pair is equivalent, whether or not it is significant, if two one-sided paired t "
            f"tests against the margin give a Holm-corrected p of {ALPHA} or less."
        )
    return " ".join(sentences)


def _describe_setting(study: Study, section: str, name: str) -> Line:
    value = getattr(study, name)
    if isinstance(value, bool):
        value = "yes" if value else "no"
    value = CHOICE_VALUES.get(name, {}).get(value, "not set" if value is None else value)
    return Line(section, LABELS[name], "\n".join(str(value).strip().splitlines()), name)


def _describe_arms(study: Study) -> list[Line]:
    runs = {run.name: run for run in study.runs.all()}
    lines = []
    for arm in study.arms.all():
        parameters = ", ".join(
            f"{name} = {value}" for name, value in sorted(arm.parameters.items())
        )
        if not arm.method and runs[arm.name].to_come:
            parameters = "Its lists are made outside, for each library, while the study is open."
        elif not arm.method:
            lists = json.dumps(runs[arm.name].lists, sort_keys=True).encode()
            parameters = f"SHA-256 of its lists: {hashlib.sha256(lists).hexdigest()}"
        text = f"{arm.description}\n{parameters}".strip()
        lines.append(Line("Methods", arm.name, text, f"arm {arm.name}"))
    return lines


def _describe_question(question: Question) -> str:
    traits = [STAGE_VALUES[question.stage], question.kind]
    traits += ["required" if question.required else "optional"]
    traits += ["contact details"] if question.contact else []
    traits += [f"the metric {question.metric.label}"] if question.is_metric else []
    options = " | ".join(question.choices.values())
    return "\n".join(filter(None, [question.text, ", ".join(traits), options]))


def _describe_power(study: Study) -> list[Line]:
    from survey.analysis.power import compute_detectable_effect

    max_count = study.count_invited() + (study.enrollment_cap if study.has_enrollment_link else 0)
    pair_count = count_planned_pairs(study.arms.count(), bool(study.focal_method))
    if not (pair_count and max_count):
        return []
    reach = "no difference can be significant"
    if effect := compute_detectable_effect(max_count, ALPHA / pair_count, POWER):
        reach = f"an effect (d_z) of {effect:.2g} or more is detected with {POWER:.0%} power"
    return [Line("Sample size", "Power", f"If all {max_count:,} count, {reach}.")]


def _format_lines(lines: list[Line]) -> str:
    parts = ["PROTOCOL OF A STUDY\n"]
    for section, section_lines in groupby(lines, key=lambda line: line.section):
        items = (f"{line.label}: {line.value}".replace("\n", "\n    ") for line in section_lines)
        parts.append("\n".join([section.upper(), *items, ""]))
    return "\n".join([*parts, ""])
