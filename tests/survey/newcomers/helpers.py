"""A newcomer who uses Django's test client, and the synthetic data that they need."""

import re
from contextlib import contextmanager
from datetime import date
from html import unescape
from itertools import count
from threading import Event, Thread

from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connections
from django.test import Client

from recommender.jobs.worker import run_queued_jobs
from recommender.models import Article
from survey.models import Subject
from survey.studies import lifecycle
from survey.studies.check import check_draft
from tests.factories import TOPICS, get_title, make_draft, make_study
from tests.pages import give_consent

_study_numbers = count(1)


def make_public_study(corpus, methods=("default",), **fields):
    fields = {"enrollment": "public", "owner": corpus.owner, "methods": list(methods)} | fields
    return make_study(f"study {next(_study_numbers)}", corpus, subjects=[], **fields)


def make_deferred_study(corpus, methods=("Popular",), arms=("Notebook",), **fields):
    fields = {"enrollment": "public", "invitees": "", "lists_due": date(2099, 3, 4)} | fields
    study = make_draft("late", corpus, owner=corpus.owner, methods=list(methods), **fields)
    for name in arms:
        study.runs.create(name=name, to_come=True)
    check_draft(study)
    lifecycle.open_study(study, "a researcher")
    return study


def build_run_file(lists):
    """`lists` maps each pseudonym to part numbers of the test corpus, best first."""
    rows = (
        f"{user},a{part:03},{rank}"
        for user, parts in lists.items()
        for rank, part in enumerate(parts, 1)
    )
    return "\n".join(["user,article,rank", *rows]).encode()


def build_unmatched_export(size=12, topic=0):
    """A library on one of the test corpus's topics, with none of its articles."""
    entries = (
        f"@article{{f{n}, title = {{Outlying remarks on {TOPICS[topic]} in volume {900 + n}}}}}"
        for n in range(size)
    )
    return "\n".join(entries).encode()


def get_article_number(part):
    return Article.objects.get(title=get_title(part)).number


@contextmanager
def run_worker():
    """Run queued jobs in a thread, for tests with a live server."""
    stopped = Event()

    def poll_jobs():
        while not stopped.wait(0.03):
            run_queued_jobs()
        connections.close_all()

    thread = Thread(target=poll_jobs)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


class Newcomer:
    """Each action runs the queued jobs, and returns the text of the resulting page."""

    def __init__(self, study, query=""):
        self.client = Client()
        self.page = give_consent(self.client, f"/join/{study.join_token}/{query}")
        self.token = self.page.request["PATH_INFO"].split("/")[2]

    @property
    def subject(self):
        return Subject.objects.get(token=self.token)

    @property
    def pool(self):
        return set(self.subject.judgments.values_list("article__title", flat=True))

    def get(self, path="", **query):
        self.page = self.client.get(f"/s/{self.token}/{path}", query, follow=True)
        return self.text

    def post_without_jobs(self, path, **data):
        """Post without running jobs or following the redirect."""
        return self.client.post(f"/s/{self.token}/{path}", data)

    def post(self, path, **data):
        self.page = self.post_without_jobs(path, **data)
        run_queued_jobs()
        if self.page.status_code == 302:
            self.page = self.client.get(self.page.url, follow=True)
        return self.text

    def upload_library(self, content, name="library.bib"):
        return self.post("library/", library=SimpleUploadedFile(name, content))

    def pick_articles(self, *numbers, **data):
        for number in numbers:
            self.post("library/pick/", article=number, **data)
        return self.text

    def submit_picks(self):
        return self.post("library/pick/", done=1)

    @property
    def text(self):
        return re.sub(r"\s+", " ", unescape(self.page.text))
