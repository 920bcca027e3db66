"""Metric definitions and statistical constants. Imports no numpy, so that models can use it."""

from typing import NamedTuple

ALPHA = 0.05
MAX_EXACT_SUBJECTS = 16
"""Above this many subjects, the permutation test samples sign flips instead of enumerating them."""
PERMUTATION_COUNT = 9_999
RUSHED_SECONDS = 3
"""A faster answer leaves no time to read a title and two questions."""
MIN_ANSWERS_TO_FLAG = 5
MIN_PUBLIC_SUBJECTS = 5
"""A mean or test over fewer subjects is withheld from aggregate public results."""
SYNTHETIC_NOTICE = "Synthetic data with simulated answers: not evidence about any method."
DEFAULT_PRIMARY_METRIC = "ndcg_pooled"
SCALE_PREFIX = "scale_"
"""Prefix of a metric that comes from a scale question. It identifies such columns in a file."""
PAPER_LIST_LENGTH = 10
PRECISION_LEVELS = {"2": 2, "2_1": 1}
"""The lowest relevance that is a hit, by the paper's name for that kind of precision."""


class Metric(NamedTuple):
    label: str
    explanation: str
    best: int = 1
    worst: int = 0


def get_precision_cutoffs(list_length: int) -> list[int]:
    return sorted({k for k in (5, 10, list_length) if k <= list_length})


def build_metrics(list_length: int) -> dict[str, Metric]:
    """Return the built-in metrics for lists of `list_length` articles, by column name."""
    hits = {"2": "Relevant", "2_1": "Relevant or Somewhat relevant"}
    return {
        "ndcg": Metric(
            "nDCG (order only)",
            "How well a list is ordered, against the same articles in their best order. "
            "It says nothing of how good those articles are.",
        ),
        "novelty": Metric(
            "Average novelty",
            "How new a list’s articles were to the subject, from 0 (not novel) to 2 (novel).",
            best=2,
        ),
        **{
            f"precision_{level}_at_{k}": Metric(
                f"Precision_{level} @ {k}", f"The share of the top {k} rated {hits[level]}."
            )
            for level in PRECISION_LEVELS
            for k in get_precision_cutoffs(list_length)
        },
        "ndcg_pooled": Metric(
            "Pooled nDCG",
            f"How close a list comes to the best {list_length} of all the articles that the "
            "subject rated, in both its choice and its order.",
        ),
        "novelty_relevant": Metric(
            "Novelty of relevant articles",
            "Average novelty, from 0 to 2, of the articles rated at least Somewhat relevant.",
            best=2,
        ),
    }


METRICS = build_metrics(PAPER_LIST_LENGTH)
MAX_LEGIBLE_SUBJECTS = 20
"""Above this many subjects, Figure 1's lines overlap too much to follow."""
LIST_PROPERTIES = {
    "popularity": Metric(
        "Popularity",
        "The mean percentile of the articles’ post counts among the candidates.",
        best=100,
    ),
    "diversity": Metric(
        "Diversity", "1 less the mean cosine between the articles’ TF-IDF vectors."
    ),
    "median_year": Metric("Median year", "The median year of the articles.", best=9999),
    "coauthor_share": Metric(
        "Co-author share", "The share of articles by someone who has written with the subject."
    ),
}
"""Measures of a list that need no ratings. They are described, never tested."""


def build_scale_metric(
    name: str, point_count: int, question: str = "", per_list: bool = False
) -> Metric:
    """Return the metric of a scale question. `name` starts with `SCALE_PREFIX`."""
    reply = "The reply for a list" if per_list else "The mean reply for a list’s articles"
    explanation = f"{reply}, from 1 to {point_count}, to the question “{question}”"
    return Metric(
        name.removeprefix(SCALE_PREFIX).replace("_", " ").capitalize(),
        explanation if question else "A list’s mean reply to a scale question of the study’s own.",
        best=point_count,
        worst=1,
    )


def choose_relevance_metric(metric: str) -> str:
    """Return `metric` if it measures relevance, else the default primary metric."""
    return DEFAULT_PRIMARY_METRIC if metric.startswith(("novelty", SCALE_PREFIX)) else metric
