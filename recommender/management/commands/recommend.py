from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recommender.corpora.users import find_users_by_name
from recommender.engine import DEFAULT_LIST_LENGTH, MAX_LIST_LENGTH, MIN_LIST_LENGTH
from recommender.errors import InputError
from recommender.management.methods import MethodsCommand, round_decimal
from recommender.models import Corpus

if TYPE_CHECKING:
    from recommender.engine.data.library import Library
    from recommender.engine.ranking import Recommender

HEADER = ["user", "method", "rank", "article", "score", "title"]


class Command(MethodsCommand):
    help = "Print ranked lists for a corpus's users, or for a library file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("--user", action="append", default=[], help="once for each user (default: all)")
        add("--library", type=Path, metavar="FILE", help="an export from a reference manager")
        add("--abstracts-only", action="store_true", help="rank only articles with an abstract")
        add("--since", type=int, metavar="YEAR", help="rank only articles of that year or later")
        add(
            "--list-length",
            type=int,
            default=DEFAULT_LIST_LENGTH,
            metavar="K",
            help=f"from {MIN_LIST_LENGTH} to {MAX_LIST_LENGTH} (default: %(default)s)",
        )
        add(
            "--exclude-coauthors",
            action="store_true",
            help="on works, leave out the articles by an author's co-authors",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.corpora.lists import build_recommender
        from recommender.corpora.loading import load_posts

        corpus = Corpus.objects.get_by_name(options["corpus"])
        posts, path = load_posts(corpus), options["library"]
        if not (path or posts.has_posts):
            raise InputError("The corpus has no users. Give it someone's library with --library.")
        if options["exclude_coauthors"] and not corpus.of_works:
            raise InputError("--exclude-coauthors is for works. This corpus's users are readers.")
        users = options["user"] or ([] if path else posts.users)
        if corpus.of_works and (names := set(users) - set(posts.users)):
            users = [_resolve_author(corpus, user) if user in names else user for user in users]
        libraries = [posts.get_library(user) for user in dict.fromkeys(users)]
        is_unrated = False
        if path:
            libraries.append(self.read_library(corpus, path))
            is_unrated = len(set(libraries[-1].all_ratings)) < 2
        recommender = build_recommender(
            corpus,
            self.parse_methods(corpus, options["method"], newcomers=is_unrated),
            options["abstracts_only"],
            options["since"],
            list_length=options["list_length"],
            exclude_coauthors=options["exclude_coauthors"],
        )
        recommender.prepare(self.report_progress)
        self.write_lists(corpus, recommender, libraries)

    def read_library(self, corpus: Corpus, path: Path) -> Library:
        from recommender.corpora.matching import MAX_EXPORT_BYTES, match_entries, read_export
        from recommender.formats.io.files import load_file

        export = read_export(load_file(path, MAX_EXPORT_BYTES))
        library, _ = match_entries(corpus, export.entries)
        for skipped in export.skipped:
            self.write_message(f"Skipped {skipped}")
        tag_count = len(library.tags) + len(library.unknown_tags)
        self.write_message(
            f"{path.name}: {len(library.articles):,} of {library.size:,} articles and "
            f"{len(library.tags):,} of {tag_count:,} tags are in the corpus."
        )
        if external_count := len(library.external_articles):
            self.write_message(f"Further articles that its works cite: {external_count:,}.")
        return replace(library, name=path.stem)

    def write_lists(
        self, corpus: Corpus, recommender: Recommender, libraries: Sequence[Library]
    ) -> None:
        from recommender.corpora.lists import iter_recommendations

        rows = iter_recommendations(corpus, recommender, libraries, self.report_progress)
        list_counts: Counter[str] = Counter()

        def format_rows() -> Iterator[Sequence[object]]:
            for user, method, rank, article, score, title in rows:
                list_counts[method] += rank == 1
                yield user, method, rank, article, round_decimal(score, 6), title

        self.write_table(HEADER, format_rows())
        for method in recommender.methods:
            if missing := len(libraries) - list_counts[method.name]:
                self.write_message(
                    f"{method.name} has no list for {missing:,} of {len(libraries):,}."
                )


def _resolve_author(corpus: Corpus, name: str) -> str:
    """Return the key of the only author with this name or ORCID, or `name` if there is none."""
    keys = [user.key for user in find_users_by_name(corpus, name)]
    if len(keys) > 1:
        raise InputError(f"{len(keys)} users are named “{name}”. Give one id: {', '.join(keys)}.")
    return keys[0] if keys else name
