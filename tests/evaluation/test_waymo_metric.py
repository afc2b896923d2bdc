import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from shapely import affinity, box

import pcdet
from pcdet.benchmarks.waymo import ENVIRONMENT_VARIABLE, invent_objects
from pcdet.datasets.waymo_format.messages import parse
from pcdet.datasets.waymo_format.segment import LABEL, PREDICTION, table
from pcdet.datasets.waymo_format.submission import FrameKey, ObjectsFile, write_objects
from pcdet.errors import UserError
from pcdet.evaluation.pairs import Pairs
from pcdet.evaluation.waymo.metric import CUTOFFS, cutoffs_passed, find_pairs, match

KEYS = [FrameKey(f"drive{frame // 100}", 1000 + frame) for frame in range(200)]
SPANS = {"[0, 30)": "_0_30", "[30, 50)": "_30_50", "[50, +inf)": "_50_inf"}


@pytest.fixture
def files(tmp_path):
    def files(labels, predictions):
        write_objects(tmp_path / "labels.bin", labels, KEYS)
        write_objects(tmp_path / "predictions.bin", predictions, KEYS)
        return tmp_path / "labels.bin", tmp_path / "predictions.bin"

    return files


@pytest.fixture
def case(shared_data):
    arrays = np.load(shared_data / "waymo/metric_case.npz")

    def rows(dtype, side, **columns):
        columns = {"frame": "frame", "type": "type", "box": "boxes"} | columns
        count = len(arrays[f"{side}_frame"])
        return table(dtype, count, **{ours: arrays[f"{side}_{theirs}"] for ours, theirs in columns.items()})

    labels = rows(LABEL, "gt", points="num_points", difficulty="difficulty")
    expected = json.loads((shared_data / "waymo/metric_case.json").read_text())
    return labels, lambda **columns: rows(PREDICTION, "pred", **columns), expected


@pytest.mark.parametrize(
    ("variant", "columns"),
    [
        ("expected", {"score": "score"}),
        ("expected_with_nlz", {"score": "score", "in_zone": "overlap_nlz"}),
        ("expected_coarse_scores", {"score": "score_coarse"}),
    ],
)
def test_the_reference_case_has_the_official_values(case, files, variant, columns):
    labels, predictions, expected = case
    metrics = pcdet.evaluate(*files(labels, predictions(**columns))).metrics
    official = {
        f"{name}_L{level[-1]}/{figure}": value
        for name, levels in expected[variant].items()
        for level, figures in levels.items()
        for figure, value in figures.items()
    }
    assert {key: metrics[key] / 100 for key in official} == pytest.approx(official, abs=1e-6)


def test_the_reference_case_has_the_official_values_by_range(case, files):
    labels, predictions, expected = case
    metrics = pcdet.evaluate(*files(labels, predictions(score="score"))).metrics
    assert len(expected["expected_by_range"]) == 18
    for key, figures in expected["expected_by_range"].items():
        _, _, name, span, _, level = key.split("_")
        for figure, value in figures.items():
            assert metrics[f"{name.title()}_L{level}/{figure}{SPANS[span]}"] / 100 == pytest.approx(value, abs=1e-6)


@pytest.mark.skipif(ENVIRONMENT_VARIABLE not in os.environ, reason="needs the environment of Waymo's own package")
def test_the_official_package_agrees_on_files_that_we_wrote(files):
    labels, predictions = invent_objects(40, seed=1)
    predictions["in_zone"][::7] = True
    paths = files(labels, predictions)
    theirs = pcdet.evaluate(*paths, official=os.environ[ENVIRONMENT_VARIABLE]).metrics
    assert pcdet.evaluate(*paths).metrics == pytest.approx(theirs, abs=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.3, 0.8]))
def test_matching_is_the_best_assignment_at_every_cutoff(seed, density):
    rng = np.random.default_rng(seed)
    weights = rng.integers(500_000, 1_000_001, (5, 9)) * (rng.random((5, 9)) < density)
    scores = rng.choice(np.r_[CUTOFFS[::25], rng.random(4, np.float32)], 9)
    matches = match(Pairs(*weights.nonzero(), weights[weights > 0]), cutoffs_passed(scores))
    for step, cutoff in enumerate(CUTOFFS):
        kept, now = weights * (scores >= cutoff), (matches.first <= step) & (step < matches.last)
        rows, columns = matches.labels[now], matches.predictions[now]
        assert len(set(rows)) == len(set(columns)) == now.sum()
        assert weights[rows, columns].sum() == kept[linear_sum_assignment(kept, maximize=True)].sum()


def plain_iou(a, b):
    first, second = (
        affinity.rotate(box(x - length / 2, y - width / 2, x + length / 2, y + width / 2), turn, use_radians=True)
        for x, y, _, length, width, _, turn in (a, b)
    )
    height = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
    shared = first.intersection(second).area * max(height, 0)
    return shared / (a[3:6].prod() + b[3:6].prod() - shared)


@pytest.mark.parametrize("seed", range(3))
def test_no_overlapping_pair_is_passed_over(seed):
    labels, predictions = invent_objects(2, seed, per_frame=12)
    pairs = find_pairs(labels, predictions, 0.5)
    expected = {
        (row, column)
        for row, label in enumerate(labels)
        for column, found in enumerate(predictions)
        if label["frame"] == found["frame"] and plain_iou(label["box"], found["box"]) >= 0.5
    }
    assert expected
    assert set(zip(pairs.labels.tolist(), pairs.detections.tolist(), strict=True)) == expected


@pytest.mark.parametrize(("label", "found", "ap"), [((2, 1, 1), (1, 1, 1), 100), ((2, 1, 0.01), (2, 1, 0.01), 0)])
def test_an_iou_at_the_threshold_passes_and_a_sliver_does_not(files, label, found, ap):
    labels = table(LABEL, 1, type=2, box=(5, 0, 0, *label, 0), points=9)
    predictions = table(PREDICTION, 1, type=2, box=(5.5, 0, 0, *found, 0), score=0.5)
    assert pcdet.evaluate(*files(labels, predictions)).metrics["Pedestrian_L1/AP"] == pytest.approx(ap)


def test_fields_that_only_some_objects_have_take_their_defaults(files):
    _, path = files(*invent_objects(1, seed=0))
    expected, message = ObjectsFile(path).predictions(), parse("Objects", path.read_bytes())
    for entry in message.objects:
        entry.ClearField("in_zone")
    message.objects[3].ClearField("score")
    message.objects[5].label.box.ClearField("heading")
    expected["score"][3], expected["box"][5, 6] = 1, 0
    path.write_bytes(message.SerializeToString())
    np.testing.assert_array_equal(ObjectsFile(path).predictions(), expected)


def test_a_split_names_segments_or_frames(files, tmp_path):
    labels, predictions = invent_objects(103, seed=0, per_frame=5)
    (split := tmp_path / "split.txt").write_text("segment-drive1_with_camera_labels.tfrecord\ndrive0_1007\n")
    scores = pcdet.evaluate(*files(labels, predictions), split)
    listed = (rows[(rows["frame"] >= 100) | (rows["frame"] == 7)] for rows in (labels, predictions))
    assert scores.metrics == pytest.approx(pcdet.evaluate(*files(*listed)).metrics)
    assert "on 4 frame(s)" in scores.table()
    split.write_text("drive9")
    with pytest.raises(UserError, match=r"split\.txt lists 1 name\(s\) that are in neither file \(drive9\)"):
        pcdet.evaluate(*files(labels, predictions), split)


def test_no_predictions_score_zero_with_a_note(files):
    labels, predictions = invent_objects(2, seed=0)
    scores = pcdet.evaluate(*files(labels, predictions[:0]))
    assert set(scores.metrics.values()) == {0}
    assert "2 of the 2 frames have no predictions" in scores.table()


@pytest.mark.parametrize(
    ("column", "value", "complaint"),
    [
        ("score", 3, "sigmoid"),
        ("score", np.nan, "score outside"),
        ("box", np.inf, "infinite"),
        ("frame", 9, "no frame"),
    ],
)
def test_bad_predictions_are_refused(files, column, value, complaint):
    labels, predictions = invent_objects(2, seed=0)
    predictions[column] = value
    with pytest.raises(UserError, match=rf"predictions\.bin.*{complaint}"):
        pcdet.evaluate(*files(labels, predictions))


def test_wrong_files_are_refused(files, tmp_path):
    labels, predictions = files(*invent_objects(2, seed=0))
    (cut := tmp_path / "cut.bin").write_bytes(predictions.read_bytes()[:-3])
    for arguments, complaint in [
        ((predictions, labels), "count of its points"),
        ((labels, cut), r"cut\.bin is cut off"),
        ((labels, tmp_path), "is a folder"),
        ((labels, Path("absent.bin")), r"absent\.bin: No such file"),
        ((labels, predictions, None, None, tmp_path), "pip install waymo-open-dataset"),
    ]:
        with pytest.raises(UserError, match=complaint):
            pcdet.evaluate(*arguments)


def test_the_command_imports_no_torch(files, tmp_path):
    labels, predictions = files(*invent_objects(2, seed=0))
    program = "import sys; from pcdet.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    flags = ["evaluate", "--labels", labels, "--predictions", predictions, "--output", tmp_path]
    subprocess.run([sys.executable, "-c", program, *flags], check=True, cwd=Path(pcdet.__file__).parents[1])
    assert 0 < json.loads((tmp_path / "metrics.json").read_text())["Vehicle_L2/APH"] < 100
