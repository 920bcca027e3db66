"""Draw the authors to invite, and handle their consent or unsubscription."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import batched, chain

from django.db import transaction
from django.db.models import QuerySet

from recommender.errors import InputError
from recommender.locks import acquire_site_lock
from recommender.models import AuthorEmail, CorpusUser
from recommender.progress import ProgressCallback, ignore_progress
from survey.models import (
    AddressKey,
    Campaign,
    Invitation,
    Study,
    Subject,
    Unsubscription,
    Withdrawal,
)
from survey.models.study import has_author_users
from survey.models.withdrawal import hash_user
from survey.studies.pools import create_subject
from survey.subjects import mail
from survey.subjects.answers import SubmissionClosedError, record_consent

EXAMINATION_BATCH_SIZE = 10_000
"""Candidates examined at a time. Up to this many, the funnel's counts are exact."""
WRITE_BATCH_SIZE = 250


def supports_invitations(study: Study) -> bool:
    return has_author_users(study.corpus) and not study.uses_prolific


def check_can_invite(study: Study) -> None:
    """Raise InputError, naming the remedy, unless `study` may write to strangers."""
    if not supports_invitations(study):
        raise InputError("Invitations need a corpus with authors, and a study without Prolific.")
    mail.check_can_send(study)
    if missing := study.missing_identity_fields:
        raise InputError(
            "An invitation must say who is asking. In the study’s settings, fill in: "
            f"{', '.join(missing)}."
        )


def get_candidates(study: Study) -> QuerySet[CorpusUser]:
    """Return the active authors with enough posts. Eligibility also takes full lists."""
    return study.corpus.users.active().filter(post_count__gte=study.min_posts)


def find_invitable_users(study: Study) -> set[int]:
    """Return the numbers of the candidates who have an address and may be written to.

    Nobody is asked twice: not a subject, an invitee or someone who withdrew, whether of this study
    or of its copies and its original.
    """
    family = Study.objects.filter(family=study.family, corpus=study.corpus_id)
    subjects = Subject.objects.filter(study__in=family).exclude(study__state=Study.State.DRAFT)
    invitations = Invitation.objects.filter(study__in=family)
    asked_users = {*subjects.values_list("user", flat=True)}
    asked_users.update(invitations.values_list("user", flat=True))
    asked_addresses = {email.casefold() for email in subjects.values_list("email", flat=True)}
    withdrawn = set(
        Withdrawal.objects.filter(study__in=family).values_list("user_digest", flat=True)
    )
    rows = get_candidates(study).exclude(email=None).values_list("number", "key", "email__address")
    addresses = {
        number: address
        for number, user, address in rows
        if user not in asked_users
        and address.casefold() not in asked_addresses
        and not (withdrawn and hash_user(study, user) in withdrawn)
    }
    unsubscribed = mail.find_unsubscribed(addresses.values())
    return {number for number, address in addresses.items() if address not in unsubscribed}


def draw_invitations(
    study: Study,
    count: int,
    progress: ProgressCallback = ignore_progress,
    save_remaining_count: Callable[[int], None] = lambda count: None,
) -> int:
    """Create `count` more invitations, or as many as there are authors left. Return how many.

    `save_remaining_count` is called in each batch's transaction, so an interrupted job can resume.
    """
    with acquire_site_lock(f"invitations-{study.pk}"):
        study.invitations.delete_obsolete()
        campaign, _ = Campaign.objects.get_or_create(study=study)
        invitable = find_invitable_users(study)
        if invitable:
            _extend_frame(campaign, invitable, count, progress)
        numbers = [number for number in campaign.eligible_users if number in invitable]
        if not numbers:
            raise InputError(
                f'No active, eligible author of "{study.corpus}" with an address is left to '
                "invite. Import a corpus with its addresses, or upload a table of them on its page."
            )
        campaign.address_count = study.invitations.count() + len(numbers)
        campaign.save(update_fields=["examined_count", "eligible_users", "address_count"])
        remaining_count = drawn_count = min(count, len(numbers))
        for batch in batched(numbers[:count], WRITE_BATCH_SIZE, strict=False):
            invitations = _build_invitations(study, batch)
            remaining_count -= len(batch)
            with transaction.atomic():
                study.lock()
                if not study.is_open:
                    raise InputError(f'"{study}" has closed, so it invites nobody.')
                Invitation.objects.bulk_create(invitations)
                save_remaining_count(remaining_count)
        return drawn_count


def _extend_frame(
    campaign: Campaign, invitable: set[int], count: int, progress: ProgressCallback
) -> None:
    """Examine candidates until `count` of the `invitable` are known to be eligible."""
    from survey.studies.eligibility import iter_eligible_users  # It imports numpy.

    study = campaign.study
    numbers = dict(get_candidates(study).values_list("key", "number"))
    users = sorted(numbers, key=lambda user: sha256(f"{study.seed}:{user}".encode()).digest())
    for batch in batched(users[campaign.examined_count :], EXAMINATION_BATCH_SIZE, strict=False):
        if len(invitable.intersection(campaign.eligible_users)) >= count:
            break
        eligible = iter_eligible_users(study, _report_each(batch, progress), progress)
        campaign.eligible_users += [numbers[user] for user in eligible]
        campaign.examined_count += len(batch)


def _report_each(users: Sequence[str], progress: ProgressCallback) -> Iterator[str]:
    for index, user in enumerate(users):
        progress("Finding the eligible authors", index, len(users))
        yield user


def _build_invitations(study: Study, numbers: Iterable[int]) -> list[Invitation]:
    key = AddressKey.load()
    emails = study.corpus.emails.filter(user__number__in=numbers).select_related("user", "article")
    emails_by_number = {email.user.number: email for email in emails}
    return [
        Invitation(
            study=study,
            user=email.user.key,
            email=email.address,
            address_digest=key.hash_address(email.address),
            source_title=email.article.title if email.article else "",
        )
        for email in filter(None, map(emails_by_number.get, numbers))
    ]


@transaction.atomic
def accept_invitation(invitation: Invitation) -> Subject:
    """Create the subject of an invited author who has just consented. Idempotent."""
    displayed_study = invitation.study
    study = Study.objects.select_for_update().get(pk=invitation.study_id)
    invitation = Invitation.objects.get(token=invitation.token)
    if invitation.subject:
        return invitation.subject
    if not study.is_open:
        raise SubmissionClosedError
    details = ["token", "user", "email", "invited_at", "reminded_at"]
    subject = create_subject(study, **{name: getattr(invitation, name) for name in details})
    invitation.subject, invitation.accepted, invitation.email = subject, True, ""
    invitation.save()
    subject.study = displayed_study  # Its consent text is the one that they read.
    record_consent(subject)
    return subject


@transaction.atomic
def unsubscribe(address_digest: str) -> None:
    """Stop all mail to an address, and delete it from invitations and corpora."""
    Unsubscription.objects.get_or_create(address_digest=address_digest)
    invitations = Invitation.objects.filter(address_digest=address_digest)
    for address in {*filter(None, chain(*invitations.values_list("email", "subject__email")))}:
        AuthorEmail.objects.filter(address__iexact=address).delete()
    invitations.unsent().delete()
    invitations.update(unsubscribed=True, email="")
