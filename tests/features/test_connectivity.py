import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from features import correlation_vectors, graph_measures


def test_correlations_are_detrended_and_thresholded():
    rng = np.random.default_rng(0)
    series = rng.normal(size=(60, 6)) + 0.6 * rng.normal(size=(60, 1)) + np.arange(60)[:, None]
    frame = pd.DataFrame(series, columns=list("abcdef"))
    edges = correlation_vectors({"01": frame, "02": frame.iloc[:, ::-1], "03": frame.assign(f=1)})
    for edge, value in edges.loc["01"].items():
        test = stats.pearsonr(*signal.detrend(frame[edge.split(" - ")], axis=0).T)
        assert value == pytest.approx(test.statistic * (test.pvalue < 0.05))
    assert 0 < (edges.loc["01"] == 0).sum() < edges.shape[1] == 15
    np.testing.assert_allclose(edges.loc["02"], edges.loc["01"])
    assert edges.loc["03"].isna().sum() == 5


@pytest.mark.parametrize("rule", [{"threshold": 3}, {"density": 4 / 6}])
def test_graph_measures_of_a_triangle_with_a_tail(rule):
    matrix = [[9, 5, 4, 1], [5, 9, 3, 2], [4, 3, 9, 6], [1, 2, 6, 9]]
    measures = graph_measures({"01": matrix}, **rule).loc["01"]
    expected = {
        "global efficiency": 5 / 6,
        "local efficiency": 7 / 12,
        "assortativity": -5 / 7,
        "mean clustering": 7 / 12,
        "2 betweenness": 2 / 3,
        "3 degree": 1 / 3,
    }
    assert measures[list(expected)].to_dict() == pytest.approx(expected)
    assert len(measures) == 3 * 4 + 6


@pytest.mark.parametrize(
    ("function", "arrays", "message"),
    [
        (graph_measures, [np.tri(3)], "symmetric"),
        (graph_measures, [np.eye(3), np.eye(4)], "different regions"),
        (correlation_vectors, [np.full((9, 3), np.nan)], "missing"),
        (correlation_vectors, [np.eye(3)], "3 time points"),
        (correlation_vectors, [np.zeros((9, 500))], "440 regions"),
    ],
)
def test_bad_arrays_are_named(function, arrays, message):
    with pytest.raises(ValueError, match=message):
        function(dict(enumerate(arrays)))
