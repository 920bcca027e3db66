import numpy as np
import pytest
import pytrec_eval

from recommender.engine.evaluation import metrics


def test_the_metrics_equal_trec_evals():
    rng = np.random.default_rng(0)
    pools = rng.integers(3, size=(200, 25)) * (rng.random((200, 25)) < rng.random((200, 1)))
    lengths = rng.integers(1, 11, size=200)
    gains = pools[:, :10] * (np.arange(10) < lengths[:, None])
    qrels = {str(q): {str(d): int(g) for d, g in enumerate(pool)} for q, pool in enumerate(pools)}
    run = {str(q): {str(d): -float(d) for d in range(n)} for q, n in enumerate(lengths)}
    actual = {
        "ndcg_cut_10": metrics.compute_ndcg(gains, pools, 10),
        "P_5": metrics.compute_precision(gains > 0, 5),
        "map_cut_10": metrics.compute_average_precision(gains > 0, (pools > 0).sum(axis=1), 10),
        "recip_rank": metrics.compute_reciprocal_rank(gains > 0, 10),
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(actual)).evaluate(run)
    for name, values in actual.items():
        assert values == pytest.approx([expected[query][name] for query in qrels], abs=1e-12)


def test_the_papers_discount_treats_the_first_two_ranks_alike():
    gains = [[1, 0, 2], [0, 1, 2], [0, 0, 0]]
    values = metrics.compute_ndcg(gains, gains, 10, metrics.compute_paper_discount)
    assert values == pytest.approx([0.75395, 0.75395, 0], abs=1e-5)
