"""Text normalization for search and duplicate detection. Migrations import `plain_words`."""

import re
import unicodedata

# Letters that Unicode does not decompose into a base letter and an accent.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_ACCENTS = re.compile("[\u0300-\u036f]")
# The suffixes of C++ and C# are part of a word, as are the vowel signs of Indic scripts and Thai.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0e7f\u3099\u309a])+(?:\+\+|#)?")
_ASCII = {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}


def plain_words(text: str) -> str:
    """Return the lowercase words of `text`, space-separated, without accents or punctuation."""
    if text.isascii() and "++" not in text and "#" not in text:  # Fast path.
        return " ".join(text.translate(_ASCII).split())
    folded = unicodedata.normalize("NFKD", text).casefold().translate(_BASE_LETTERS)
    return " ".join(_WORD.findall(_ACCENTS.sub("", folded)))
