"""Regions for a class that has next to no labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet import load_config
from pcdet.datasets.base import open_dataset
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.runs.rounds import as_boxes
from pcdet.runs.selection import Selection
from pcdet.strategies.contract.rig import build_rig
from pcdet.strategies.lookalikes import free_standing, pick_lookalikes
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.selecting import select_frames
from pcdet.structures.boxes import Labels


@given(st.integers(0, 2**32 - 1))
def test_each_thing_that_stands_free_gets_its_own_box(seed):
    rng = np.random.default_rng(seed)
    ground = np.r_[rng.uniform(-0.03, 0.03, 2), rng.uniform(-2, 0)]
    clouds, boxes = [np.c_[rng.uniform(-30, 30, (2000, 2)), np.zeros(2000)]], []
    for x in -20, 0, 20:
        y, length, width, height, heading = rng.uniform([-9, 2, 0.5, 1, -4], [9, 4, 1, 2, 4])
        along, across, up = (rng.random((3000, 3)) * [length, width, height]).T
        places = x + 1j * y + (along - length / 2 + 1j * (across - width / 2)) * np.exp(1j * heading)
        clouds.append(np.c_[places.real, places.imag, up])
        boxes.append([x, y, ground @ [x, y, 1] + height / 2, length, width, height, heading])
    points, boxes = np.concatenate(clouds), as_boxes(boxes)
    points[:, 2] += points[:, :2] @ ground[:2] + ground[2]

    found, _ = free_standing(points, ground)
    found = as_boxes(found[found[:, 0].argsort()])
    assert len(found) == 3 and (pairwise_bev_iou(found, boxes).diagonal() > 0.8).all()
    assert found[:, [2, 5]] == pytest.approx(boxes[:, [2, 5]], abs=0.02)


@pytest.mark.parametrize("points", [np.zeros((0, 4)), np.zeros((50, 4)), np.ones((3, 4))])
def test_bare_ground_and_stray_points_hold_nothing(points):
    boxes, counts = free_standing(points, np.zeros(3))
    assert (boxes.shape, counts.shape) == ((0, 7), (0,))


def test_with_no_detector_they_find_each_class_in_real_scans(kitti_sample):
    config = load_config("kitti/second_iou_small", [f"data.root={kitti_sample}"])
    dataset = open_dataset(config.data)
    picks = pick_lookalikes(Scanner(config, None, dataset.scans, 0), dataset.ids("train"), {0: 12, 1: 12, 2: 12})
    regions = Selection(tuple(picks)).regions
    found = sum(dataset.labels(one).within(as_boxes(rows)).class_counts(3) for one, rows in regions.items())
    assert len(regions) == 36 and (found >= 4).all()


@pytest.mark.parametrize(("cyclists", "round_index", "sought"), [(2, 1, 4), (0, 2, 2), (3, 1, 0)])
def test_a_scarce_class_gets_a_share_that_shrinks_by_the_round(cyclists, round_index, sought):
    rig = build_rig("second_iou")
    config, (known, *pool) = rig.config.changed("active", unit="boxes"), rig.pool_ids
    classes = np.repeat([0, 1, 2], [3, 3, cyclists])
    labels = Labels(np.ones((len(classes), 7), np.float32), classes, np.ones(len(classes), bool))
    picks = select_frames(config, rig.detector, rig.scans, pool, {known: labels}, 12, round_index).frames
    by_size = [pick for pick in picks if pick.box[3:6] == config.model.anchors["Cyclist"].size]
    assert len(picks) == 12 and by_size == list(picks[:sought])
