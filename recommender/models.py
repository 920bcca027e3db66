"""A corpus is an immutable snapshot: its articles and users are rows, and its posts are arrays."""

import re
from typing import Any, Self
from urllib.parse import quote, urlencode

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from recommender.errors import InputError
from recommender.formats.text.names import strip_homonym_numbers

MIN_POSTS = 50
"""The default minimum of a subject's posts on a corpus of posts, as in the paper."""
MIN_POSTS_ON_WORKS = 10
ACTIVE_YEARS = 3
"""An author is active with a work in this many of the corpus's last years."""


class PublishedCorpusManager(models.Manager["Corpus"]):
    def get_queryset(self) -> models.QuerySet[Corpus]:
        return super().get_queryset().filter(published=True)

    def get_by_name(self, name: str) -> Corpus:
        if corpus := self.filter(name=name).first():
            return corpus
        names = ", ".join(self.values_list("name", flat=True))
        hint = f"There are: {names}." if names else "Import one with import_corpus."
        raise InputError(f"No corpus is named “{name}”. {hint}")

    def get_for_job(self, pk: int) -> Corpus:
        """Return the corpus, or raise InputError if it was deleted after the job was queued."""
        if corpus := self.filter(pk=pk).first():
            return corpus
        raise InputError("The corpus has been deleted.")


class PublishedRowManager(models.Manager[Any]):
    """Excludes the rows of unpublished corpora from every page, and from `dumpdata`."""

    def get_queryset(self) -> models.QuerySet:
        return super().get_queryset().filter(corpus__published=True)


class Corpus(models.Model):
    name = models.CharField(max_length=100)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="corpora"
    )
    synthetic = models.BooleanField(default=False, help_text="The data was generated.")
    tags_by_article = models.BooleanField(
        default=False, help_text="Tags belong to articles, not to the users who gave them."
    )
    of_works = models.BooleanField(
        default=False, help_text="Its users are published authors, not owners of private libraries."
    )
    has_authors = models.BooleanField(default=False, help_text="Some articles name their authors.")
    origin = models.JSONField(
        default=dict, help_text="If it was fetched: the service, the filter and the date."
    )
    content_hash = models.CharField(max_length=64)
    user_count = models.PositiveIntegerField("users", default=0)
    article_count = models.PositiveIntegerField("articles", default=0)
    external_article_count = models.PositiveIntegerField(
        "external articles", default=0, help_text="Cited works that the corpus lacks."
    )
    tag_count = models.PositiveIntegerField("tags", default=0)
    annotation_count = models.PositiveBigIntegerField("annotations", default=0)
    post_count = models.PositiveIntegerField("posts", default=0)
    last_year = models.PositiveIntegerField(
        default=0, help_text="The year of its authors' newest work, or 0 if there is none."
    )
    report = models.JSONField(default=dict)
    imported = models.DateTimeField(default=timezone.now)
    published = models.BooleanField(default=False, help_text="No while it is written or deleted.")

    objects = PublishedCorpusManager()
    all_objects = models.Manager["Corpus"]()

    class Meta:
        verbose_name_plural = "corpora"
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=Q(published=True), name="one_corpus_a_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:recommender_corpus_change", args=[self.pk])

    @property
    def default_min_posts(self) -> int:
        return MIN_POSTS_ON_WORKS if self.of_works else MIN_POSTS

    @property
    def first_active_year(self) -> int:
        """An author with a work of this year or later is active. 0 if no work has a year."""
        return max(self.last_year - ACTIVE_YEARS + 1, 0)

    def get_counts(self) -> dict[str, int]:
        """Return the counts of the paper's Table 1, and the number of posts."""
        items = ("user", "article", "tag", "annotation", "post")
        return {f"{item}s": getattr(self, f"{item}_count") for item in items}


class Article(models.Model):
    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="articles", db_index=False)
    number = models.PositiveIntegerField(help_text="Its index in the corpus's arrays.")
    key = models.TextField("id")
    post_count = models.PositiveIntegerField("posts", default=0)
    citeulike_id = models.TextField("CiteULike id", blank=True)
    doi = models.TextField("DOI", blank=True)
    title = models.TextField(blank=True)
    authors = models.TextField(blank=True)
    year = models.TextField(blank=True)
    venue = models.TextField(blank=True)
    url = models.TextField("URL", blank=True)
    abstract = models.TextField(blank=True)
    keywords = models.TextField(blank=True, db_default="", help_text="Separated by semicolons.")
    recommendable = models.BooleanField(db_default=True, help_text="No if retracted, or paratext.")
    relations = models.JSONField(
        null=True, editable=False, help_text="Of a work: who its authors are, and what it cites."
    )

    objects = PublishedRowManager()

    class Meta:
        indexes = [
            models.Index(fields=["corpus", "number", "post_count"], name="article_by_number"),
            models.Index(fields=["corpus", "key"], name="article_by_key"),
            models.Index("corpus", Lower("doi"), name="article_by_doi"),
        ]

    def __str__(self) -> str:
        return self.title or f"Article {self.key}"

    @property
    def byline(self) -> str:
        """The authors as they are displayed."""
        return strip_homonym_numbers(self.authors)

    @property
    def citeulike_url(self) -> str:
        return self.citeulike_id and f"http://www.citeulike.org/article/{self.citeulike_id}"

    @property
    def wayback_url(self) -> str:
        """The archived copy of `citeulike_url`. CiteULike closed in 2019."""
        return self.citeulike_url and f"https://web.archive.org/web/2018/{self.citeulike_url}"

    @property
    def doi_url(self) -> str:
        return self.doi and f"https://doi.org/{quote(self.doi)}"

    @property
    def search_url(self) -> str:
        return self.title and f"https://scholar.google.com/scholar?{urlencode({'q': self.title})}"

    @property
    def safe_url(self) -> str:
        """`url` if its scheme is HTTP or HTTPS and its host is not CiteULike, else ""."""
        host = re.fullmatch(r"https?://([^\s/?#]+)\S*", self.url, re.IGNORECASE)
        return self.url if host and "citeulike.org" not in host[1].lower() else ""


class CorpusUserQuerySet(models.QuerySet["CorpusUser"]):
    def active(self) -> Self:
        """Filter to authors with a recent work. In a corpus without years, all users are active."""
        return self.filter(last_year__gt=F("corpus__last_year") - ACTIVE_YEARS)


CorpusUserManager = PublishedRowManager.from_queryset(CorpusUserQuerySet)


class CorpusUser(models.Model):
    """A user of a corpus as a row, so that a page can find one without loading the arrays."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="users", db_index=False)
    number = models.PositiveIntegerField(help_text="Their index in the corpus's arrays.")
    key = models.TextField("id", help_text="An author's id at the source, ORCID, or else name.")
    name = models.TextField()
    other_names = models.JSONField(db_default=[], help_text="Further forms of an author's name.")
    name_words = models.TextField(editable=False)
    name_key = models.TextField(
        db_default="", editable=False, help_text="An author's family name and first initial."
    )
    orcid = models.TextField("ORCID", blank=True, db_default="")
    affiliation = models.TextField(blank=True, db_default="", help_text="The newest one given.")
    first_year = models.PositiveIntegerField(db_default=0, help_text="0 if unknown.")
    last_year = models.PositiveIntegerField(db_default=0, help_text="0 if unknown.")
    work_count = models.PositiveIntegerField("works", db_default=0)
    post_count = models.PositiveIntegerField("posts")
    recent_works = models.JSONField(
        db_default=[], editable=False, help_text="The numbers of an author's newest articles."
    )
    examined = models.BooleanField(db_default=False, help_text="The default methods were tried.")
    shortfall = models.TextField(blank=True, db_default="", help_text="What their lists lacked.")

    objects = CorpusUserManager()

    class Meta:
        verbose_name = "user"
        indexes = [
            models.Index(fields=["corpus", "number"], name="user_by_number"),
            models.Index(fields=["corpus", "name_key"], name="user_by_name_key"),
        ]

    def __str__(self) -> str:
        return self.display_name

    @property
    def display_name(self) -> str:
        return strip_homonym_numbers(self.name)


class AuthorEmail(models.Model):
    """An author's e-mail address. It is not part of the snapshot, and can be deleted separately."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="emails", db_index=False)
    user = models.OneToOneField(CorpusUser, models.CASCADE, related_name="email")
    address = models.EmailField()
    article = models.ForeignKey(
        Article,
        models.CASCADE,
        null=True,
        related_name="+",
        help_text="The work that printed the address. Empty if a researcher supplied it.",
    )

    objects = PublishedRowManager()

    class Meta:
        verbose_name = "e-mail address"
        verbose_name_plural = "e-mail addresses"
        constraints = [
            models.UniqueConstraint(fields=["corpus", "address"], name="one_user_an_address")
        ]

    def __str__(self) -> str:
        return f"Address of {self.user}"


class StoredArrays(models.Model):
    """One part of an .npz file, small enough to be written in a short transaction."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="arrays", db_index=False)
    name = models.TextField()
    part = models.PositiveIntegerField()
    data = models.BinaryField()

    objects = PublishedRowManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["corpus", "name", "part"], name="one_part_each")
        ]

    def __str__(self) -> str:
        return f"Part {self.part} of {self.name}"


class Evaluation(models.Model):
    """A method's offline accuracy on a corpus, cached for the admin."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="evaluations")
    method = models.TextField()
    # The seed of a random split or, for works, the last year of the training data.
    split = models.PositiveIntegerField()
    accuracy = models.JSONField()

    objects = PublishedRowManager()

    class Meta:
        ordering = ["split", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["corpus", "method", "split"], name="one_evaluation_each"
            )
        ]

    def __str__(self) -> str:
        return f"{self.method} on {self.corpus}"
