from argparse import ArgumentParser
from typing import Any

from recommender.errors import InputError
from recommender.management.methods import MethodsCommand, round_decimal
from recommender.models import Corpus


class Command(MethodsCommand):
    help = "Measure how well methods find hidden posts, or what authors cited later."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--seed", type=int, help="which posts to hide (default: 0)")
        parser.add_argument(
            "--split-year",
            type=int,
            metavar="YEAR",
            help="for works, the last year that the methods see (default: 3 before the last)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.corpora.lists import evaluate_corpus
        from recommender.engine.evaluation import runner

        corpus = Corpus.objects.get_by_name(options["corpus"])
        split = self.select_split(corpus, options["seed"], options["split_year"])
        methods = self.parse_methods(corpus, options["method"])
        results = evaluate_corpus(corpus, methods, split, self.report_progress)
        is_reliable = results[0].users >= runner.MIN_RELIABLE_USERS
        rows = (
            [
                round_decimal(value, 4 if is_reliable and column != "seconds" else 2)
                if isinstance(value, float)
                else value
                for column, value in accuracy._asdict().items()
            ]
            for accuracy in results
        )
        self.write_table(runner.Accuracy._fields, rows)
        if not is_reliable:
            self.write_message(runner.format_sample_warning(results[0].users))
        if any(accuracy.note for accuracy in results):
            self.write_message(runner.POOLED_TAGS_WARNING)

    def select_split(self, corpus: Corpus, seed: int | None, year: int | None) -> int:
        from recommender.corpora.lists import get_default_split

        if not corpus.of_works:
            if year is not None:
                raise InputError("--split-year is for works. This corpus's posts have no dates.")
            return seed or 0
        if seed is not None:
            raise InputError("Works are split by time, so a seed does nothing. Use --split-year.")
        year = get_default_split(corpus) if year is None else year
        self.write_message(
            f"The methods see the works up to {year}, and find what authors cited next."
        )
        return year
