import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.selection.information import greedy_log_determinant, greedy_trace, posterior_covariance
from pcdet.selection.submodular import _Coverage, lazy_greedy

generators = st.integers(0, 1000).map(np.random.default_rng)


def plain_greedy(objective, size, count):
    picks = []
    for _ in range(count):
        picks.append(max((row for row in range(size) if row not in picks), key=lambda row: objective([*picks, row])))
    return picks


@given(generators)
def test_lazy_greedy_equals_plain_greedy(rng):
    features = rng.exponential(size=(25, 14)) * (rng.random((25, 14)) < 0.5)
    features[[3, 11]], features[20] = 0, features[5]
    picks, gains = lazy_greedy(features, 25)
    assert picks.tolist() == plain_greedy(lambda rows: np.log1p(features[rows].sum(0)).sum(), 25, 25)
    assert gains.sum() == pytest.approx(np.log1p(features.sum(0)).sum())


@given(generators)
def test_kecor_maximises_the_log_determinant(rng):
    features, known, diagonal = rng.normal(size=(15, 6)), rng.normal(size=(3, 6)), 0.01 + 0.1 * rng.random(15)
    kernel = 0.01 * features @ np.linalg.solve(0.01 * np.eye(6) + known.T @ known, features.T) + np.diag(diagonal)
    picks, pivots = greedy_log_determinant(features, 0.01 * posterior_covariance(known, 0.1), diagonal, 10)
    assert picks.tolist() == plain_greedy(lambda rows: np.linalg.slogdet(kernel[np.ix_(rows, rows)])[1], 15, 10)
    assert pivots.prod() == pytest.approx(np.linalg.det(kernel[np.ix_(picks, picks)]))


def test_kecor_stops_at_a_pivot_that_is_not_positive():
    features = np.array([[1.0, 0], [2, 0], [0, 0]])
    assert greedy_log_determinant(features, np.eye(2), np.zeros(3), 3).indices.tolist() == [1]


@given(generators)
def test_bait_minimises_the_trace(rng):
    features, known = rng.normal(size=(15, 6)), rng.normal(size=(3, 6))
    fisher, prior = features.T @ features + known.T @ known, 0.01 * np.eye(6) + known.T @ known

    def objective(rows):
        return -np.trace(np.linalg.solve(prior + features[rows].T @ features[rows], fisher))

    picks, gains = greedy_trace(features, posterior_covariance(known, 0.1), fisher, 10)
    assert picks.tolist() == plain_greedy(objective, 15, 10)
    assert gains.sum() == pytest.approx(objective(picks) - objective([]))


def test_fresh_bounds_save_tries_among_rows_that_are_much_alike(monkeypatch):
    features = np.random.default_rng(0).gamma(8, 1 / 8, size=(2000, 200)).astype(np.float32)
    expected, covered = [], np.ones(200)
    for _ in range(100):
        gains = np.log1p(features / covered).sum(1)
        gains[expected] = 0
        expected.append(gains.argmax())
        covered += features[expected[-1]]
    tried, gain = [], _Coverage.gain
    monkeypatch.setattr(_Coverage, "gain", lambda self, row: tried.append(row) or gain(self, row))
    assert lazy_greedy(features, 100).indices.tolist() == expected
    with_bounds = len(tried)
    monkeypatch.setattr(_Coverage, "gain_bounds", lambda self: np.inf)
    assert lazy_greedy(features, 100).indices.tolist() == expected
    assert with_bounds < (len(tried) - with_bounds) / 10
