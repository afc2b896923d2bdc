"""The points judge their clouds: which way is up, the units, the columns and the scale of intensity."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.clouds.intensity import brightness, off_scale, scale_for
from pcdet.datasets.clouds.placement import require_centred, require_upright
from pcdet.datasets.custom import CustomScans
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.engine.inputs import InputRecord, require_alike
from pcdet.errors import UserError
from pcdet.survey.sampling import infer_bin_columns


@pytest.fixture(scope="module")
def clouds(kitti_sample):
    return {path: read_cloud(path).points for path in sorted(kitti_sample.glob("training/velodyne/*.bin"))[::24]}


def saved(folder, clouds, change=lambda points: points):
    folder.mkdir(exist_ok=True)
    for path, points in clouds.items():
        change(points).astype("<f4").tofile(folder / path.name)
    return folder


def widened(points, columns):
    """With a beam's number and a time after the intensity."""
    count = np.arange(len(points))
    return np.c_[points, count % 32, count / len(points) / 10][: len(points) // 60 * 60, :columns]


def init(folder, *flags):
    return main(["init", str(folder), "--device", "cpu", "--output", str(folder.with_name("project")), *flags])


@pytest.mark.parametrize(
    ("axis", "degrees", "cause"),
    [("y", 15, "tilted by 1[456]°"), ("x", -90, "along y"), ("x", 90, "along -y"), ("x", 180, "along -z")],
)
def test_clouds_that_are_not_upright_are_refused_unless_the_user_allows_it(clouds, axis, degrees, cause):
    turn = Rotation.from_euler(axis, degrees, degrees=True)
    turned = {path: turn.apply(points[:, :3]) for path, points in clouds.items()}
    with pytest.raises(UserError, match=cause):
        require_upright(turned, 7, "")
    require_upright(turned, 90, "")


def test_real_clouds_pass_one_by_one_and_so_does_a_room(clouds):
    room = np.random.default_rng(0).uniform((-15, -2, -1), (15, 2, 5), (3, 20_000, 3))
    room[0, :, 2], room[1, :, 1], room[2, :, 2] = -1, np.sign(room[1, :, 1]) * 2, 5
    for path, points in (clouds | {Path("aisle"): room.reshape(-1, 3)}).items():
        require_upright({path: points}, 7, "")


def test_a_sweep_in_centimetres_is_refused(tmp_path):
    points = np.random.default_rng(0).uniform((-30, -30, -1.7), (30, 30, 0), (5000, 3))
    points = np.concatenate([points, points * (-1, -1, 1)])
    require_centred(points, tmp_path)
    with pytest.raises(UserError, match=r"Half of the points .* not in metres"):
        require_centred(100 * points[:: len(points) // 400], tmp_path)


@pytest.mark.parametrize("columns", [3, 4, 5, 6])
def test_the_values_tell_the_columns_where_the_sizes_cannot(clouds, tmp_path, columns):
    folder = CloudFolder.scan(saved(tmp_path / "scans", clouds, lambda points: widened(points, columns)))
    if columns == 6:
        with pytest.raises(UserError, match="values suggest 6"):
            infer_bin_columns(folder)
    else:
        assert infer_bin_columns(folder) == columns
    for path in tmp_path.glob("scans/*"):
        assert len(read_cloud(path, columns).points) == path.stat().st_size // (4 * columns)
        with pytest.raises(UserError, match=f"points of {columns} columns.*bin_columns"):
            read_cloud(path, 5 if columns == 4 else 4)


def test_beams_that_alternate_are_not_taken_for_more_columns(clouds, tmp_path):
    points = next(iter(clouds.values())).copy()
    points[::2] = 0
    points.tofile(path := tmp_path / "dual_return.bin")
    assert np.array_equal(read_cloud(path).points, points)


@pytest.mark.parametrize("factor", [0.004, 1, 1.8, 100, 255, 3000, 65_535, 1e6])
def test_the_scale_that_is_proposed_suits_its_clouds(clouds, factor):
    scaled = {path: points * np.float32([1, 1, 1, factor]) for path, points in clouds.items()}
    scale = scale_for(map(brightness, scaled.values()))
    assert not off_scale(scaled, scale) and off_scale(scaled, scale * 255) and off_scale(scaled, scale / 255)


def test_a_wrong_scale_stops_a_training_and_mixed_ones_are_left_out_by_init(clouds, tmp_path, capsys):
    root = saved(tmp_path / "scans", clouds, lambda points: points * (1, 1, 1, 255))
    path = str(tmp_path / "project/config.yaml")
    assert init(root) == 0 and pcdet.load_config(path).data.point_columns == 4
    assert (
        main(["train-active", "--cfg", path, "--set", "data.intensity_scale=1", "--output", str(tmp_path / "run")]) == 2
    )
    assert "Set data.intensity_scale to 255." in capsys.readouterr().err
    saved(root, dict(list(clouds.items())[:4]))
    assert "data.point_columns=3" in pcdet.check(pcdet.load_config(path)).stops[0].text
    assert init(root, "--force") == 0
    assert pcdet.load_config(path).data.point_columns == 3 and not pcdet.check(pcdet.load_config(path)).stops


def test_labels_in_feet_stop_init(kitti_sample, clouds, tmp_path, capsys):
    dataset = open_dataset(pcdet.load_config("studies/sample", [f"data.root={kitti_sample}"]).data)
    root = saved(tmp_path / "scans", clouds, lambda points: points * (3.28, 3.28, 3.28, 1))
    for path in clouds:
        labels = dataset.labels(path.stem)
        cars = labels.geometry[labels.classes == 0] * ([3.28] * 6 + [1])
        np.savetxt(root / f"{path.stem}.txt", cars, "%f " * 7 + "Car")
    assert init(root) == 2 and "times its size in metres" in capsys.readouterr().err
    assert init(root, "--no-judge") == 0 and not pcdet.load_config(tmp_path / "project/config.yaml").data.judge


@pytest.mark.parametrize(
    ("change", "levels", "recorded", "is_refused"),
    [
        (lambda points: points, False, True, False),
        (lambda points: points, False, False, False),
        (lambda points: points + np.float32([0, 0, 1.7, 0]), False, True, True),
        (lambda points: points + np.float32([0, 0, 1.7, 0]), True, True, False),
        (lambda points: points * (3.28, 3.28, 3.28, 1), True, True, True),
        (lambda points: points * (3.28, 3.28, 3.28, 1), False, False, True),
    ],
)
def test_a_detector_needs_the_ground_where_it_was(clouds, tmp_path, change, levels, recorded, is_refused):
    config = pcdet.load_config("kitti/second_crb", [f"model.level_ground={levels}"])
    before = CustomScans(folder := CloudFolder.scan(saved(tmp_path / "before", clouds)), config.data)
    after = CustomScans(CloudFolder.scan(saved(tmp_path / "after", clouds, change)), config.data)
    record = InputRecord.of(config.data, before, list(folder.names)) if recorded else None
    ids = list(folder.names)
    if is_refused:
        with pytest.raises(UserError, match="The ground in these clouds lies at"):
            require_alike(record, config, after, ids, tmp_path)
    else:
        for one in ids:
            require_alike(record, config, after, [one], tmp_path)


def test_one_drive_in_four_that_is_not_upright_is_found(clouds):
    turned = {
        path: points[:, [0, 2, 1]] if place % 4 == 0 else points for place, (path, points) in enumerate(clouds.items())
    }
    with pytest.raises(UserError, match="3 of the 12 clouds"):
        require_upright(turned, 7, "")


def test_no_scale_suits_intensities_below_zero(clouds):
    assert off_scale({path: points - np.float32([0, 0, 0, 0.5]) for path, points in clouds.items()}, 1)
