"""Pictures and calibrations, from where people keep them into the packages."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcdet
from pcdet.annotation.calibration import read_pinhole
from pcdet.annotation.cameras import Cameras
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.errors import UserError
from tests.fixtures.people import add_clouds, export, people_config

LENS = np.array([[700.0, 0, 600], [0, 700, 170], [0, 0, 1]])
TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])
RECTIFIER = np.array([[np.cos(0.02), -np.sin(0.02), 0], [np.sin(0.02), np.cos(0.02), 0], [0, 0, 1]])
PROJECTIONS = {2: np.c_[LENS, [45, 0.2, 0.003]], 3: np.c_[LENS, [-340, 2.2, 0.003]]}
POINTS = np.array([[10, 2, -1, 1], [30, -8, 0.5, 1]]).T


def lines(**matrices):
    return "".join(f"{key}: {' '.join(map(str, np.ravel(values)))}\n" for key, values in matrices.items())


KITTI = lines(P2=PROJECTIONS[2], P3=PROJECTIONS[3], R0_rect=RECTIFIER, Tr_velo_to_cam=TO_CAMERA[:3])
SUSTECH = json.dumps({"extrinsic": TO_CAMERA.ravel().tolist(), "intrinsic": LENS.ravel().tolist()})


def pixels(projection):
    return (projected := projection @ POINTS)[:2] / projected[2]


def kitti_pixels(camera):
    return pixels(PROJECTIONS[camera] @ np.r_[RECTIFIER @ TO_CAMERA[:3], [[0, 0, 0, 1]]])


def as_the_tool_projects(extrinsic, intrinsic):
    return pixels(np.reshape(intrinsic, (3, 3)) @ np.reshape(extrinsic, (4, 4))[:3])


def put(root, *names):
    for name in names:
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".png", ".jpg"):
            Image.new("RGB", (12, 8), "red").save(path)
        else:
            path.write_text({".txt": KITTI, ".json": SUSTECH}.get(path.suffix, ""))


@pytest.mark.parametrize("camera", [2, 3])
def test_each_of_kittis_forms_projects_as_kitti_does(tmp_path, camera):
    projection = PROJECTIONS[camera]
    rectified = RECTIFIER @ TO_CAMERA[:3]
    forms = {
        "object.txt": KITTI + KITTI,
        "tracking.txt": KITTI.replace("R0_rect:", "R_rect").replace("Tr_velo_to_cam:", "Tr_velo_cam"),
        "odometry.txt": lines(**{f"P{camera}": projection}, Tr=rectified),
        "scene.JSON": json.dumps({"extrinsic": rectified.tolist(), "intrinsic": projection.ravel().tolist()}),
        "calib_cam_to_cam.txt": "calib_time: 1\n" + lines(R_rect_00=RECTIFIER, **{f"P_rect_0{camera}": projection}),
    }
    (tmp_path / "calib_velo_to_cam.txt").write_text(lines(R=TO_CAMERA[:3, :3], T=TO_CAMERA[:3, 3]))
    for name, text in forms.items():
        (tmp_path / name).write_text(text)
        assert as_the_tool_projects(*read_pinhole(tmp_path / name, camera)) == pytest.approx(kitti_pixels(camera))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", KITTI.replace("P2", "P1"), "needs one 'P2'"),
        ("a.txt", KITTI + lines(P2=PROJECTIONS[3]), "needs one 'P2'"),
        ("a.txt", KITTI.replace("700.0", "nan"), "finite numbers"),
        ("a.json", "[]", "no JSON object"),
        ("a.json", json.dumps({"extrinsic": TO_CAMERA.T.tolist(), "intrinsic": LENS.tolist()}), "no turn and shift"),
        ("a.json", json.dumps({"extrinsic": TO_CAMERA.tolist(), "intrinsic": LENS.T.tolist()}), "no projection"),
    ],
)
def test_a_calibration_that_would_draw_boxes_wrongly_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_pinhole(tmp_path / name, 2)


@pytest.mark.parametrize(
    ("root", "cloud", "wanted", "others"),
    [
        ("", "points/7.npy", {"camera": "camera/7.png"}, "camera/calib.txt camera/8.png show/7.png"),
        ("", "7.pcd", {"camera": "7.JPG"}, "calib.txt"),
        ("", "lidar/7.pcd", {"front": "camera/front/7.jpg"}, "calib/camera/front.json"),
        (
            "training/velodyne",
            "training/velodyne/7.bin",
            {"image_2": "training/image_2/7.png", "image_3": "training/image_3/7.png"},
            "training/calib/7.txt training/image_depth/7.png testing/image_2/7.png",
        ),
        ("", "velodyne/a/7.bin", {"image_02": "image_02/a/7.png"}, "calib/a.txt velodyne/b/7.bin image_02/b/7.png"),
        ("", "d/velodyne_points/data/7.bin", {"image_02": "d/image_02/data/7.png"}, "d/calib.txt"),
        ("", "a/scans/7.bin", {"camera": "a/images/7.png"}, "a/calib.txt b/scans/7.bin b/images/7.png"),
        ("", "a/7.bin", {}, "campus/7.bin campus/7.png camera/7.png"),
        ("", "lidar/a/7.bin", {}, "lidar/b/8.bin camera/b/7.png"),
        ("scans", "scans/7.bin", {}, "Pictures/7.png"),
    ],
)
def test_a_frame_gets_the_pictures_of_its_own_drive(tmp_path, root, cloud, wanted, others):
    put(tmp_path, cloud, *wanted.values(), *others.split())
    folder = CloudFolder.scan(tmp_path / root)
    (frame_id,) = (one for one in folder.names if folder.cloud(one) == tmp_path / cloud)
    found = Cameras(folder).pictures(frame_id)
    assert {one.camera: one.path.relative_to(tmp_path).as_posix() for one in found} == wanted
    assert all(one.pinhole for one in found)


def test_one_kitti_file_is_not_taken_for_cameras_that_it_does_not_name(tmp_path):
    put(tmp_path, "points/7.npy", "points/8.npy", "cam_front/8.png", "cam_rear/7.png", "calib.txt")
    assert [(one.camera, one.pinhole) for one in Cameras(CloudFolder.scan(tmp_path)).pictures("points__7")] == [
        ("cam_rear", None)
    ]


def pack(tmp_path, tool):
    """Of four frames, 00 and 01 have calibrations that differ, 02 has a damaged one and 03 a damaged picture."""
    ids = add_clouds(root := tmp_path / "clouds", range(4))
    put(root, *(f"image_2/{one}.png" for one in ids), *(f"calib/{one}.txt" for one in ids))
    (root / "calib/01.txt").write_text(KITTI.replace("P2", "P1").replace("P3", "P2"))
    (root / "calib/02.txt").write_bytes(b"\xff")
    (root / "image_2/03.png").write_bytes((root / "image_2/03.png").read_bytes()[:45])
    (package,) = pcdet.train_active(people_config(root, f"active.tool={tool}"), tmp_path / "run").waiting.packages
    assert len(list(package.folder.rglob("*.pcd"))) == 4
    return package.folder


def test_sustechpoints_gets_each_picture_with_its_own_calibration_and_comes_back_quietly(tmp_path, caplog):
    scene = pack(tmp_path, "sustechpoints")
    assert "02.txt is not UTF-8" in caplog.text and "03.png is no picture" in caplog.text
    cameras = {path.stem: path.parent.name for path in scene.glob("camera/*/*.jpg")}
    calibrations = {path.stem: json.loads(path.read_text()) for path in scene.glob("calib/camera/*.json")}
    assert cameras.keys() == {"00", "01", "02"} and cameras["02"] not in calibrations
    for frame_id, camera in ("00", 2), ("01", 3):
        assert as_the_tool_projects(**calibrations[cameras[frame_id]]) == pytest.approx(kitti_pixels(camera))

    caplog.clear()
    (export(tmp_path / "done", ["00"], "sustechpoints") / "label/00.json").rename(scene / "label/00.json")
    assert pcdet.import_labels(tmp_path / "run", scene).pending == ("01", "02", "03")
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_labelcloud_gets_the_pictures_beside_its_clouds(tmp_path):
    folder = pack(tmp_path, "labelcloud")
    assert sorted(path.name for path in folder.glob("pointclouds/*.jpg")) == ["00.jpg", "01.jpg", "02.jpg"]
    assert "show_2d_image" in (folder / "README.md").read_text()


COUNT_WITH_DATUMARO = """
import sys, datumaro
items = datumaro.Dataset.import_from(sys.argv[1], "datumaro")
print([image.data.shape for item in items for image in item.media.extra_images])
"""


def test_cvat_gets_the_pictures_as_a_tasks_data_and_datumaro_finds_them(tmp_path):
    folder = pack(tmp_path, "cvat")
    with zipfile.ZipFile(folder / "with_pictures.zip") as task, zipfile.ZipFile(folder / "upload.zip") as upload:
        clouds, pictures = "pointcloud/0{}.pcd".format, "related_images/0{}_pcd/image_2.jpg".format
        assert task.namelist() == [*map(clouds, range(4)), *map(pictures, range(3))]
        assert b"related_images" not in upload.read("annotations/default.json")
    if not (python := Path(sys.prefix) / "datumaro/bin/python").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {python}, which `make test` sets up")
    seen = subprocess.run([python, "-c", COUNT_WITH_DATUMARO, folder], check=True, stdout=subprocess.PIPE, text=True)
    assert seen.stdout.strip() == str([(8, 12, 3)] * 3)
