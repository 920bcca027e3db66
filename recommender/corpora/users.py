"""Search a corpus's users by ORCID or by name, ignoring word order and accents."""

from collections.abc import Iterable

from django.db.models import Q, QuerySet
from rapidfuzz.distance import Indel

from recommender.formats.text.fields import find_orcid
from recommender.formats.text.names import PersonName, are_names_compatible, parse_name
from recommender.formats.words import plain_words
from recommender.models import Article, Corpus, CorpusUser

MAX_QUERY_LENGTH = 1000
MAX_QUERY_WORDS = 10
MAX_COMPARED_USERS = 2000
MIN_SIMILARITY = 0.7
INITIAL_SIMILARITY = 0.7


def search_users(corpus: Corpus, text: str) -> QuerySet[CorpusUser]:
    """Return the users in whose name every word of `text` starts a word.

    Whole-word matches come first, then the users with the most posts.
    """
    text, words = _parse_query(text)
    condition = Q(key=text) | Q(*(_match_substring(f" {word}") for word in words))
    if orcid := _parse_orcid(text):
        condition = Q(key=text) | Q(orcid=orcid)
    is_exact = Q(key=text) | Q(*(_match_substring(f" {word} ") for word in words))
    users = corpus.users.filter(condition).alias(is_exact=is_exact)
    return users.order_by("-is_exact", "-post_count", "number")


def find_users_by_name(corpus: Corpus, text: str) -> list[CorpusUser]:
    """Return the user whose id or ORCID is `text`, or else all users with exactly that name."""
    text, words = _parse_query(text)
    users = list(search_users(corpus, text))
    if _parse_orcid(text):
        return users
    namesakes = [user for user in users if sorted(words) in map(sorted, _split_names(user))]
    return [user for user in users if user.key == text] or namesakes


def find_similar_users(
    corpus: Corpus, text: str, limit: int = 3, exclude: QuerySet[CorpusUser] | None = None
) -> list[CorpusUser]:
    """Return at most `limit` users outside `exclude` whose names resemble `text`.

    Names that differ only in initials or a nickname come first, by their number of posts.
    """
    text, words = _parse_query(text)
    # A typo rarely changes both ends of a word.
    conditions = [
        _match_substring(f" {word[:3]}") | _match_substring(f"{word[-3:]} ")
        for word in words
        if len(word) > 1
    ]
    if not conditions:
        return []
    name = parse_name(text[:MAX_QUERY_LENGTH])
    users = corpus.users.filter(Q(*conditions, _connector=Q.OR))
    if exclude is not None:
        users = users.exclude(pk__in=exclude.order_by().values("pk"))
    users = users.alias(has_family=_match_substring(f" {name.family} "), has_all=Q(*conditions))
    users = users.order_by("-has_all", "-has_family", "-post_count", "number")
    scores = {}
    for user in users[:MAX_COMPARED_USERS]:
        if name.family in user.name_words and _has_compatible_name(user, name):
            scores[user] = 2.0 + user.post_count
        else:
            scores[user] = max(_compute_name_similarity(words, w) for w in _split_names(user))
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
    return [user for user in best if scores[user] >= MIN_SIMILARITY]


def find_name_variants(author: CorpusUser, limit: int) -> list[CorpusUser]:
    """Return at most `limit` other users who may be the person `author`, the likeliest first.

    They have the same family name, and a compatible or similar given name.
    """
    name = parse_name(author.name)
    users = author.corpus.users.filter(
        Q(name_key=name.key) | _match_substring(f" {name.family} ")
    ).exclude(pk=author.pk)
    if author.orcid:
        users = users.filter(orcid__in=["", author.orcid])
    candidates = list(users.order_by("-post_count", "number")[:MAX_COMPARED_USERS])
    compatible = [user for user in candidates if _has_compatible_name(user, name)]
    # A fuller form links others: "M. Ann T. Roe" links "Ann Roe" to "M.A.T. Roe".
    for form in [parse_name(user.name) for user in compatible[:limit]]:
        if len(form.given) > len(name.given):
            compatible += [user for user in candidates if _has_compatible_name(user, form)]
    misspelled = [
        user
        for user in candidates
        if user.name_key == name.key
        and _compute_word_similarity(_get_first_name(user), _get_first_name(author))
        >= MIN_SIMILARITY
    ]
    return list(dict.fromkeys(compatible + misspelled))[:limit]


def load_recent_works(users: Iterable[CorpusUser]) -> list[tuple[CorpusUser, list[Article]]]:
    """Pair `users`, all of one corpus, with their newest works, which tell namesakes apart."""
    if not (users := list(users)):
        return []
    numbers = {number for user in users for number in user.recent_works}
    works = Article.objects.filter(corpus=users[0].corpus_id, number__in=numbers)
    by_number = {work.number: work for work in works.defer("abstract", "relations")}
    return [(user, [by_number[number] for number in user.recent_works]) for user in users]


def normalize_name_words(name: str) -> str:
    """Return the plain words of `name` between spaces, so that LIKE can match word boundaries."""
    return f" {plain_words(name)} "


def _parse_query(text: str) -> tuple[str, list[str]]:
    text = text.replace("\0", "").strip()
    return text, plain_words(text[:MAX_QUERY_LENGTH]).split()[:MAX_QUERY_WORDS]


def _parse_orcid(text: str) -> str:
    return find_orcid(text.replace("x", "X"))


def _split_names(user: CorpusUser) -> list[list[str]]:
    """Return the plain words of each form of the user's name."""
    if not user.other_names:
        return [user.name_words.split()]
    return [plain_words(name).split() for name in [user.name, *user.other_names]]


def _has_compatible_name(user: CorpusUser, name: PersonName) -> bool:
    forms = [user.name, *user.other_names]
    return any(are_names_compatible(name, parse_name(form)) for form in forms)


def _get_first_name(user: CorpusUser) -> str:
    name = parse_name(user.name)
    return name.given[0] if name.given else name.family


def _match_substring(substring: str) -> Q:
    return Q(name_words__contains=substring)


def _compute_name_similarity(words: list[str], other_words: list[str]) -> float:
    """Return a value from 0 to 1. A word that only one name has weighs a quarter."""
    shorter, longer = sorted((words, other_words), key=len)
    scores = [max(_compute_word_similarity(word, other) for other in longer) for word in shorter]
    return sum(scores) / (len(shorter) + (len(longer) - len(shorter)) / 4)


def _compute_word_similarity(word: str, other: str) -> float:
    if word != other and word[:1] == other[:1] and min(len(word), len(other)) == 1:
        return INITIAL_SIMILARITY
    return Indel.normalized_similarity(word, other)
