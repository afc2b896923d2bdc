from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.engine.mirroring import averaged
from pcdet.structures.boxes import Detections


def detections(*rows):
    """Each row is x, y, heading, class and score."""
    x, y, heading, classes, scores = np.float32(rows).reshape(-1, 5).T
    geometry = np.column_stack([x, y, np.tile([-1, 4, 2, 1.5], (len(x), 1)), heading]).astype(np.float32)
    return Detections(geometry, classes.astype(int), scores, np.arange(len(x)))


def test_twins_are_averaged_and_a_box_with_none_loses_half_of_its_score():
    found = detections((10, 3, 0.2, 0, 0.9), (20, 5, 0, 0, 0.8), (30, 5, 0, 0, 0.6), (40, 18, 0, 0, 0.5))
    mirrored = detections((10.4, -3.2, np.pi - 0.4, 0, 0.7), (20, -5, 0, 1, 0.9), (50, 0, 0, 0, 0.9))
    both = averaged(found, mirrored, reach=16)
    assert both.scores == pytest.approx([0.8, 0.5, 0.4, 0.3])
    assert both.geometry[:, [0, 1, 6]].ravel() == pytest.approx([10.2, 3.1, 0.3, 40, 18, 0, 20, 5, 0, 30, 5, 0])


@given(st.integers(0, 6), st.integers(0, 10**6))
def test_a_perfect_mirror_image_changes_nothing_and_an_empty_one_only_the_scores(count, seed):
    rng = np.random.default_rng(seed)
    found = detections(*[(10 * row, *rng.uniform(-3, 3, 2), rng.integers(3), 1 / (row + 1)) for row in range(count)])
    image = replace(found, geometry=found.geometry * np.float32([1, -1, 1, 1, 1, 1, -1]))
    for mirrored, share in (image, 1), (detections(), 0.5):
        both = averaged(found, mirrored, reach=16)
        assert both.geometry == pytest.approx(found.geometry) and both.scores == pytest.approx(share * found.scores)
        assert both.geometry.dtype == both.scores.dtype == np.float32
