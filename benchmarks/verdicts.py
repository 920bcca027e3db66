"""Simulate studies with a known truth, and count how often `analyze` gives each verdict.

Each study is written as a judgments.csv and read back by the reader and verdict of `analyze`.
All answers are simulated. Run `python -m benchmarks.verdicts [STUDIES]`.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from recommender.engine.arrays import FloatArray, IntArray
from survey.analysis.definitions import ALPHA
from survey.analysis.power import compute_equivalence_sample_size, compute_sample_size
from survey.analysis.readers import DesignOverrides, read_analysis
from survey.analysis.reporting.verdict import format_verdict

LIST_LENGTH = 5
METHODS = ["Mine", "B", "C", "D"]
ADVANTAGE = 0.65
"""Of a better method, in log odds. It gives an effect (d_z) of about 0.5."""
POWER = 0.8
POPULATION_SIZE = 400_000


@dataclass(frozen=True)
class Scenario:
    label: str
    method_count: int
    advantage: float
    subject_count: int
    margin: float
    pattern: str  # Matches a headline with the verdict that is counted.
    is_error: bool  # Whether that verdict is false. Otherwise its rate is the power.


def simulate_ratings(
    rng: np.random.Generator, subject_count: int, method_count: int, advantage: float
) -> IntArray:
    """Return relevance by subject, method and rank. Subjects differ in leniency and in taste."""
    leniency = rng.normal(0, 0.8, (subject_count, 1, 1))
    taste = rng.normal(0, 0.5, (subject_count, method_count, 1))
    log_odds = leniency + taste - 0.15 * np.arange(LIST_LENGTH)
    log_odds[:, 0] += advantage
    return rng.binomial(2, 1 / (1 + np.exp(-log_odds)))


def compute_true_differences(method_count: int, advantage: float) -> FloatArray:
    """Return a population's pooled nDCG of Mine minus B, computed without citestudy's metrics."""
    gains = simulate_ratings(np.random.default_rng(0), POPULATION_SIZE, method_count, advantage)
    weights = 1 / np.log2(np.arange(2, LIST_LENGTH + 2))
    ideal = np.sort(gains.reshape(POPULATION_SIZE, -1))[:, ::-1][:, :LIST_LENGTH] @ weights
    return (gains[:, 0] - gains[:, 1]) @ weights / np.where(ideal > 0, ideal, 1)


def list_scenarios() -> Iterator[Scenario]:
    for method_count in (2, 4):
        alpha, prefix = ALPHA / (method_count - 1), f"{method_count} methods"
        better = compute_true_differences(method_count, ADVANTAGE)
        # The margin equals the better method's true lead: the hardest case for "equivalent".
        margin = round(float(better.mean()), 4)
        size = compute_sample_size(better.mean() / better.std(), alpha, POWER)
        spread = compute_true_differences(method_count, 0).std()
        equivalence_size = compute_equivalence_sample_size(margin / spread, alpha, POWER)
        for label, advantage, subject_count, scenario_margin, pattern, is_error in [
            ("all equal: “better” or “worse”", 0, size, margin / 2, "(better|worse) than", True),
            (
                "lead at the margin: “equivalent”",
                ADVANTAGE,
                equivalence_size,
                margin,
                "equivalent to",
                True,
            ),
            ("Mine leads: “better” than B", ADVANTAGE, size, margin / 2, "better than B", False),
            ("all equal: “equivalent” to B", 0, equivalence_size, margin, "equivalent to B", False),
        ]:
            yield Scenario(
                f"{prefix}, {label}",
                method_count,
                advantage,
                subject_count,
                scenario_margin,
                pattern,
                is_error,
            )


def write_study(path: Path, scenario: Scenario, rng: np.random.Generator) -> None:
    count, methods = scenario.subject_count, METHODS[: scenario.method_count]
    gains = simulate_ratings(rng, count, len(methods), scenario.advantage)
    levels = [[f"s{n}" for n in range(count)], methods, list(range(1, LIST_LENGTH + 1))]
    rows = pd.MultiIndex.from_product(levels, names=["subject", "method", "rank"]).to_frame()
    rows = rows.assign(article=range(len(rows)), relevance=gains.ravel(), novelty=1, synthetic=1)
    rows.to_csv(path, index=False)


def compute_headline(path: Path, scenario: Scenario) -> str:
    analysis = read_analysis(path, DesignOverrides(LIST_LENGTH, METHODS[0], scenario.margin))
    return format_verdict(analysis, analysis.primary_metric)


def build_arguments(path: Path, scenario: Scenario) -> list[str]:
    """Return the `analyze` command line that corresponds to `compute_headline`."""
    options = [f"--focal-method={METHODS[0]}", f"--margin={scenario.margin}"]
    return ["analyze", str(path), f"--list-length={LIST_LENGTH}", *options]


def count_verdicts(scenario: Scenario, study_count: int, path: Path) -> int:
    """Return how many of `study_count` seeded studies match. The last one stays at `path`."""
    rng, count = np.random.default_rng(list(scenario.label.encode())), 0
    for _ in range(study_count):
        write_study(path, scenario, rng)
        count += bool(re.search(scenario.pattern, compute_headline(path, scenario)))
    return count


def print_rates(study_count: int) -> None:
    print("| Truth, and the verdict counted | Subjects | Rate | 95% interval | Target |")
    print("|---|--:|--:|--:|--:|")
    manage = Path(__file__).parents[1] / "manage.py"
    for scenario in list_scenarios():
        with TemporaryDirectory(prefix="citestudy-bench-") as directory:
            path = Path(directory, "judgments.csv")
            count = count_verdicts(scenario, study_count, path)
            command = [sys.executable, str(manage), *build_arguments(path, scenario)]
            output = subprocess.run(
                [*command, f"--out={directory}/out"], capture_output=True, text=True, check=True
            )
            if compute_headline(path, scenario) not in output.stderr:
                raise RuntimeError(f"analyze printed another verdict: {output.stderr}")
        low, high = binomtest(count, study_count).proportion_ci()
        target = f"at most {ALPHA:.0%}" if scenario.is_error else f"at least {POWER:.0%}"
        print(
            f"| {scenario.label} | {scenario.subject_count} | {count / study_count:.1%} | "
            f"{low:.1%} to {high:.1%} | {target} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("studies", nargs="?", type=int, default=500, help="for each row")
    print_rates(parser.parse_args().studies)
