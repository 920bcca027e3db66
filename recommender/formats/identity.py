"""Decide whether two records describe one work.

There are three levels. Strict rules merge records, version rules keep one record of a work in a
pool, and near-duplicate keys exclude a work that its owner may know.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from recommender.formats.text.fields import find_arxiv_id
from recommender.formats.text.names import parse_name, strip_homonym_numbers
from recommender.formats.words import plain_words

# A title with no other words names a type of document, not a work.
_GENERIC_WORDS = frozenset(
    """a about abstract abstracts acknowledgements acknowledgments afterword an and annual appendix
    article author authors back background bibliography board book books brief chapter closing
    comment commentary comments concluding conclusion conclusions contents correction corrections
    correspondence corrigendum cover discussion document editor editorial editors epilogue errata
    erratum for foreword from front future general guest in index information introduction
    introductory issue letter letters literature manuscript material materials matter message
    methods news no note notes obituary of on opening overview page paper preface proceedings
    prologue references rejoinder related remarks reply report response results review reviewers
    reviews s section special summary supplemental supplementary supporting table the thesis this
    title to unknown untitled views volume welcome work
    einleitung vorwort introduccion introducao introduzione prefacio""".split()  # noqa: SIM905
)
_ORDINAL = (
    r"(?:\d{1,2} ?(?:st|nd|rd|th|e|a)?|first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th"
    r"|eleventh|twelfth|\w{3,5}teenth|twentieth"
    r"|new|revised|updated|expanded|enlarged|corrected|corr|rev|international|anniversary)"
)
# An edition statement and the text after it, in the output of `plain_words`.
_EDITION = re.compile(
    rf" (?:{_ORDINAL} (?:and )?){{1,4}}(?:edition|edn|ed|printing|auflage|aufl)\b.*"
    r"| (?:edition \d+|\d{1,2} ?e|reprint|preprint|extended (?:abstract|version))$"
)
_SUBTITLE_SEPARATOR = re.compile(r"[:?!.;] |[:：(\[—]| [-–]+ ")
# After a comma, this continues the title: "X, part 2" or "X, growth and survival".
_PART_OR_LIST = re.compile(r"(?i)\d|^(?:part|vol|volume|and)\b|^\S+(?: \S+)? and ")
_LEADING_ORDINALS = re.compile(rf"^(?:{_ORDINAL}\d? ){{1,3}}")
# Applied in order to a key, these map British and American spellings to the same string.
SPELLING_VARIANTS = {
    "z": "s",
    "our": "or",
    "ll": "l",
    "ae": "e",
    "oe": "e",
    "tre": "ter",
    "tered": "terd",
    "ogue": "og",
    "ence": "ense",
    "mme": "m",
    "grey": "gray",
}


def get_title_key(title_words: str, authors: str) -> str:
    """Return the strict key of `title_words`, or "" if the title cannot identify a work.

    The key of a short title, such as "Random forests", includes the first author's family name.
    """
    words, key = title_words.split(), title_words.replace(" ", "")
    if all(word in _GENERIC_WORDS or word.isdigit() for word in words):
        return ""
    # Chinese and Japanese have no spaces between words, and three bytes for each character.
    if len(key.encode()) >= 15 and (len(words) >= 3 or max(key) >= "\u3000"):
        return key
    family_name = plain_words(get_first_author(authors)).rpartition(" ")[2]
    return f"{key} {family_name}" if family_name or len(words) > 1 else ""


def get_first_author(authors: str) -> str:
    """Return the start of the byline `authors`, which ends with the first family name."""
    return re.split("[,;]| and ", authors, maxsplit=1)[0]


def get_near_duplicate_keys(
    title: str, authors: str, doi: str = "", url: str = "", arxiv_id: str = ""
) -> set[str]:
    """Return keys that a work shares with its preprints, editions and variant titles.

    They ignore differences in DOI and subtitle, so they serve to exclude works, not to merge them.
    """
    authors, words = strip_homonym_numbers(authors), _normalize_title(title)
    keys = {get_title_key(words, authors), get_title_key(words, "")}
    partial_titles = [
        _normalize_title(title[: separator.start()])
        for separator in islice(_SUBTITLE_SEPARATOR.finditer(title), 3)
    ]
    before_comma, _, subtitle = title.partition(", ")
    if subtitle and " " in before_comma and not _PART_OR_LIST.search(subtitle):
        partial_titles.append(_normalize_title(before_comma))
    if ordinals := _LEADING_ORDINALS.match(words):
        partial_titles.append(words[ordinals.end() :])
    # Many titles start with "Case study:", so a short part counts only with a family name.
    partial_keys = (get_title_key(part, authors) for part in partial_titles)
    keys.update(key for key in partial_keys if not key.endswith(" "))
    keys = {doi.lower(), *map(_normalize_spelling, keys)}
    if arxiv_id := arxiv_id or find_arxiv_id(doi, url):
        keys.add(f"arxiv:{arxiv_id}")
    return keys - {""}


def derive_article_id(article: Mapping[str, str]) -> str:
    """Return an id for an article whose source gives none."""
    if identifier := article["citeulike_id"] or article["doi"].lower():
        return identifier
    citation = "\n".join(article[column] for column in ("title", "authors", "year"))
    return f"t{hashlib.sha256(citation.encode()).hexdigest()[:12]}"


def are_dois_compatible(doi: str, other_doi: str) -> bool:
    return not doi or not other_doi or doi.lower() == other_doi.lower()


def label_duplicates(
    dois: Sequence[str],
    citeulike_ids: Sequence[str],
    title_words: Sequence[str],
    authors: Sequence[str],
) -> list[int]:
    """Return, for each record, the index of the first record of its work by the strict rules.

    No chain of matches joins two DOIs. A record that matches several works joins the first.
    """
    spaceless_titles = [words.replace(" ", "") for words in title_words]
    title_counts = Counter(spaceless_titles)
    title_keys = [
        get_title_key(words, byline) if title and title_counts[title] > 1 else ""
        for title, words, byline in zip(spaceless_titles, title_words, authors, strict=True)
    ]
    groups = _DisjointSets(dois)
    for keys in [doi and doi.lower() for doi in dois], citeulike_ids, title_keys:
        first_indices: dict[str, int] = {}
        for index, key in enumerate(keys):
            if key:
                groups.join_sets(first_indices.setdefault(key, index), index)
    return groups.get_labels()


def label_versions(titles: Sequence[str], authors: Sequence[str]) -> list[int]:
    """Return, for each record, the index of the first version of its work.

    Versions, such as a conference paper and its journal article, have one title apart from its
    edition and spelling, and share an author's family name if both name their authors.
    """
    indices_by_title = defaultdict(list)
    for index, title in enumerate(titles):
        if key := get_title_key(_normalize_title(title), strip_homonym_numbers(authors[index])):
            indices_by_title[_normalize_spelling(key)].append(index)
    groups = _DisjointSets([""] * len(titles))
    for indices in (indices for indices in indices_by_title.values() if len(indices) > 1):
        first_indices: dict[str, int] = {}
        anchor = next((index for index in indices if authors[index]), indices[0])
        for index in indices:
            if not authors[index]:
                groups.join_sets(anchor, index)
            for name in filter(None, re.split("; ?| and ", authors[index])):
                groups.join_sets(first_indices.setdefault(parse_name(name).family, index), index)
    return groups.get_labels()


def _normalize_title(title: str) -> str:
    """Return the words of `title` without its edition and its leading article."""
    words = plain_words(title.replace("&", " and "))
    return re.sub("^(?:the|an?) ", "", _EDITION.sub("", words))


def _normalize_spelling(key: str) -> str:
    for variant, replacement in SPELLING_VARIANTS.items():
        key = key.replace(variant, replacement)
    return key


class _DisjointSets:
    """Union-find over record indices, in which a set has at most one DOI."""

    def __init__(self, dois: Sequence[str]) -> None:
        self._parents = list(range(len(dois)))
        self._dois = list(dois)

    def join_sets(self, index: int, other_index: int) -> None:
        first, second = sorted((self._find_root(index), self._find_root(other_index)))
        if are_dois_compatible(self._dois[first], self._dois[second]):
            self._parents[second] = first
            self._dois[first] = self._dois[first] or self._dois[second]

    def get_labels(self) -> list[int]:
        for index, parent in enumerate(self._parents):  # A parent precedes its children.
            self._parents[index] = self._parents[parent]
        return self._parents

    def _find_root(self, index: int) -> int:
        while (parent := self._parents[index]) != index:
            self._parents[index], index = self._parents[parent], parent
        return index
