import itertools
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pcdet.annotation.exchange import read_export
from pcdet.annotation.package import write_package
from pcdet.annotation.tool import rotation_matrix, rounded, upright
from pcdet.datasets.base import Scans
from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.custom_format.boxes import Box, packed, same_boxes
from pcdet.errors import UserError
from pcdet.registry import TOOLS

CLASSES = ("Car", "traffic cone", "Büs")
CAR = Box(10.25, -3.5, -0.8, 4.2, 1.8, 1.5, 0.6, "Car")
FRAMES = {
    "drive 2__7": [CAR, Box(-7, 21.12, 0.3, 0.4, 0.3, 0.7, -3.1, "traffic cone")],
    "1616.125": [Box(30, 0, 0.1, 12, 2.6, 3.2, -1.2, "Büs")],
    "blank": [],
}
POINTS = np.random.default_rng(0).random((50, 4), np.float32)

places, sizes = st.floats(-200, 200), st.floats(0.05, 30)
boxes = st.builds(
    Box, places, places, places, sizes, sizes, sizes, st.floats(-7, 7), st.sampled_from(CLASSES), st.just("")
)


class SameScan(Scans):
    def points(self, frame_id):
        return POINTS


def package(folder, tool, frames=FRAMES):
    write_package(folder / "package", TOOLS[tool](), SameScan(), frames, {name: name for name in CLASSES})
    return folder / "package"


def read(path):
    tool, frames = read_export(path)
    return tool.name, {frame.id: frame.boxes for frame in frames}


def assert_equal_boxes(found, wanted, tolerance=1e-4):
    assert [box.name for box in found] == [box.name for box in wanted]
    gaps = packed(found).geometry - packed(wanted).geometry
    gaps[:, 6] = np.angle(np.exp(1j * gaps[:, 6]))
    assert np.abs(gaps).max(initial=0) < tolerance


def edit_json(path, change):
    contents = json.loads(path.read_text(encoding="utf-8"))
    change(contents)
    path.write_text(json.dumps(contents))


@pytest.mark.parametrize("tool", TOOLS.names())
@pytest.mark.parametrize("zipped", [False, True])
def test_a_package_is_recognised_and_gives_its_boxes_and_clouds_back(tmp_path, tool, zipped):
    folder = package(tmp_path, tool)
    name, frames = read(Path(shutil.make_archive(tmp_path / "x", "zip", tmp_path, "package")) if zipped else folder)
    assert name == tool
    assert frames.keys() == FRAMES.keys() - (set() if tool == "cvat" else {"blank"})
    for frame_id, found in frames.items():
        assert_equal_boxes(found, FRAMES[frame_id])
    clouds = list(folder.rglob("*.pcd"))
    assert {path.stem for path in clouds} == set(map(TOOLS[tool]().file_stem, FRAMES))
    assert np.array_equal(read_cloud(clouds[0], 4).points, POINTS)


@pytest.mark.parametrize("tool", TOOLS.names())
@given(sent=st.lists(boxes, min_size=1, max_size=4))
def test_any_box_survives_a_round_trip(tmp_path_factory, tool, sent):
    _, frames = read(package(tmp_path_factory.mktemp("trip"), tool, {"a": sent}))
    assert_equal_boxes(frames["a"], sent)


READ_WITH_DATUMARO = """
import json, sys, datumaro
dataset = datumaro.Dataset.import_from(sys.argv[1], "datumaro")
labels = dataset.categories()[datumaro.AnnotationType.label]
seen = {
    item.id: {
        "cloud": len(item.media.data),
        "boxes": [[*box.position, *box.scale, *box.rotation, labels[box.label].name] for box in item.annotations],
    }
    for item in dataset
}
dataset.export(sys.argv[2], "datumaro")
print(json.dumps(seen, default=float))
"""


def test_datumaro_reads_our_upload_and_we_read_its_export(tmp_path):
    if not (python := Path(sys.prefix) / "datumaro/bin/python").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {python}, which `make test` sets up")
    folder = package(tmp_path, "cvat")
    shutil.unpack_archive(folder / "upload.zip", tmp_path / "upload")
    command = [python, "-c", READ_WITH_DATUMARO, tmp_path / "upload", tmp_path / "export"]
    seen = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    _, exported = read(tmp_path / "export")
    assert seen.keys() == exported.keys() == FRAMES.keys()
    for frame_id, sent in FRAMES.items():
        assert seen[frame_id]["cloud"] == (folder / f"point_clouds/default/{frame_id}.pcd").stat().st_size
        assert seen[frame_id]["boxes"] == [pytest.approx([*box[:6], 0, 0, *box[6:8]], abs=1e-5) for box in sent]
        assert_equal_boxes(exported[frame_id], sent)


def test_cvats_own_sample(shared_data):
    assert read(shared_data / "annotations/cvat") == (
        "cvat",
        {"0000000000": [Box(0.84, -0.22, 0.64, 1, 1, 1, 0, "cat")], "0000000001": [], "0000000002": []},
    )


def test_labelclouds_own_sample(shared_data):
    name, frames = read(shared_data / "annotations/labelcloud")
    assert name == "labelcloud"
    cart = Box(-0.1908196, -0.23602801, 0.08046184, 0.75, 0.55, 0.15, math.radians(235), "cart")
    assert_equal_boxes(frames["exemplary"], [cart])


def points_inside(points, box):
    local = Rotation.from_euler("z", -box.heading).apply(points[:, :3] - box[:3])
    return int((np.abs(local) <= np.array(box[3:6]) / 2).all(axis=1).sum())


def test_the_real_sustechpoints_boxes_hold_their_points(shared_data):
    scene = shared_data / "annotations/sustechpoints"
    name, frames = read(scene)
    points, found = read_cloud(scene / "lidar/000950.pcd", 4).points, frames["000950"]
    assert name == "sustechpoints"
    assert len(found) == len(json.loads((scene / "label/000950.json").read_text()))
    counts = [points_inside(points, box) for box in found]
    assert min(counts) > 0
    misreadings = [
        [box._replace(heading=-box.heading) for box in found],
        [box._replace(length=box.width, width=box.length) for box in found],
        [box._replace(z=box.z + box.height / 2) for box in found],
    ]
    assert all(sum(points_inside(points, box) for box in wrong) < sum(counts) for wrong in misreadings)


def test_each_tool_gets_the_fields_that_it_documents(tmp_path):
    (sustech,) = json.loads((package(tmp_path / "s", "sustechpoints", {"a": [CAR]}) / "label/a.json").read_text())
    assert sustech["psr"]["scale"] == {"x": 4.2, "y": 1.8, "z": 1.5}
    assert sustech["psr"]["rotation"] == {"x": 0, "y": 0, "z": 0.6}
    turned = {"a": [CAR._replace(heading=-math.pi / 2)]}
    (cloud,) = json.loads((package(tmp_path / "l", "labelcloud", turned) / "labels/a.json").read_text())["objects"]
    assert list(cloud["dimensions"].items()) == [("length", 4.2), ("width", 1.8), ("height", 1.5)]
    assert list(cloud["rotations"].items()) == [("x", 0), ("y", 0), ("z", 270)]


def labelcloud_folder(folder, style, name, text):
    (folder / "_classes.json").write_text(json.dumps({"format": style}))
    (folder / name).write_text(text)
    return folder


def test_labelclouds_other_formats(tmp_path_factory):
    signs = [(x, y, z) for z in (-1, 1) for x, y in [(-1, -1), (-1, 1), (1, 1), (1, -1)]]
    corners = Rotation.from_euler("z", CAR.heading).apply(np.array(signs) * CAR[3:6] / 2) + CAR[:3]
    centroid = {
        "name": "Car",
        "centroid": {"x": 10.25, "y": -3.5, "z": -0.8},
        "dimensions": {"length": 4.2, "width": 1.8, "height": 1.5},
        "rotations": {"x": 0, "y": 0, "z": 0.6},
    }
    for style, name, text in [
        ("centroid_rel", "a.json", json.dumps({"objects": [centroid]})),
        ("vertices", "a.json", json.dumps({"objects": [{"name": "Car", "vertices": corners.tolist()}]})),
        ("kitti_untransformed", "a.txt", "Car 0 0 0 0 0 0 0 1.5 1.8 4.2 10.25 -3.5 -0.8 0.6\n"),
    ]:
        _, frames = read(labelcloud_folder(tmp_path_factory.mktemp(style), style, name, text))
        assert_equal_boxes(frames["a"], [CAR])


def test_labelcloud_is_refused_where_its_meaning_is_unknown(tmp_path):
    with pytest.raises(UserError, match="format 'kitti', which pcdet does not read"):
        read(labelcloud_folder(tmp_path, "kitti", "a.txt", ""))
    folder = package(tmp_path, "labelcloud")
    (folder / "labels/_classes.json").unlink()
    with pytest.raises(UserError, match="degrees from radians"):
        read(folder)


@given(flips=st.tuples(st.booleans(), st.booleans()), z=st.floats(-7, 7))
def test_a_flipped_box_points_where_its_x_axis_does(flips, z):
    angles = (*(math.pi * flip for flip in flips), z)
    heading = upright(CAR[:3], CAR[3:6], rotation_matrix("xyz", *angles), "Car").box.heading
    forward = Rotation.from_euler("XYZ", angles).apply([1, 0, 0])
    assert [math.cos(heading), math.sin(heading), 0] == pytest.approx(forward, abs=1e-9)


@given(order=st.sampled_from(["xyz", "zyx"]), angles=st.tuples(*[st.floats(-7, 7)] * 3))
def test_turns_are_multiplied_as_scipy_does(order, angles):
    wanted = Rotation.from_euler(order.upper(), angles if order == "xyz" else angles[::-1]).as_matrix()
    assert rotation_matrix(order, *angles) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("turn", Rotation.create_group("O"))
def test_a_box_that_lies_on_any_side_keeps_its_corners(turn):
    def corners(box, axes):
        signs = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
        return sorted((signs * box[3:6] @ axes.T).round(6).tolist())

    axes = (Rotation.from_euler("z", 0.6) * turn).as_matrix()
    box, lean = upright(CAR[:3], CAR[3:6], axes, "Car")
    assert corners(box, rotation_matrix("z", 0, 0, box.heading)) == corners(CAR, axes)
    assert lean < 1e-3


@given(sent=st.lists(boxes.map(rounded), min_size=1, max_size=4), column=st.integers(0, 6))
def test_a_tools_rounding_is_no_edit_but_a_centimetre_is(sent, column):
    back = [box._replace(heading=round(box.heading % math.tau, 2)) for box in reversed(sent)]
    assert same_boxes(back, sent)
    assert not same_boxes([sent[0]._replace(**{Box._fields[column]: sent[0][column] + 0.01})], sent[:1])
    assert not same_boxes([sent[0]._replace(name="Tram")], sent[:1])
    assert not same_boxes(back[1:], sent)


def test_cvat_ids_keep_their_folders_and_tags_and_ended_tracks_are_no_boxes(tmp_path):
    def change(subset):
        (item,) = subset["items"]
        item["id"] = "upload/a"
        item["annotations"] += [{"type": "label"}, item["annotations"][0] | {"attributes": {"outside": True}}]

    edit_json(package(tmp_path, "cvat", {"a": [CAR]}) / "annotations/default.json", change)
    assert read(tmp_path) == ("cvat", {"upload/a": [CAR]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": [4, 0, 1]}, r'\["scale"\]\[1\]: Input should be greater than'),
        ({"position": [math.nan, 0, 0]}, r'\["position"\]\[0\]'),
        ({"label_id": -1}, "frame 'a': label_id is -1"),
        ({"type": "bbox"}, "'bbox'"),
    ],
)
def test_a_bad_cuboid_is_refused_with_its_place(tmp_path, change, message):
    path = package(tmp_path, "cvat", {"a": [CAR]}) / "annotations/default.json"
    edit_json(path, lambda subset: subset["items"][0]["annotations"][0].update(change))
    with pytest.raises(UserError, match=rf"default\.json.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("tool", TOOLS.names())
def test_a_file_that_is_cut_short_is_refused_and_one_saved_on_windows_is_not(tmp_path, tool):
    folder = package(tmp_path, tool, {"a": [CAR]})
    (path,) = (path for name in ("a.json", "a.txt", "default.json") for path in folder.rglob(name))
    text = path.read_text(encoding="utf-8")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_equal_boxes(read(folder)[1]["a"], [CAR])
    path.write_text(text[: len(text) // 2], encoding="utf-8")
    with pytest.raises(UserError, match=path.name):
        read(folder)


def test_a_drive_may_be_named_like_a_folder_of_side_files(tmp_path):
    for folder in "labels/calibration", "calibration":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "7.txt").write_text("1 2 0 4 2 1.5 0 Car" if "labels" in folder else "P2: 1 0 0")
    assert list(read(tmp_path)[1]) == ["7"]
