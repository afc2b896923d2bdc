"""The benchmarks' test sets, by each way of naming them."""

import copy
import json
import shutil

import numpy as np
import pytest

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.simulator.segments import simulate_frame, write_segment
from pcdet.datasets.waymo_format.catalogue import segments_at
from pcdet.datasets.waymo_format.clouds import WaymoClouds
from pcdet.datasets.waymo_format.submission import ObjectsFile
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config, tiny_config_file
from tests.fixtures.waymo import NARROW, THINNING, segment_path

TEST_IDS = ["000000", "000001", "000002", "000003"]


def run(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def kitti(tiny_root, tmp_path_factory):
    """Its test set is the validation frames again, under the ids of the first training frames."""
    root = shutil.copytree(tiny_root, tmp_path_factory.mktemp("kitti") / "data")
    for folder, suffix in ("velodyne", "bin"), ("calib", "txt"):
        (root / "testing" / folder).mkdir(parents=True)
        for number, frame_id in enumerate(TEST_IDS, 12):
            shutil.copy(
                root / f"training/{folder}/{number:06}.{suffix}", root / f"testing/{folder}/{frame_id}.{suffix}"
            )
    config = tiny_config("second", root, "model.min_score=0")
    pcdet.train(config, root.with_name("run"))
    pcdet.test(config, root.with_name("run") / "checkpoint.pth", root.with_name("val"))
    return root


def on_kitti(root, output, *words):
    flags = "--cfg", tiny_config_file("second"), "--ckpt", root.with_name("run") / "checkpoint.pth", "--output", output
    return run(*(str(word).format(root) for word in words), *flags, "--set", "model.min_score=0")


def saved(output):
    return {path.stem: path.read_text() for path in sorted((output / "predictions").iterdir())}


@pytest.mark.parametrize(
    "words",
    [
        "predict {}/testing",
        "predict {}/testing/velodyne",
        "predict " + " ".join(f"{{0}}/testing/velodyne/{frame_id}.bin" for frame_id in TEST_IDS),
        "predict --data {}",
        "predict --data {}/testing",
        "test --data {}/testing",
        "test --data {} --set data.val_split=test data.val_frames=2",
        "test --data {} --set DATA_CONFIG.DATA_SPLIT.test test",
    ],
)
def test_kittis_test_set_gets_the_result_files_that_labelled_frames_do(kitti, tmp_path, capsys, words):
    assert on_kitti(kitti, tmp_path, *words.split()) == 0
    expected = list(saved(kitti.with_name("val")).values())
    assert saved(tmp_path) == dict(zip(TEST_IDS, expected, strict=True))
    assert all(text.startswith(("Car -1 -1", "Pedestrian -1 -1", "Cyclist -1 -1")) for text in expected)
    assert "0.00" not in capsys.readouterr().out


def test_the_test_list_chooses_among_the_test_sets_scans_and_never_among_the_trainings(kitti, tmp_path, capsys):
    root = shutil.copytree(kitti, tmp_path / "data")
    (listed := root / "ImageSets/test.txt").write_text("000001\n")
    words = "test", "--data", root, "--set", "data.val_split=test"
    assert on_kitti(kitti, tmp_path / "out", *words) == 0
    assert saved(tmp_path / "out") == {"000001": saved(kitti.with_name("val"))["000013"]}
    assert run("evaluate", "--labels", root, "--predictions", tmp_path / "out", "--split", listed) == 2
    assert "are of other frames" in capsys.readouterr().err

    shutil.rmtree(root / "testing")
    assert on_kitti(kitti, tmp_path / "out", *words) == 2
    assert "testing/velodyne holds no scans" in capsys.readouterr().err
    listed.write_text("000013\n")  # Labelled frames that were set aside.
    assert on_kitti(kitti, tmp_path / "out", *words) == 0
    assert "KITTI AP on 1 frame" in capsys.readouterr().out


def test_evaluate_tells_a_submission_and_a_part_of_the_validation_frames(kitti, tmp_path):
    root, found = shutil.copytree(kitti, tmp_path / "data"), shutil.copytree(kitti.with_name("val"), tmp_path / "val")
    (found / "predictions/000013.txt").unlink()
    assert "1 of the 4 frames" in pcdet.evaluate(root, found).notes[1]
    assert on_kitti(kitti, tmp_path / "out", "predict", root / "testing") == 0
    (root / "training/label_2/000003.txt").unlink()  # KITTI has more test frames than training frames.
    with pytest.raises(UserError, match="are KITTI's test set"):
        pcdet.evaluate(root, tmp_path / "out")


def test_other_named_scans_get_plain_text(kitti, tmp_path):
    assert on_kitti(kitti, tmp_path, "predict", kitti / "training/velodyne/000001.bin") == 0
    assert len(read_boxes(tmp_path / "predictions/000001.txt", scored=True))


def test_training_on_all_labels_stops_beside_validation_and_goes_on_for_a_submission(kitti, tmp_path, capsys):
    words = "train", "--cfg", tiny_config_file("second"), "--data", kitti, "--set", "data.train_split=trainval"
    assert run(*words, "--output", tmp_path / "leaky") == 2
    assert "4 of the validation entries (000012, " in capsys.readouterr().err
    assert run(*words, "data.val_split=test", "--output", tmp_path / "run") == 0
    said = capsys.readouterr()
    assert "on 16 frames" in said.err and "Not scored" in said.out
    flags = "--cfg", tmp_path / "run/config.yaml", "--ckpt", tmp_path / "run/checkpoint.pth"
    assert run("test", *flags, "--output", tmp_path / "out") == 0
    assert list(saved(tmp_path / "out")) == TEST_IDS


def test_scoring_training_frames_goes_on_with_a_note(kitti, tmp_path):
    weights = shutil.copy(kitti.with_name("run") / "checkpoint.pth", tmp_path)
    scores = pcdet.test(tiny_config("second", kitti, "data.val_split=train"), weights, tmp_path / "out")
    assert scores.metrics and "in both 'train' and 'train'" in scores.notes[-1]


def test_labels_with_no_rectangles_stop_test_and_evaluate_which_offer_plain_ap(kitti, tmp_path, capsys):
    root = shutil.copytree(kitti, tmp_path / "data")
    for path in (labels := root / "training/label_2").iterdir():
        rows = map(str.split, path.read_text().splitlines())
        path.write_text("".join(" ".join([row[0], *"0000000", *row[8:]]) + "\n" for row in rows))
    assert on_kitti(kitti, tmp_path / "out", "test", "--data", root) == 2
    assert "data.name=kitti_plain" in capsys.readouterr().err
    assert on_kitti(kitti, tmp_path / "out", "test", "--data", root, "--set", "data.name=kitti_plain") == 0

    whole = kitti / "training/label_2"
    for truth, found in (labels, whole), (whole, labels):
        words = "evaluate", "--labels", truth, "--predictions", found, "--output", tmp_path
        assert run(*words) == 2
        assert f"boxes in {labels}" in capsys.readouterr().err
        assert run(*words, "--iou", "0.9") == 0
        assert json.loads((tmp_path / "metrics.json").read_text())["Car_3d/all"] == pytest.approx(100)
    assert run("evaluate", "--labels", whole, "--predictions", whole, "--iou", "0.9") == 2


def test_empty_label_files_give_no_ap(kitti, tmp_path, capsys):
    root = shutil.copytree(kitti, tmp_path / "data")
    for path in (root / "training/label_2").iterdir():
        path.write_text("")
    assert on_kitti(kitti, tmp_path / "out", "test", "--data", root) == 0
    assert run("evaluate", "--labels", root, "--predictions", tmp_path / "out", "--output", tmp_path) == 2
    said = capsys.readouterr()
    assert "0.00" not in said.out and "None of the 0 labels" in said.err


def unlabelled(name, count):
    frames = [copy.deepcopy(simulate_frame(name, number, THINNING)) for number in range(count)]
    for frame in frames:
        frame.ClearField("labels")
    return frames


@pytest.fixture(scope="module")
def waymo(_waymo_original, tmp_path_factory):
    root = shutil.copytree(_waymo_original, tmp_path_factory.mktemp("waymo") / "data")
    write_segment(segment_path(root, "testing", "t"), unlabelled("t", 3))
    assert on_waymo(root, "train", "--data", root, "--output", root.with_name("run")) == 0
    return root


def on_waymo(root, *words, settings=()):
    weights = () if words[0] == "train" else ("--ckpt", root.with_name("run") / "checkpoint.pth")
    flags = "--cfg", "waymo/second_crb", *weights, "--set", *NARROW, f"data.waymo.cache={root.with_name('cache')}"
    return run(*(str(word).format(root) for word in words), *flags, *settings)


@pytest.mark.parametrize(
    "words",
    [
        "predict {}/testing",
        "predict {}/testing/segment-t_with_camera_labels.tfrecord",
        "predict --data {}",
        "predict --data {}/testing",
        "test --data {} --set data.val_split=test",
        "test --data {}/testing --set data.val_split=all",
    ],
)
def test_waymos_test_segments_get_a_submission_with_every_frame(waymo, tmp_path, capsys, words):
    assert on_waymo(waymo, *words.split(), "--output", tmp_path, settings=["data.waymo.val_interval=10"]) == 0
    assert [path.name for path in (tmp_path / "predictions").iterdir()] == ["submission.bin"]
    submission = ObjectsFile(tmp_path / "predictions/submission.bin")
    assert submission.frames == [("t", frame.timestamp) for frame in unlabelled("t", 3)]
    assert len(submission.predictions()) and "0.00" not in capsys.readouterr().out


def test_predict_and_test_write_one_submission_for_labelled_segments(waymo, tmp_path):
    assert on_waymo(waymo, "predict", waymo / "validation", "--output", tmp_path / "a") == 0
    assert on_waymo(waymo, "test", "--data", waymo, "--output", tmp_path / "b") == 0
    assert len({(tmp_path / name / "predictions/submission.bin").read_bytes() for name in "ab"}) == 1


@pytest.mark.parametrize(
    ("lists", "complaint"),
    [
        ({"train": "a\nt"}, "is a test segment, which has no labels"),
        ({"val": "c\nt"}, "is a test segment, which has no labels"),
        ({"val": "t"}, "has no labels to score against"),
        ({"val": "a\nb"}, "2 of the validation entries (a, b) are in both"),
    ],
)
def test_waymo_never_trains_or_scores_on_the_wrong_segments(waymo, tmp_path, capsys, lists, complaint):
    root = shutil.copytree(waymo, tmp_path / "data")
    (root / "ImageSets").mkdir()
    for name, text in lists.items():
        (root / f"ImageSets/{name}.txt").write_text(text)
    assert on_waymo(root, "train", "--data", root, "--output", tmp_path / "run") == 2
    assert complaint in capsys.readouterr().err and not list(tmp_path.rglob("*.pth"))


def test_a_segment_is_found_by_any_of_its_files_or_folders(waymo_sample):
    config = pcdet.load_config("waymo/second").data
    paths = [path for suffix in ("pkl", "parquet") for path in waymo_sample.rglob(f"*.{suffix}")]
    assert len(paths) == 6
    for path in paths:
        found = [segments_at(place, config) for place in (path, path.parent)]
        assert found[0] == found[1] and [segment.numbers() for segment in found[0]] == [[0, 1]]


def test_a_waymo_model_takes_plain_clouds(waymo, tmp_path, caplog):
    config = pcdet.load_config("waymo/second").data
    (segment,) = segments_at(waymo / "testing", config)
    decoded = next(segment.frames([0])).points
    five = np.c_[decoded[:, :3], np.tanh(decoded[:, 3]), decoded[:, 4]]
    rings = np.c_[five[:, :4], np.arange(len(five)) % 32]
    for name, rows in {"decoded": decoded, "five": five, "four": five[:, :4], "rings": rings}.items():
        np.save(tmp_path / f"{name}.npy", rows)
    scans = WaymoClouds(CloudFolder.gather([tmp_path]), config)
    assert five[:, 4].any()
    for name in "decoded", "five":
        np.testing.assert_allclose(scans.points(name), five, atol=1e-6)
    for name in "four", "rings":
        np.testing.assert_allclose(scans.points(name), five * [1, 1, 1, 1, 0], atol=1e-6)
    assert caplog.text.count("holds no elongation") == 1

    assert on_waymo(waymo, "predict", tmp_path, "--output", tmp_path / "out") == 0
    assert len(read_boxes(tmp_path / "out/predictions/four.txt", scored=True))
