from argparse import ArgumentParser
from typing import Any

from recommender.errors import InputError
from recommender.management.corpora import CorpusCommand
from recommender.models import Corpus


class Command(CorpusCommand):
    help = (
        "Make a corpus of some users and their neighbors, as the paper did. "
        "Prints the counts of its Table 1."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", help="the corpus to draw from")
        parser.add_argument("name", help="a name for the new corpus")
        parser.add_argument(
            "--center",
            action="extend",
            nargs="+",
            required=True,
            metavar="USER",
            help="a center user; repeat it for each",
        )
        parser.add_argument(
            "--neighbors", type=int, default=100, metavar="N", help="for each center (default: 100)"
        )

    def handle(self, *, source: str, name: str, neighbors: int, **options: Any) -> None:
        from recommender.corpora.sampling import sample_corpus

        if neighbors < 1:
            raise InputError("--neighbors must be 1 or more.")
        corpus = Corpus.objects.get_by_name(source)
        self.write_report(
            sample_corpus(corpus, name, options["center"], neighbors, self.report_progress)
        )
