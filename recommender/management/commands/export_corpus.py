import sys
from argparse import ArgumentParser
from typing import Any

from recommender.formats.io.csv_writer import write_csv
from recommender.management.base import ProductCommand
from recommender.models import Corpus


class Command(ProductCommand):
    help = "Print a corpus as a table of posts or of works. It imports again as the same corpus."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="the corpus")
        parser.add_argument(
            "--works", action="store_true", help="print its works, if it was made of works"
        )

    def handle(self, *, name: str, works: bool, **options: Any) -> None:
        from recommender.corpora.exporting import export_corpus

        corpus = Corpus.objects.get_by_name(name)
        header, rows = export_corpus(corpus, works, self.report_progress)
        if corpus.of_works and not works:
            self.write_message(
                "These are the inferred posts, without those of external articles. "
                "For the whole corpus, add --works."
            )
        if corpus.synthetic:
            self.write_message("This corpus is synthetic.")
        # Excel needs a BOM in a file, but a pipe's consumer would read it as part of the header.
        is_file = not options.get("stdout") and sys.stdout.seekable()
        write_csv(self.stdout, header, rows, bom=is_file)
