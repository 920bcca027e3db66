from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from recommender.errors import InputError
from recommender.management.corpora import CorpusCommand

FILE_OPTIONS = ("articles", "works", "since", "categories", "keep_emails", "synthetic")


class Command(CorpusCommand):
    help = (
        "Import published works, a table of posts, libraries or a CiteULike data set. "
        "Prints a report, and the counts of the paper's Table 1."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="a name for the new corpus")
        path = parser.add_argument(
            "path", type=Path, metavar="[path]", help="a file, a directory or a zip"
        )
        path.required = False  # With nargs="?", argparse would refuse a path after an option.
        parser.add_argument(
            "--openalex",
            metavar="FILTER",
            help="instead of a path: fetch the works that an OpenAlex filter or address selects",
        )
        parser.add_argument(
            "--works", action="store_true", help="read a library as works, not as one user's posts"
        )
        parser.add_argument(
            "--since", type=int, metavar="YEAR", help="keep only the works of this year or later"
        )
        parser.add_argument(
            "--categories",
            action="extend",
            type=lambda text: text.replace(",", " ").split(),
            default=[],
            metavar="LIST",
            help="keep only the works in these arXiv categories, such as cs.IR,cs.HC or stat",
        )
        parser.add_argument(
            "--articles", type=Path, metavar="FILE", help="a table of titles, abstracts and so on"
        )
        parser.add_argument(
            "--keep-emails",
            action="store_true",
            help="store the authors' e-mail addresses that the source gives, to invite them",
        )
        parser.add_argument(
            "--synthetic", action="store_true", help="label the corpus as generated data"
        )

    def handle(self, *, name: str, path: Path | None, openalex: str | None, **options: Any) -> None:
        file_options = {option: options[option] for option in FILE_OPTIONS if options[option]}
        if path is not None and openalex is None:
            from recommender.corpora.importing import import_corpus

            self.write_report(
                import_corpus(name, path, progress=self.report_progress, **file_options)
            )
        elif openalex is None or path is not None:
            raise InputError("Give either a file, a directory or a zip, or --openalex FILTER.")
        elif file_options:
            option = next(iter(file_options)).replace("_", "-")
            raise InputError(
                f"--{option} is for files. With --openalex, the filter chooses the "
                "works, as in topics.id:T10799,from_publication_date:2015-01-01."
            )
        else:
            from recommender.corpora.openalex import count_works, import_openalex
            from recommender.formats.openalex import parse_filter

            works_filter = parse_filter(openalex)
            self.write_message(
                f"OpenAlex has {count_works(works_filter):,} works for the filter {works_filter}"
            )
            self.write_report(import_openalex(name, works_filter, progress=self.report_progress))
