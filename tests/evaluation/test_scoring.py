import json
from collections import defaultdict

import numpy as np
import pytest

from pcdet.commands.evaluate import evaluate
from pcdet.config.data import KittiConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.kitti_format.camera import read_camera
from pcdet.evaluation.scoring import score_detections
from pcdet.structures.boxes import Detections

CLASSES = ("Car", "Pedestrian", "Cyclist")


def open_kitti(root, classes=CLASSES):
    return open_dataset(KittiConfig(name="kitti", root=root, classes=classes, range=(0, -40, -3, 70.4, 40, 1)))


def near_misses(dataset):
    rng = np.random.default_rng(0)
    found = {}
    for frame_id in dataset.ids("val"):
        labels = dataset.labels(frame_id)
        labels = labels[labels.classes >= 0]
        geometry = (labels.geometry + rng.normal(0, 0.07, labels.geometry.shape)).astype(np.float32)
        found[frame_id] = Detections(geometry, labels.classes, rng.random(len(labels), "f4"), np.arange(len(labels)))
    return found


def test_the_figures_are_those_of_evaluate_on_the_written_files(tiny_root, tmp_path):
    dataset = open_kitti(tiny_root)
    found = near_misses(dataset)
    found["000015"] = found["000015"][:0]
    scores = score_detections(dataset, found, tmp_path / "predictions")
    assert 0 < scores.class_ap["Car"] < 100
    assert scores == score_detections(dataset, found) == evaluate(tiny_root, tmp_path)
    assert (tmp_path / "predictions/000015.txt").read_text() == ""
    assert "simulated" in scores.table()


def test_only_the_configured_classes_are_scored(tiny_root):
    dataset = open_kitti(tiny_root, ("car",))
    scores = score_detections(dataset, near_misses(dataset))
    assert scores.class_ap == {"car": scores.metrics["Car_3d/moderate_R40"]}
    assert scores.mean_ap == scores.class_ap["car"] > 0


def test_a_box_that_is_not_finite_is_left_out(tiny_root, caplog):
    dataset = open_kitti(tiny_root)
    found = near_misses(dataset)
    found["000012"].geometry[0, 3] = np.inf
    assert score_detections(dataset, found) == score_detections(dataset, found | {"000012": found["000012"][1:]})
    assert "Frame 000012: left out 1" in caplog.text


@pytest.mark.parametrize("model", ["second_iou", "pv_rcnn"])
def test_openpcdets_boxes_get_its_lines_and_its_figures(kitti_sample, shared_data, tmp_path, model):
    folder, dataset = shared_data / "openpcdet" / model, open_kitti(kitti_sample)
    lines = defaultdict(list)
    for line in (folder / "val_predictions.txt").read_text().splitlines():
        frame_id, name, *values = line.split()
        lines[frame_id].append([CLASSES.index(name), *map(float, values)])
    rows = {frame_id: np.reshape(lines[frame_id], (-1, 16)) for frame_id in dataset.ids("val")}
    # Rounding to four digits has tied some scores that OpenPCDet saw as distinct.
    rng = np.random.default_rng(0)
    found = {
        frame_id: Detections(
            read_camera(dataset.layout, frame_id)[0].lidar_boxes(values[:, 8:15]),
            values[:, 0].astype(np.int64),
            (values[:, 15] + rng.uniform(-4e-5, 4e-5, len(values))).astype(np.float32),
            np.arange(len(values)),
        )
        for frame_id, values in rows.items()
    }
    metrics = score_detections(dataset, found, tmp_path).metrics

    expected = json.loads((folder / "metrics.json").read_text())
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=0.001)
    written = [
        line.split()[1:] for frame_id in rows for line in (tmp_path / f"{frame_id}.txt").read_text().splitlines()
    ]
    errors = np.abs(np.array(written, float) - np.concatenate(list(rows.values()))[:, 1:])
    assert errors[:, 3:7].max() < 0.1  # Pixels: the shared boxes are rounded to a tenth of a millimetre.
    assert np.delete(errors, np.s_[3:7], axis=1).max() < 2e-4
