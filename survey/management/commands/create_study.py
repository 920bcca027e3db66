from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from recommender.engine import DEFAULT_LIST_LENGTH
from recommender.management.base import ProductCommand
from recommender.models import Corpus
from survey.analysis.definitions import DEFAULT_PRIMARY_METRIC
from survey.models import Study
from survey.models.study import DEFAULT_METHODS, IDENTITY_FIELDS

# The options that set the Study field of the same name. Omitted ones keep its default.
FIELD_OPTIONS = [
    "random_subjects",
    "list_length",
    "primary_metric",
    "focal_method",
    "margin",
    "min_posts",
    "allow_short_lists",
    "abstracts_only",
    "since",
    "exclude_coauthors",
    "open_data",
    "seed",
    *IDENTITY_FIELDS,
    "ethics_approval",
    "privacy_notice",
]


class Command(ProductCommand):
    help = "Open a study, and print each subject's link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--corpus", required=True)

        add = parser.add_argument_group("who takes part").add_argument
        add("--subject", action="append", default=[], metavar="USER", help='or "USER <E-MAIL>"')
        add("--random", dest="random_subjects", type=int, metavar="N", help="draw N eligible users")
        add("--public", type=_parse_cap, metavar="N", help="a link for N people with a library")
        add("--authors", type=_parse_cap, metavar="N", help="a link for N of the corpus's authors")
        add("--min-posts", type=int, help="of a subject (default: 10 on works, otherwise 50)")
        add("--allow-short-lists", action="store_true", help="take subjects with short lists too")
        add("--seed", type=int, help="repeat a draw and a shuffle (default: a secret one)")

        add = parser.add_argument_group("what to compare").add_argument
        add("--method", action="append", help=f'CCF, BM25_10:k=30,b=0.5, "{DEFAULT_METHODS}", …')
        add("--run", action="append", default=[], type=Path, metavar="FILE", help="your own lists")
        add("--run-description", action="append", default=[], metavar='"NAME: TEXT"')
        add("--only-runs", action="store_true", help="leave out the default methods")
        add("--list-length", type=int, metavar="K", help=f"default: {DEFAULT_LIST_LENGTH}")
        add("--abstracts-only", action="store_true", help="recommend only articles with one")
        add("--since", type=int, metavar="YEAR", help="recommend only articles this recent")
        add("--exclude-coauthors", action="store_true", help="recommend no work of a co-author")

        add = parser.add_argument_group("analysis").add_argument
        add("--primary-metric", metavar="COLUMN", help=f"default: {DEFAULT_PRIMARY_METRIC}")
        add("--focal-method", metavar="M", help="plan only the comparisons with this arm")
        add("--margin", type=float, metavar="X", help="test its equivalence within this difference")
        add("--open-data", action="store_true", help="ask for consent to publish the ratings")

        add = parser.add_argument_group(
            "who is asking", "Authors are invited by mail only if the first four are given."
        ).add_argument
        add("--researcher", dest="researcher_name", metavar="NAME")
        add("--institution", metavar="NAME")
        add("--purpose", metavar="TEXT")
        add("--contact", metavar="E-MAIL")
        add("--ethics-approval", metavar="TEXT")
        add("--privacy-notice", metavar="TEXT")

    def handle(self, *args: Any, **options: Any) -> None:
        from survey.studies.creation import create_study  # It loads numpy.

        study = create_study(
            options["name"],
            Corpus.objects.get_by_name(options["corpus"]),
            subjects=options["subject"],
            runs=options["run"],
            run_descriptions=options["run_description"],
            progress=self.report_progress,
            methods=options["method"] or ([] if options["only_runs"] else [DEFAULT_METHODS]),
            **{name: options[name] for name in FIELD_OPTIONS if options[name] is not None},
            **_get_enrollment_fields(options["public"], options["authors"]),
        )
        self.write_check_report(study)
        rows = [
            (subject.pseudonym, subject.user or subject.email, subject.link)
            for subject in study.subjects.order_by("number")
        ]
        if study.has_enrollment_link:
            rows.append(("", "", study.join_link))
        self.write_table(["subject", "user", "link"], rows)

    def write_check_report(self, study: Study) -> None:
        report: Any = study.check_report
        if report["candidates"]:
            kind = "active authors" if report["active_only"] else "users"
            self.write_message(
                f"{report['candidates']:,} {kind} have at least {study.min_posts} posts. "
                f"Eligible: {report['eligible']:,} of {report['examined']:,} examined."
            )
            for method in report["methods"]:
                self.write_message(
                    f"  {method['name']} has no full list for {method['ruled_out']:,}"
                )
        if report["pools"]:
            smallest, _, largest = report["pool_sizes"]
            sizes = f"{smallest} to {largest}" if smallest < largest else largest
            self.write_message(
                f"Pools hold {sizes} articles: about {report['minutes']} minutes each."
            )
        for note in report["notes"] + report["confounds"]:
            self.write_message(note)


def _parse_cap(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text} is not a number of people, from 1 up")
    return int(text)


def _get_enrollment_fields(public: int | None, authors: int | None) -> dict[str, Any]:
    """Return the fields for --public and --authors. With both, one link takes either kind."""
    if not (public or authors):
        return {}
    open_to = Study.OpenTo.BOTH if public else Study.OpenTo.AUTHORS
    return {
        "enrollment": Study.Enrollment.PUBLIC,
        "open_to": open_to if authors else Study.OpenTo.LIBRARIES,
        "enrollment_cap": (public or 0) + (authors or 0),
    }
