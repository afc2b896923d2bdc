import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pcdet.reports.estimates import Curve, Estimate

scores = st.integers(0, 1000).map(lambda tenths: tenths / 10)
curves = st.lists(st.tuples(st.integers(1, 500), scores), min_size=1, max_size=6).map(
    lambda steps: Curve(tuple(zip(itertools.accumulate(step for step, _ in steps), (y for _, y in steps), strict=True)))
)


@given(curves, st.integers(-5, 2000))
def test_a_curve_is_linear_between_its_rounds_and_unknown_beyond_them(curve, cost):
    expected = np.interp(cost, *zip(*curve.points, strict=True), left=np.nan, right=np.nan)
    assert curve.at(cost) == (None if np.isnan(expected) else pytest.approx(expected))
    assert [curve.at(cost) for cost, _ in curve.points] == [value for _, value in curve.points]


@given(curves, scores)
def test_nothing_before_the_first_crossing_is_as_high(curve, target):
    cost = curve.cost_to_reach(target)
    assert all(value < target for spent, value in curve.points if cost is None or spent < cost)
    if cost is not None and curve.points[0][1] < target:
        assert curve.at(cost) == pytest.approx(target)


def test_rounds_that_bought_no_box_count_by_their_latest():
    curve = Curve(((0, 10), (0, 20), (100, 30), (100, 40)))
    assert [curve.at(cost) for cost in (0, 50, 100, 101)] == [20, 25, 40, None]
    assert [curve.cost_to_reach(target) for target in (15, 35, 41)] == [0, 100, None]


@given(st.lists(scores, min_size=2, max_size=8, unique=True))
def test_the_interval_is_students(values):
    estimate = Estimate.of([None, *values])
    assert estimate.interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()), abs=1e-6)
    assert (estimate.seeds, estimate.spread) == (len(values), pytest.approx(np.std(values, ddof=1)))


def test_one_seed_has_no_spread_and_none_has_no_mean():
    assert (Estimate((-0.001,)).with_interval("+.2f"), Estimate((2,)).with_spread()) == ("+0.00", "2.00")
    assert Estimate(()).with_spread() == Estimate(()).with_interval(".0f") == "–"
