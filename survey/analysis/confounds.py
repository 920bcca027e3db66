"""Detect differences between arms that confound their comparison, for the check and the report."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean, median_low
from typing import NamedTuple

MAX_OVERLAP_SHARE = 0.8
MAX_YEAR_GAP = 5
MAX_SHARE_GAP = 0.3


class ListedArticle(NamedTuple):
    article: int | str
    year: int  # 0 if unknown.
    has_abstract: bool


type ListsBySubject = Sequence[Mapping[str, Sequence[ListedArticle]]]
"""For each subject, the list of each arm by arm name."""


def find_confounds(
    arms: Sequence[str],
    lists: ListsBySubject,
    coauthor_shares: Mapping[str, float | None] | None = None,
) -> list[str]:
    """Return a warning for each confound. `coauthor_shares` holds each arm's mean share."""
    return [
        *_find_near_identical_arms(arms, lists),
        *_find_year_gap(arms, lists),
        *_find_share_gap(
            {arm: compute_abstract_share(arm, lists) for arm in arms},
            "have an abstract",
            "A title alone is harder to judge",
        ),
        *_find_share_gap(
            coauthor_shares or {},
            "are by a subject’s co-author",
            "Subjects see the bylines, and know their co-authors’ works",
        ),
    ]


def compute_median_year(arm: str, lists: ListsBySubject) -> int | None:
    years = [article.year for article in _collect_articles(arm, lists) if article.year]
    return median_low(years) if years else None


def compute_abstract_share(arm: str, lists: ListsBySubject) -> float | None:
    articles = _collect_articles(arm, lists)
    return fmean(article.has_abstract for article in articles) if articles else None


def compute_overlap(arm: str, other: str, lists: ListsBySubject) -> float:
    """Return the mean number of articles that two arms have in common."""
    return fmean([len(left & right) for left, right in _pair_lists(arm, other, lists)] or [0])


def _find_near_identical_arms(arms: Sequence[str], lists: ListsBySubject) -> Iterator[str]:
    for arm, other in combinations(arms, 2):
        shares = [
            len(left & right) / max(len(left), len(right))
            for left, right in _pair_lists(arm, other, lists)
            if left or right
        ]
        if shares and fmean(shares) >= MAX_OVERLAP_SHARE:
            identical = f", and all of them for {shares.count(1)} of {len(shares)} people"
            yield (
                f"{arm} and {other} give nearly the same lists: they share {fmean(shares):.0%} "
                f"of their articles{identical if 1 in shares and len(shares) > 1 else ''}. "
                "Ratings of the articles can distinguish little but their order."
            )


def _find_year_gap(arms: Sequence[str], lists: ListsBySubject) -> Iterator[str]:
    years = sorted((year, arm) for arm in arms if (year := compute_median_year(arm, lists)))
    if years and years[-1][0] - years[0][0] >= MAX_YEAR_GAP:
        medians = ", ".join(f"{year} for {arm}" for year, arm in years)
        yield (
            f"The arms differ widely in their articles’ median year: {medians}. Recent articles "
            "are more often new to people, so a difference may come from age alone."
        )


def _find_share_gap(
    shares_by_arm: Mapping[str, float | None], predicate: str, reason: str
) -> Iterator[str]:
    shares = sorted((share, arm) for arm, share in shares_by_arm.items() if share is not None)
    if shares and round(shares[-1][0] - shares[0][0], 2) >= MAX_SHARE_GAP:
        listed = ", ".join(f"{share:.0%} for {arm}" for share, arm in shares)
        yield (
            f"The arms differ widely in how many of their articles {predicate}: {listed}. "
            f"{reason}, so a difference may come from that."
        )


def _collect_articles(arm: str, lists: ListsBySubject) -> list[ListedArticle]:
    return [article for subject_lists in lists for article in subject_lists.get(arm, ())]


def _pair_lists(
    arm: str, other: str, lists: ListsBySubject
) -> list[tuple[set[ListedArticle], set[ListedArticle]]]:
    return [(set(by_arm.get(arm, ())), set(by_arm.get(other, ()))) for by_arm in lists]
