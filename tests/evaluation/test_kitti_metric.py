import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.commands.evaluate import evaluate
from pcdet.datasets.kitti_format.objects import Objects
from pcdet.errors import UserError
from pcdet.evaluation.kitti import overlaps
from tests.evaluation.kitti_reference import overlap, reference_metrics

CAR = ["Car", 0, 0, -1.57, 500, 150, 600, 250, 1.5, 1.6, 4.0, -2.0, 1.7, 20.0, -1.57]
FOUND = [*CAR, 0.9]


def write_frames(folder, frames):
    folder.mkdir(parents=True)
    for index, objects in enumerate(frames):
        (folder / f"{index:06d}.txt").write_text("".join(" ".join(map(str, fields)) + "\n" for fields in objects))
    return folder


def score(tmp_path, labels, detections, split=None):
    if split is not None:
        (tmp_path / "split.txt").write_text("".join(f"{index:06d}\n" for index in split))
        split = tmp_path / "split.txt"
    return evaluate(write_frames(tmp_path / "labels", labels), write_frames(tmp_path / "found", detections), split)


def crowded_frame(rng):
    """Objects on top of each other, near every limit of difficulty, and detections with tied scores."""
    names = ["Car", "Car", "Car", "Pedestrian", "Pedestrian", "Cyclist", "Van", "Person_sitting", "DontCare"]
    labels, detections = [], []
    for name in rng.choice(names, rng.integers(9)).tolist():
        left, height = rng.integers(0, 40), rng.choice([24, 25, 27, 40, 42, 60, 60])
        shape = np.array([rng.normal(), left, 100, left + 60, 100 + height, 1.5, 1.6, 4, *rng.normal(0, 0.25, 4)])
        labels.append([name, rng.choice([0, 0, 0.15, 0.3, 0.5, 0.6]), rng.choice([0, 0, 0, 1, 2, 3]), *shape.tolist()])
        for _ in range(rng.integers(4)):
            noisy = shape + rng.normal(0, [1, 4, 0, 4, 0, *[0.07] * 7]) + rng.integers(-2, 3) * np.eye(12)[4]
            guess = name if name in names[:6] and rng.random() < 0.8 else rng.choice(names[:6])
            detections.append([guess, -1, -1, *noisy.tolist(), round(rng.random(), 2)])
    return labels, [detections[index] for index in rng.permutation(len(detections))]


@pytest.mark.parametrize(("seed", "frames"), [(0, 90), (1, 30), (2, 8), (3, 3), (4, 1)])
def test_random_cases_score_as_in_plain_loops(tmp_path, monkeypatch, seed, frames):
    monkeypatch.setattr("pcdet.evaluation.pairs._PAIRS_AT_ONCE", 100)
    rng = np.random.default_rng(seed)
    labels, detections = zip(*(crowded_frame(rng) for _ in range(frames)), strict=True)
    expected = reference_metrics(labels, detections)
    assert max(expected.values()) > 0
    assert score(tmp_path, labels, detections).metrics == pytest.approx(expected, abs=1e-9)


halves = st.integers(1, 8).map(lambda count: count / 2)
boxes = st.tuples(*[halves] * 6, st.sampled_from([0, 0.3, -1.1, 2, np.pi / 4]))


@given(boxes, boxes, st.integers(0, 3))
def test_overlaps_equal_those_of_polygons_even_along_shared_edges(a, b, quarter_turns):
    # A quarter turn with length and width exchanged is the same box, but for rounding.
    sides = b[1:3][:: -1 if quarter_turns % 2 else 1]
    turned = (b[0], *sides, *b[3:6], b[6] + quarter_turns * np.pi / 2)
    row = np.zeros(1, int)
    first, second = (Objects(np.array(["Car"]), np.array([[*[0] * 7, *box, 0]]), row) for box in (a, turned))
    for kind, measure in (("bev", overlaps.bev_iou), ("3d", overlaps.iou_3d)):
        found = overlaps.find_pairs(first, second, measure, -1).overlaps
        assert found == pytest.approx([overlap(kind, [*[0] * 8, *a], [*[0] * 8, *b])], abs=1e-9)


def test_real_results_get_the_devkits_figures(kitti_sample, shared_data, tmp_path):
    scores = evaluate(kitti_sample, kitti_sample / "detections", output=tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    with (shared_data / "kitti/detections_ap.tsv").open() as table:
        cells = list(csv.DictReader(table, delimiter="\t"))
    assert len(cells) == 36
    for cell in cells:
        key = f"{cell['class'].capitalize()}_{cell['metric'].replace('bbox', 'image')}/{cell['difficulty']}"
        for steps in ("R11", "R40"):
            assert metrics[f"{key}_{steps}"] == pytest.approx(float(cell[f"AP_{steps}"]), abs=0.02), key
    assert "3769 frame" in scores.table()
    assert scores.mean_ap == pytest.approx((78.2003 + 57.3281 + 64.7899) / 3, abs=0.02)
    assert not scores.notes


@pytest.mark.parametrize("detection", [CAR, FOUND], ids=["bare", "scored"])
@pytest.mark.parametrize(
    ("cars", "r40", "r11"), [(100, 100, 100), (41, 100, 100), (40, 97.5, 1000 / 11), (2, 2.5, 100 / 11)]
)
def test_labels_against_themselves(tmp_path, detection, cars, r40, r11):
    scores = score(tmp_path, [[CAR]] * cars, [[detection]] * cars)
    for kind in ("3d", "bev", "image", "aos"):
        assert scores.metrics[f"Car_{kind}/moderate_R40"] == pytest.approx(r40)
        assert scores.metrics[f"Car_{kind}/moderate"] == pytest.approx(r11)
    assert ("Car has too few objects" in scores.table()) == (r40 < 100)


def test_a_real_label_folder_against_itself(kitti_sample):
    scores = evaluate(kitti_sample / "training", kitti_sample / "training/label_2", kitti_sample / "ImageSets/val.txt")
    assert [value for key, value in scores.metrics.items() if key.startswith("Car")] == pytest.approx([100] * 36)


@pytest.mark.parametrize("detections", [[], [FOUND]])
def test_frames_with_no_label_have_no_ap(tmp_path, detections):
    with pytest.raises(UserError, match="None of the 0 labels"):
        score(tmp_path, [[]], [detections])


@pytest.mark.parametrize("detections", [[[], []], [[], [FOUND]]])
def test_nothing_to_match_scores_zero(tmp_path, detections):
    assert set(score(tmp_path, [[CAR], []], detections).metrics.values()) == {0}


def test_without_a_split_the_predicted_frames_are_scored(tmp_path):
    scores = score(tmp_path, [[CAR]] * 100, [[FOUND]] * 50)
    assert scores.class_ap["Car"] == 100
    assert "50 frame" in scores.table()


def test_a_listed_frame_without_a_file_is_one_without_detections(tmp_path):
    scores = score(tmp_path, [[CAR]] * 100, [[FOUND]] * 50, split=range(100))
    assert scores.class_ap["Car"] == 50
    assert "50 of the 100 frames" in scores.table()


def test_results_of_an_image_detector_get_image_ap_alone(tmp_path):
    flat = ["car", -1, -1, -10, *CAR[4:8], -1, -1, -1, -1000, -1000, -1000, -10, 0.9]
    scores = score(tmp_path, [[CAR]] * 50, [[flat]] * 50)
    assert (scores.metrics["Car_image/easy_R40"], scores.metrics["Car_bev/easy_R40"]) == (100, 0)
    assert not any("aos" in key for key in scores.metrics)
    assert "Orientation is not scored" in scores.table()


def test_a_misspelt_class_is_pointed_out(tmp_path):
    assert "Did you mean 'Car'?" in score(tmp_path, [[CAR]], [[["Cars", *FOUND[1:]]]]).table()


@pytest.mark.parametrize(
    ("detections", "split", "message"),
    [
        ([[FOUND, CAR]], None, r"000000.txt, line 2: the score is missing"),
        ([[[*FOUND[:9], "nan", *FOUND[10:]]]], None, r"000000.txt, line 1: a value is NaN"),
        ([[FOUND], [FOUND], [FOUND]], None, r"no label file.*000002"),
        ([[FOUND]], [1], "No frame in .*split.txt"),
        ([], None, "--predictions .* holds no .txt file"),
    ],
)
def test_faulty_input_is_refused_by_name(tmp_path, detections, split, message):
    with pytest.raises(UserError, match=message):
        score(tmp_path, [[CAR], [CAR]], detections, split)


def test_evaluate_imports_nothing_slow():
    script = "import sys, pcdet.commands.evaluate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "numpy" in loaded.split()
    assert not {"torch", "numba", "pydantic"} & set(loaded.split())
