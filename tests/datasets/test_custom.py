from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.config.data import CustomConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom_format.box_text import format_boxes, parse_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.custom_format.folder import frame_id
from pcdet.errors import UserError
from tests.fixtures.people import add_clouds

BOX = "1 2 3 4 5 6 0.5"


def make(root, *names, points=((1, 2, 3, 51),)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(f"{BOX} car\n".encode() if name.endswith(".txt") else np.float32(points).tobytes())


def open_custom(root, **settings):
    return open_dataset(CustomConfig(name="custom", root=root, classes=["Car"], range=(0, 0, 0, 9, 9, 9), **settings))


def test_ids_follow_paths_and_later_clouds_join_the_training_split(tmp_path):
    make(
        tmp_path, "b/10.bin", "b/9.bin", "a/9.bin", "a/._9.bin", "run/round_1/9.bin", "run/run.json", "run/config.yaml"
    )
    (tmp_path / "a/again").symlink_to(tmp_path)
    (tmp_path / "val").write_text("b__9\n")
    assert open_custom(tmp_path, val_ids=tmp_path / "val").ids("train") == ["a__9", "b__10"]
    make(tmp_path, "0.5.bin")
    dataset = open_custom(tmp_path, val_ids=tmp_path / "val")
    assert (dataset.ids("train"), dataset.ids("val")) == (["0.5", "a__9", "b__10"], ["b__9"])
    (tmp_path / "b/9.bin").unlink()
    with pytest.raises(UserError, match=r"have no cloud .*b__9"):
        open_custom(tmp_path, val_ids=tmp_path / "val")


@pytest.mark.parametrize("names", [("a.bin", "a.pcd"), ("a/b.bin", "a__b.bin"), ("a.bin", "A.npy")])
def test_clouds_that_would_share_an_id_are_both_named(tmp_path, names):
    make(tmp_path, *names)
    with pytest.raises(UserError, match="would share") as raised:
        open_custom(tmp_path)
    assert all(name in str(raised.value) for name in names)


@given(st.text(min_size=1))
def test_an_id_is_one_safe_name(stem):
    name = frame_id(stem)
    assert name.isprintable() and name == name.strip() == frame_id(name)
    assert name[0] not in ".#=+-@" and not set(name) & set('/\\:*?"<>|,')


@pytest.mark.parametrize(
    "place", ["labels/a/b/1.txt", "labels/a__b__1.txt", "a/b/1.txt", "a/b/labels/1.txt", "a/labels/1.txt"]
)
def test_where_labels_may_lie(tmp_path, place):
    make(tmp_path, "a/b/1.bin", "a/b/2.bin", place)
    dataset = open_custom(tmp_path)
    assert list(map(dataset.has_labels, dataset.ids("train"))) == [True, False]
    assert dataset.labels("a__b__1").classes.tolist() == [0]
    with pytest.raises(UserError, match=r"2\.bin has no label file"):
        dataset.labels("a__b__2")


@pytest.mark.parametrize(("other", "cause"), [("a/1.txt", "in both"), ("b/1.bin", "may belong to")])
def test_ambiguous_labels_are_refused(tmp_path, other, cause):
    make(tmp_path, "a/1.bin", "labels/1.txt", other)
    with pytest.raises(UserError, match=cause):
        open_custom(tmp_path).labels("a__1")


def test_points_keep_their_place_and_bad_intensities_are_named(tmp_path, caplog):
    make(tmp_path, "a.bin", points=[(1, 2, 3, 51), (4, 5, 6, np.nan), (7, 8, 9, 999)])
    points = open_custom(tmp_path, intensity_scale=255).scans.points("a")
    np.testing.assert_allclose(points, [(1, 2, 3, 0.2), (4, 5, 6, 0), (7, 8, 9, 1)])
    assert "a.bin: 1 intensities" in caplog.text


def test_a_spreadsheets_last_separator_and_split_accents_are_no_part_of_a_class():
    boxes = parse_boxes(f"{BOX} Ve\u0301lo 0.5,\n{BOX} VÉLO 0.25 ;", Path("a.txt"), scored=True)
    assert (boxes.labels(["vélo"]).classes.tolist(), boxes.scores.tolist()) == ([0, 0], [0.5, 0.25])
    with pytest.raises(UserError, match="0,5 is no class's name"):
        parse_boxes(f"{BOX} Car 0,5", Path("a.txt"), scored=True)


def test_a_size_that_float32_rounds_to_nothing_is_none_and_quotes_leave_no_space():
    assert parse_boxes(f'1 2 3 1e-60 5 6 0 Car\n{BOX} " traffic cone "', Path("a.txt")).names == ("traffic cone",)


def test_a_label_files_suffix_may_be_in_capitals(tmp_path):
    make(tmp_path, "a.bin")
    (tmp_path / "a.TXT").write_text(f"{BOX} Car")
    assert len(open_custom(tmp_path).labels("a")) == 1


def test_boxes_as_people_type_them(caplog):
    text = f"# x y z\r\n\r\n{BOX}\tTraffic   Cone \r\n{BOX} class 2\r\n1 2 3 0 5 6 0 Car"
    boxes = parse_boxes(text, Path("a.txt"))
    assert boxes.names == ("Traffic Cone", "class 2")
    assert boxes.labels(["Car", "traffic cone"]).classes.tolist() == [1, -1]
    assert "a.txt, line 5" in caplog.text
    for lost in "1 nan 3 4 5 6 0 Car", "1 2 3 -4 5 6 0 Car", "1 2 3 4 inf 6 0 Car":
        with pytest.raises(UserError, match="line 6: a value is NaN"):
            parse_boxes(f"{text}\n{lost}", Path("a.txt"))
    with pytest.raises(UserError, match="line 5"):
        parse_boxes(text, Path("a.txt"), strict=True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (BOX, "has 7 values"),
        ("1,5 2 3 4 5 6 0 Car", "'1,5' is no number. A fraction needs a point"),
        ("1,5 2,5 3,5 4,5 5,5 6,5 0,5 Car", "'1,5' is no number"),
        ("1,5,2,5,3,5,4,5,5,5,6,5,0,5,Car", "is no number"),
        ("1,,3,4,5,6,0,Car", "'' is no number"),
        ("#DIV/0! 2 3 4 5 6 0 Car", "'#DIV/0!' is no number"),
        ("#N/A,2,3,4,5,6,0,Car", "'#N/A' is no number"),
        (f"{BOX} Car 0.93", "Is it a score"),
        (f"{BOX} 0.1 0.2 Car", "or a velocity"),
        ("Car 0 0 0 1 1 9 9 1.5 1.6 3.9 0 1 20 0", "KITTI label"),
    ],
)
def test_a_malformed_line_is_named(line, cause):
    with pytest.raises(UserError, match=f"a.txt, line 2.*{cause}"):
        parse_boxes(f"\n{line}", Path("a.txt"))


@given(st.lists(st.floats(2**-20, 2**20, width=32), min_size=8, max_size=8), st.sampled_from(["Car", "class 2", "7"]))
def test_text_gives_back_every_bit(values, name):
    boxes = NamedBoxes(np.float32([values[:7]]), (name,), np.float32(values[7:]))
    read = parse_boxes(format_boxes(boxes), Path("a.txt"), scored=True)
    assert (read.geometry.tolist(), read.names, read.scores.tolist()) == ([values[:7]], (name,), values[7:])


def test_the_last_frames_can_validate_after_a_gap(tmp_path):
    make(tmp_path, *(f"{number}.bin" for number in range(7, 13)))
    dataset = open_custom(tmp_path, val_last=2, val_gap=1)
    assert (dataset.ids("train"), dataset.ids("val")) == (["7", "8", "9"], ["11", "12"])
    with pytest.raises(UserError, match="leave none of the 6 clouds"):
        open_custom(tmp_path, val_last=4, val_gap=2)


@pytest.mark.parametrize("pose", ["0 -1 0 5 1 0 0 6 0 0 1 7", "0.5, 5, 6, 7, 0, 0, 0.70710678, 0.70710678"])
def test_a_frame_knows_its_drive_its_time_and_its_pose(tmp_path, pose):
    for drive in "a", "b":
        (tmp_path / drive).mkdir()
        add_clouds(tmp_path / drive / "points", [9, 10])
    (tmp_path / "a/times.txt").write_text("# seconds\r\n0.5\r\n\r\n0.6\r\n")
    (tmp_path / "a/poses.txt").write_text(f"{pose}\n{pose}\n")
    data = CustomConfig(name="custom", root=tmp_path, classes=["Car"], range=[0, 0, 0, 1, 1, 1])
    known, unknown = map(open_dataset(data).scans.info, ["a__points__10", "b__points__10"])
    assert (known.drive, known.time, unknown) == ("a/points", 0.6, ("b/points", None, None))
    np.testing.assert_allclose(known.pose, [[0, -1, 0, 5], [1, 0, 0, 6], [0, 0, 1, 7]], atol=1e-6)

    (tmp_path / "b/times.txt").write_text("0.5\n")
    with pytest.raises(UserError, match=r"b/times\.txt has 1 line\(s\)"):
        open_dataset(data).scans.info("b__points__10")


@pytest.mark.parametrize("separator", [",", ", ", ";", "; ", '","'])
def test_a_spreadsheets_separators_give_the_same_boxes(separator):
    text = f"{BOX.replace(' ', separator)}{separator}traffic cone{separator}0.5,\r\n"
    boxes = parse_boxes(text, Path("a.txt"), scored=True)
    assert format_boxes(boxes) == "1.0 2.0 3.0 4.0 5.0 6.0 0.5 traffic cone 0.5\n"


def test_a_track_id_after_the_class_never_makes_a_box_background(tmp_path):
    make(tmp_path, "a.bin")
    (tmp_path / "a.txt").write_text(f"{BOX} Van 3\n{BOX} car 4\n")
    with pytest.raises(UserError, match=r"a\.txt: 'car 4' is a class with a number.*track=4"):
        open_custom(tmp_path).labels("a")


def test_poses_are_no_cloud_and_a_recording_is_named(tmp_path, caplog):
    make(tmp_path, "1.bin", "compose.bin", "Poses.npy", "drive/lidar_timestamps.bin", "drive/log.MCAP")
    assert open_custom(tmp_path).ids("train") == ["1", "compose"]
    assert "are not read (drive/log.MCAP)" in caplog.text


@pytest.mark.parametrize("cell", ["########", "#WERT!", "#NV", "#DIV/0!"])
def test_a_spreadsheets_error_in_any_language_is_no_comment(cell):
    comments = f"# {BOX} Car\n#{BOX} Car\n#x y z length width height heading class\n#frame 7\n"
    assert not len(parse_boxes(comments, Path("a.txt")))
    with pytest.raises(UserError, match=r"line 5.*is no number"):
        parse_boxes(f"{comments}{cell} 2 3 4 5 6 0 Car", Path("a.txt"))


@pytest.mark.parametrize("name", ["Car 4", "4 Car", "Car,4", "Car id4"])
def test_a_track_id_beside_a_class_is_refused(tmp_path, name):
    make(tmp_path, "a.bin")
    (tmp_path / "a.txt").write_text(f"{BOX} {name}")
    with pytest.raises(UserError, match="track=4"):
        open_custom(tmp_path).labels("a")


def test_tables_among_the_clouds_are_told_by_their_names_or_shapes(tmp_path):
    shapes = {"ego_poses_world": (5, 4, 4), "lidar2cam": (4, 4), "imu": (500, 6), "ego": (5, 12), "yard": (900, 4)}
    for name, shape in (shapes | dict.fromkeys("01234", (900, 4))).items():
        np.save(tmp_path / f"{name}.npy", np.ones(shape))
    assert open_custom(tmp_path).ids("train") == [*"01234", "yard"]
