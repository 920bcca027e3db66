"""Hand-written and random judgments. All of these answers are simulated."""

import csv
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from survey.analysis.readers import read_analysis

PAPER_DIRECTORY = Path(__file__).parent / "paper"
HEADER = ["subject", "method", "rank", "article", "relevance", "novelty"]


def write_rows(path, rows, extra_columns=()):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*HEADER, *extra_columns], *rows])
    return path


def analyze_rows(rows, extra_columns=()):
    with TemporaryDirectory() as directory:
        return read_analysis(write_rows(Path(directory, "judgments.csv"), rows, extra_columns))


def make_list(method, gains, subject="s", novelty=1):
    """Return the rows of a list whose articles no other method recommends."""
    return [
        [subject, method, rank, f"{method}{rank}", gain, novelty]
        for rank, gain in enumerate(gains, 1)
    ]


def make_random_rows(seed, subject_count, methods=("A", "B", "C"), min_length=0, list_length=10):
    """Return overlapping lists of random lengths, with many tied answers."""
    rng, rows = random.Random(seed), []
    for subject in range(1, subject_count + 1):
        answers = {f"paper {n}": (rng.randrange(3), rng.randrange(3)) for n in range(25)}
        for index, method in enumerate(methods):
            length = rng.choice([list_length, rng.randint(min_length if index else 1, list_length)])
            articles = rng.sample(list(answers), length)
            ranked = [[rank, a, *answers[a]] for rank, a in enumerate(articles, 1)]
            rows += [[f"user_{subject}", method, *row] for row in ranked or [[""] * 4]]
    return rows
