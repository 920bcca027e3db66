"""State the results in sentences that claim no more than the tests show."""

import math
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

import pandas as pd

from survey.analysis.definitions import ALPHA, MIN_PUBLIC_SUBJECTS
from survey.analysis.inference import DECIMALS, get_min_p
from survey.analysis.reporting.formatting import (
    format_count,
    format_count_range,
    format_interval,
    format_number,
    format_p,
    join_words,
)
from survey.analysis.scores import JudgmentAnalysis, MetricAnalysis


class Outcome(StrEnum):
    """The verdict on a planned pair. Each value precedes the rival's name in a sentence."""

    BETTER = "better than"
    WORSE = "worse than"
    EQUIVALENT = "equivalent to"
    INCONCLUSIVE = "inconclusive against"


def classify_pair(pair: pd.Series) -> Outcome:
    """Equivalence takes precedence: a difference within the margin does not matter."""
    if pair["p_equivalence_holm"] <= ALPHA:
        return Outcome.EQUIVALENT
    if pair["p_holm"] <= ALPHA:
        return Outcome.BETTER if pair["difference"] > 0 else Outcome.WORSE
    return Outcome.INCONCLUSIVE


def orient_pairs(comparisons: pd.DataFrame, method: str) -> pd.DataFrame:
    """Return the pairs that hold `method` as `method` minus the rival, indexed by the rival."""
    second = comparisons[comparisons["method_b"] == method]
    swapped = second.assign(
        method_a=method,
        method_b=second["method_a"],
        difference=-second["difference"],
        ci_low=-second["ci_high"],
        ci_high=-second["ci_low"],
        d_z=-second["d_z"],
        wins=second["losses"],
        losses=second["wins"],
    )
    pairs = pd.concat([swapped, comparisons[comparisons["method_a"] == method]])
    return pairs.set_index("method_b", drop=False).rename_axis("rival")


def get_planned_pairs(analysis: MetricAnalysis, metric: str) -> pd.DataFrame:
    """Return the planned comparisons, with the focal method as `method_a`."""
    pairs, focal_method = analysis.compare_methods(metric), analysis.setup.focal_method
    return orient_pairs(pairs, focal_method) if focal_method else pairs


def format_verdict(analysis: MetricAnalysis, metric: str) -> str:
    """Return the headline on `metric`: about the focal method, or else about the leader."""
    if not analysis.counted_subjects:
        return "There are no results yet: a subject counts once they have rated every article."
    label, means = analysis.definitions[metric].label, analysis.compute_means(metric, metric)
    withheld = means.index[analysis.is_withheld(means)].tolist()
    means = means.dropna(subset="mean").round({"mean": DECIMALS})
    reason = f"fewer than {format_count(MIN_PUBLIC_SUBJECTS, 'subject')} have a value"
    if means.empty and withheld:
        return f"The results on {label} are withheld: {reason}."
    if means.empty:
        return f"{label} is undefined: no list has a value for it."
    if analysis.setup.focal_method and len(analysis.methods) > 1:
        sentences = _describe_focal_method(analysis, metric)
    else:
        sentences = _describe_leader(analysis, metric, means)
    if withheld:
        sentences.append(f"This leaves out {join_words(withheld)}, for which {reason}.")
    return f"On {label}, {' '.join(sentences)}"


def describe_planned_pairs(analysis: MetricAnalysis, metric: str) -> str:
    """Return the estimates and p-values behind the verdict on a focal method."""
    if not analysis.setup.focal_method:
        return ""
    sentences = []
    for rival, pair in get_planned_pairs(analysis, metric).dropna(subset="p").iterrows():
        p_values = f"Holm-corrected p of {format_p(pair['p_holm'])}"
        if not math.isnan(pair["p_equivalence_holm"]):
            p_values += (
                f" for a difference and {format_p(pair['p_equivalence_holm'])} for equivalence"
            )
        sentences.append(
            f"{pair['method_a']} minus {rival} is {_format_difference(pair)}, with a {p_values}."
        )
    return " ".join(sentences)


def describe_robustness(analysis: JudgmentAnalysis) -> str:
    """Repeat the planned comparisons on mean relevance, with the unfinished subjects included.

    Pools are shuffled, so the articles that such a subject rated are a random sample.
    """
    if not (analysis.partial_subjects and analysis.counted_subjects and analysis.methods[1:]):
        return ""
    counted, partial = analysis.counted_subjects, analysis.partial_subjects
    with_partial = _list_significant_leads(analysis.compare_mean_relevance(counted + partial))
    if with_partial == _list_significant_leads(analysis.compare_methods(analysis.primary_metric)):
        conclusion = "That does not change the verdict."
    elif with_partial == _list_significant_leads(analysis.compare_mean_relevance(counted)):
        conclusion = (
            "That differs from the primary metric, but mean relevance shows the same without "
            "them: they do not change the verdict."
        )
    else:
        conclusion = "Including them changes the verdict."
    finding = "no significant difference"
    if with_partial:
        finding = ", ".join([*with_partial, "and no other significant difference"])
    return (
        f"Robustness: with the ratings of {format_count(len(partial), 'unfinished subject')} "
        f"included, the planned comparisons on mean relevance show {finding}. {conclusion}"
    )


def explain_unreachable_significance(comparisons: pd.DataFrame) -> str:
    """Return why no planned difference could have been significant, or "" if one could."""
    tested = comparisons[comparisons["planned"] & (comparisons["n"] > 0)]
    if tested.empty or not _is_significance_unreachable(tested):
        return ""
    n, pair_count = tested["n"].max(), len(tested)
    min_p = format_p(get_min_p(n))
    if get_min_p(n) <= ALPHA:
        corrected = format_p(min(1, get_min_p(n) * pair_count))
        min_p += f", or {corrected} after Holm’s correction over {format_count(pair_count, 'pair')}"
    return (
        f"With {format_count(n, 'subject')} the smallest possible p is {min_p}, "
        "so no difference can be significant."
    )


def list_caveats(methods: Iterable[str]) -> list[str]:
    """Warn of a name that a reader could mistake. It goes by name, which is all that a file has."""
    return [
        f"{method} is not a replication of the paper’s CCF. Its neighbors come from shared "
        "articles, and without ratings its list is simply the nearest neighbors’ articles."
        for method in methods
        if method.startswith("CCF_jaccard")
    ]


def _describe_focal_method(analysis: MetricAnalysis, metric: str) -> list[str]:
    focal_method, pairs = analysis.setup.focal_method, get_planned_pairs(analysis, metric)
    pairs = pairs[~analysis.is_withheld(pairs)]
    if pairs.empty:
        return [f"the comparisons of {focal_method} are over too few subjects to be published."]
    outcomes = pairs.apply(classify_pair, axis=1)
    clauses = []
    for outcome in Outcome:
        if rivals := outcomes.index[outcomes == outcome].tolist():
            clauses.append(f"{outcome} {join_words(rivals)}")
            if outcome == Outcome.EQUIVALENT:
                clauses[-1] += f" within the margin of {analysis.setup.margin:g}"
    subjects = format_count_range(pairs["n"], "subject")
    sentences = [f"with {subjects}, the verdict for {focal_method} is: {'; '.join(clauses)}."]
    for rival, difference in pairs["difference"].items():
        leader, follower = (
            (focal_method, str(rival)) if difference > 0 else (str(rival), focal_method)
        )
        sentences += _describe_short_lists(analysis, metric, leader, [follower])
    return sentences


def _describe_leader(analysis: MetricAnalysis, metric: str, means: pd.DataFrame) -> list[str]:
    means = means.sort_values("mean", ascending=False, kind="stable")
    best = means.iloc[0]
    leaders = means.index[means["mean"] == best["mean"]].tolist()
    if len(means) == 1:
        return [
            f"{leaders[0]} averaged {format_number(best['mean'])}{_format_interval_suffix(best)} "
            f"over {format_count(best['n'], 'subject')}, with no other method to compare."
        ]
    pairs = analysis.compare_methods(metric)
    highest = f"the highest mean, {format_number(best['mean'])}"
    if (counts := means.loc[leaders, "n"]).min() < len(analysis.counted_subjects):
        highest += f" over {format_count_range(counts, 'subject')}"
    if len(leaders) > 1:
        lead = f"{join_words(leaders)} tied for {highest}"
    else:
        lead = f"{leaders[0]} had {highest}{_describe_lead(pairs, leaders[0], means.iloc[:2])}"
    return [
        f"{lead}; {_describe_significance(pairs, leaders, means.index)}.",
        *(text for leader in leaders for text in _describe_reversals(pairs, leader)),
        *_describe_short_lists(analysis, metric, leaders[0], means.index[len(leaders) :]),
    ]


def _is_significance_unreachable(tested: pd.DataFrame) -> bool:
    return get_min_p(tested["n"].max()) * len(tested) > ALPHA


def _format_interval_suffix(row: pd.Series) -> str:
    return (
        "" if math.isnan(row["ci_low"]) else f" (uncorrected 95% interval {format_interval(row)})"
    )


def _format_difference(pair: pd.Series) -> str:
    return format_number(pair["difference"]) + _format_interval_suffix(pair)


def _list_significant_leads(comparisons: pd.DataFrame) -> list[str]:
    """Return, for each method that beats others, a phrase such as "A ahead of B and C"."""
    beaten = defaultdict(list)
    for _, pair in comparisons[comparisons["p_holm"] <= ALPHA].iterrows():
        a, b = pair["method_a"], pair["method_b"]
        winner, loser = (a, b) if pair["difference"] > 0 else (b, a)
        beaten[winner].append(loser)
    return [f"{winner} ahead of {join_words(losers)}" for winner, losers in beaten.items()]


def _describe_lead(comparisons: pd.DataFrame, leader: str, top_two: pd.DataFrame) -> str:
    runner_up = top_two.index[1]
    pair = orient_pairs(comparisons, leader).loc[runner_up]
    # Where values are missing, the subjects that a pair shares may favor the other method.
    if not pair["difference"] > 0:
        return ""
    lead = format_number(pair["difference"]) if pair["difference"] >= 0.0005 else "less than 0.001"
    among = ""
    if pair["n"] < top_two["n"].max():
        among = f" among the {format_count(pair['n'], 'subject')} with a value for both"
    return f", ahead of {runner_up} by {lead}{_format_interval_suffix(pair)}{among}"


def _describe_reversals(comparisons: pd.DataFrame, leader: str) -> list[str]:
    """Describe rivals that beat `leader` in a paired test, as is possible with missing values."""
    pairs = orient_pairs(comparisons, leader)
    return [
        f"But among the {format_count(pair['n'], 'subject')} with a value for both, {rival} is "
        f"significantly ahead of {leader}, by {format_number(-pair['difference'])} (Holm-corrected "
        f"p = {format_p(pair['p_holm'])})."
        for rival, pair in pairs[(pairs["p_holm"] <= ALPHA) & (pairs["difference"] < 0)].iterrows()
    ]


def _describe_significance(
    comparisons: pd.DataFrame, leaders: list[str], ranking: Iterable[str]
) -> str:
    tested = comparisons[comparisons["n"] > 0]
    if tested.empty:
        return "no subject has a value for two methods"
    if _is_significance_unreachable(tested):
        return f"{format_count(tested['n'].max(), 'subject')} cannot show significance"
    if len(leaders) > 1:
        return f"there is no single winner among {format_count_range(tested['n'], 'subject')}"
    pairs = orient_pairs(tested, leaders[0])
    if pairs.empty:
        return "no subject has a value for both it and another method"
    subjects = format_count_range(pairs["n"], "subject")
    wins = pairs[(pairs["p_holm"] <= ALPHA) & (pairs["difference"] > 0)]
    beaten = [method for method in ranking if method in wins.index]
    others = [method for method in ranking if method not in [*beaten, *leaders]]
    if not beaten:
        return f"with {subjects}, its lead is not significant over any method"
    extent = "every rival"
    if others:
        extent = _summarize_names(beaten, "and", "rival")
        extent += f", but not over {_summarize_names(others, 'or', 'other')}"
    p = f"{'largest ' if len(wins) > 1 else ''}Holm-corrected p = {format_p(wins['p_holm'].max())}"
    return f"with {subjects}, its lead is significant ({p}) over {extent}"


def _describe_short_lists(
    analysis: MetricAnalysis, metric: str, leader: str, rivals: Iterable[str]
) -> list[str]:
    """Compare full lists only, for each rival on which `leader` gained through short lists."""
    scores, full = analysis.get_scores(metric), analysis.full_lists
    gains = scores.rsub(scores[leader], axis=0).where(~full.mul(full[leader], axis=0)).sum()
    sentences = []
    for rival in (rival for rival in rivals if round(gains[rival], DECIMALS) > 0):
        pair = orient_pairs(analysis.compare_methods(metric, full_only=True), leader).loc[rival]
        short_counts = (~full[[rival, leader]]).sum()
        shortfall = join_words([f"{name} for {n:,}" for name, n in short_counts.items() if n])
        among = "no subject has a value with both lists full"
        if not math.isnan(pair["difference"]):
            among = (
                f"among the {format_count(pair['n'], 'subject')} with both lists full, {leader} "
                f"minus {rival} is {_format_difference(pair)}, with a Holm-corrected p of "
                f"{format_p(pair['p_holm'])}"
            )
        elif pair["n"]:
            among = "too few subjects have both lists full to publish that comparison"
        sentences.append(
            f"Short lists contribute to the lead over {rival} (fewer than "
            f"{analysis.setup.list_length} articles from {shortfall} of "
            f"{format_count(len(full), 'subject')}): {among}."
        )
    return sentences


def _summarize_names(methods: list[str], conjunction: str, noun: str) -> str:
    return (
        join_words(methods, conjunction) if len(methods) <= 3 else format_count(len(methods), noun)
    )
