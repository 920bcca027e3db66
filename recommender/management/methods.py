"""The base of the commands that run methods on a corpus."""

from argparse import ArgumentParser
from decimal import Decimal
from typing import TYPE_CHECKING

from recommender.management.base import ProductCommand
from recommender.models import Corpus

if TYPE_CHECKING:
    from recommender.engine.base import Method


class MethodsCommand(ProductCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus")
        parser.add_argument(
            "--method",
            action="append",
            default=[],
            help="once for each, such as CCF or BM25_10:k=30,b=0.5 (default: the paper's four)",
        )

    def parse_methods(
        self, corpus: Corpus, specs: list[str], newcomers: bool = False
    ) -> list[Method]:
        """Parse `specs`. Without any, use the corpus's default methods and print their notes."""
        from recommender.corpora.loading import load_posts
        from recommender.engine.registry import get_default_methods, parse_method

        if not specs:
            specs, notes = get_default_methods(load_posts(corpus), newcomers)
            for note in notes:
                self.write_message(note)
        return [parse_method(spec) for spec in specs]


def round_decimal(number: float, decimals: int) -> Decimal:
    """Round to a Decimal, since the CSV writer would escape a string that starts with a minus."""
    return Decimal(f"{number:z.{decimals}f}")
