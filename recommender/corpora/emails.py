"""Store and delete authors' e-mail addresses. An address belongs to one user, or to nobody."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched
from pathlib import Path

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from recommender.corpora.bulk import WRITE_BATCH_SIZE, short_transaction
from recommender.formats.text.fields import find_orcid
from recommender.formats.text.names import parse_name
from recommender.models import Article, AuthorEmail, Corpus, CorpusUser

MAX_ADDRESS_LENGTH = 254
MAX_LISTED_LINES = 10
EMAIL_COLUMNS = {
    "email": ["e-mail", "email address", "e-mail address", "address", "mail"],
    "user": ["user id", "author id", "id"],
    "orcid": ["orcid id"],
    "name": ["author", "author name", "full name"],
}


def select_addresses[T](claims: Iterable[tuple[int, str, T]]) -> list[tuple[int, str, T]]:
    """Return the first usable claim of each user number, with its address in lower case.

    A claim is a user number, an address and its origin. An address is usable if it is valid and
    no other user claims it.
    """
    valid_claims = [
        (user, address.lower(), origin) for user, address, origin in claims if _is_valid(address)
    ]
    owners = defaultdict(set)
    for user, address, _ in valid_claims:
        owners[address].add(user)
    selected: dict[int, tuple[int, str, T]] = {}
    for claim in valid_claims:
        if len(owners[claim[1]]) == 1:
            selected.setdefault(claim[0], claim)
    return list(selected.values())


def store_emails(corpus: Corpus, emails: Iterable[tuple[int, str, int | None]]) -> None:
    """Store (user number, address, article number or None) rows, replacing those that conflict."""
    for batch in batched(emails, WRITE_BATCH_SIZE // 4, strict=False):
        users, addresses, articles = zip(*batch, strict=True)
        user_ids, article_ids = (
            dict(
                model._base_manager.filter(corpus=corpus, number__in=numbers).values_list(
                    "number", "pk"
                )
            )
            for model, numbers in ((CorpusUser, users), (Article, articles))
        )
        rows = [
            AuthorEmail(
                corpus=corpus,
                user_id=user_ids[user],
                address=address,
                article_id=None if article is None else article_ids[article],
            )
            for user, address, article in batch
        ]
        stored = AuthorEmail._base_manager.filter(corpus=corpus)
        with short_transaction():
            (
                stored.filter(user__in=user_ids.values()) | stored.filter(address__in=addresses)
            ).delete()
            AuthorEmail._base_manager.bulk_create(rows)


def import_emails(corpus: Corpus, path: Path | str) -> list[str]:
    """Store the addresses in the table at `path`, and return the sentences of a report.

    A row is used if its id, ORCID or name identifies exactly one user. Reports and errors cite
    line numbers, never addresses, because they are logged.
    """
    from recommender.formats.io.files import load_file
    from recommender.formats.io.tables import read_table

    table = read_table(file := load_file(path), EMAIL_COLUMNS, required=["email"])
    if len(table.rows.columns) == 1:
        raise file.make_error("it needs a column named user, orcid or name, beside email.")
    index = _index_users(corpus)
    orcids = dict(corpus.users.exclude(orcid="").values_list("number", "orcid"))
    claims, rejected = [], defaultdict(list)
    columns = map(table.get_cells, EMAIL_COLUMNS)
    for line, address, key, orcid, name in zip(table.rows.index, *columns, strict=True):
        lookups = key, (orcid := find_orcid(orcid)), _get_spelling(name or key)
        matches = next((index[lookup] for lookup in lookups if lookup in index), ())
        # A user with another ORCID is a namesake.
        users = [user for user in matches if not orcid or orcids.get(user, orcid) == orcid]
        if not _is_valid(address):
            rejected["they have no valid address"].append(line)
        elif len(users) == 1:
            claims.append((users[0], address, line))
        else:
            rejected[f"they match {'several users' if users else 'no user'}"].append(line)
    selected = select_addresses(claims)
    used = {(user, address) for user, address, _ in selected}
    if lines := [line for user, address, line in claims if (user, address.lower()) not in used]:
        rejected["their address has several users, or their user an earlier address"] = lines
    sentences = [_describe_rejected_rows(reason, lines) for reason, lines in rejected.items()]
    if not selected:
        raise file.make_error(" ".join(["it has no address that can be stored.", *sentences]))
    store_emails(corpus, ((user, address, None) for user, address, _ in selected))
    return [f"Addresses stored: {len(selected):,}.", *sentences]


def delete_emails(corpus: Corpus) -> int:
    """Delete all addresses of `corpus`, and return their number."""
    emails = AuthorEmail._base_manager.filter(corpus=corpus)
    pks = list(emails.values_list("pk", flat=True))
    for batch in batched(pks, WRITE_BATCH_SIZE, strict=False):
        with short_transaction():
            emails.filter(pk__in=batch).delete()
    return len(pks)


def _is_valid(address: str) -> bool:
    if not 0 < len(address) <= MAX_ADDRESS_LENGTH:
        return False
    try:
        validate_email(address)
    except ValidationError:
        return False
    return True


def _index_users(corpus: Corpus) -> dict[str | tuple[str, ...], set[int]]:
    """Return user numbers by id, by ORCID, and by the spelling of each form of their name."""
    index = defaultdict[str | tuple[str, ...], set[int]](set)
    rows = corpus.users.values_list("number", "key", "orcid", "name", "other_names")
    for number, key, orcid, name, other_names in rows.iterator():
        for identifier in filter(None, (key, orcid)):
            index[identifier].add(number)
        for spelling in filter(None, map(_get_spelling, [name, *other_names])):
            index[spelling].add(number)
    return index


def _get_spelling(name: str) -> tuple[str, ...]:
    family, given, _, _ = parse_name(name)
    return (family, "".join(given)) if family else ()


def _describe_rejected_rows(reason: str, lines: list[int]) -> str:
    listed = ", ".join(map(str, lines[:MAX_LISTED_LINES]))
    more = ", …" if len(lines) > MAX_LISTED_LINES else ""
    label = "lines" if len(lines) > 1 else "line"
    return f"Rows skipped because {reason}: {len(lines):,} ({label} {listed}{more})."
