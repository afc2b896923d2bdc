import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pcdet import load_config
from pcdet.config.data import KittiConfig, PlainKittiConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.clouds.fields import MAX_POINTS
from pcdet.datasets.fitness import require_trainable
from pcdet.datasets.kitti_format.camera import read_calibration, read_camera
from pcdet.datasets.kitti_format.objects import MAX_LABELS, read_labels
from pcdet.datasets.kitti_format.scans import crop_to_view
from pcdet.errors import UserError
from pcdet.evaluation.scoring import score_detections
from pcdet.ops.geometry import enclosing_box
from pcdet.structures.boxes import OTHER_CLASS, Detections

CAR = "Car 0.00 0 -1.57 500 150 600 250 1.5 1.6 4.0 -2.0 1.7 20.0 -1.57"
DONT_CARE = "DontCare -1 -1 -10 10 10 50 50 -1 -1 -1 -1000 -1000 -1000 -10"


def open_kitti(root, **settings):
    defaults = {"classes": ("Car", "Pedestrian", "Cyclist"), "range": (0, -40, -3, 70.4, 40, 1)}
    return open_dataset(KittiConfig(name="kitti", root=root, **defaults | settings))


@pytest.fixture
def root(tiny_root, tmp_path):
    return shutil.copytree(tiny_root, tmp_path / "my données")


def labels_of(root, *lines, **settings):
    (root / "training/label_2/000000.txt").write_text("".join(f"{line}\n" for line in lines))
    return open_kitti(root, **settings).labels("000000")


def plain_crop(points, calibration_file, width, height):
    rows = dict(line.split(":") for line in calibration_file.read_text().splitlines() if line)
    p2, r0, tr = (np.array(rows[key].split(), np.float32).reshape(3, -1) for key in ("P2", "R0_rect", "Tr_velo_to_cam"))
    ones = np.ones((len(points), 1), np.float32)
    rectified = np.hstack([points[:, :3], ones]) @ (tr.T @ r0.T)
    u, v, _ = (np.hstack([rectified, ones]) @ p2.T).T / rectified[:, 2]
    return points[(u >= 0) & (u < width) & (v >= 0) & (v < height) & (rectified[:, 2] >= 0)]


def test_the_crop_of_every_real_scan_is_the_plain_one(kitti_sample):
    dataset = open_kitti(kitti_sample)
    assert (len(dataset.ids("train")), len(dataset.ids("val"))) == (163, 106)
    for frame_id in dataset.ids("train") + dataset.ids("val"):
        raw = np.fromfile(dataset.layout.scans[frame_id], np.float32).reshape(-1, 4)
        expected = plain_crop(raw, dataset.layout.calibrations[frame_id], *read_camera(dataset.layout, frame_id)[1])
        assert np.array_equal(dataset.scans.points(frame_id), expected), frame_id


def test_the_first_pixel_is_seen_and_the_one_past_the_last_is_not(tiny_root):
    calibration = read_calibration(tiny_root / "training/calib/000000.txt")
    calibration.from_lidar[:, 3] = 0
    calibration.projection[:2] = [[8, 0, 8, 0], [0, 8, 4, 0]]
    points = np.array([[2, 2, 0, 0], [2, -2, 0, 0], [2, 0, 1, 0], [2, 0, -1, 0], [-2, 0, 0, 0], [0, 0, 0, 0]], "f4")
    assert np.array_equal(crop_to_view(points, calibration, (16, 8)), points[[0, 2]])


def test_real_boxes_hold_points_and_stand_on_the_road(kitti_sample):
    dataset = open_kitti(kitti_sample)
    counts, held, gaps = np.zeros(3, int), [], []
    for frame_id in dataset.ids("train"):
        labels, (a, b, c) = dataset.labels(frame_id), dataset.scans.ground(frame_id)
        counts += labels.class_counts(3)
        owners = enclosing_box(dataset.scans.points(frame_id), labels.geometry)
        held += np.bincount(owners[owners >= 0], minlength=len(labels)).tolist()
        gaps += [z - height / 2 - (a * x + b * y + c) for x, y, z, _, _, height, _ in labels.geometry]
    assert counts.tolist() == [629, 32, 57]
    assert np.mean(np.array(held) >= 5) > 0.9
    assert np.median(np.abs(gaps)) < 0.15


def test_the_calibration_tells_the_real_image_size(kitti_sample):
    with (kitti_sample / "frames.tsv").open() as table:
        drives = {row["drive"]: row for row in csv.DictReader(table, delimiter="\t")}
    for row in drives.values():
        calibration = read_calibration(kitti_sample / f"training/calib/{row['id']}.txt")
        assert calibration.likely_image_size == (int(row["width"]), int(row["height"]))


@given(st.tuples(*[st.floats(*bounds) for bounds in [(5, 70), (-30, 30), (-2, 1), *[(0.3, 5)] * 3, (-7, 7)]]))
def test_a_box_survives_the_trip_through_the_camera_frame(kitti_sample, box):
    calibration = read_calibration(kitti_sample / "training/calib/000000.txt")
    assert calibration.lidar_boxes(calibration.view(np.array([box]), None)[:, 5:])[0] == pytest.approx(box, abs=1e-4)


def test_a_label_becomes_a_lidar_box(root):
    labels = labels_of(root, CAR, DONT_CARE)
    assert labels.geometry.dtype == np.float32
    assert labels.geometry.tolist() == [pytest.approx([20.27, 2, -1.03, 4, 1.6, 1.5, 0], abs=1e-3)]


def test_classes_match_in_any_letter_case(root):
    lines = [CAR.replace("Car", name) for name in ("cAR", "Van", "cyclist")]
    labels = labels_of(root, *lines, DONT_CARE.lower(), classes=("CYCLIST", "car"))
    assert labels.classes.tolist() == [1, OTHER_CLASS, 0]


def test_objects_beyond_hard_are_not_pastable(root):
    changes = [("0.00 0", "0.50 2"), ("0.00 0", "0.51 0"), ("0.00 0", "0.00 3"), ("250", "170")]
    assert labels_of(root, *(CAR.replace(*change) for change in changes)).pastable.tolist() == [True] + [False] * 3


def test_an_empty_label_file_is_a_frame_without_objects(root):
    assert labels_of(root).geometry.shape == (0, 7)


def test_a_box_of_no_size_is_named_and_left_out(root, caplog):
    assert len(labels_of(root, CAR, "", CAR.replace("1.6", "0"))) == 1
    assert "000000.txt, line 3" in caplog.text


@pytest.mark.parametrize("change", [("4.0", "-4"), ("20.0", "nan"), ("20.0", "inf"), ("4.0", "1e39")])
def test_an_object_with_an_impossible_box_is_refused_by_line(root, change):
    with pytest.raises(UserError, match=r"000000\.txt, line 3: this Car has"):
        labels_of(root, CAR, "", CAR.replace(*change))


@pytest.mark.parametrize("line", ["My labels", CAR.replace("1.5 ", "1,5 "), CAR.rsplit(" ", 1)[0], CAR + " 1 2"])
def test_a_malformed_label_is_refused_by_line(root, line):
    with pytest.raises(UserError, match=r"000000\.txt, line 2"):
        labels_of(root, CAR, line)


@given(st.lists(st.sampled_from([*CAR.split(), CAR, CAR, "\n", "\n", "nan", "#", '"', "é", "\0", "\x1c", "1_0"])))
def test_any_text_gives_sound_labels_or_a_message(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    path.write_text(" ".join(words), encoding="utf-8")
    try:
        assert np.isfinite(read_labels([path]).boxes).all()
    except UserError as error:
        assert "fuzzed.txt, line" in str(error)


def test_files_saved_by_other_tools_read_the_same(root, tiny_root):
    for folder in ("label_2", "calib", "planes"):
        path = root / f"training/{folder}/000000.txt"
        lines = path.read_text().upper().replace(" ", "\t").splitlines()
        path.write_bytes(("\ufeff" + "\r\n\r\n".join(lines[::-1] if folder == "calib" else lines)).encode())
    clean, saved = open_kitti(tiny_root), open_kitti(root)
    assert np.array_equal(saved.labels("000000").geometry, clean.labels("000000").geometry)
    assert np.array_equal(saved.scans.points("000000"), clean.scans.points("000000"))
    assert np.array_equal(saved.scans.ground("000000"), clean.scans.ground("000000"))


def test_bad_points_are_named_once_and_left_out(root, caplog):
    points = np.array([[9, 0, 0, 0.5], [9, 0, 0, np.nan], [np.inf, 0, 0, 0]], np.float32)
    points.tofile(root / "training/velodyne/000000.bin")
    scans = open_kitti(root).scans
    assert scans.points("000000").tolist() == scans.points("000000").tolist() == [[9, 0, 0, 0.5]]
    assert caplog.text.count("000000.bin: left out 2") == 1


def test_a_scan_of_zero_bytes_is_a_frame_without_points(root):
    (root / "training/velodyne/000000.bin").write_bytes(b"")
    assert open_kitti(root).scans.points("000000").shape == (0, 4)


def test_settings_choose_the_columns_and_the_crop(root):
    np.array([[9, 0, 0, 0.5], [-9, 0, 0, 0.5]], np.float32).tofile(root / "training/velodyne/000000.bin")
    scans = open_kitti(root, point_columns=3, camera_view_only=False).scans
    assert scans.points("000000").tolist() == [[9, 0, 0], [-9, 0, 0]]


@pytest.mark.parametrize(("size", "message"), [(1001, "cut off"), (16 * (MAX_POINTS + 1), "limit")])
def test_a_scan_of_the_wrong_size_is_refused_on_opening(root, size, message):
    os.truncate(root / "training/velodyne/000003.bin", size)
    with pytest.raises(UserError, match=rf"000003\.bin.*{message}"):
        open_kitti(root)


def test_a_plane_whose_normal_rounds_to_nothing_is_refused(root):
    (root / "training/planes/000000.txt").write_text("0 1e-60 0 0")
    with pytest.raises(UserError, match=r"000000\.txt must end with four numbers"):
        open_kitti(root).scans.ground("000000")


def test_an_array_under_a_scans_name_is_refused(root):
    with (root / "training/velodyne/000000.bin").open("wb") as file:
        np.save(file, np.ones((100, 4), np.float32))
    with pytest.raises(UserError, match=r"000000\.bin is no scan: it starts like a \.npy array"):
        open_kitti(root).scans.points("000000")


def test_too_many_boxes_are_refused(root):
    with pytest.raises(UserError, match=r"000000\.txt has more than"):
        labels_of(root, *[CAR] * (MAX_LABELS + 1))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("velodyne/000000.bin", np.random.default_rng(0).normal(size=(99, 4)).tobytes(), "no scan"),
        ("image_2/000000.png", b"GIF89a" * 9, "not a PNG"),
        ("image_2/000000.png", b"", "not a PNG"),
        ("calib/000000.txt", b"", "R0_rect"),
        ("calib/000000.txt", b"R0_rect: 1 0 0 0 1 0 0 0", "9 numbers"),
        ("calib/000000.txt", b"R0_rect: 0 0 0 0 0 0 0 0 0", "full rank"),
        ("planes/000000.txt", b"", "four numbers"),
        ("planes/000000.txt", b"0 0 0 0", "nearly level"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused_by_name(root, file, content, message):
    (root / "training" / file).write_bytes(content)
    scans = open_kitti(root).scans
    with pytest.raises(UserError, match=f"{file}.*{message}"):
        scans.ground("000000") if "planes" in file else scans.points("000000")


def test_scans_need_no_label_files(root):
    shutil.rmtree(root / "training/label_2")
    dataset = open_kitti(root)
    assert all(len(dataset.scans.points(frame_id)) for frame_id in dataset.ids("train"))
    with pytest.raises(UserError, match=r"000000\.txt is missing"):
        dataset.labels("000000")


def test_opening_and_scanning_never_touch_the_label_folder(tiny_root):
    script = f"""
import sys
from pcdet.config.data import KittiConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.base import open_dataset
sys.addaudithook(lambda event, args: event in ("open", "os.scandir", "os.listdir") and print(args[0]))
data = open_dataset(KittiConfig(name="kitti", root={str(tiny_root)!r}, classes=("Car",), range=(0, 0, 0, 1, 1, 1)))
data.scans.points("000000"), data.scans.ground("000000")
"""
    touched = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "velodyne" in touched
    assert "label_2" not in touched


def test_missing_optional_folders_are_reported_once(root, tiny_root, caplog):
    shutil.rmtree(root / "training/planes")
    shutil.rmtree(root / "training/image_2")
    scans = open_kitti(root).scans
    assert scans.ground("000000") is None
    assert np.array_equal(scans.points("000000"), open_kitti(tiny_root).scans.points("000000"))
    assert caplog.text.count("assuming the image size") == caplog.text.count("assuming no road plane") == 1


def test_a_missing_plane_concerns_its_own_frame_alone(root, caplog):
    (root / "training/planes/000001.txt").unlink()
    scans = open_kitti(root).scans
    assert scans.ground("000001") is None
    assert scans.ground("000000")[2] == pytest.approx(-1.73, abs=0.1)
    assert "1 of 12 frames (000001)" in caplog.text


def test_no_data_says_what_to_download_and_where_to_put_it(tmp_path):
    with pytest.raises(UserError, match=rf"(?s)data_object_velodyne\.zip.*unzip them in {tmp_path}.*curl"):
        open_kitti(tmp_path)


def test_a_missing_twin_gives_the_command_that_makes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="pcdet simulate --layouts data/kitti --output data/twin\n") as refusal:
        open_dataset(load_config("studies/twin").data)
    assert "velodyne.zip" not in str(refusal.value)


def test_no_split_gives_the_command_that_fetches_it(root):
    shutil.rmtree(root / "ImageSets")
    with pytest.raises(UserError, match=r"curl .*'.*my données/ImageSets/#1.txt' .*OpenPCDet.*\{train,val\}"):
        open_kitti(root)


@pytest.mark.parametrize(("extra", "message"), [("000015", "000015.*in both"), ("000099", "velodyne.*000099")])
def test_a_faulty_split_is_refused_before_training(root, extra, message):
    with (root / "ImageSets/train.txt").open("a") as split:
        split.write(extra)
    with pytest.raises(UserError, match=message):
        require_trainable(open_kitti(root))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"val_split": "train"}, "in both 'train' and 'train'"),
        ({"val_split": "none"}, "no labels to score against"),
        ({"classes": ("Car", "Pedestrain")}, "is a 'Pedestrain'. Did you mean 'Pedestrian'"),
    ],
)
def test_settings_that_would_give_a_false_ap_are_refused_before_training(root, settings, message):
    (root / "ImageSets/none.txt").touch()
    with pytest.raises(UserError, match=message):
        require_trainable(open_kitti(root, **settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"val_split": "vall"}, "Did you mean 'val'"),
        ({"point_columns": 5}, "data.point_columns"),
        ({"classes": ("Car", "DontCare")}, "cannot hold 'DontCare'"),
        ({"classes": ("traffic cone",)}, "cannot hold 'traffic cone'"),
    ],
)
def test_settings_that_kitti_cannot_serve_are_refused(tiny_root, settings, message):
    with pytest.raises(UserError, match=message):
        open_kitti(tiny_root, **settings)


def change_matrix(root, key, change):
    path = root / "training/calib/000000.txt"
    rows = dict(line.split(":") for line in path.read_text().splitlines() if line)
    rows[key] = " ".join(map(str, np.ravel(change(np.array(rows[key].split(), float).reshape(3, -1)))))
    path.write_text("".join(f"{name}: {values}\n" for name, values in rows.items()))
    return path


def test_another_cameras_size_comes_from_its_jpeg_or_else_from_its_centre(root):
    change_matrix(root, "P2", lambda _: [1100, 0, 960, 0, 0, 1100, 620, 0, 0, 0, 1, 0])
    layout = open_kitti(root).layout
    layout.images["000000"].unlink()
    assert read_camera(layout, "000000")[1] == (1920, 1240)
    Image.new("L", (1920, 1200)).save(layout.images.path / "000000.JPG")
    assert read_camera(layout, "000000")[1] == (1920, 1200)
    assert not layout.without_image(["000000", "000001"])


@pytest.mark.parametrize("degrees", [-90, 3, 40, 180])
def test_boxes_turn_with_the_lidar_and_the_camera_sees_no_change(root, degrees):
    before = labels_of(root, CAR).geometry
    view = read_calibration(root / "training/calib/000000.txt").view(before, None)
    cos, sin = np.cos(angle := np.radians(degrees)), np.sin(angle)
    turn = np.array([[cos, -sin, 0, 0], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    path = change_matrix(root, "Tr_velo_to_cam", lambda mount: mount @ turn.T)
    after = labels_of(root, CAR).geometry
    assert after[0] == pytest.approx([*turn[:3, :3] @ before[0, :3], *before[0, 3:6], before[0, 6] + angle], abs=1e-4)
    seen = read_calibration(path).view(after, None)
    assert seen[:, 1:] == pytest.approx(view[:, 1:], abs=1e-2) and np.cos(seen[0, 0] - view[0, 0]) > 0.9999


def test_a_lidar_on_its_head_is_refused(root):
    with pytest.raises(UserError, match="z does not point up"):
        read_calibration(change_matrix(root, "Tr_velo_to_cam", lambda mount: mount * [1, -1, -1, 1]))


def test_a_calibration_may_repeat_a_line_but_not_contradict_it(root):
    path = root / "training/calib/000000.txt"
    once = read_calibration(path)
    path.write_text(path.read_text() * 2)
    assert np.array_equal(read_calibration(path).from_lidar, once.from_lidar)
    path.write_text(path.read_text() + "P2: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    with pytest.raises(UserError, match="'P2:', and has 2 that differ"):
        read_calibration(path)


def test_labels_with_no_rectangles_stop_kittis_ap_and_work_with_the_plain_one(root):
    for path in (root / "training/label_2").iterdir():
        path.write_text("".join(f"Car 0 0 0 0 0 0 0 1.5 1.6 4 0 1.7 {depth} 0\n" for depth in range(10, 60, 5)))
    strict = open_kitti(root, classes=("Car",))
    with pytest.raises(UserError, match=r"count only 0 of the .*data\.name=kitti_plain"):
        require_trainable(strict)
    plain = open_dataset(PlainKittiConfig(**dict(strict.config) | {"name": "kitti_plain"}))
    require_trainable(plain)
    labels = {frame_id: plain.labels(frame_id) for frame_id in plain.ids("val")}
    assert all(one.pastable.all() for one in labels.values())
    found = {
        key: Detections(one.geometry, one.classes, np.ones(10, "f4"), np.arange(10)) for key, one in labels.items()
    }
    assert score_detections(plain, found).mean_ap == pytest.approx(100)


def test_a_data_set_of_blank_clouds_stops_before_training(root):
    first, *others = (dataset := open_kitti(root)).ids("train")
    for frame_id in others:
        dataset.layout.scans[frame_id].write_bytes(b"")
    require_trainable(dataset)
    dataset.layout.scans[first].write_bytes(np.float32([-9, 0, 0, 0]).tobytes())
    with pytest.raises(UserError, match=r"None of the \d+ training clouds.*camera's view"):
        require_trainable(dataset)
