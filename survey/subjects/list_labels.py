"""Create a subject's lettered lists. No other step of a participant reads the methods."""

import random
from collections import defaultdict
from itertools import count

from django.utils.translation import gettext as _

from survey.models import Arm, ListLabelAssignment, Recommendation, Subject

type ListsByArm = dict[int, list[tuple[int, str]]]
"""For each arm's id, the pool position and explanation of its articles, in rank order."""


def compute_williams_order(size: int, row_index: int) -> list[int]:
    """Return a row of a Williams Latin square, as a permutation of `range(size)`.

    In `size` consecutive rows, each item takes each position once and follows each other item once.
    For an odd `size` the latter takes twice as many rows, of which the second half are reversed.
    """
    first_row = [(step + 1) // 2 if step % 2 else -step // 2 for step in range(size)]
    row = [(item + row_index) % size for item in first_row]
    return row[::-1] if size % 2 and row_index // size % 2 else row


def assign_list_labels(subject: Subject) -> None:
    """Create one lettered list per distinct non-empty list. The caller holds the study's lock."""
    study = subject.study
    arms = list(study.arms.all())
    random.Random(study.seed).shuffle(arms)
    # A withdrawn subject's row of the square is reused, which keeps the design balanced.
    used_rows = set(study.subjects.values_list("list_order", flat=True))
    subject.list_order = next(row_index for row_index in count() if row_index not in used_rows)
    subject.save(update_fields=["list_order"])

    lists = _build_preview_lists(subject, arms) if subject.preview else _load_lists(subject)
    arms_by_list = defaultdict(list)
    for index in compute_williams_order(len(arms), subject.list_order):
        if rows := lists[arms[index].pk]:
            arms_by_list[tuple(rows)].append(arms[index])
    for number, (list_rows, list_arms) in enumerate(arms_by_list.items(), 1):
        positions, explanations = zip(*list_rows, strict=True)
        lettered_list = subject.lettered_lists.create(
            place=number,
            positions=positions,
            explanations=explanations if any(explanations) else [],
        )
        if not subject.preview:
            ListLabelAssignment.objects.bulk_create(
                ListLabelAssignment(arm=arm, lettered_list=lettered_list) for arm in list_arms
            )


def _load_lists(subject: Subject) -> ListsByArm:
    lists = defaultdict(list)
    rows = Recommendation.objects.filter(judgment__subject=subject).order_by("rank")
    for arm_id, position, text in rows.values_list("arm", "judgment__position", "explanation"):
        lists[arm_id].append((position, text))
    return lists


def _build_preview_lists(preview: Subject, arms: list[Arm]) -> ListsByArm:
    """Slice the pool into placeholder lists, so that a preview does not unblind the researcher."""
    is_explained = Recommendation.objects.filter(arm__in=arms).exclude(explanation="").exists()
    text = _("A method’s explanation, if it gives one, appears here.") if is_explained else ""
    pool = [(position, text) for position in range(1, preview.pool_size + 1)]
    return {arm.pk: pool[index :: len(arms)] for index, arm in enumerate(arms)}
