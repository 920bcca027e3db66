"""A corpus's users as a filtered table, for the admin, its download and `list_authors`."""

from collections.abc import Collection, Container, Iterator

from django.db.models import Q, QuerySet

from recommender.corpora.users import search_users
from recommender.models import Corpus, CorpusUser

USER_TABLE_HEADER = ["user", "name", "orcid", "email", "posts", "last_year", "eligible"]


def filter_users(corpus: Corpus, query: str, filters: Collection[str] = ()) -> QuerySet[CorpusUser]:
    """Return the users who match the search `query`, or all, with the most posts first.

    `filters` may contain "active", "eligible" (by the default settings) and "has_email".
    """
    users = search_users(corpus, query) if query else corpus.users.order_by("-post_count", "key")
    conditions = {
        "active": Q(last_year__gte=corpus.first_active_year),
        "eligible": Q(post_count__gte=corpus.default_min_posts, examined=True, shortfall=""),
        "has_email": Q(email__isnull=False),
    }
    return users.filter(*(conditions[name] for name in filters))


def filter_unchecked(
    corpus: Corpus, query: str, filters: Collection[str] = ()
) -> QuerySet[CorpusUser]:
    """Return the matching users with enough posts whose eligibility has not been recorded."""
    users = filter_users(corpus, query, set(filters) - {"eligible"})
    return users.filter(post_count__gte=corpus.default_min_posts, examined=False)


def iter_user_rows(
    users: QuerySet[CorpusUser],
    eligible_keys: Container[str],
    unchecked_keys: Container[str] = (),
    with_emails: bool = True,
) -> Iterator[list[object]]:
    """Yield the rows under USER_TABLE_HEADER. `eligible` is empty for `unchecked_keys`."""
    rows = users.values_list("key", "name", "orcid", "email__address", "post_count", "last_year")
    for key, name, orcid, address, post_count, last_year in rows.iterator():
        eligible = "" if key in unchecked_keys else str(key in eligible_keys).lower()
        email = address if with_emails and address else ""
        yield [key, name, orcid, email, post_count, last_year or "", eligible]
