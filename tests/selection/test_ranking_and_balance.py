import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy

from pcdet.selection.balance import balance_classes, label_entropy
from pcdet.selection.ranking import top_k

counts = st.lists(st.lists(st.integers(0, 6), min_size=3, max_size=3), min_size=1, max_size=12).map(np.array)


def test_ties_go_to_the_lowest_index_and_nan_last():
    assert top_k(np.array([np.nan, 1, 3, 1, np.nan, -2]), 9).tolist() == [2, 1, 3, 5, 0, 4]


def test_label_entropy_by_hand():
    e = math.e
    lone_car = math.log(e + 2) - e / (e + 2)
    table = np.array([[1, 0, 0], [1, 1, 1], [0, 0, 0], [2, 0, 1]])
    assert label_entropy(table)[:3] == pytest.approx([lone_car, math.log(3), 0])
    assert label_entropy(table, "floor") == pytest.approx([math.log(3), math.log(3), 0, 1.5 * math.log(2)])


@given(counts, st.sampled_from(["softmax", "floor"]))
def test_label_entropy_ties_exactly_under_other_class_names(table, form):
    assert np.array_equal(label_entropy(table, form), label_entropy(table[:, [2, 0, 1]], form))


@given(counts, st.lists(st.integers(0, 20), min_size=3, max_size=3).map(np.array))
def test_each_balancing_pick_is_the_best_left_and_empty_frames_go_last(table, owned):
    left = set(range(len(table)))
    for pick, score in zip(*balance_classes(table, owned, len(table)), strict=True):
        totals = {row: owned + table[row] for row in left}
        values = {row: entropy(softmax(total / total.sum())) if total.any() else 0 for row, total in totals.items()}
        rivals = [row for row in left if table[row].any()] or left
        assert pick in rivals
        assert score == pytest.approx(values[pick]) == max(values[row] for row in rivals)
        left.remove(pick)
        owned = totals[pick]
    assert not left
