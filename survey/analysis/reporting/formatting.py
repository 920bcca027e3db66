"""Format numbers and lists for sentences and tables."""

import math
from collections.abc import Sequence

import pandas as pd

MISSING = "–"
NUMBER_WORDS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def format_number(value: float, decimals: int = 3) -> str:
    return MISSING if math.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "−")


def format_p(p: float) -> str:
    if p < 0.00001:
        return "< 0.00001"
    return format_number(p, 5 if p < 0.0001 else 4)


def format_interval(row: pd.Series) -> str:
    low, high = row["ci_low"], row["ci_high"]
    return MISSING if math.isnan(low) else f"{format_number(low)} to {format_number(high)}"


def format_count(count: float, noun: str) -> str:
    """Return, for example, "seven subjects" or "1,000 subjects"."""
    count = int(count)
    amount = NUMBER_WORDS[count] if count < len(NUMBER_WORDS) else f"{count:,}"
    return f"{amount} {noun}{'' if count == 1 else 's'}"


def format_count_range(counts: pd.Series, noun: str) -> str:
    """Return "seven subjects" if all `counts` are 7, else for example "3 to 23 subjects"."""
    low, high = int(counts.min()), int(counts.max())
    return format_count(high, noun) if low == high else f"{low:,} to {high:,} {noun}s"


def strip_control_characters(text: str) -> str:
    """Return `text` on one line, without the characters that break SVG and LaTeX."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}" if words[1:] else "".join(words)
