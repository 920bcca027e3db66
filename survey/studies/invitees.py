"""The people whom a researcher names as subjects, one per line, and adding them to a study."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import F, Manager, Q, QuerySet

from recommender.corpora.bulk import short_transaction
from recommender.corpora.users import find_similar_users, find_users_by_name, load_recent_works
from recommender.errors import InputError
from recommender.formats.words import plain_words
from recommender.models import Corpus, CorpusUser
from recommender.progress import ProgressCallback, ignore_progress
from survey.models import Event, Study, Subject
from survey.models.study import new_token
from survey.studies.pools import Pool, create_subject, store_pool

# Tabs come from two pasted spreadsheet columns, and quotes from mail clients.
NAME_DELIMITERS = ' \t,;<>"'
EMAIL_PATTERN = re.compile(r"\(?(?:mailto:)?([^\s,;<>()@]+@[^\s,;<>()@]+\.[^\s,;<>()@]+)\)?")
MAX_LINE_LENGTH = 250
MAX_ADDITIONAL_LINES = 100
MAX_SUGGESTIONS = 20
"""The unknown names for which similar ones are suggested. Each costs a search."""
MAX_LISTED_HOMONYMS = 5


@dataclass(frozen=True)
class Invitee:
    user: str = ""  # A corpus user's key. Blank for a newcomer.
    email: str = ""
    line: str = field(default="", compare=False)  # As the researcher typed it.

    def filter_subjects(self, subjects: Manager[Subject]) -> QuerySet[Subject]:
        """Return the `subjects` that have this user or this address."""
        same_user = Q(user=self.user) & ~Q(user="")
        return subjects.filter(same_user | Q(email__iexact=self.email) & ~Q(email=""))


def parse_invitees(text: str, corpus: Corpus) -> list[Invitee]:
    """Parse one invitee per line. A single InputError lists every invalid line."""
    invitees: list[Invitee] = []
    errors: list[str] = []
    lines = list(filter(None, map(str.strip, text.splitlines())))
    for line, name, email, users in _resolve_lines(lines, corpus):
        if name and not users:
            errors.append(_describe_unknown_name(name, corpus, len(errors) < MAX_SUGGESTIONS))
        elif len(users) > 1:
            errors.append(_describe_homonyms(name, users))
        elif email and not _is_valid_email(email):
            errors.append(f'"{email}" is not an e-mail address that mail can be sent to.')
        elif users or email:
            invitees.append(Invitee(users[0].key if users else "", email, line))
    counts = Counter(invitee.user for invitee in invitees if invitee.user)
    counts += Counter(invitee.email.casefold() for invitee in invitees if invitee.email)
    if repeated := [name for name, count in counts.items() if count > 1]:
        errors.append(f"Named more than once: {', '.join(repeated)}.")
    if errors:
        raise InputError("\n".join(errors))
    return invitees


def split_line(line: str) -> tuple[str, str]:
    """Return the name and the last e-mail address in `line`. Either may be blank."""
    matches = list(EMAIL_PATTERN.finditer(line)) if len(line) <= MAX_LINE_LENGTH else []
    name = "".join(line.rsplit(matches[-1][0], 1)) if matches else line
    return name.strip(NAME_DELIMITERS), matches[-1][1] if matches else ""


def format_invitee(invitee: Invitee, corpus: Corpus, names: Mapping[str, str] | None = None) -> str:
    """Return a line that parses to `invitee`. `names` is from `load_unique_names`."""
    names = load_unique_names(corpus, [invitee.user]) if names is None else names
    return ", ".join(filter(None, [names.get(invitee.user, invitee.user), invitee.email]))


def load_unique_names(corpus: Corpus, keys: Iterable[str]) -> dict[str, str]:
    """Return the names of the users with `keys`, where a name is no other user's and no key."""
    users = corpus.users.filter(key__in=list(keys)).exclude(name=F("key"))
    if not (names := dict(users.values_list("key", "name"))):
        return {}
    counts: Counter[str] = Counter()
    for key, name, other_names in corpus.users.values_list("key", "name", "other_names").iterator():
        counts.update(set(map(sort_name_words, {key, name, *other_names})))
    return {key: name for key, name in names.items() if counts[sort_name_words(name)] == 1}


def sort_name_words(name: str) -> str:
    """Return a form of `name` that is independent of case, accents and word order."""
    return " ".join(sorted(plain_words(name).split()))


def _resolve_lines(
    lines: list[str], corpus: Corpus
) -> Iterator[tuple[str, str, str, list[CorpusUser]]]:
    """Yield each line with its name, its address, and the users who have that key or name."""
    parts = {line: split_line(line) for line in lines}
    keys = [*parts, *(name for name, _ in parts.values())]
    by_key = {user.key: user for user in corpus.users.filter(key__in=keys)}
    for line in lines:
        name, email = (line, "") if line in by_key else parts[line]  # A key may be an address.
        if name in by_key:
            yield line, name, email, [by_key[name]]
        else:
            yield line, name, email, find_users_by_name(corpus, name) if name else []


def _describe_unknown_name(name: str, corpus: Corpus, suggest: bool) -> str:
    similar = [f'"{user}"' for user in find_similar_users(corpus, name)] if suggest else []
    hint = f" Did you mean {' or '.join(dict.fromkeys(similar))}?" if similar else ""
    return f'The corpus has no user named "{name[:MAX_LINE_LENGTH]}".{hint}'


def _describe_homonyms(name: str, users: list[CorpusUser]) -> str:
    options = [
        f"{user.key} ({user.post_count:,} posts{f'; wrote “{works[0]}”' if works else ''})"
        for user, works in load_recent_works(users[:MAX_LISTED_HOMONYMS])
    ]
    if len(users) > MAX_LISTED_HOMONYMS:
        options.append("…")
    return (
        f'{len(users)} users are named "{name}". Replace the name by the id of the one that you '
        f"mean: {', '.join(options)}."
    )


def _is_valid_email(email: str) -> bool:
    try:
        validate_email(email)
    except ValidationError:
        return False
    return True


def needs_libraries(study: Study, invitees: list[Invitee]) -> bool:
    """Return True if an invitee has only an address and cannot identify themself as an author."""
    return not study.accepts_authors and not all(invitee.user for invitee in invitees)


def store_invitee(
    study: Study, invitee: Invitee, pools: Mapping[str, Pool], person_key: str = ""
) -> Subject:
    """Create the subject, with a pool if it is a corpus user. The caller holds the study's lock."""
    subject = create_subject(
        study, user=invitee.user, email=invitee.email, person_key=person_key or new_token()
    )
    if invitee.user:
        subject.library = Subject.Source.CORPUS
        store_pool(subject, pools[invitee.user])
    return subject


def parse_additional_invitees(study: Study, text: str) -> list[Invitee]:
    """Parse the invitees to add to an open study, with every check that runs no method."""
    if len(text.strip().splitlines()) > MAX_ADDITIONAL_LINES:
        raise InputError(f"Add at most {MAX_ADDITIONAL_LINES} lines at a time.")
    _require_open(study)
    invitees = parse_invitees(text, study.corpus)
    if existing := [
        invitee.user or invitee.email
        for invitee in invitees
        if invitee.filter_subjects(study.subjects).exists()
    ]:
        raise InputError(f"Already in the study: {', '.join(existing)}.")
    if needs_libraries(study, invitees):
        study.require_no_run_files()
    if any(invitee.user for invitee in invitees):
        study.require_no_deferred_arms()
    return invitees


def add_subjects(
    study: Study,
    text: str,
    actor: str,
    progress: ProgressCallback = ignore_progress,
    person_key: str = "",
) -> None:
    """Add the eligible invitees in `text` to an open study, skipping its existing subjects.

    Then raise InputError if any were ineligible. It quotes their lines, so no input is lost.
    `person_key` is for a single invitee who replaces a subject, and links them to its copies.
    """
    from survey.studies.arms import build_study_recommender  # These load numpy.
    from survey.studies.eligibility import build_named_pools

    invitees = parse_invitees(text, study.corpus)
    recommender = build_study_recommender(study)
    if users := [invitee.user for invitee in invitees if invitee.user]:
        recommender.prepare(progress)
    pools, errors = build_named_pools(study, recommender, users)
    for invitee in invitees:
        with short_transaction():
            study.lock()
            _require_open(study)
            if invitee.user not in errors and not invitee.filter_subjects(study.subjects).exists():
                subject = store_invitee(study, invitee, pools, person_key)
                study.events.create(kind=Event.Kind.ADDED, actor=actor, subject=subject)
    if errors:
        lines = [invitee.line for invitee in invitees if invitee.user in errors]
        summary = f"Added {len(invitees) - len(lines)} of {len(invitees)}. Lines not added:"
        raise InputError("\n".join([summary, *lines, "", *errors.values()]))


def _require_open(study: Study) -> None:
    if not study.is_open:
        raise InputError(f'"{study}" is not open, so it accepts no additional subjects.')
