import pytest
import pytrec_eval

from survey.analysis.reporting import trec
from tests.survey.analysis.factories import analyze_rows, make_list, make_random_rows


def list_trec_measures(list_length):
    """Return trec_eval's measure and relevance level for each of our metrics."""
    cutoffs = {3: [3], 5: [5], 10: [5, 10], 20: [5, 10, 20]}[list_length]
    return {
        "ndcg_pooled": (f"ndcg_cut_{list_length}", 1),
        **{f"precision_2_at_{k}": (f"P_{k}", 2) for k in cutoffs},
        **{f"precision_2_1_at_{k}": (f"P_{k}", 1) for k in cutoffs},
    }


def run_trec_eval(qrels, run, measure, level):
    judged = pytrec_eval.parse_qrel(qrels.splitlines())
    evaluator = pytrec_eval.RelevanceEvaluator(judged, {measure}, relevance_level=level)
    scores = evaluator.evaluate(pytrec_eval.parse_run(run.splitlines()))
    # As with trec_eval -c, a subject whose list is empty scores 0.
    return {subject: scores.get(subject, {measure: 0})[measure] for subject in judged}


@pytest.mark.parametrize("list_length", [3, 5, 10, 20])
@pytest.mark.parametrize("seed", range(3))
def test_trec_eval_agrees_on_studies_with_ties_and_short_lists(seed, list_length):
    rows = make_random_rows(seed, 12, list_length=list_length)
    rows = [[*row, list_length, seed % 2] for row in rows]
    analysis, measures = (
        analyze_rows(rows, ["list_length", "synthetic"]),
        list_trec_measures(list_length),
    )
    assert set(analysis.definitions) == {*measures, "ndcg", "novelty", "novelty_relevant"}
    qrels = trec.format_qrels(analysis)
    for method in analysis.methods:
        for metric, measure in measures.items():
            expected = run_trec_eval(qrels, trec.format_run(analysis, method), *measure)
            assert analysis.get_scores(metric)[method].to_dict() == pytest.approx(
                expected, abs=1e-9
            )


def test_scores_fall_with_rank():
    run = trec.format_run(analyze_rows(make_list("A", [0, 2])), "A")
    assert run == "s Q0 A1 1 10 A\ns Q0 A2 2 9 A\n"


def test_ids_with_spaces_stay_one_field_and_stay_distinct():
    rows = [["#a b", "A", 1, "x y", 1, 1], ["#a b", "A", 2, "x%20y", 2, 1]]
    assert trec.format_qrels(analyze_rows(rows)) == "%23a%20b 0 x%20y 1\n%23a%20b 0 x%2520y 2\n"


def test_any_method_name_becomes_a_file_name_of_its_own():
    names = trec.build_run_names(["CCF", "ccf", "BM25_10:k=30,b=0.5", "../../x y", "..", "é" * 300])
    expected = ["CCF", "ccf_", "BM25_10_k=30,b=0.5", "_.._x_y", "method", "é" * 60]
    assert list(names.values()) == expected
