import numpy as np
import pytest

from pcdet.commands.simulate import simulate
from pcdet.config.data import KittiConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.kitti_format.objects import MODERATE, read_labels
from pcdet.datasets.simulator import writing
from pcdet.datasets.simulator.lidar import Lidar
from pcdet.datasets.simulator.shapes import Solids
from pcdet.errors import UserError
from pcdet.ops.geometry import enclosing_box, pairwise_bev_iou

CLASSES = ("Car", "Pedestrian", "Cyclist")


def open_simulated(root):
    return open_dataset(KittiConfig(name="simulated", root=root, classes=CLASSES, range=(0, -19.2, -3, 38.4, 19.2, 1)))


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_the_default_set_makes_itself_and_resembles_kitti(tmp_path):
    dataset = open_simulated(tmp_path / "new")
    assert (len(dataset.ids("train")), len(dataset.ids("val"))) == (240, 80)
    assert "Simulated" in dataset.layout.simulation_marker.read_text()
    val = read_labels([dataset.label_file(frame_id) for frame_id in dataset.ids("val")])
    assert all(((val.names == name) & MODERATE.admits(val)).sum() > 40 for name in CLASSES)
    assert set(val.occlusion) >= {0, 1, 2, 3}
    assert val.truncation.max() > 0.1

    labels = [dataset.labels(frame_id) for frame_id in dataset.ids("train")]
    counts = sum(frame.class_counts(3) for frame in labels)
    assert counts / counts.sum() == pytest.approx([0.825, 0.129, 0.047], abs=0.015)
    boxes = np.concatenate([frame.geometry for frame in labels])
    assert (np.abs(boxes[:, :2] - (19.2, 0)) + np.hypot(boxes[:, 3:4], boxes[:, 4:5]) / 2 < 19.2).all()


def test_labels_planes_and_points_agree(tiny_root):
    dataset = open_simulated(tiny_root)
    for frame_id in dataset.ids("train"):
        points, boxes = dataset.scans.points(frame_id), dataset.labels(frame_id).geometry
        a, b, c = dataset.scans.ground(frame_id)
        assert boxes[:, 2] - boxes[:, 5] / 2 == pytest.approx(a * boxes[:, 0] + b * boxes[:, 1] + c, abs=0.02)
        assert (points[:, 2] - (a * points[:, 0] + b * points[:, 1] + c)).min() == pytest.approx(0, abs=0.03)
        assert set(enclosing_box(points, boxes)) >= set(range(len(boxes)))
        assert np.count_nonzero(pairwise_bev_iou(boxes, boxes)) == len(boxes)


def test_rays_stop_where_marching_along_them_first_meets_something():
    rng = np.random.default_rng(0)
    boxes = rng.uniform((5, -5, -1.5, 1, 1, 1, -3), (14, 5, 0, 4, 3, 3, 3), (8, 7))
    solids = Solids(boxes, np.arange(8) % 2 == 0, np.full(8, 0.5), np.arange(8))
    lidar = Lidar(np.linspace(-0.3, -0.09, 8), np.linspace(-0.6, 0.6, 25), noise=0, dropout=0)
    points = lidar.scan(solids, np.array([0.01, 0.02, -1.7]), rng).points[:, :3]
    assert len(points) == 200

    def filled(positions):
        inside = positions[..., 2] < 0.01 * positions[..., 0] + 0.02 * positions[..., 1] - 1.7
        for box, rounded in zip(boxes, solids.rounded, strict=True):
            cos, sin = np.cos(box[6]), np.sin(box[6])
            local = (positions - box[:3]) @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]] / (box[3:6] / 2)
            inside |= np.linalg.norm(local, 2 if rounded else np.inf, axis=-1) < 1
        return inside

    assert filled(points * 1.00001).all()
    assert not filled(points * np.linspace(0, 0.99999, 300)[:, None, None]).any()


def test_a_wall_before_half_of_a_thing_hides_half_of_it():
    boxes = np.array([[20, 0, 0, 0.1, 4, 2, 0], [10, 5, 0, 0.1, 10, 4, 0]])
    lidar = Lidar(np.linspace(-0.04, 0.04, 5), np.linspace(-0.2, 0.2, 400))
    solids = Solids(boxes, np.zeros(2, bool), np.ones(2), np.arange(2))
    assert lidar.scan(solids, np.array([0, 0, -3.0]), np.random.default_rng(0)).hidden == pytest.approx(
        [0.5, 0], abs=0.01
    )


def test_the_seed_alone_decides_the_data(tmp_path):
    first, again, other = (
        contents(simulate(tmp_path / name, 2, seed)) for name, seed in [("a", 1), ("b", 1), ("c", 2)]
    )
    assert first == again != other


def test_an_empty_folder_is_filled_and_the_same_request_is_met_again(tmp_path):
    assert contents(simulate(tmp_path, 2)) == contents(simulate(tmp_path, 2)) != {}


@pytest.mark.parametrize("simulated", [False, True])
def test_other_data_is_never_overwritten(tmp_path, simulated):
    simulate(tmp_path, 2, seed=1) if simulated else (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match="never overwritten"):
        simulate(tmp_path, 2)
    assert contents(tmp_path) == before


def test_opening_a_folder_of_other_things_adds_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError):
        open_simulated(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_an_interrupted_simulation_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "write_text", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path / "data", 2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("frames", [1, 10**9])
def test_an_unreasonable_size_is_refused(tmp_path, frames):
    with pytest.raises(UserError, match="Cannot simulate"):
        simulate(tmp_path / "data", frames)
