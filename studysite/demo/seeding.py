"""Create the demo's corpus, account and study, skipping whichever already exists."""

import secrets
from datetime import timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from axes.utils import reset as reset_lockout
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from recommender.corpora.importing import import_corpus
from recommender.errors import InputError
from recommender.formats.io.csv_writer import encode_csv
from recommender.locks import acquire_site_lock
from recommender.models import Corpus
from studysite.demo.synthetic import POST_COLUMNS, Article, Reader, generate_demo_data
from survey.models import Study, Subject
from survey.studies.creation import create_study
from survey.subjects import answers

DEMO_NAME = "demo"
SIMULATED_COUNT = 7


def set_up_demo() -> tuple[Study, User]:
    with acquire_site_lock("demo"):
        corpus = Corpus.objects.filter(name=DEMO_NAME, synthetic=True).first() or _create_corpus()
        admin = corpus.owner or _create_admin(corpus)
        study = Study.objects.filter(name=DEMO_NAME, corpus=corpus).first() or _create_study(corpus)
        return study, admin


def reset_password(admin: User) -> str:
    password = secrets.token_hex(8)
    admin.set_password(password)
    admin.save(update_fields=["password"])
    reset_lockout(username=admin.username)
    return password


def _create_corpus() -> Corpus:
    if Corpus.objects.exists() or User.objects.exists():
        raise InputError(
            f"The site in {settings.HOME} holds other data, so the demo stays out of it. Give the "
            "demo a site of its own: set CITESTUDY_HOME to a new directory, with no DATABASE_URL."
        )
    articles, readers = generate_demo_data()
    posts = (post for reader in readers for post in reader.generate_posts(articles))
    with TemporaryDirectory() as directory:
        table = Path(directory, "synthetic-posts.csv")
        table.write_bytes(encode_csv(POST_COLUMNS, posts))
        return import_corpus(DEMO_NAME, table, synthetic=True)


@transaction.atomic
def _create_admin(corpus: Corpus) -> User:
    """Create the owner of `corpus`, the only account whose password the demo ever resets."""
    is_name_taken = User.objects.filter(username="admin").exists()
    name = f"demo-{secrets.token_hex(2)}" if is_name_taken else "admin"
    corpus.owner = User.objects.create_superuser(name)
    corpus.save(update_fields=["owner"])
    return corpus.owner


@transaction.atomic
def _create_study(corpus: Corpus) -> Study:
    articles, readers = generate_demo_data()
    selected = {reader.name: reader for reader in readers[: SIMULATED_COUNT + 1]}
    articles_by_key = {str(article.id): article for article in articles}
    study = create_study(
        DEMO_NAME, corpus, subjects=list(selected), owner=corpus.owner, sealed=False
    )
    for subject in study.subjects.order_by("number")[:SIMULATED_COUNT]:
        _simulate_subject(subject, selected[subject.user], articles_by_key)
    return study


def _simulate_subject(subject: Subject, reader: Reader, articles: dict[str, Article]) -> None:
    random = Random(reader.name)
    now = timezone.now() - timedelta(hours=1)
    answers.record_consent(subject, now)
    for position, key in subject.judgments.values_list("position", "article__key"):
        now += timedelta(seconds=random.uniform(10, 50))
        ratings = reader.rate_article(articles[key])
        answers.record_answer(subject.token, position, *ratings, now=now)
    answers.finish_study(subject)
