import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet import load_config
from pcdet.datasets.base import open_dataset
from pcdet.datasets.samples import crop
from pcdet.ops.ground import ground_planes, height_at
from pcdet.structures.batches import Frames

seeds = st.integers(0, 2**32)


def street(rng, plane):
    """A road, with a canopy that hides a quarter of it, walls, and a few reflections from under it."""
    road = rng.uniform((-30, -30, -0.02), (30, 30, 0.02), (6000, 3))
    road[(road[:, 0] > 0) & (road[:, 1] > 0), 2] += 2.5
    walls, reflections = rng.uniform((-30, 12, 0), (30, 12.2, 4), (3000, 3)), rng.uniform(-9, -1, (5, 3))
    points = np.concatenate([road, walls, reflections])
    points[:, 2] += points[:, :2] @ plane[:2] + plane[2]
    return points.astype(np.float32)


@given(seed=seeds)
def test_each_frames_plane_is_found_among_clutter(device, seed):
    rng = np.random.default_rng(seed)
    planes = rng.uniform((-0.03, -0.03, -3), (0.03, 0.03, 1), (2, 3))
    found = ground_planes(Frames.pack("ab", [street(rng, plane) for plane in planes]).to(device)).cpu().numpy()
    assert found[:, :2] == pytest.approx(planes[:, :2], abs=0.002)
    assert found[:, 2] == pytest.approx(planes[:, 2], abs=0.04)


def test_a_frame_with_one_point_or_none_gets_a_level_plane(device):
    scans = [np.float32([[500, 3, -2]]), np.empty((0, 3), np.float32)]
    found = ground_planes(Frames.pack("ab", scans).to(device))
    assert found.cpu().numpy() == pytest.approx(np.array([[0, 0, -2], [0, 0, 0]]), abs=0.01)


def test_real_cars_stand_on_the_estimated_ground(kitti_sample):
    data = load_config("kitti/second_small", ["data.classes=[Car]"]).data.model_copy(update={"root": kitti_sample})
    dataset, gaps = open_dataset(data), []
    for frame_id in dataset.ids("train")[::4]:
        plane = ground_planes(Frames.pack("a", [crop(dataset.scans.points(frame_id), data.range)]))
        labels = dataset.labels(frame_id)
        cars = torch.from_numpy(crop(labels.geometry[labels.classes == 0], data.range))
        gaps += (cars[:, 2] - cars[:, 5] / 2 - height_at(plane, cars)).tolist()
    assert len(gaps) > 50
    assert np.median(np.abs(gaps)) < 0.08
