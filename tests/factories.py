"""Small corpora and studies for tests. All of this data is synthetic."""

import csv
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from django.contrib.auth.models import User

from recommender.corpora.importing import import_corpus
from survey.models import Study
from survey.studies.creation import create_study
from survey.subjects import answers

ARTICLE_COUNT = 120
WORK_COUNT = 240
TOPICS = ["graphs", "tagging", "genomes", "parsing"]


def get_title(number):
    return f"A synthetic study of {TOPICS[number % 4]}, part {number:03}"


def write_posts(path, users=30):
    """Users u00, u01, … with 25 posts reference, who overlap enough for every method."""
    rng = random.Random(0)
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["user", "article", "priority", "tags", "title", "abstract", "citeulike_id"]
        )
        for user in range(users):
            for number in rng.sample(range(ARTICLE_COUNT), 25):
                tags = f"topic{number % 40};note{rng.randrange(60)}"
                abstract = f"What is known about {TOPICS[number % 4]}." if number % 5 else ""
                post = [f"u{user:02}", f"a{number:03}", rng.randint(1, 5), tags]
                writer.writerow([*post, get_title(number), abstract, 90_000_000 + number])
    return path


def get_author_name(number):
    return f"Synthetic Author{number:02}"


def write_works(path, authors=24, references=True):
    """Works w000, w001, … of 2005 to 2024. Each author gets 50 posts, and four full lists.

    With no authors it is a corpus without users.
    """
    rng = random.Random(0)
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", "authors", "year", "abstract", "keywords", "references"])
        for number in range(WORK_COUNT):
            names = [get_author_name(number % authors)] if authors else []
            cited = rng.sample(range(number), min(number, 8)) if references else []
            terms = " ".join(f"term{rng.randrange(15) * 4 + number % 4}" for _ in range(6))
            work = [f"w{number:03}", get_title(number), ";".join(names), 2005 + number // 12]
            work += [f"What is known about {TOPICS[number % 4]}: {terms}."]
            work += [f"topic{number % 40};note{rng.randrange(60)}"]
            writer.writerow([*work, ";".join(f"w{reference:03}" for reference in cited)])
    return path


def build_library_export(numbers):
    entries = (
        f"@article{{k{number}, title = {{{get_title(number)}}}, keywords = {{topic{number % 40}}}}}"
        for number in numbers
    )
    return "\n".join(entries).encode()


def make_corpus(name="corpus", users=30, **options):
    with TemporaryDirectory() as directory:
        return import_corpus(name, write_posts(Path(directory, "posts.csv"), users), **options)


def make_works(name="works", authors=24, references=True, **options):
    with TemporaryDirectory() as directory:
        path = write_works(Path(directory, "works.csv"), authors, references)
        return import_corpus(name, path, **options)


def make_researcher(name="researcher"):
    return User.objects.create_user(name, password="a test password", is_staff=True)


def make_study(name="study", corpus=None, subjects=("u00", "u01"), **fields):
    """An open study."""
    corpus = corpus or make_corpus(f"corpus of {name}", owner=fields.get("owner"))
    return create_study(name, corpus, subjects=subjects, **{"min_posts": 10, "seed": 1} | fields)


def make_draft(name="draft", corpus=None, **fields):
    """A draft that has not been checked."""
    corpus = corpus or make_corpus(f"corpus of {name}", owner=fields.get("owner"))
    defaults = {"min_posts": 10, "invitees": "u00\nu01"}
    return Study.objects.create(name=name, corpus=corpus, **defaults | fields)


def rate_pool(subject, answer=None, count=None, finish=True):
    """Give simulated answers. `answer(judgment)` returns relevance and novelty."""
    rng = random.Random(subject.number)
    answer = answer or (lambda judgment: (rng.randrange(3), rng.randrange(3)))
    answers.record_consent(subject)
    for judgment in subject.judgments.all()[:count]:
        answers.record_answer(subject.token, judgment.position, *answer(judgment))
    if finish and count is None:
        answers.finish_study(subject)
    subject.refresh_from_db()
    return subject
