"""Waymo through the commands, with a very narrow detector."""

import copy
import json

import numpy as np
import pytest

import pcdet
from pcdet.benchmarks import waymo as benchmark
from pcdet.cli.main import main
from pcdet.datasets.simulator.segments import write_segment
from pcdet.datasets.waymo_format.segment import TYPES
from pcdet.errors import UserError
from pcdet.evaluation.scoring import score_detections
from pcdet.ops.geometry import enclosing_box
from pcdet.structures.boxes import Detections
from tests.fixtures.waymo import NARROW, segment_path


def changed(frames, change):
    frames = copy.deepcopy(frames)
    for label in (label for frame in frames for label in frame.labels):
        change(label)
    return frames


def perfect(dataset):
    found = {}
    for frame_id in dataset.ids("val"):
        labels = dataset.labels(frame_id)
        labels = labels[labels.classes >= 0]
        found[frame_id] = Detections(labels.geometry, labels.classes, np.ones(len(labels), np.float32), labels.classes)
    return found


def test_simulated_frames_have_real_size_and_points_in_their_boxes(open_waymo, tmp_path):
    assert main(["simulate", "--format", "waymo", "--frames", "2", "--output", str(tmp_path / "new")]) == 0
    dataset = open_waymo(tmp_path / "new")
    (frame_id,) = dataset.ids("train")
    points, objects = dataset.scans.points(frame_id), dataset.objects(frame_id)
    assert dataset.simulated
    assert 150_000 < len(points) < 210_000
    assert np.histogram(np.arctan2(points[:, 1], points[:, 0]), 12)[0].min() > 5000
    cars = objects[(objects["type"] == TYPES["Vehicle"]) & (objects["points"] > 50)]
    inside = np.bincount(enclosing_box(points[points[:, 2] > 0.05], cars["box"]) + 1)[1:]
    np.testing.assert_allclose(inside, cars["points"], rtol=0.1)


def test_a_round_then_test_evaluate_and_a_selection_blind_to_labels(waymo_root, waymo_frames, waymo_cache, tmp_path):
    config = pcdet.load_config("waymo/second_crb", [f"data.root={waymo_root}", *NARROW])
    pcdet.train_active(config, tmp_path / "run")
    checkpoint, saved = tmp_path / "run/round_1/checkpoint.pth", tmp_path / "test/predictions"
    scores = pcdet.test(config, checkpoint, tmp_path / "test")
    assert json.loads((tmp_path / "run/round_1/metrics.json").read_text()) == scores.metrics
    assert (saved / "submission.bin").stat().st_size
    assert pcdet.evaluate(saved / "labels.bin", saved / "submission.bin").metrics == scores.metrics

    def scramble(label):
        label.type, label.box.x = 5 - label.type, np.nan

    chosen = pcdet.select(config, checkpoint, 3, tmp_path / "before").ids
    write_segment(segment_path(waymo_root, "training", "a"), changed(waymo_frames[:3], scramble))
    assert pcdet.select(config, checkpoint, 3, tmp_path / "after").ids == chosen
    assert (tmp_path / "after/selection.csv").read_text() == (tmp_path / "before/selection.csv").read_text()


def test_true_boxes_score_100_here_and_from_their_files(open_waymo, waymo_root, tmp_path):
    dataset = open_waymo(waymo_root, "data.classes=[Pedestrian, Vehicle]")
    scores = score_detections(dataset, perfect(dataset), tmp_path)
    assert scores.class_ap == pytest.approx({"Pedestrian": 100, "Vehicle": 100})
    assert (
        pcdet.evaluate(tmp_path / "labels.bin", tmp_path / "submission.bin").metrics.items() >= scores.metrics.items()
    )


def test_labels_without_point_counts_train_but_are_not_scored(open_waymo, waymo_root, waymo_frames):
    old = changed(waymo_frames[:1], lambda label: label.ClearField("points"))
    write_segment(segment_path(waymo_root, "validation", "c"), old)
    dataset = open_waymo(waymo_root)
    assert (dataset.labels("c_000").classes >= 0).any()
    with pytest.raises(UserError, match=r"v1\.2"):
        score_detections(dataset, perfect(dataset))
    with pytest.raises(UserError, match=r"v1\.2"):
        dataset.check_validation()


def test_a_label_of_no_size_is_left_out_and_one_with_no_place_is_refused(open_waymo, waymo_root, waymo_frames, caplog):
    frames = copy.deepcopy(waymo_frames[:2])
    frames[0].labels[0].box.width, frames[1].labels[0].box.x = 0, np.nan
    write_segment(segment_path(waymo_root, "validation", "c"), frames)
    dataset = open_waymo(waymo_root)
    assert len(dataset.labels("c_000")) == len(frames[0].labels) - 1
    assert "frame 0: left out 1 label(s) with no size" in caplog.text
    with pytest.raises(UserError, match=r"segment-c.*frame 1 has a label .* NaN"):
        dataset.labels("c_001")


def test_the_benchmark_runs_without_the_official_package(monkeypatch, tmp_path):
    monkeypatch.setenv(benchmark.ENVIRONMENT_VARIABLE, str(tmp_path / "none"))
    rows = list(benchmark.rows(decoded=1, scored=5, segments=2))
    assert [row.baseline for row in rows] == 4 * [None]
    assert rows[-1].name.startswith("Opening 396 ")
