from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from recommender.corpora.user_table import USER_TABLE_HEADER, filter_users, iter_user_rows
from recommender.errors import InputError
from recommender.management.base import ProductCommand
from recommender.models import Corpus
from survey.models import Study


class Command(ProductCommand):
    help = "Print a corpus's authors, and whether each is eligible to be a subject."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("corpus")
        parser.add_argument("--study", help="use this study's settings, not the defaults")

    def handle(self, *args: Any, **options: Any) -> None:
        from recommender.corpora.eligibility import build_default_recommender  # These load numpy.
        from recommender.corpora.loading import load_posts
        from survey.studies.arms import build_study_recommender
        from survey.studies.eligibility import iter_eligible_users

        corpus = Corpus.objects.get_by_name(options["corpus"])
        if options["study"]:
            study = _get_checked_study(options["study"], corpus)
            recommender = build_study_recommender(study)
        else:
            study = Study(corpus=corpus, min_posts=corpus.default_min_posts)
            recommender = build_default_recommender(load_posts(corpus))
        users = filter_users(corpus, "")
        keys = list(users.filter(post_count__gte=study.min_posts).values_list("key", flat=True))
        eligible = set(
            iter_eligible_users(study, self.track_users(keys), self.report_progress, recommender)
        )
        self.write_table(USER_TABLE_HEADER, iter_user_rows(users, eligible))

    def track_users(self, keys: list[str]) -> Iterator[str]:
        for index, key in enumerate(keys):
            self.report_progress("Computing lists", index, len(keys))
            yield key


def _get_checked_study(name: str, corpus: Corpus) -> Study:
    study = Study.objects.get_by_name(name)
    if study.corpus != corpus:
        raise InputError(f'The corpus of "{study}" is "{study.corpus}", not "{corpus}".')
    if study.check_report is None:
        raise InputError(f'"{study}" has no methods before it has passed its check.')
    return study
