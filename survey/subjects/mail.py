"""Compose and send personal links. Each message is recorded as it goes, so a mailing resumes."""

import re
import smtplib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from email.message import EmailMessage as MIMEMessage
from email.policy import default as default_policy
from email.utils import formataddr, make_msgid, parseaddr
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage, mailers
from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.encoding import force_str, punycode
from django.utils.translation import gettext as _

from recommender.errors import InputError
from recommender.jobs.queue import JobDeferred
from recommender.locks import acquire_site_lock
from recommender.progress import ProgressCallback, ignore_progress
from survey.models import (
    AddressKey,
    Campaign,
    Event,
    Invitation,
    Study,
    Subject,
    SubmittedLibrary,
    Unsubscription,
)
from survey.models.invitations import SAMPLE_TOKEN
from survey.models.study import new_token
from survey.public_address import PublicAddressUnreachableError, check_public_address
from survey.subjects.answers import lock_subject

type Recipient = Subject | Invitation

REMINDER_INTERVAL = timedelta(hours=20)
"""The least time between two reminders to a named subject."""
INVITEE_REMINDER_DELAY = timedelta(days=3)
"""The least time between an invitation to a stranger and its only reminder."""
QUOTA_RETRY_DELAY = timedelta(hours=1)
# Replies about the sender's quota. A recipient's full mailbox, x.2.2, also mentions a quota.
QUOTA_REPLY = re.compile(
    r"\b[45]\.4\.5\b|(daily|hourly|sending|submission|relay)[\w ]*(quota|limit)|rate.?limit"
    r"|too many (messages|e?-?mails)|throttl",
    re.IGNORECASE,
)
MAX_CONSECUTIVE_REFUSALS = 5
"""After this many, the cause is taken to be the server or the sender, and not the recipients."""
HAS_DEFERRED_POOL = Q(study__runs__to_come=True, pool_size__gt=0, consented_at__isnull=False)


def find_configuration_problem() -> str | None:
    """Return the reason why this site cannot send links, or None."""
    if not settings.MAILERS:
        return "Mail is not set up: whoever runs this site must set EMAIL_URL."
    if not settings.PUBLIC_URL and "console" not in settings.MAILERS["default"]["BACKEND"]:
        return (
            f"Links lead to {settings.SITE_URL}, which the recipients may not reach. Before any "
            "is mailed, whoever runs this site must set CITESTUDY_URL to its public address."
        )
    return None


def check_can_send(study: Study) -> None:
    if problem := find_configuration_problem():
        raise InputError(problem)
    if not study.is_open:
        raise InputError(f'"{study}" is not open, so its links do not work.')


def verify_public_address(study: Study) -> str | None:
    """Before a study's first message, raise if its links lead elsewhere. Return any warning."""
    has_sent = study.events.filter(kind=Event.Kind.INVITED).exists()
    if settings.PUBLIC_URL and not has_sent:
        try:
            check_public_address()
        except PublicAddressUnreachableError as error:
            return str(error)
    return None


def find_unsubscribed(addresses: Iterable[str]) -> set[str]:
    """Return those of `addresses` that have unsubscribed."""
    if not (digests := set(Unsubscription.objects.values_list("pk", flat=True))):
        return set()
    key = AddressKey.load()
    return {address for address in addresses if key.hash_address(address) in digests}


def get_recipients(study: Study, reminder: bool) -> QuerySet[Subject]:
    """Return the subjects who are due their link, or a reminder."""
    addresses = study.subjects.exclude(email="").values_list("email", flat=True)
    subjects = (
        study.subjects.unfinished()
        .exclude(email__in=["", *find_unsubscribed(addresses)])
        .exclude(submitted_library__state=SubmittedLibrary.State.DEFERRED)
        .order_by("number")
    )
    if not reminder:
        return subjects.filter(invited_at=None)
    subjects = subjects.exclude(invited_at=None)
    subjects = subjects.exclude(reminded_at__gt=timezone.now() - REMINDER_INTERVAL)
    return subjects.filter(Q(invitation=None) | _build_invitee_reminder_filter())


def get_invitee_recipients(study: Study, reminder: bool) -> list[QuerySet[Any]]:
    """Return the invited authors who are due a message: invitations, and then their subjects."""
    if not reminder:
        return [study.invitations.due()]
    return [
        study.invitations.deliverable().without_subject().filter(_build_invitee_reminder_filter()),
        get_recipients(study, reminder).exclude(invitation=None),
    ]


def _build_invitee_reminder_filter() -> Q:
    return Q(reminded_at=None, invited_at__lt=timezone.now() - INVITEE_REMINDER_DELAY)


@transaction.atomic
def change_address(subject: Subject, address: str, actor: str) -> bool:
    """Return True if the subject's token was replaced, since the old address may have had it."""
    subject = lock_subject(pk=subject.pk)
    if address.lower() == subject.email.lower():
        Subject.objects.filter(pk=subject.pk).update(email=address)
        return False
    if address and (other := subject.study.subjects.filter(email__iexact=address).first()):
        raise InputError(f"{other} has this address already.")
    if replaces_token := subject.is_invited_by_mail:
        subject.token = new_token()
    subject.study.delete_failed_jobs(mentioning=[subject.email])
    subject.email, subject.invited_at = address, None
    subject.save(update_fields=["email", "token", "invited_at"])
    subject.study.events.create(kind=Event.Kind.READDRESSED, actor=actor, subject=subject)
    return replaces_token


def mark_unsent(subject: Subject) -> None:
    """Make the subject's link due again, as when their deferred lists have arrived."""
    Subject.objects.filter(pk=subject.pk).update(invited_at=None)


class UnfoldedMessage(EmailMessage):
    """Python folds a header's long URL into encoded words, which breaks List-Unsubscribe."""

    def message(self, *, policy: Any = default_policy) -> MIMEMessage:
        return super().message(policy=policy.clone(max_line_length=998))


def get_default_texts(study: Study) -> dict[str, str]:
    """Return the defaults of a `Campaign`'s editable texts."""
    message = _(
        "We are studying how to recommend articles to researchers, and would value your judgment "
        "as an author in this field. We will choose some articles for you from what you have "
        "written and cited, and ask how relevant and how novel each one is. At the end you can "
        "download those that you found relevant."
    )
    return {
        "subject_line": _("Invitation: %(title)s") % {"title": study.title},
        "message": message,
        "address_source": _("Your address is from a list that we compiled for this study."),
    }


def build_message(recipient: Recipient, reminder: bool) -> EmailMessage:
    study = recipient.study
    context: dict[str, Any] = {"study": study, "recipient": recipient, "reminder": reminder}
    if isinstance(recipient, Invitation):
        campaign = Campaign.objects.filter(study=study).first() or Campaign()
        texts = {k: getattr(campaign, k) or text for k, text in get_default_texts(study).items()}
        context |= texts | {"is_stranger": True}
    elif reminder:
        context["message"] = _(
            "You have not yet finished our study, and your answers would help us."
        )
    elif study.subjects.filter(HAS_DEFERRED_POOL).contains(recipient):
        context["subject_line"] = _("Your articles are ready: %(title)s") % {"title": study.title}
        context["message"] = _(
            "Thank you for waiting. Your articles are now ready for you to rate."
        )
    else:
        context["subject_line"] = _("Invitation: %(title)s") % {"title": study.title}
        context["message"] = _("We invite you to take part in a study of article recommendations.")
    if reminder:
        context["subject_line"] = _("Reminder: %(title)s") % {"title": study.title}
    unsubscribe_link = AddressKey.load().build_unsubscribe_link(recipient.email)
    sender_name, sender_address = parseaddr(settings.DEFAULT_FROM_EMAIL)
    return UnfoldedMessage(
        subject=" ".join(context["subject_line"].split()),
        body=render_to_string(
            "survey/message.txt", context | {"unsubscribe_link": unsubscribe_link}
        ),
        from_email=formataddr(
            (" ".join(study.researcher_name.split()) or sender_name, sender_address)
        ),
        to=[recipient.email],
        reply_to=[study.contact] if study.contact else None,
        headers={
            # Django's default discloses this machine's host name.
            "Message-ID": make_msgid(domain=punycode(sender_address.rpartition("@")[2])),
            "List-Unsubscribe": f"<{unsubscribe_link}>",
            "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
        },
    )


def build_sample_message(study: Study, reminder: bool = False) -> EmailMessage:
    """Return an invitation to a placeholder author, whose links affect nobody."""
    invitation = Invitation(study=study, token=SAMPLE_TOKEN, user=_("[the author’s name]"))
    invitation.email = "author@example.org"
    if study.corpus.emails.exclude(article=None).exists():
        invitation.source_title = _("[its title]")
    return build_message(invitation, reminder)


def send_sample_message(study: Study, address: str) -> None:
    if problem := find_configuration_problem():
        raise InputError(problem)
    message = build_sample_message(study)
    message.to, message.subject = [address], f"[Test] {message.subject}"
    try:
        mailers.default.send_messages([message])
    except (OSError, ValueError) as error:
        raise InputError(f"The mail server failed: {_describe_error(error)}") from error


def send_links(
    study: Study,
    actor: str,
    reminder: bool,
    progress: ProgressCallback = ignore_progress,
    requested_at: datetime | None = None,
) -> None:
    """Write to the subjects who are due, except those reminded since `requested_at`."""
    check_can_send(study)
    subjects = get_recipients(study, reminder)
    if reminder and requested_at:
        subjects = subjects.exclude(reminded_at__gte=requested_at)
    Mailing(study, actor, reminder).send([subjects], progress)


def send_invitations(
    study: Study, actor: str, reminder: bool, progress: ProgressCallback = ignore_progress
) -> None:
    study.invitations.delete_obsolete()
    Mailing(study, actor, reminder).send(get_invitee_recipients(study, reminder), progress)


def announce_lists(study: Study, actor: str, progress: ProgressCallback = ignore_progress) -> None:
    """Write to the subjects whose deferred lists have arrived, and who have not been told."""
    check_can_send(study)
    subjects = get_recipients(study, reminder=False)
    subjects = subjects.filter(pk__in=study.subjects.filter(HAS_DEFERRED_POOL))
    Mailing(study, actor, reminder=False).send([subjects], progress)


class Mailing:
    """One pass over recipients, on one connection to the mail server."""

    def __init__(self, study: Study, actor: str, reminder: bool) -> None:
        self.study, self.reminder = study, reminder
        self.timestamp_field = "reminded_at" if reminder else "invited_at"
        kind = Event.Kind.REMINDED if reminder else Event.Kind.INVITED
        self.event = Event(study=study, kind=kind, actor=actor)
        self.backend = mailers.default
        self.sent_count = 0
        self.refusals: list[tuple[Recipient, Exception]] = []
        self.refusal_streak = 0

    def send(self, querysets: Sequence[QuerySet[Any]], progress: ProgressCallback) -> None:
        """Raise JobDeferred at the daily limit or a quota, and InputError if any message failed."""
        failures = []
        with acquire_site_lock(f"mail-{self.study.pk}"):  # Two workers would send twice.
            queue = [(rows, pk) for rows in querysets for pk in rows.values_list("pk", flat=True)]
            try:
                for index, (rows, pk) in enumerate(queue):
                    progress("Sending", index, len(queue))
                    # Reload: they may have finished or withdrawn, or the study may have closed.
                    if recipient := rows.filter(pk=pk, study__state=Study.State.OPEN).first():
                        self._send_to(recipient)
            except OSError as error:
                reply = _describe_error(error)
                if QUOTA_REPLY.search(reply):
                    stage = "Waiting for the mail provider’s quota"
                    raise JobDeferred(timezone.now() + QUOTA_RETRY_DELAY, stage) from error
                failures.append(f"The mail server failed: {_redact_addresses(reply)}")
            finally:
                self._disconnect()
                self._discard_invalid_addresses()
        failures += self._describe_refusals()
        if failures:
            raise InputError("\n".join([f"Sent {self.sent_count} of {len(queue)}.", *failures]))

    def _send_to(self, recipient: Recipient) -> None:
        if Unsubscription.objects.filter(pk=AddressKey.load().hash_address(recipient.email)):
            return
        if isinstance(recipient, Invitation):
            self._check_daily_limit()
        row = type(recipient).objects.filter(pk=recipient.pk, token=recipient.token)
        self.backend.open()
        if self.reminder:  # Recorded first: after a crash, a lost reminder is better than two.
            row.update(reminded_at=timezone.now())
        try:
            self.backend.send_messages([build_message(recipient, self.reminder)])
        except (OSError, ValueError) as error:
            row.update(reminded_at=recipient.reminded_at)
            self._record_refusal(recipient, error)
            return
        self.sent_count, self.refusal_streak = self.sent_count + 1, 0
        with transaction.atomic():
            row.update(**{self.timestamp_field: timezone.now()})
            self.event.detail = f"Messages: {self.sent_count}."
            self.event.save()

    def _check_daily_limit(self) -> None:
        day = timedelta(days=1)
        limit = Campaign.objects.values_list("daily_limit", flat=True).get(study=self.study)
        invitations, since = self.study.invitations, timezone.now() - day
        totals = [
            invitations.filter(**{f"{field}__gt": since}).aggregate(n=Count("pk"), last=Max(field))
            for field in ["invited_at", "reminded_at"]
        ]
        if sum(total["n"] for total in totals) >= limit:
            last_sent_at = max(total["last"] or since for total in totals)
            raise JobDeferred(last_sent_at + day, f"Waiting for the daily limit of {limit}")

    def _record_refusal(self, recipient: Recipient, error: Exception) -> None:
        """Raise `error` again if it would recur for every recipient."""
        self._disconnect()  # The server may have, so the next message reconnects.
        if isinstance(error, smtplib.SMTPSenderRefused) and error.smtp_code >= 500:
            raise error
        if QUOTA_REPLY.search(_describe_error(error)):
            raise error
        self.refusals.append((recipient, error))
        if not _is_invalid_address(error):
            self.refusal_streak += 1
            if self.refusal_streak == MAX_CONSECUTIVE_REFUSALS:
                del self.refusals[-MAX_CONSECUTIVE_REFUSALS:]
                raise error

    def _discard_invalid_addresses(self) -> None:
        """A stranger's invalid address is expected: it is counted, and never tried again."""
        for recipient, error in list(self.refusals):
            if isinstance(recipient, Invitation) and _is_invalid_address(error):
                Invitation.objects.filter(pk=recipient.pk).update(undeliverable=True, email="")
                self.refusals.remove((recipient, error))

    def _describe_refusals(self) -> list[str]:
        names = defaultdict(list)
        for recipient, error in self.refusals:
            name = recipient.pseudonym if isinstance(recipient, Subject) else "an invited author"
            names[_redact_addresses(_describe_error(error))].append(name)
        return [f"Not sent to {', '.join(names[reply])}: {reply}" for reply in names]

    def _disconnect(self) -> None:
        with suppress(OSError):
            self.backend.close()


def _is_invalid_address(error: Exception) -> bool:
    """Return True if the address is malformed, or the server permanently rejects its mailbox."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        # 530 and the status codes 5.7.x concern the sender: no login, or no right to relay.
        return bool(re.match(r"55[0-3] (?!5\.7\.|.*relay)", _describe_error(error), re.IGNORECASE))
    return isinstance(error, ValueError)


def _describe_error(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        [reply] = error.recipients.values()
        error = smtplib.SMTPResponseException(*reply)
    if isinstance(error, smtplib.SMTPResponseException):
        return f"{error.smtp_code} {force_str(error.smtp_error, errors='replace')}"
    return str(error)


def _redact_addresses(text: str) -> str:
    return re.sub(r"[^\s<>'\"]+@[^\s<>'\"]+", "…", text)
