"""Build study.json: how the study was run, without anything that names a person."""

import hashlib
import json
import platform
import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path, PurePosixPath
from statistics import median_low
from typing import Any, Self

from recommender.corpora.loading import load_posts
from recommender.engine.registry import restore_method
from recommender.errors import InputError
from recommender.formats.io.files import open_members
from survey.analysis import inference
from survey.analysis.definitions import (
    ALPHA,
    MAX_EXACT_SUBJECTS,
    MIN_PUBLIC_SUBJECTS,
    PERMUTATION_COUNT,
    SYNTHETIC_NOTICE,
)
from survey.analysis.readers import find_table
from survey.analysis.reporting import trec
from survey.models import Arm, Event, Status, Study, Subject
from survey.models.history import COMMAND_LINE
from survey.models.subject import FINISHED_STATUSES
from survey.results.looks import find_exclusion_changes_after_look
from survey.results.protocol import OPTIONAL_SETTINGS, SETTINGS, find_registration
from survey.subjects.funnel import get_funnel, list_invitee_profiles

Metadata = dict[str, Any]

VERSIONED_PACKAGES = ("citestudy", "django", "numpy", "pandas", "scipy", "matplotlib")
METADATA_NAME = "study.json"
# An allowlist: a new key is private by default.
PUBLIC_KEYS = {
    *("synthetic", "format", "state", "corpus", "primary_metric", "settings", "eligibility"),
    *("libraries", "questions", "subjects", "recruitment", "after_a_look", "protocol", "versions"),
}


@dataclass(frozen=True)
class Disclosures:
    """What the researchers saw and did. `analyze` carries it over from an export's study.json."""

    is_open: bool
    is_sealed: bool
    early_looks: list[dict[str, str]]
    late_exclusion_count: int
    late_inclusion_count: int
    excluded_after_look: list[str]  # Pseudonyms.

    @classmethod
    def from_metadata(cls, metadata: Metadata) -> Self:
        # The first release recorded no changes after a look, and a public file has no exclusions.
        changes, exclusions = metadata.get("after_a_look", {}), metadata.get("exclusions", [])
        return cls(
            metadata["state"] == Study.State.OPEN,
            bool(metadata["settings"]["sealed"]),
            [
                {key: str(look[key]) for key in ("at", "from", "detail")}
                for look in metadata["early_looks"]
            ],
            int(changes.get("excluded", 0)),
            int(changes.get("included", 0)),
            [exclusion["subject"] for exclusion in exclusions if exclusion.get("after_a_look")],
        )

    def to_public(self) -> Self:
        return replace(self, early_looks=_omit_times(self.early_looks), excluded_after_look=[])


def read_disclosures(path: Path) -> Disclosures | None:
    """Read the study.json beside the analyzed table in the export directory or zip at `path`."""
    with open_members(path) as members:
        name = str(PurePosixPath(find_table(path, members).name).with_name(METADATA_NAME))
        if not (member := next((member for member in members if member.name == name), None)):
            return None
        text = member.load().text
    try:
        return Disclosures.from_metadata(json.loads(text))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path.name}: {name} is damaged. To analyze without its record of early looks, give "
            "the table alone."
        ) from error


def build_metadata(study: Study, subjects: list[Subject], counted_count: int) -> Metadata:
    """`subjects` must come from `with_status()`, and their `exclusion` must be redacted."""
    corpus, check_report = study.corpus, study.check_report or {}
    changes = find_exclusion_changes_after_look(study)
    change_counts = Counter(changes.values())
    fields = ("stage", "kind", "text", "options", "required", "name")
    return {
        **({"synthetic": SYNTHETIC_NOTICE} if corpus.synthetic else {}),
        "format": 1,
        "name": study.name,
        # Unlike the name, the id is never reused.
        "id": hashlib.sha256(study.join_token.encode()).hexdigest()[:32],
        "state": study.state,
        "opened_at": _format_time(study.opened_at),
        "closed_at": _format_time(study.closed_at),
        "corpus": {
            "name": corpus.name,
            "hash": corpus.content_hash,
            **corpus.get_counts(),
            "of_works": corpus.of_works,
            "origin": dict(sorted(corpus.origin.items())),
        },
        "seed": study.seed,
        "primary_metric": study.primary_metric,
        "methods": _describe_methods(study),
        "settings": {
            name: getattr(study, name)
            for name in [*OPTIONAL_SETTINGS, *SETTINGS, "random_subjects"]
        },
        "eligibility": {
            key: check_report.get(key, 0) for key in ("candidates", "examined", "eligible")
        }
        | {"active_only": check_report.get("active_only", False)},
        "libraries": dict(sorted(Counter(s.library for s in subjects if s.pool_size).items())),
        "questions": list(study.questions.values(*fields)),
        "subjects": _count_subjects(study, subjects, counted_count),
        "recruitment": _describe_recruitment(study),
        "exclusions": [
            {"subject": subject.pseudonym, "reason": subject.exclusion}
            | ({"after_a_look": True} if subject.pk in changes else {})
            for subject in subjects
            if subject.exclusion
        ],
        "after_a_look": {kind: change_counts[kind] for kind in ("excluded", "included")},
        "early_looks": [
            _describe_look(look) for look in study.events.filter(kind=Event.Kind.EARLY_LOOK)
        ],
        "protocol": _describe_protocol(study),
        "statistics": {
            "alpha": ALPHA,
            "exact_up_to": MAX_EXACT_SUBJECTS,
            "draws": PERMUTATION_COUNT,
            "seed": inference.SEED,
        },
        "versions": {
            "python": platform.python_version(),
            **dict(map(_get_version, VERSIONED_PACKAGES)),
        },
    }


def select_public_metadata(metadata: Metadata) -> Metadata:
    """Return `metadata` without seeds, subjects and times of day."""
    return {key: value for key, value in metadata.items() if key in PUBLIC_KEYS} | {
        **{key: metadata[key] and metadata[key][:10] for key in ("opened_at", "closed_at")},
        "methods": [_omit_key(method, "run") for method in metadata["methods"]],
        "early_looks": _omit_times(metadata["early_looks"]),
        "statistics": _omit_key(metadata["statistics"], "seed"),
    }


def _omit_times(looks: list[dict[str, str]]) -> list[dict[str, str]]:
    return [look | {"at": look["at"][:10]} for look in looks]


def _omit_key(metadata: Metadata, omitted: str) -> Metadata:
    return {key: value for key, value in metadata.items() if key != omitted}


def _count_subjects(study: Study, subjects: list[Subject], counted_count: int) -> dict[str, int]:
    statuses = Counter(subject.status for subject in subjects)
    finished = sum(statuses[status] for status in FINISHED_STATUSES)
    return {
        "invited": len(subjects) + study.withdrawn,
        "started": sum(bool(subject.consented_at) for subject in subjects),
        "screened_out": statuses[Status.SCREENED_OUT],
        "finished": finished,
        "withdrawn": study.withdrawn,
        "excluded": statuses[Status.EXCLUDED],
        "counted": counted_count,
        "named": study.count_invited() - study.random_subjects,
        "added_after_opening": study.events.filter(kind=Event.Kind.ADDED).count(),
    }


def _describe_methods(study: Study) -> list[Metadata]:
    arms = list(study.arms.all())
    runs = trec.build_run_names([arm.name for arm in arms])
    ruled_out = {m["name"]: m["ruled_out"] for m in (study.check_report or {}).get("methods", [])}
    deferred = set(study.runs.filter(to_come=True).values_list("name", flat=True))
    return [
        {
            "name": arm.name,
            "description": arm.description,
            "parameters": dict(sorted(arm.parameters.items())),  # PostgreSQL reorders keys.
            **_describe_algorithm(study, arm),
            "has_explanations": arm.recommendations.exclude(explanation="").exists(),
            "lists_came_later": arm.name in deferred,
            # The check cannot try a deferred arm.
            "users_ruled_out": None if arm.name in deferred else ruled_out.get(arm.name, 0),
            "run": f"trec/{runs[arm.name]}.run",
        }
        for arm in arms
    ]


def _describe_algorithm(study: Study, arm: Arm) -> Metadata:
    """Return the weights and the parameters without effect on a corpus of works."""
    if arm.method and study.corpus.of_works:
        with suppress(InputError):  # A plug-in may have been uninstalled since.
            algorithm = restore_method(arm.name, arm.method, arm.parameters).algorithm
            posts = load_posts(study.corpus)
            return {
                "weights": dict(algorithm.get_weights(posts)),
                "unused_parameters": sorted(algorithm.get_unused_parameters(posts)),
            }
    return {"weights": {}, "unused_parameters": []}


def _describe_recruitment(study: Study) -> Metadata | None:
    """Return the funnel of invited authors, with medians of the invited and the finishers."""
    if not (funnel := get_funnel(study)).has_invitations:
        return None
    invited = list_invitee_profiles(study)
    groups = {"invited": invited, "finished": [profile for profile in invited if profile.finished]}
    medians = {
        group: {
            name: _compute_known_median([getattr(profile, name) for profile in profiles])
            for name in ("post_count", "first_year", "last_year")
        }
        for group, profiles in groups.items()
    }
    return {
        "funnel": [stage._asdict() for stage in funnel.stages],
        "is_estimate": funnel.is_estimate,
        "medians": medians if medians["finished"]["post_count"] else None,
    }


def _compute_known_median(values: list[int]) -> int | None:
    """Skip zeros, which mean unknown. Return None for too few values to be published."""
    known = [value for value in values if value]
    return median_low(known) if len(known) >= MIN_PUBLIC_SUBJECTS else None


def _describe_protocol(study: Study) -> Metadata | None:
    if not (registration := find_registration(study)):
        return None
    return {
        "hash": registration.event.detail,
        "downloaded_on": registration.event.at.date().isoformat(),
        "versions_downloaded": registration.version_count,
        "differences": registration.differences,
    }


def _describe_look(look: Event) -> Metadata:
    origin = COMMAND_LINE if look.actor == COMMAND_LINE else "admin"
    return {"at": _format_time(look.at), "from": origin, "detail": look.detail}


def _format_time(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None


def _get_version(package: str) -> tuple[str, str]:
    try:
        return package, version(package)
    except PackageNotFoundError:  # A checkout runs without being installed.
        project = Path(__file__).parents[2] / "pyproject.toml"
        return package, tomllib.loads(project.read_text(encoding="utf-8"))["project"]["version"]
