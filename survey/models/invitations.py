"""Invitations to a corpus's authors, who become subjects only when they consent."""

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from recommender.models import AuthorEmail
from survey.models.study import Study, new_token
from survey.models.subject import Subject

DIGEST_LENGTH = 32
SAMPLE_TOKEN = "0" * 32
"""The token in the link of a previewed or test message."""


class Campaign(models.Model):
    """A study's invitation message, its sending pace, and the authors that it draws from."""

    EDITABLE_FIELDS = ["subject_line", "message", "address_source", "daily_limit"]

    study = models.OneToOneField(Study, models.CASCADE, related_name="campaign")
    subject_line = models.CharField(max_length=200, blank=True)  # Blank for the default.
    message = models.TextField(max_length=5000, blank=True)  # Likewise.
    address_source = models.CharField(
        "source of uploaded addresses",
        max_length=300,
        blank=True,
        help_text="A sentence for those whose address you uploaded, and not an article gave.",
    )
    daily_limit = models.PositiveIntegerField(
        default=400,
        validators=[MinValueValidator(1)],
        help_text="Messages in 24 hours. Keep it below your mail provider’s quota.",
    )

    # The sampling frame. Candidates are examined in an order that the study's seed fixes:
    # `eligible_users` has the numbers of the eligible ones among the first `examined_count`.
    examined_count = models.PositiveIntegerField(default=0)
    eligible_users = models.JSONField(default=list)
    # Eligible users with an address at the last draw. It outlasts the deletion of addresses.
    address_count = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"Invitations of {self.study}"


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def unanswered(self) -> InvitationQuerySet:
        return self.filter(accepted=False)

    def deliverable(self) -> InvitationQuerySet:
        """Return those with an address. Accepting, unsubscribing and a bounce each clear it."""
        return self.exclude(email="")

    def unsent(self) -> InvitationQuerySet:
        return self.deliverable().filter(invited_at=None)

    def without_subject(self) -> InvitationQuerySet:
        """Exclude authors who are subjects by another route, such as the public link."""
        subjects = Subject.objects.filter(study=OuterRef("study"), user=OuterRef("user"))
        return self.exclude(Exists(subjects))

    def due(self) -> InvitationQuerySet:
        """Return the unsent ones whose author is no subject, and still has that address."""
        emails = AuthorEmail.objects.filter(
            corpus=OuterRef("study__corpus"), user__key=OuterRef("user"), address=OuterRef("email")
        )
        return self.unsent().without_subject().filter(Exists(emails))

    def delete_obsolete(self) -> None:
        """Delete the unsent ones that are no longer due, so that a corrected address is drawn."""
        self.unsent().exclude(pk__in=self.due()).delete()

    def sent(self) -> InvitationQuerySet:
        return self.exclude(invited_at=None)

    def close(self, study: Study) -> None:
        """Cancel the unsent invitations, and delete the addresses of those who did not consent."""
        invitations = self.filter(study=study)
        invitations.unsent().delete()
        absent_users = invitations.unanswered().values("user")
        AuthorEmail.objects.filter(corpus=study.corpus_id, user__key__in=absent_users).delete()
        invitations.update(email="", address_digest="", source_title="")


class Invitation(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, related_name="invitations")
    token = models.CharField(max_length=32, unique=True, default=new_token)  # The subject's too.
    user = models.TextField(blank=True)
    email = models.EmailField(blank=True)
    address_digest = models.CharField(max_length=DIGEST_LENGTH, blank=True, db_index=True)
    source_title = models.TextField(blank=True)  # Of the article that gave the address.

    invited_at = models.DateTimeField(null=True)
    reminded_at = models.DateTimeField(null=True)
    undeliverable = models.BooleanField(default=False)
    unsubscribed = models.BooleanField(default=False)
    # Accepted and without a subject means withdrawn.
    accepted = models.BooleanField(default=False)
    subject = models.OneToOneField(Subject, models.SET_NULL, null=True, related_name="invitation")

    objects = InvitationQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"An invitation to {self.study}"

    def anonymize(self) -> None:
        """Keep only what the funnel counts, and delete the author's address from the corpus."""
        self.study.corpus.emails.filter(user__key=self.user).delete()
        self.token, self.user, self.address_digest, self.source_title = new_token(), "", "", ""
        self.save()

    @property
    def link(self) -> str:
        return settings.SITE_URL + reverse("resume", args=[self.token])

    @property
    def author_name(self) -> str:
        author = self.study.corpus.users.filter(key=self.user).first()
        return author.display_name if author else self.user


class AddressKey(models.Model):
    """The site's one key for hashing addresses. Unlike SECRET_KEY, it is in every backup."""

    secret = models.CharField(max_length=32, default=new_token)

    def __str__(self) -> str:
        return "Address key"

    @classmethod
    def load(cls) -> AddressKey:
        return cls.objects.get_or_create(pk=1)[0]

    def hash_address(self, address: str) -> str:
        return self._compute_hmac("address", address.strip().casefold())

    def build_unsubscribe_link(self, address: str) -> str:
        """The link holds the signed digest, so it works after the address or study is deleted."""
        digest = self.hash_address(address)
        code = digest + self._compute_hmac("signature", digest)
        return settings.SITE_URL + reverse("unsubscribe", args=[code])

    def verify_code(self, code: str) -> str:
        """Return the address digest in an unsubscribe link's `code`, or raise DoesNotExist."""
        digest, signature = code[:DIGEST_LENGTH], code[DIGEST_LENGTH:]
        if not constant_time_compare(signature, self._compute_hmac("signature", digest)):
            raise self.DoesNotExist
        return digest

    def _compute_hmac(self, salt: str, value: str) -> str:
        return salted_hmac(salt, value, self.secret, algorithm="sha256").hexdigest()[:DIGEST_LENGTH]


class Unsubscription(models.Model):
    """An address to which no study on this site sends mail."""

    address_digest = models.CharField(max_length=DIGEST_LENGTH, primary_key=True)

    def __str__(self) -> str:
        return "An unsubscription"
