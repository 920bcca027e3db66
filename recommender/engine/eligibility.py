"""Decides whom the methods can serve. A method with no list for a subject would score 0."""

import random
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.ranking import RankedLists, Recommender
from recommender.errors import InputError
from recommender.progress import ProgressCallback, ignore_progress

MAX_EXAMPLES = 50


class IneligibleError(InputError):
    """A person's lists are too short for a subject. The message may name methods."""


@dataclass
class EligibilityReport:
    candidate_count: int
    examined_count: int = 0
    full_count: int = 0
    """Examined candidates with a full list from every method."""
    served_count: int = 0
    """Examined candidates with at least one article from any method."""
    short_list_counts: Counter[str] = field(default_factory=Counter)
    """By method name, the examined candidates without a full list."""
    example_lists: dict[str, RankedLists] = field(default_factory=dict)
    """The lists of the first `MAX_EXAMPLES` eligible candidates."""
    drawn_lists: dict[str, RankedLists] = field(default_factory=dict)

    def count_eligible(self, allow_short: bool) -> int:
        return self.served_count if allow_short else self.full_count

    def add_lists(self, lists: RankedLists) -> None:
        self.examined_count += 1
        self.full_count += is_eligible(lists, allow_short=False)
        self.served_count += is_eligible(lists, allow_short=True)
        self.short_list_counts.update(name for name, ranked in lists.items() if not ranked.is_full)


def is_eligible(lists: RankedLists, allow_short: bool) -> bool:
    """Return True if all `lists` are full or, with `allow_short`, if any has an article."""
    if allow_short:
        return not lists or any(len(ranked.articles) for ranked in lists.values())
    return all(ranked.is_full for ranked in lists.values())


def validate_lists(lists: RankedLists, allow_short: bool) -> None:
    """Raise IneligibleError with the reason if `is_eligible` is False."""
    if not is_eligible(lists, allow_short=True):
        raise IneligibleError("no method finds an article for them")
    if not is_eligible(lists, allow_short):
        short = {name: ranked for name, ranked in lists.items() if not ranked.is_full}
        counts = ", ".join(f"{name} finds {len(ranked.articles)}" for name, ranked in short.items())
        list_length = next(iter(short.values())).list_length
        raise IneligibleError(
            f"{counts} of {list_length} articles, and short lists are not allowed"
        )


def select_candidate_users(posts: Posts, min_posts: int, seed: int = 0) -> list[str]:
    """Return the users with at least `min_posts` posts, shuffled with `seed`."""
    users = posts.users[posts.library_sizes >= min_posts].tolist()
    random.Random(f"{seed}:subjects").shuffle(users)
    return users


def get_sample_size(posts: Posts) -> int:
    """Return how many candidates to examine: fewer on a large corpus, where each takes longer."""
    return min(max(500_000_000 // (posts.post_count + len(posts.articles)), 200), 5_000)


def assess_eligibility(
    recommender: Recommender,
    candidates: Sequence[str],
    progress: ProgressCallback = ignore_progress,
    *,
    get_library: Callable[[str], Library] | None = None,
    allow_short: bool = False,
    draw_count: int = 0,
    excluded: Container[str] = (),
) -> EligibilityReport:
    """Examine the first candidates, and continue until `draw_count` eligible ones are drawn.

    Candidates in `excluded` are counted but not drawn. `get_library` defaults to the library of
    the corpus's user with that name.
    """
    get_library = get_library or recommender.posts.get_library
    sample_size = min(len(candidates), get_sample_size(recommender.posts))
    report = EligibilityReport(len(candidates))
    for candidate in candidates:
        is_drawing = len(report.drawn_lists) < draw_count
        if report.examined_count >= sample_size and not is_drawing:
            break
        progress("Making lists", min(report.examined_count, sample_size), sample_size)
        lists = recommender.recommend(get_library(candidate))
        report.add_lists(lists)
        if not is_eligible(lists, allow_short):
            continue
        if is_drawing and candidate not in excluded:
            report.drawn_lists[candidate] = lists
        if len(report.example_lists) < MAX_EXAMPLES:
            report.example_lists[candidate] = lists
    return report
