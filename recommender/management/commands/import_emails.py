from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.corpora.emails import delete_emails, import_emails
from recommender.management.base import ProductCommand
from recommender.models import Corpus


class Command(ProductCommand):
    help = "Store e-mail addresses for the authors of a corpus, or delete all of its addresses."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus", help="the corpus")
        action = parser.add_mutually_exclusive_group(required=True)
        action.add_argument(
            "path", type=Path, nargs="?", help="a table with email, and user, orcid or name"
        )
        action.add_argument("--delete", action="store_true", help="delete all its addresses")

    def handle(self, *, corpus: str, path: Path | None, **options: Any) -> None:
        instance = Corpus.objects.get_by_name(corpus)
        if path:
            self.write_message("\n".join(import_emails(instance, path)))
        else:
            self.write_message(f"Addresses deleted: {delete_emails(instance):,}.")
