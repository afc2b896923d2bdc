import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet.ops.matching import BACKGROUND, IGNORED, match_anchors
from pcdet.ops.sampling import farthest_points
from pcdet.ops.sorting import stable_sort
from pcdet.ops.voxels import VoxelGrid, voxelise
from pcdet.structures.batches import Frames

seeds = st.integers(0, 2**32)
sizes = st.lists(st.sampled_from([0, 1, 5, 130, 700]), min_size=1, max_size=3)


def plain_voxels(scan, grid, max_points, max_voxels):
    voxels = {}
    for point in scan:
        x, y, z = np.floor((point[:3] - np.float32(grid.range[:3])) / np.float32(grid.size)).astype(int).tolist()
        inside = all(0 <= at < cells for at, cells in zip((z, y, x), grid.cells, strict=True))
        if inside and ((z, y, x) in voxels or len(voxels) < max_voxels):
            voxels.setdefault((z, y, x), []).append(point)
    return {cell: np.mean(points[:max_points], 0) for cell, points in voxels.items()}


@given(seed=seeds, sizes=sizes, max_points=st.integers(1, 5), max_voxels=st.sampled_from([1, 20, 1000]))
def test_voxels_equal_the_plain_loop(device, seed, sizes, max_points, max_voxels):
    rng, grid = np.random.default_rng(seed), VoxelGrid((0, -1, -1, 2, 1, 0.2), (0.4, 0.5, 0.3))
    scans = [rng.uniform(-1.3, 2.3, (size, 4)).round(1).astype(np.float32) for size in sizes]
    sites, means = voxelise(Frames.pack("abc"[: len(sizes)], scans).to(device), grid, max_points, max_voxels)
    expected = {
        (frame, *cell): mean
        for frame, scan in enumerate(scans)
        for cell, mean in plain_voxels(scan, grid, max_points, max_voxels).items()
    }
    order = sites.arrival.times.argsort()
    assert list(map(tuple, sites.coordinates()[order].tolist())) == list(expected)
    np.testing.assert_allclose(means[order].cpu(), np.reshape(list(expected.values()), (-1, 4)), atol=1e-6)


def plain_farthest(scan, count):
    if not len(scan):
        return np.zeros((count, 3))
    picks, nearest = [0], np.full(len(scan), np.inf)
    while len(picks) < min(count, len(scan)):
        nearest = np.minimum(nearest, ((scan - scan[picks[-1]]) ** 2).sum(1))
        picks.append(nearest.argmax())
    return scan[np.resize(picks, count)]


@given(seed=seeds, sizes=sizes, count=st.sampled_from([1, 8, 200]))
def test_farthest_points_equal_the_plain_loop(device, seed, sizes, count):
    # Whole numbers make exact ties, which must go to the first point.
    scans = [np.random.default_rng(seed).integers(-20, 20, (size, 3)).astype(np.float32) for size in sizes]
    frames = Frames.pack("abc"[: len(sizes)], scans).to(device)
    picked = farthest_points(frames.points, frames.starts, frames.frame_of_point, count)
    np.testing.assert_array_equal(picked.cpu(), [plain_farthest(scan, count) for scan in scans])


def snapped(boxes):
    upright = np.abs((boxes[:, 6] + np.pi / 2) % np.pi - np.pi / 2) < np.pi / 4
    size = np.where(upright[:, None], boxes[:, [3, 4]], boxes[:, [4, 3]])
    return boxes[:, :2] - size / 2, boxes[:, :2] + size / 2, size.prod(1)


@given(seed=seeds)
def test_anchor_matching_equals_the_whole_iou_matrix(device, seed):
    rng, thresholds = np.random.default_rng(seed), np.float32([[0.6, 0.45], [0.5, 0.35]])
    y, x, kind, heading = np.meshgrid(np.arange(14) * 0.4, np.arange(17) * 0.4, [0, 1], [0, 1.57], indexing="ij")
    anchors = np.stack([x, y, 0 * x, 3.9 - 3.1 * kind, 1.6 - kind, 1 + 0 * x, heading], -1).astype(np.float32)
    classes = rng.integers(-1, 2, 6)
    truth = np.float32(
        [
            [*rng.uniform(-1, 7, 3), *anchors[0, 0, c, 0, 3:6] * rng.uniform(0.6, 1.4, 3), rng.uniform(-4, 4)]
            for c in classes
        ]
    )

    (low_a, high_a, area_a), (low_b, high_b, area_b) = (
        snapped(anchors.reshape(-1, 7).astype(float)),
        snapped(truth.astype(float)),
    )
    shared = (np.minimum(high_a[:, None], high_b) - np.maximum(low_a[:, None], low_b)).clip(0).prod(-1)
    iou = shared / (area_a[:, None] + area_b - shared) * (kind.reshape(-1, 1) == classes)
    positive, negative = thresholds[kind.ravel()].T
    forced = (np.isclose(iou, iou.max(0), rtol=1e-6, atol=0) & (iou > 0)).any(1)
    unmatched = np.where(iou.max(1) < negative, BACKGROUND, IGNORED)
    expected = np.where(forced | (iou.max(1) >= positive), iou.argmax(1), unmatched)

    tensors = (torch.tensor(values, device=device) for values in (anchors, thresholds, truth[None], classes[None]))
    np.testing.assert_array_equal(match_anchors(*tensors)[0].cpu(), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_wild_coordinates_fall_in_no_voxel(device, value):
    frames = Frames.pack("a", [np.float32([[value, 0, 0, 0], [0.5, 0.5, 0.5, 1]])]).to(device)
    _, means = voxelise(frames, VoxelGrid((0, 0, 0, 1, 1, 1), (1, 1, 1)), 5, 10)
    assert means.tolist() == [[0.5, 0.5, 0.5, 1]]


@pytest.mark.parametrize("bits", [8, 53, 54, 62])
def test_sorting_is_stable_even_where_a_key_and_its_position_overflow_a_word(bits):
    keys = torch.from_numpy(np.random.default_rng(0).integers(2**bits, size=100).repeat(10))
    torch.testing.assert_close(tuple(stable_sort(keys)), tuple(keys.sort(stable=True)), rtol=0, atol=0)
