"""Which users of a corpus could be subjects of a study with the default settings."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from recommender.corpora.bulk import short_transaction
from recommender.engine.arrays import find_indices
from recommender.engine.data.posts import Posts
from recommender.engine.eligibility import (
    EligibilityReport,
    IneligibleError,
    assess_eligibility,
    get_sample_size,
    validate_lists,
)
from recommender.engine.ranking import RankedLists, Recommender
from recommender.engine.registry import get_default_methods, parse_method
from recommender.models import Corpus, CorpusUser
from recommender.progress import ProgressCallback


def build_default_recommender(posts: Posts) -> Recommender:
    names, _ = get_default_methods(posts)
    return Recommender(posts, [parse_method(name) for name in names])


def record_user_eligibility(
    corpus: Corpus, posts: Posts, users: Sequence[str], progress: ProgressCallback
) -> EligibilityReport:
    """Examine the first `get_sample_size` of `users`, and store the outcome on their rows."""
    users = users[: get_sample_size(posts)]
    report = assess_eligibility(
        build_default_recommender(posts), users, progress, allow_short=True, draw_count=len(users)
    )
    numbers_by_reason = defaultdict(list)
    for user, number in zip(users, find_indices(posts.users, np.array(users, object)), strict=True):
        numbers_by_reason[_describe_shortfall(report.drawn_lists.get(user))].append(int(number))
    rows = CorpusUser._base_manager.filter(corpus=corpus)
    for reason, numbers in numbers_by_reason.items():
        with short_transaction():
            rows.filter(number__in=numbers).update(examined=True, shortfall=reason)
    return report


def _describe_shortfall(lists: RankedLists | None) -> str:
    """Return the value of `CorpusUser.shortfall`, which is blank for an eligible user."""
    if lists is None:
        return "no method finds an article"
    try:
        validate_lists(lists, allow_short=False)
    except IneligibleError as error:
        return str(error)
    return ""
