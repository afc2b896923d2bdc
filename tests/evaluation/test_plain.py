import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity, box

from pcdet.cli.main import main
from pcdet.config.data import CustomConfig
from pcdet.datasets.base import open_dataset
from pcdet.evaluation.plain.metric import plain_ap
from pcdet.evaluation.scoring import score_detections
from pcdet.structures.boxes import Boxes, Detections

CLASSES = ("Car", "traffic cone")


def reference_iou(a, b, kind):
    first, second = (
        affinity.translate(affinity.rotate(box(-dx / 2, -dy / 2, dx / 2, dy / 2), turn, use_radians=True), x, y)
        for x, y, _, dx, dy, _, turn in (a, b)
    )
    shared, sizes = first.intersection(second).area, first.area + second.area
    if kind == "3d":
        shared *= max(0, min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2))
        sizes = first.area * a[5] + second.area * b[5]
    return shared / (sizes - shared)


def reference_ap(labels, detections, position, threshold, kind, near, far):
    free = {name: list(boxes.geometry[boxes.classes == position]) for name, boxes in labels.items()}
    total = sum(near <= math.hypot(*true[:2]) < far for boxes in free.values() for true in boxes)
    found = [
        (score, name, one)
        for name, boxes in detections.items()
        for one, label, score in zip(boxes.geometry, boxes.classes, boxes.scores, strict=True)
        if label == position
    ]
    hits = []
    for _, name, one in sorted(found, key=lambda item: -item[0]):
        overlaps = [reference_iou(one, true, kind) for true in free[name]]
        hit = max(overlaps, default=0) >= threshold
        if near <= math.hypot(*(free[name].pop(np.argmax(overlaps)) if hit else one)[:2]) < far:
            hits.append(hit)
    precisions = [sum(hits[: rank + 1]) / (rank + 1) for rank in range(len(hits))]
    return 100 * sum(max(precisions[rank:]) for rank, hit in enumerate(hits) if hit) / total if total else None


@given(st.integers(0, 10**6))
def test_plain_ap_equals_a_plain_reference(seed):
    rng, labels, detections = np.random.default_rng(seed), {}, {}
    for name in "abc":
        count = rng.integers(0, 7)
        true = rng.uniform((26, -3, 0, 3, 1.5, 1, -3), (34, 3, 1, 5, 2, 2, 3), (count, 7)).astype(np.float32)
        labels[name] = Boxes(true, rng.integers(-1, 2, count))
        rows = rng.integers(0, max(count, 1), 2 * count)
        noisy = (true[rows] + rng.normal(0, 0.12, (len(rows), 7))).astype(np.float32)
        detections[name] = Detections(noisy, labels[name].classes[rows].clip(0), rng.random(len(rows)), rows)
    expected = {
        f"{name}_{kind}/{span}": reference_ap(labels, detections, position, threshold, kind, *limits)
        for position, (name, threshold) in enumerate(zip(CLASSES, (0.7, 0.5), strict=True))
        for kind in ("3d", "bev")
        for span, limits in {"all": (0, math.inf), "0-30m": (0, 30), "30m+": (30, math.inf)}.items()
    }
    scores = plain_ap(labels, detections, CLASSES, {"Car": 0.7}, bands=[30])
    assert scores.metrics == pytest.approx({key: ap for key, ap in expected.items() if ap is not None})


def test_equal_scores_share_one_point_of_the_curve():
    true, wrong = (10, 0, 0, 4, 2, 2, 0), (20, 0, 0, 4, 2, 2, 0)
    labels = {"a": Boxes(np.float32([true]), np.zeros(1, int))}
    for boxes in (true, wrong), (wrong, true):
        found = Detections(np.float32(boxes), np.zeros(2, int), np.ones(2), np.arange(2))
        scores = plain_ap(labels, {"a": found}, CLASSES)
        assert (scores.class_ap, scores.mean_ap) == ({"Car": 50}, 50)
        assert "No label is a 'traffic cone'" in scores.table()


@pytest.fixture
def evaluate(tmp_path):
    files = {
        "labels/a.txt": "10 0 0 4 2 2 0 Car\n60 0 0 1 1 1 0 traffic cone",
        "labels/b.txt": "",
        "predictions/clouds__a.txt": "11 0 0 4 2 2 0 Car 0.9\n60 0 0 1 1 1 0 traffic cone 0.2",
        "predictions/clouds__b.txt": "60 0 0 1 1 1 0 traffic cone 0.3\n1 0 0 1 1 1 0 Carr 0.3",
        "predictions/clouds__c.txt": "11 0 0 4 2 2 0 Car 1",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(predictions, *flags):
        paths = ["--labels", tmp_path, "--predictions", tmp_path / predictions, "--output", tmp_path]
        return main(["evaluate", *map(str, paths), *flags]) or json.loads((tmp_path / "metrics.json").read_text())

    return run


def test_evaluate_scores_plain_text(evaluate, capsys):
    spans = {"Car": ("all", "0-30m"), "traffic cone": ("all", "50m+")}
    keys = [f"{name}_{kind}/{span}" for name in spans for kind in ("3d", "bev") for span in spans[name]]
    assert evaluate("labels", "--iou", "1") == dict.fromkeys(keys, 100)
    assert evaluate("predictions") == {key: 100 if key.startswith("Car") else 50 for key in keys}
    printed = capsys.readouterr().out
    assert "1 of the 3 frames have no label file" in printed and "Did you mean 'Car'?" in printed
    assert evaluate("predictions", "--iou", "car=0.7")["Car_3d/all"] == 0


@pytest.mark.parametrize("value", ["70", "Cra=0.7", "Car", "nan"])
def test_a_bad_threshold_is_refused(evaluate, capsys, value):
    assert evaluate("predictions", "--iou", value) == 2
    assert "--iou" in capsys.readouterr().err


@pytest.mark.parametrize(("min_points", "ap"), [(0, 50), (1, 200 / 3), (2, 100), (3, 100)])
def test_labels_with_too_few_points_are_neither_missed_nor_hit(tmp_path, min_points, ap):
    """Of four cars, with 3, 2, 1 and no points, the first two are found. The empty one has a point out of range."""
    cars = np.float32([[x, 0, 0, 4, 2, 2, 0] for x in (10, 20, 30, 40)])
    np.save(tmp_path / "a.npy", np.float32([[x, 0, 0, 0] for x in (10, 10, 10, 20, 20, 30, 41)]))
    (tmp_path / "a.txt").write_text("\n".join(f"{' '.join(map(str, car))} Car" for car in cars))
    settings = {"classes": ["Car"], "range": (0, -9, -9, 40, 9, 9), "min_points": min_points}
    dataset = open_dataset(CustomConfig(name="custom", root=tmp_path, **settings))
    found = Detections(cars[:2], np.zeros(2, int), np.float32([0.5, 0.9]), np.arange(2))
    scores = score_detections(dataset, {"a": found}, None)
    assert scores.mean_ap == pytest.approx(ap)
    assert (f"{min_points} label(s) hold fewer" in scores.table()) == (min_points > 0)
