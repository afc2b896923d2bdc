from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.datasets.samples import TrainingSamples
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.structures.boxes import OTHER_CLASS
from tests.fixtures.configs import tiny_config
from tests.fixtures.scenes import World, box_at, cloud, inside, labels_of, local

CAR, SIGN = 0, 1
ROAD_HEIGHT, OBJECT, BACKGROUND = -1.75, 0.5, 0.125
"""Objects and background are told apart by their intensities."""
SETTINGS = (
    *("base=recipes/efficient", "data.range=[0, -25.6, -3, 51.2, 25.6, 5]", "augment.paste.counts={}"),
    *("augment.rotation=[0, 0]", "augment.scale=[1, 1]", "augment.mirror=[]", "augment.paste.top_up=false"),
)
epochs = st.integers(0, 10**6)


def surface(least, greatest, count):
    points = np.random.default_rng(0).uniform(least, greatest, (count, 3))
    return np.column_stack([points, np.full(count, BACKGROUND)]).astype(np.float32)


def road(slope=0.0, left=25):
    points = surface((1, -25, ROAD_HEIGHT), (50, left, ROAD_HEIGHT), 12000)
    points[:, 2] += slope * points[:, 0]
    return points


def samples_of(background, *overrides, box=None, label=CAR):
    """The frame 'source' has one object of 400 points, and 'target' has only the background."""
    box = box or box_at(12, 0, heading=0.5)
    world = World({"source": labels_of([box], [label]), "target": labels_of([], [])})
    world.clouds = {
        "source": np.concatenate([cloud(box, 400), road() - np.float32([0, 0, 0.01, 0])]),
        "target": background,
    }
    return TrainingSamples(world, world.labelled, tiny_config("second", "unused", *SETTINGS, *overrides), 0)


def pasted_boxes(samples, count=30):
    return np.concatenate([samples.sample("target", epoch).boxes.geometry for epoch in range(count)])


@cache
def on_a_slope():
    return samples_of(road(slope=0.02), "augment.mirror=[y]")


@given(epochs)
def test_objects_stand_apart_on_the_ground_and_hold_only_their_own_points(epoch):
    points, boxes = on_a_slope().sample("target", epoch)
    geometry, is_object = boxes.geometry, points[:, 3] == OBJECT
    assert 2 <= len(boxes) <= 12
    assert points.dtype == geometry.dtype == np.float32
    assert np.count_nonzero(pairwise_bev_iou(geometry, geometry)) == len(boxes)
    assert geometry[:, 2] - geometry[:, 5] / 2 == pytest.approx(ROAD_HEIGHT + 0.02 * geometry[:, 0], abs=0.15)
    assert np.array_equal(sum(inside(points, box) for box in geometry), is_object)


@given(epochs)
def test_an_object_shows_the_sensor_the_side_that_was_scanned_and_thins_with_distance(epoch):
    points, boxes = on_a_slope().sample("target", epoch)
    for box in boxes.geometry:
        assert abs(box[6] - np.arctan2(box[1], box[0])) == pytest.approx(0.5, abs=0.101)
        assert inside(points, box).sum() == pytest.approx(400 * (12 / np.hypot(*box[:2])) ** 2, abs=45)


def test_places_and_sizes_vary_as_configured():
    boxes = pasted_boxes(samples_of(road(), "augment.paste={turn: 0.2, further: 3, resize: 0.05}"))
    assert np.quantile(np.arctan2(boxes[:, 1], boxes[:, 0]), [0, 1]) == pytest.approx([-0.2, 0.2], abs=0.01)
    assert np.quantile(np.hypot(boxes[:, 0], boxes[:, 1]), [0, 1]) == pytest.approx([12, 36], abs=1)
    assert np.quantile(boxes[:, 3:6] / (3, 1.5, 1.5), [0, 1]) == pytest.approx([0.95, 1.05], abs=0.003)


def test_nothing_is_pasted_inside_a_wall_or_behind_it():
    wall = surface((17, -25, ROAD_HEIGHT), (17.2, 25, 1), 30000)
    distances = pasted_boxes(samples_of(np.concatenate([road(), wall])))[:, 0]
    assert 14 < distances.max() < 16


def test_nothing_is_pasted_outside_the_field_of_view():
    sideways = pasted_boxes(samples_of(road(left=0)))[:, 1]
    assert sideways.min() < -3 and sideways.max() < 0.5


def test_a_pasted_object_casts_a_shadow():
    still = "augment.paste={turn: 0, further: 1}"
    points, _ = samples_of(road(), still).sample("target", 0)

    def behind(points):
        return np.count_nonzero((points[:, 0] > 18) & (points[:, 0] < 30) & (np.abs(points[:, 1]) < 0.4))

    assert behind(road()) > 30 and behind(points) == 0


@given(epochs)
def test_a_frames_own_object_keeps_its_points_as_it_is_resized(epoch):
    points, boxes = on_a_slope().sample("source", epoch)
    box = box_at(12, 0, heading=0.5)
    kept = local(points[inside(points, boxes.geometry[0]) & (points[:, 3] == OBJECT)], boxes.geometry[0])
    assert np.sort(kept[:, 0]) == pytest.approx(np.sort(local(cloud(box, 400), np.array(box))[:, 0]), abs=1e-4)
    assert boxes.geometry[0, 2] - boxes.geometry[0, 5] / 2 == pytest.approx(ROAD_HEIGHT)
    assert (boxes.geometry[0, 3:6] != box[3:6]).all()


@pytest.mark.parametrize(
    ("clearance", "on_ground", "expected"),
    [(3, "true", 3), (-0.4, "true", -0.4), (0.2, "true", 0), (0.2, "false", 0.2)],
)
def test_a_class_that_does_not_stand_on_the_ground_keeps_its_height(clearance, on_ground, expected):
    sign = [12, 0, ROAD_HEIGHT + clearance + 0.5, 1, 1, 1, 0]
    boxes = pasted_boxes(samples_of(road(), f"augment.paste.on_ground={on_ground}", box=sign, label=SIGN), count=3)
    assert np.median(boxes[:, 2] - boxes[:, 5] / 2 - ROAD_HEIGHT) == pytest.approx(expected, abs=0.05)


def test_a_sign_is_not_pasted_behind_a_building_and_leaves_the_road_in_sight():
    building = surface((17, -25, ROAD_HEIGHT), (17.2, 25, 5), 40000)
    samples = samples_of(np.concatenate([road(), building]), box=[12, 0, 1.75, 1, 1, 1, 0], label=SIGN)
    assert 15 < pasted_boxes(samples)[:, 0].max() < 18.5  # Depths are compared in rings of 0.9 m.
    assert np.count_nonzero(samples.sample("target", 0).points[:, 2] == ROAD_HEIGHT) == len(road())


@pytest.mark.parametrize(("background", "label"), [(road()[:0], CAR), (road(), OTHER_CLASS)])
def test_with_no_scene_or_no_object_nothing_is_pasted(background, label):
    points, boxes = samples_of(background, label=label).sample("target", 0)
    assert (len(points), len(boxes)) == (len(background), 0)
