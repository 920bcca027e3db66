"""Functions for the shell of a temporary site, which has one corpus. See `call_in_site`."""

import time
from collections import Counter
from urllib.parse import urlsplit

import numpy as np
from django.contrib.auth.models import User
from django.test import Client

from recommender.corpora.emails import store_emails
from recommender.corpora.loading import load_posts
from recommender.engine.algorithms.embedding import Embedding
from recommender.jobs.models import Job
from recommender.models import MIN_POSTS, Corpus
from survey.models import Campaign, Invitation, Study


def print_authors(field: str, count: int) -> None:
    print(*list_author_values(field, count), sep="\n")


def list_author_values(field: str, count: int) -> list[str]:
    """Return `field` of `count` users with MIN_POSTS posts, spread evenly over the corpus."""
    users = Corpus.objects.get().users.filter(post_count__gte=MIN_POSTS).order_by("number")
    values = list(users.values_list(field, flat=True))
    return values[:: len(values) // count][:count]


def print_queries() -> None:
    """Print a rare word of the titles, the commonest, its first letters, and the two commonest."""
    titles = Corpus.objects.get().articles.values_list("title", flat=True)[:100_000]
    words = [word for word, _ in Counter(" ".join(titles).lower().split()).most_common()]
    print(words[-1], words[0], words[0][:5], " ".join(words[:2]), sep="\n")


def print_superuser_cookie() -> None:
    client = Client()
    client.force_login(User.objects.create_superuser("bench"))
    print("; ".join(f"{name}={morsel.value}" for name, morsel in client.cookies.items()))


def print_invitation_paths(count: int) -> None:
    """Invite `count` authors to the first study without mailing them, and print their paths."""
    study = Study.objects.earliest("pk")
    for key in list_author_values("key", count):
        print(urlsplit(Invitation.objects.create(study=study, user=key).link).path)


def prepare_invitations(study_name: str, daily_limit: int) -> None:
    """Give every author a synthetic address, and set the study's daily limit."""
    corpus = Corpus.objects.get()
    store_emails(corpus, ((n, f"author{n}@example.org", None) for n in range(corpus.user_count)))
    Campaign.objects.create(study=Study.objects.get(name=study_name), daily_limit=daily_limit)


def wait_for_jobs() -> None:
    while Job.objects.active().exists():
        time.sleep(0.2)


def download_model() -> None:
    Embedding().pinned()


def save_vectors(path: str) -> None:
    np.save(path, Embedding().load_vectors(load_posts(Corpus.objects.get())))
