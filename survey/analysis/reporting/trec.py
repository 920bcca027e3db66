"""Format the counted subjects' answers and lists for trec_eval. A subject is a query."""

import re
from urllib.parse import quote

from survey.analysis.scores import JudgmentAnalysis

# The format has no comments, but trec_eval ignores the second field of both files.
SYNTHETIC_FIELD = "synthetic-data-simulated-answers"


def build_run_names(methods: list[str]) -> dict[str, str]:
    """Return a portable file name for each method, unique even if case is ignored."""
    names: dict[str, str] = {}
    for method in methods:
        name = re.sub(r"[^\w.,=+()-]+", "_", method)[:60].lstrip(".-") or "method"
        while name.casefold() in map(str.casefold, names.values()):
            name += "_"
        names[method] = name
    return names


def format_qrels(analysis: JudgmentAnalysis) -> str:
    field = SYNTHETIC_FIELD if analysis.setup.synthetic else "0"
    pools = analysis.ranked.drop_duplicates(["subject", "article"])
    return "".join(
        f"{_quote_id(subject)} {field} {_quote_id(article)} {gain:.0f}\n"
        for subject, article, gain in pools[["subject", "article", "relevance"]].to_numpy()
    )


def format_run(analysis: JudgmentAnalysis, method: str) -> str:
    """Scores decrease with rank, because trec_eval sorts by score and ignores the rank."""
    field = SYNTHETIC_FIELD if analysis.setup.synthetic else "Q0"
    tag, offset = build_run_names(analysis.methods)[method], analysis.setup.list_length + 1
    entries = analysis.ranked[analysis.ranked["method"] == method]
    return "".join(
        f"{_quote_id(subject)} {field} {_quote_id(article)} {rank:.0f} {offset - rank:.0f} {tag}\n"
        for subject, article, rank in entries[["subject", "article", "rank"]].to_numpy()
    )


def _quote_id(text: str) -> str:
    """Percent-encode white space, "%" and a leading "#"."""
    return re.sub(r"[\s%]|^#", lambda match: quote(match[0]), text)
