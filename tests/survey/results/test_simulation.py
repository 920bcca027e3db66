"""A quick version of benchmarks/verdicts.py. All answers are simulated."""

import pytest
from scipy.stats import binomtest

from benchmarks import verdicts
from survey.analysis.definitions import ALPHA

STUDY_COUNT = 12


@pytest.mark.any_database
def test_false_verdicts_are_rare_and_the_planned_sample_has_its_power(
    run_command, stub_figures, tmp_path, monkeypatch
):
    monkeypatch.setattr(verdicts, "POPULATION_SIZE", 50_000)
    path, counts = tmp_path / "judgments.csv", {True: [], False: []}
    for scenario in verdicts.list_scenarios():
        counts[scenario.is_error].append(verdicts.count_verdicts(scenario, STUDY_COUNT, path))
    total = 4 * STUDY_COUNT
    assert binomtest(sum(counts[True]), total, ALPHA, "greater").pvalue > 0.05
    assert binomtest(sum(counts[False]), total, verdicts.POWER, "less").pvalue > 0.05
    run_command(*verdicts.build_arguments(path, scenario))
    assert verdicts.compute_headline(path, scenario) in run_command.stderr
