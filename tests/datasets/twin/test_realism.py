"""The twin of the real scans' frames, against those scans. Run with -s to print the table of docs/twin.md."""

import itertools

import numpy as np
import pytest

from pcdet.datasets.kitti_format.camera import read_ground
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import CLASSES
from pcdet.datasets.kitti_format.scans import crop_to_view, read_scan
from pcdet.datasets.simulator.twin.layouts import read_frame
from pcdet.datasets.simulator.twin.surroundings import guess_street, place_clutter
from pcdet.datasets.simulator.twin.terrain import fit_terrain
from pcdet.datasets.simulator.twin.writing import write_frame
from pcdet.ops.geometry import enclosing_box, pairwise_bev_iou

BANDS = (0, 10, 20, 30, 40, 50, 60, np.inf)
ENOUGH_BOXES = 10


@pytest.fixture(scope="module")
def frames(kitti_sample):
    real = Layout(kitti_sample)
    return [read_frame(real, frame_id) for frame_id in sorted(real.scans.ids())]


@pytest.fixture(scope="module")
def twin(frames, tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("twin"))
    for frame in frames:
        write_frame(layout, frame, seed=0)
    return layout


@pytest.fixture(scope="module")
def scans(kitti_sample, twin, frames):
    """The real ones and the twin's, within the camera's view."""
    return [
        [crop_to_view(read_scan(layout.scans[one.id])[0], one.calibration, one.image_size) for one in frames]
        for layout in (Layout(kitti_sample), twin)
    ]


def points_per_box(scans, frames):
    owners = (enclosing_box(points, frame.boxes) for points, frame in zip(scans, frames, strict=True))
    counts = (np.bincount(own + 1, minlength=len(frame.boxes) + 1) for own, frame in zip(owners, frames, strict=True))
    return np.concatenate([count[1:] for count in counts])


def test_points_per_box_are_within_a_factor_of_one_and_a_half(scans, frames):
    real, twin = (points_per_box(one, frames) for one in scans)
    names = np.concatenate([frame.names for frame in frames])
    distances = np.concatenate([np.hypot(*frame.boxes[:, :2].T) for frame in frames])
    ratios = {}
    for name, (near, far) in itertools.product(CLASSES, itertools.pairwise(BANDS)):
        cell = (names == name) & (near <= distances) & (distances < far)
        if cell.sum() >= ENOUGH_BOXES:
            means, medians = ([average(counts[cell]) for counts in (real, twin)] for average in (np.mean, np.median))
            ratios[name, near] = means[1] / means[0], medians[1] / medians[0]
            figures = " | ".join(f"{one:.0f} | {other:.0f} | {other / one:.2f}" for one, other in (means, medians))
            print(f"| {name} | {near}-{far} | {cell.sum()} | {figures} |")
    assert {name for name, _ in ratios} >= {"Car", "Pedestrian", "Cyclist"}
    assert not {cell: pair for cell, pair in ratios.items() if min(pair) < 1 / 1.5 or max(pair) > 1.5}


def test_objects_labelled_as_visible_are_seen(scans, frames):
    visible = np.concatenate([frame.occlusions for frame in frames]) == 0
    real, twin = ((points_per_box(one, frames)[visible] < 5).mean() for one in scans)
    assert twin < real + 0.01


def test_scans_have_nearly_the_real_size_and_reflectance(scans):
    real, twin = map(np.concatenate, scans)
    assert 0.85 < len(twin) / len(real) <= 1
    assert max(map(len, scans[1])) <= max(map(len, scans[0]))
    assert np.quantile(twin[:, 3], (0.1, 0.5, 0.9)) == pytest.approx(np.quantile(real[:, 3], (0.1, 0.5, 0.9)), abs=0.05)


def test_the_plane_file_describes_the_simulated_road(scans, twin, frames):
    errors = []
    for points, frame in zip(scans[1], frames, strict=True):
        a, b, c = read_ground(twin.planes[frame.id], frame.calibration)
        ahead = points[(points[:, 0] < 20) & (np.abs(points[:, 1]) < 3) & (points[:, 2] < -1.3)]
        errors.append(np.median(ahead[:, 2] - ahead[:, :2] @ (a, b) - c))
    assert np.quantile(np.abs(errors), 0.95) < 0.08


@pytest.mark.parametrize("with_plane", [True, False])
def test_boxes_stand_on_the_ground(frames, with_plane):
    gaps = []
    for frame in frames:
        terrain = fit_terrain(frame.boxes, frame.plane if with_plane else None, np.random.default_rng(0))
        gaps.extend(frame.boxes[:, 2] - frame.boxes[:, 5] / 2 - terrain.at(frame.boxes))
    assert np.quantile(np.abs(gaps), 0.99) < 0.1


def test_clutter_keeps_clear_of_boxes_and_of_the_view_of_visible_ones(frames):
    rng = np.random.default_rng(0)
    for frame in frames:
        _, clutter = place_clutter(frame.boxes, frame.occlusions, guess_street(frame.boxes, rng), rng)
        assert len(clutter) > 5
        assert not pairwise_bev_iou(clutter, frame.boxes).any()
        on_the_way = frame.boxes[frame.occlusions == 0, None, :3] * np.linspace(0, 1, 200)[:, None] * (1, 1, 0)
        assert (enclosing_box(on_the_way.reshape(-1, 3), clutter) == -1).all()
