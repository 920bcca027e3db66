"""Normalize, parse and compare people's names."""

import re
from functools import lru_cache
from typing import NamedTuple

from recommender.formats.words import plain_words

ET_AL = "et al."
SUFFIX = r"[JS]r\.?|I{2,3}|IV"
MAX_KEY_LENGTH = 100

_SCOPUS_ID_OR_BACKSLASH = re.compile(r" ?\(\d{8,}\)|\\")
_PLACEHOLDER = re.compile(r"(?i)\[?(?:no authors? .*|anon(?:ymous|\.)?|unknown(?: author)?|n/a)\]?")
_CJK_NAME = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# dblp numbers the people who share a name, as in "Wei Chen 0001".
_HOMONYM_NUMBER = re.compile(r"(?<=[^\W\d]|\.) (0\d{3})(?=$|[;,]| and )")
_NICKNAME = re.compile(r' [("“]([^()"“”]+)[)"”]')
_TRAILING_SUFFIX = re.compile(rf",? ({SUFFIX})$")
_APOSTROPHES = str.maketrans("", "", "'’`")
# Short family names in capitals, such as LI, LEE or NG, which are not trailing initials.
_SYLLABLE = re.compile(r"NG|[^AEIOU]+[AEIOU].*")


class PersonName(NamedTuple):
    """A name in lower case without accents. `family` is the last word of a compound one."""

    family: str
    given: tuple[str, ...]
    """The other words, with each initial as one letter."""
    number: str = ""
    """dblp's homonym number."""
    qualifier: str = ""
    """A nickname in brackets, or a suffix such as Jr."""

    @property
    def key(self) -> str:
        """The family name and first initial."""
        key = f"{self.family} {self.given[0][0]}" if self.given else self.family
        return key[-MAX_KEY_LENGTH:]


def normalize_name(name: str) -> str:
    """Return `name` without markup, with "Last, First" and "Last, Jr., First" as "First Last".

    A name in braces keeps its order, and a Chinese, Japanese or Korean one its family name first.
    """
    if (letters := name.replace(" ", "")).isascii() and letters.isalpha():
        return ET_AL if name == "others" else " ".join(name.split())
    # The models import this module, and must not load the LaTeX decoder at start-up.
    from recommender.formats.text.markup import strip_markup

    text = strip_markup(_SCOPUS_ID_OR_BACKSLASH.sub("", strip_markup(name)))
    if re.search(r"(?:^|, ?)family=\w", text):  # BibLaTeX's extended name format.
        named = dict(re.findall(r"([\w-]+)= ?([^,;]*)", text))
        return " ".join(filter(None, map(named.get, ("given", "prefix", "family", "suffix"))))
    parts = [part for part in map(str.strip, re.split("[,;]", text)) if part]
    if re.fullmatch(r"\{[^{}]*\}", name.strip()) or len(parts) > 3:
        return ", ".join(parts)
    if _CJK_NAME.fullmatch(joined := "".join(parts)):
        return joined
    if parts[2:] in (["I"], ["V"]):  # Web of Science takes these last initials for a suffix.
        parts = [parts[0], f"{parts[1]} {parts[2]}."]
    if len(parts) > 1 and re.fullmatch(SUFFIX, parts[-1]):  # RIS puts the suffix last.
        parts.insert(0 if len(parts) == 2 else 1, parts.pop())
    return strip_markup(" ".join(parts[-1:] + parts[:-1]))


def protect_name(name: str) -> str:
    """Put `name` in braces, so that it is neither reordered nor split."""
    return f"{{{name}}}"


def is_person_name(name: str) -> bool:
    """Return False for an empty name, "et al." and placeholders such as "Anonymous"."""
    return name not in ("", ET_AL) and not _PLACEHOLDER.fullmatch(name)


def strip_homonym_numbers(names: str) -> str:
    """Remove dblp's numbers from a name or a byline."""
    return _HOMONYM_NUMBER.sub("", names) if " 0" in names else names


@lru_cache(maxsize=2**16)
def parse_name(name: str) -> PersonName:
    """Parse "Ann B. Testa", "Testa, Ann B." or "Testa AB"."""
    first, _, last = name.partition(" ")
    if name.isascii() and name.istitle() and len(last) > 2 and (first + last).isalpha():
        return PersonName(last.lower(), (first.lower(),))  # The most common form.
    if "," in name:
        name = normalize_name(name)
    name, number = _extract_match(_HOMONYM_NUMBER, name)
    name, nickname = _extract_match(_NICKNAME, name)
    name, suffix = _extract_match(_TRAILING_SUFFIX, name)
    words = re.findall(r"[^\s.‐–-]+", name.translate(_APOSTROPHES))
    is_upper = name.isupper()
    for _ in words[1:6]:  # Rotate up to five trailing initials to the front.
        if not _is_initials(words[-1], is_upper) or _SYLLABLE.fullmatch(words[-1]):
            break
        words.insert(0, words.pop())
    parts = [
        part
        for word in words[:-1]
        for part in plain_words(" ".join(word) if _is_initials(word, is_upper) else word).split()
    ]
    parts += plain_words("".join(words[-1:])).split()
    if len(parts) < 2 and number:  # "Author 0001" is a label, and the number identifies it.
        parts.append(number)
    family = parts.pop() if parts else ""
    return PersonName(family, tuple(parts), number, plain_words(f"{nickname} {suffix}"))


def get_name_key(name: str) -> str:
    """Return the family name and first initial, such as "chau d", or "" if `name` has no word."""
    return parse_name(name).key


def are_names_compatible(one: PersonName, other: PersonName) -> bool:
    """Return True if the names differ only in initials, nicknames or omitted given names."""
    if one.family != other.family or not (one.given and other.given):
        return one[:2] == other[:2]
    if "".join(one.given) == "".join(other.given):
        return True
    return _is_abbreviation(one.given, other.given) or _is_abbreviation(other.given, one.given)


@lru_cache(maxsize=2**16)
def get_formal_names(given_name: str) -> frozenset[str]:
    """Return `given_name` and the English given names of which it is a nickname."""
    return frozenset({given_name, *_load_nicknames().get(given_name, ())})


@lru_cache(maxsize=1)
def _load_nicknames() -> dict[str, set[str]]:
    from nicknames import NickNamer

    return NickNamer().canonical_lookup


def _extract_match(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    """Return `text` without the first match of `pattern`, and the match's first group."""
    match = pattern.search(text)
    return (text[: match.start()] + text[match.end() :], match[1]) if match else (text, "")


def _is_initials(word: str, is_name_upper: bool) -> bool:
    """Return True for "AB" or "CFJ". In an upper-case name, "ANN" and "BO" are given names."""
    if not (word.isupper() and word.isalpha() and len(word) <= 4):
        return False
    if is_name_upper:
        return not re.search("[AEIOUY]", word[1:] if len(word) < 3 else word)
    return len(word) < 4 or not re.search("[AEIOUY]", word[1:])


def _is_abbreviation(short: tuple[str, ...], full: tuple[str, ...]) -> bool:
    """Return True if the given names `short` match a subsequence of `full`.

    The first name of `full` may be omitted only before a name that both spell out.
    """
    if _are_given_names_compatible(short[0], full[0]):
        remaining = iter(full[1:])
    elif len(short[0]) > 2 and short[0] in full[1:2]:
        remaining = iter(full[2:])
    else:
        return False
    return all(any(_are_given_names_compatible(a, b) for b in remaining) for a in short[1:])


def _are_given_names_compatible(one: str, other: str) -> bool:
    if len(one) == 1 or len(other) == 1:
        return one[0] == other[0]
    return one in get_formal_names(other) or other in get_formal_names(one)
