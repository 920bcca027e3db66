"""Author disambiguation: decide which names on a set of works belong to one person.

An author is identified by the source's id, else by an ORCID, else by name. Names that differ only
in case, punctuation or order are merged. Names that differ in initials or a nickname are merged if
further evidence agrees. Different ids are never merged, nor are two names on one work. The result
depends on the works alone, not on their order, so an exported corpus imports with the same authors.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

from recommender.formats.text.names import (
    PersonName,
    are_names_compatible,
    get_formal_names,
    parse_name,
)
from recommender.formats.words import plain_words

MAX_EVIDENCE_AUTHORS = 50
"""A longer byline is no evidence that two of its authors know each other."""


class Mention(NamedTuple):
    """A name on a work."""

    work: int
    position: int
    name: str


@dataclass(eq=False)
class Author:
    id: str
    """The source's id, an ORCID, or a name with dblp's number. Empty if there is none."""
    mentions: list[Mention] = field(default_factory=list)
    """Newest first, once `identify_authors` has returned."""
    names: set[PersonName] = field(default_factory=set)
    merged_into: Author | None = None

    @cached_property
    def name(self) -> str:
        """The most frequent spelled-out form among those compatible with the newest one."""
        forms = [mention.name for mention in self.mentions]
        if forms.count(forms[0]) == len(forms):
            return forms[0]
        counts, newest = Counter(forms), parse_name(forms[0])

        def rank_form(form: str) -> tuple[bool | int | str, ...]:
            parsed = parse_name(form)
            is_spelled_out = any(len(word) > 1 for word in parsed.given)
            is_current = are_names_compatible(parsed, newest)
            return is_current, is_spelled_out, not form.isupper(), counts[form], len(form), form

        return max(counts, key=rank_form)

    @property
    def key(self) -> str:
        return self.id or self.name

    @property
    def name_key(self) -> str:
        name = next(iter(self.names)) if len(self.names) == 1 else parse_name(self.name)
        return name.key

    def get_root(self) -> Author:
        return self.merged_into.get_root() if self.merged_into else self


class Authorships(NamedTuple):
    authors: dict[str, Author]
    """By key."""
    author_keys: list[list[str]]
    """For each work, parallel to its `author_names`."""
    name_keys: list[list[str]]
    """Likewise, the family name and first initial of each name."""


def identify_authors(
    works: Mapping[str, Sequence[Any]], newest_first: Sequence[int]
) -> Authorships:
    """Group the names on `works`, which holds WORK_COLUMNS with its rows sorted by id.

    `newest_first` is the row indices in descending order of year.
    """
    parsed = {name: parse_name(name) for names in works["author_names"] for name in names}
    keys = {name: person_name.key for name, person_name in parsed.items()}
    name_keys = [[keys[name] for name in names] for names in works["author_names"]]
    groups, authors_by_spelling = _group_mentions(works, parsed)
    merger = _AuthorMerger(works, name_keys)
    merger.merge_equal_spellings(authors_by_spelling)
    merger.merge_compatible_names(groups)

    ranks = dict(zip(newest_first, range(len(newest_first)), strict=True))
    authors: dict[str, Author] = {}
    author_keys = [[""] * len(names) for names in name_keys]
    for author in (group for group in groups if not group.merged_into):
        if len(author.mentions) > 1:
            author.mentions.sort(key=lambda mention: (ranks[mention.work], mention.position))
        authors[key := author.key] = author
        for work, position, _ in author.mentions:
            author_keys[work][position] = key
    return Authorships(authors, author_keys, name_keys)


type Spelling = tuple[str, str, str]
"""A name's family name, given names without spaces, and qualifier."""


def _group_mentions(
    works: Mapping[str, Sequence[Any]], parsed: Mapping[str, PersonName]
) -> tuple[list[Author], dict[Spelling, list[Author]]]:
    """Return an Author for each id and for each spelling without one, and an index of them."""
    ids_by_orcid = defaultdict(set)
    for ids, orcids in zip(works["author_ids"], works["orcids"], strict=True):
        if any(ids) and any(orcids):
            for author_id, orcid in zip(ids, orcids, strict=True):
                if author_id and orcid:
                    ids_by_orcid[orcid].add(author_id)
    aliases = {orcid: min(ids) for orcid, ids in ids_by_orcid.items()}
    groups: dict[str | Spelling, Author] = {}
    authors_by_spelling: dict[Spelling, list[Author]] = defaultdict(list)
    columns = zip(works["author_names"], works["author_ids"], works["orcids"], strict=True)
    for work, (names, ids, orcids) in enumerate(columns):
        for position, name in enumerate(names):
            person_name = parsed[name]
            family, given, number, qualifier = person_name
            orcid = orcids[position]
            author_id = ids[position] or aliases.get(orcid, orcid) or (number and name)
            spelling = family or name, "".join(given), qualifier
            if (author := groups.get(author_id or spelling)) is None:
                author = groups[author_id or spelling] = Author(author_id)
            author.mentions.append(Mention(work, position, name))
            if person_name not in author.names:
                author.names.add(person_name)
                # dblp's "Wei Chen" is not known to be "Wei Chen 0001".
                if not number and author not in authors_by_spelling[spelling]:
                    authors_by_spelling[spelling].append(author)
    return list(groups.values()), authors_by_spelling


class _AuthorMerger:
    def __init__(self, works: Mapping[str, Sequence[Any]], name_keys: list[list[str]]) -> None:
        self._works, self._name_keys = works, name_keys
        self._evidence: dict[Author, tuple[set[str], set[str], set[str]]] = {}

    def merge_equal_spellings(self, authors_by_spelling: Mapping[Spelling, list[Author]]) -> None:
        """Merge a name with the only id that has it, and with its own words in reverse order."""
        for authors in authors_by_spelling.values():
            if len(authors) == 2:
                self._merge_pair(*authors)
        family_counts = Counter(family for family, _, _ in authors_by_spelling)
        for (family, given, qualifier), authors in authors_by_spelling.items():
            if family < given and (others := authors_by_spelling.get((given, family, qualifier))):
                # "Yang Li" and "Li Yang" may be two people, as both words are others' family names.
                is_ambiguous = min(family_counts[family], family_counts[given]) > 1
                pair = authors[0].get_root(), others[0].get_root()
                is_unique = len({author.get_root() for author in authors + others}) == 2
                if is_unique and (not is_ambiguous or self._count_evidence(*pair)):
                    self._merge_pair(*pair)

    def merge_compatible_names(self, authors: Iterable[Author]) -> None:
        """Merge pairs with compatible names and shared evidence, the best supported first."""
        pairs = [
            (score, one, other)
            for one, other in _find_candidate_pairs(authors)
            if _are_authors_compatible(one, other) and (score := self._count_evidence(one, other))
        ]
        neighbors = defaultdict(list)
        for _, one, other in pairs:
            neighbors[one].append(other)
            neighbors[other].append(one)
        # "J. Smith" is ambiguous if there is evidence for both John Smith and James Smith.
        ambiguous = {
            author
            for author, others in neighbors.items()
            if not author.id
            and not all(_are_authors_compatible(*pair) for pair in combinations(others, 2))
        }
        pairs.sort(key=lambda pair: (-pair[0], pair[1].mentions[0], pair[2].mentions[0]))
        for _, one, other in pairs:
            roots = one.get_root(), other.get_root()
            if not ambiguous & {one, other} and _are_authors_compatible(*roots):
                self._merge_pair(*roots)

    def _merge_pair(self, one: Author, other: Author) -> None:
        """Merge two authors, unless they have different ids or a work in common."""
        one, other = one.get_root(), other.get_root()
        works = {mention.work for mention in one.mentions}
        if (one.id and other.id) or any(mention.work in works for mention in other.mentions):
            return
        if len(one.mentions) < len(other.mentions):
            one, other = other, one
        one.id = one.id or other.id
        one.mentions += other.mentions
        one.names |= other.names
        other.merged_into = one
        self._evidence.pop(one, None)

    def _count_evidence(self, one: Author, other: Author) -> int:
        """Count shared co-authors and affiliations, and citations between the authors' works."""
        (context, written, cited), (other_context, other_written, other_cited) = map(
            self._get_evidence, (one, other)
        )
        return len(context & other_context) + len(written & other_cited | other_written & cited)

    def _get_evidence(self, author: Author) -> tuple[set[str], set[str], set[str]]:
        """Return the author's co-authors and affiliations, work ids, and cited work ids."""
        if author not in self._evidence:
            context, written, cited = self._evidence[author] = set(), set(), set()
            for work, position, _ in author.mentions:
                if len(keys := self._name_keys[work]) <= MAX_EVIDENCE_AUTHORS:
                    context.update(key for key in keys if key != keys[position])
                if affiliation := self._works["affiliations"][work][position]:
                    context.add(f"@{plain_words(affiliation)}")
                written.add(self._works["id"][work])
                cited.update(self._works["references"][work])
        return self._evidence[author]


def _find_candidate_pairs(authors: Iterable[Author]) -> set[tuple[Author, Author]]:
    """Return the pairs that share a family name and a given name or an initial."""
    by_given_name, by_initial, abbreviated = (
        defaultdict[tuple[str, str], list[Author]](list) for _ in range(3)
    )
    for author in authors:
        for family, given, _, _ in () if author.merged_into else author.names:
            if not given:
                continue
            (abbreviated if len(given[0]) == 1 else by_initial)[family, given[0][0]].append(author)
            for word in given[:2]:
                for formal_name in get_formal_names(word) if len(word) > 1 else ():
                    by_given_name[family, formal_name].append(author)
    pairs: set[tuple[Author, Author]] = set()
    for block in by_given_name.values():
        if len(block) > 1:
            pairs.update(_iter_mergeable_pairs(block, block))
    for key, block in abbreviated.items():
        pairs.update(_iter_mergeable_pairs(block, block + by_initial[key]))
    return pairs


def _iter_mergeable_pairs(
    authors: Sequence[Author], others: Sequence[Author]
) -> Iterator[tuple[Author, Author]]:
    """Yield the pairs in which at most one has an id, each in the order of first mention."""
    unidentified = [author for author in authors if not author.id]
    unidentified_others = [author for author in others if not author.id]
    for group, other_group in (unidentified, others), (unidentified_others, authors):
        for one, other in product(group, other_group):
            if one is not other:
                yield (one, other) if one.mentions[0] < other.mentions[0] else (other, one)


def _are_authors_compatible(one: Author, other: Author) -> bool:
    if one.id and other.id:
        return False
    return all(are_names_compatible(*pair) for pair in product(one.names, other.names))
