"""Count people at each stage of recruitment. Nothing here reads a rating's value."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Exists, F, OuterRef, Q
from django.utils import timezone

from survey.models import (
    Campaign,
    Judgment,
    LetteredList,
    Question,
    Reply,
    Status,
    Study,
    SubmittedLibrary,
)
from survey.models.subject import FINISHED_STATUSES
from survey.subjects.invitations import find_invitable_users, get_candidates, supports_invitations

RESPONSE_TIME = timedelta(days=7)
MIN_SETTLED_INVITATIONS = 20

STOP_LABELS = {
    "before": "At the opening questions",
    "library": "Saying which articles they know",
    "waiting": "Waiting for their lists",
    "too_few": "Turned away: too few known articles",
    "short_lists": "Turned away: a method found too few articles",
    "screened_out": "Ended the study without a pool",
    "first_article": "At the first article",
    "rating": "Partway through the articles",
    "lists": "At the lists",
    "after": "At the closing questions",
    "excluded": "Excluded",
    "withdrawn": "Withdrew",
}
LIBRARY_STOPS = {
    SubmittedLibrary.State.PROCESSING: "waiting",
    SubmittedLibrary.State.DEFERRED: "waiting",
    SubmittedLibrary.State.TOO_FEW: "too_few",
    SubmittedLibrary.State.SHORT_LISTS: "short_lists",
}


class Stage(NamedTuple):
    key: str
    label: str
    count: int  # type: ignore[assignment]


class InviteeProfile(NamedTuple):
    post_count: int
    first_year: int
    last_year: int
    finished: bool


@dataclass(frozen=True)
class Funnel:
    """With invitations, `consented`, `pooled` and `finished` count invited authors only."""

    eligible: int = 0
    with_address: int = 0
    available: int = 0
    is_estimate: bool = False  # Whether those three are scaled up from a sample.
    queued: int = 0
    invited: int = 0
    reminded: int = 0
    undeliverable: int = 0
    unsubscribed: int = 0
    settled: int = 0  # Invitations sent more than `RESPONSE_TIME` ago.
    consented: int = 0
    pooled: int = 0
    finished: int = 0
    other_finished: int = 0

    @property
    def has_invitations(self) -> bool:
        return bool(self.queued or self.invited)

    @property
    def response_rate(self) -> float | None:
        return self.finished / self.invited if self.invited else None

    @property
    def is_rate_settled(self) -> bool:
        return self.settled >= MIN_SETTLED_INVITATIONS

    @property
    def stages(self) -> list[Stage]:
        labels = {"consented": "Consented", "pooled": "Got a pool", "finished": "Finished"}
        if self.has_invitations:
            frame = {
                "eligible": "Eligible",
                "with_address": "With an address",
                "invited": "Invited",
            }
            labels = frame | labels
        return [Stage(key, label, getattr(self, key)) for key, label in labels.items()]


def get_funnel(study: Study) -> Funnel:
    counts = study.invitations.aggregate(
        drawn=Count("pk"),
        invited=Count("invited_at"),
        reminded=Count("pk", filter=~Q(reminded_at=None) | Q(subject__reminded_at__isnull=False)),
        undeliverable=Count("pk", filter=Q(undeliverable=True)),
        unsubscribed=Count("pk", filter=Q(unsubscribed=True)),
        settled=Count("pk", filter=Q(invited_at__lt=timezone.now() - RESPONSE_TIME)),
        consented=Count("pk", filter=Q(accepted=True)),
    )
    counts["queued"] = study.invitations.due().count()
    counts |= _count_authors(study, counts.pop("drawn"))
    subjects = study.subjects.all()
    if counts["queued"] or counts["invited"]:
        others = subjects.filter(invitation=None)
        counts["other_finished"] = others.filter_status(*FINISHED_STATUSES).count()
        subjects = subjects.exclude(invitation=None)
    else:
        counts["consented"] = subjects.exclude(consented_at=None).count()
    return Funnel(
        pooled=subjects.exclude(consented_at=None).filter(pool_size__gt=0).count(),
        finished=subjects.filter_status(*FINISHED_STATUSES).count(),
        **counts,
    )


def _count_authors(study: Study, drawn_count: int) -> dict[str, Any]:
    """Count from the sampling frame. Before the first draw, scale by the study's check."""
    if not supports_invitations(study) or not (candidate_count := get_candidates(study).count()):
        return {}
    campaign = Campaign.objects.filter(study=study).first() or Campaign()
    invitable = set() if study.is_closed else find_invitable_users(study)
    if campaign.examined_count:
        scale = candidate_count / campaign.examined_count
        eligible = round(len(campaign.eligible_users) * scale)
    else:
        eligible = min(study.eligible_count, candidate_count)
    is_estimate = campaign.examined_count < candidate_count
    if is_estimate:
        available = round(len(invitable) * eligible / candidate_count)
    else:
        available = len(invitable.intersection(campaign.eligible_users))
    return {
        "eligible": eligible,
        "with_address": min(eligible, max(campaign.address_count, drawn_count + available)),
        "available": available,
        "is_estimate": is_estimate,
    }


def count_stops(study: Study) -> list[Stage]:
    """Count the consenting people who have not finished, by the step at which they are."""
    stages = set(study.questions.values_list("stage", flat=True))
    subjects = study.subjects.filter_status(Status.STARTED, Status.SCREENED_OUT, Status.EXCLUDED)
    replies = Reply.objects.filter(subject=OuterRef("pk"), question__stage=Question.Stage.BEFORE)
    rows = subjects.exclude(consented_at=None).annotate(
        library_state=F("submitted_library__state"),
        has_replied=Exists(replies),
        has_rated=Exists(Judgment.objects.filter(subject=OuterRef("pk")).exclude(relevance=None)),
        has_open_list=Exists(LetteredList.objects.filter(subject=OuterRef("pk"), replies=None)),
    )

    def get_stop(subject: Any) -> str:
        if subject.status != Status.STARTED:
            return subject.status
        if Question.Stage.BEFORE in stages and not subject.has_replied:
            return "before"
        if not subject.pool_size:
            return LIBRARY_STOPS.get(subject.library_state or subject.refusal, "library")
        if not subject.pool_rated:
            return "rating" if subject.has_rated else "first_article"
        is_at_lists = subject.has_open_list or not subject.frozen_at
        return "lists" if Question.Stage.LIST in stages and is_at_lists else "after"

    counts = Counter(map(get_stop, rows)) + Counter(withdrawn=study.withdrawn)
    return [Stage(key, label, counts[key]) for key, label in STOP_LABELS.items() if counts[key]]


def list_invitee_profiles(study: Study) -> list[InviteeProfile]:
    """Describe each invited author, except those who withdrew."""
    sent = study.invitations.sent()
    finishers = sent.filter(subject__in=study.subjects.filter_status(*FINISHED_STATUSES))
    finished_users = set(finishers.values_list("user", flat=True))
    authors = study.corpus.users.filter(key__in=sent.values("user")).order_by("number")
    rows = authors.values_list("key", "post_count", "first_year", "last_year")
    return [
        InviteeProfile(post_count, first_year, last_year, user in finished_users)
        for user, post_count, first_year, last_year in rows
    ]
