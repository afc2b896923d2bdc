"""The points judge how labels were written, and how clouds were placed."""

import re
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.clouds.placement import require_centred, require_upright
from pcdet.datasets.custom_format.boxes import NamedBoxes, write_boxes
from pcdet.datasets.custom_format.conventions import converted, require_fit
from pcdet.errors import UserError

WRITERS = {
    "degrees": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, np.degrees(turn) % 360),
    "from_y": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, turn - np.pi / 2),
    "width_first": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dy, dx, dz, turn),
    "height_first": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dz, dy, dx, turn),
    "underside": lambda x, y, z, dx, dy, dz, turn: (x, y, z - dz / 2, dx, dy, dz, turn),
    "degrees, clockwise, from_y": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, 90 - np.degrees(turn)),
}


@pytest.fixture(scope="module")
def real(kitti_sample):
    """Some ids, and functions from one to its points and to its boxes."""
    dataset = open_dataset(pcdet.load_config("studies/sample", [f"data.root={kitti_sample}"]).data)
    return dataset.ids("train")[::4], cache(dataset.scans.points), lambda one: dataset.labels(one).geometry


def written_as(name, geometry):
    return np.stack(WRITERS[name](*geometry.T), 1)


@pytest.mark.parametrize("name", WRITERS)
def test_the_points_name_the_reading_that_gives_the_true_boxes_back(real, name):
    ids, points, boxes = real
    with pytest.raises(UserError, match=re.escape(f"<{name}>")):
        require_fit(ids, points, lambda one: written_as(name, boxes(one)), (), "labels", "<{}>")
    require_fit(ids, points, lambda one: written_as(name, boxes(one)), name.split(", "), "labels", "<{}>")
    gaps = converted(written_as(name, boxes(ids[1])), name.split(", ")) - boxes(ids[1])
    assert np.abs(gaps[:, :6]).max() < 1e-5 and np.cos(gaps[:, 6]).min() > 0.9999


def test_right_labels_pass_in_any_few_frames_but_not_under_a_wrong_setting(real):
    ids, points, boxes = real
    for start in range(len(ids)):
        require_fit(ids[start : start + 6], points, boxes, (), "labels", "")
    with pytest.raises(UserError, match="pcdet's own conventions"):
        require_fit(ids, points, boxes, ["underside"], "labels", "")


def test_every_command_stops_until_the_convention_is_set(real, tmp_path, capsys):
    ids, points, boxes = real
    (root := tmp_path / "scans").mkdir()
    for one in ids[:16]:
        np.save(root / f"{one}.npy", points(one))
        write_boxes(root / f"{one}.txt", NamedBoxes(written_as("width_first", boxes(one)), ("Car",) * len(boxes(one))))
    init = ["init", str(root), "--device", "cpu", "--output", str(tmp_path / "project")]
    assert main(init) == 2 and "--label-conventions 'width_first'" in capsys.readouterr().err
    assert main([*init, "--label-conventions", "Width_first"]) == 0
    config = pcdet.load_config(path := tmp_path / "project/config.yaml")
    assert np.array_equal(open_dataset(config.data).labels(ids[1]).geometry, boxes(ids[1]))
    assert config.model.anchors["Car"].size[0] > 3 and not pcdet.check(config).stops
    for command in ["check"], ["train", "--output", str(tmp_path / "run")]:
        assert main([*command, "--cfg", str(path), "--set", "data.label_conventions=[]"]) == 2
        assert "data.label_conventions: [width_first]" in capsys.readouterr().err


@pytest.mark.parametrize(("axis", "degrees", "cause"), [("y", 15, "tilted by 1[456]°"), ("x", 90, "faces along y")])
def test_tilted_clouds_are_refused_unless_the_user_allows_it(real, axis, degrees, cause):
    ids, points, _ = real

    def turned(one):
        return Rotation.from_euler(axis, degrees, degrees=True).apply(points(one)[:, :3])

    for one in ids:
        require_upright([one], points, 7, str, "")
    with pytest.raises(UserError, match=cause):
        require_upright(ids, turned, 7, str, "")
    require_upright(ids, turned, 90, str, "")


def test_a_sweep_in_centimetres_is_refused(tmp_path):
    points = np.random.default_rng(0).uniform((-30, -30, -1.7), (30, 30, 0), (5000, 3))
    points = np.concatenate([points, points * (-1, -1, 1)])
    require_centred(points, tmp_path)
    with pytest.raises(UserError, match=r"Half of the points .* not in metres"):
        require_centred(100 * points[:: len(points) // 400], tmp_path)
