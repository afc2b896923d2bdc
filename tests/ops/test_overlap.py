import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcdet.ops import boxes, geometry, residuals
from pcdet.ops.nms import nms

shapely = pytest.importorskip("shapely")
affinity = pytest.importorskip("shapely.affinity")

seeds = st.integers(0, 2**32)


def random_boxes(rng, *shape, spread=6):
    parts = rng.uniform(0, spread, (*shape, 2)), rng.uniform(0, 1, (*shape, 1)), rng.uniform(0.3, 5, (*shape, 3))
    return np.concatenate([*parts, rng.uniform(-7, 7, (*shape, 1))], -1).astype(np.float32)


def footprint(box):
    x, y, _, length, width, _, heading = map(float, box)
    upright = shapely.box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(upright, heading, use_radians=True)


def plain_iou(a, b, with_height):
    shared, size_a, size_b = footprint(a).intersection(footprint(b)).area, a[3] * a[4], b[3] * b[4]
    if with_height:
        shared *= max(0, min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2))
        size_a, size_b = size_a * a[5], size_b * b[5]
    return shared / (size_a + size_b - shared)


@given(seed=seeds, with_height=st.booleans())
def test_iou_equals_polygon_clipping(device, seed, with_height):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, 2, 5), random_boxes(rng, 2, 4)
    iou = (boxes.iou_3d if with_height else boxes.bev_iou)(
        torch.tensor(a, device=device), torch.tensor(b, device=device)
    )
    expected = [[[plain_iou(p, q, with_height) for q in b[frame]] for p in a[frame]] for frame in range(2)]
    np.testing.assert_allclose(iou.cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("turn", [0, np.pi, -2 * np.pi])
def test_a_far_box_overlaps_itself_wholly(device, turn):
    box = torch.tensor([-49.3915, 17.5002, 0.3, 6.41644, 2.78625, 1.9, 3.13511], device=device)
    turned = box + torch.tensor([0, 0, 0, 0, 0, 0, turn], device=device)
    assert boxes.paired_iou_3d(box, turned).item() == pytest.approx(1, abs=1e-5)
    assert boxes.bev_iou(box[None, None], turned[None, None]).item() == pytest.approx(1, abs=1e-5)


def test_shared_edges_and_boxes_of_no_size():
    unit = [0, 0, 0, 2, 2, 2, 0]
    others = np.array([[2, 0, 0, 2, 2, 2, 0], [1, 0, 0, 2, 2, 2, 0], [0, 0, 0, 2, 2, 2, np.pi / 2], [0] * 7])
    np.testing.assert_allclose(geometry.pairwise_bev_iou(np.array([unit]), others), [[0, 1 / 3, 1, 0]], atol=1e-6)
    assert geometry.pairwise_bev_iou(others[3:], others[3:]) == 0


@given(seed=seeds, threshold=st.sampled_from([0.01, 0.1, 0.5]), keep=st.integers(1, 30))
def test_nms_equals_the_plain_loop(device, seed, threshold, keep):
    candidates, counts = random_boxes(np.random.default_rng(seed), 3, 600, spread=20), [600, 0, 7]
    kept = nms(torch.tensor(candidates, device=device), torch.tensor(counts, device=device), threshold, keep)
    for frame, count in enumerate(counts):
        iou, expected = geometry.pairwise_bev_iou(candidates[frame], candidates[frame]), []
        for box in range(count):
            if not (iou[expected, box] > threshold).any():
                expected.append(box)
        assert kept[frame].tolist() == (expected + [-1] * keep)[:keep]


@given(seed=seeds)
def test_points_in_boxes_equal_polygon_containment(device, seed):
    rng = np.random.default_rng(seed)
    some, points = random_boxes(rng, 2, 3), rng.uniform([0, 0, -2], [6, 6, 3], (2, 40, 3)).astype(np.float32)
    inside = np.array(
        [
            [
                [footprint(b).contains(shapely.Point(p[:2])) and abs(p[2] - b[2]) <= b[5] / 2 for b in frame]
                for p in cloud
            ]
            for frame, cloud in zip(some, points, strict=True)
        ]
    )
    first = np.where(inside.any(2), inside.argmax(2), -1)
    cloud, held, starts = (torch.tensor(values, device=device) for values in (points, some, [0, 40, 80]))
    np.testing.assert_array_equal(boxes.enclosing_box(cloud, held).cpu(), first)
    np.testing.assert_array_equal(geometry.enclosing_box(points[0], some[0]), first[0])
    np.testing.assert_array_equal(boxes.count_points(cloud.flatten(0, 1), starts, held).cpu(), inside.sum(1))


@given(seed=seeds)
def test_residuals_decode_to_the_box_they_encode(seed):
    truth, references = torch.tensor(random_boxes(np.random.default_rng(seed), 2, 9))
    torch.testing.assert_close(residuals.decode(residuals.encode(truth, references), references), truth)
    local = residuals.encode_locally(truth, references)
    assert local[:, 6].abs().max() <= np.pi / 2
    assert boxes.paired_iou_3d(residuals.decode_locally(local, references), truth).min() > 0.9999


@pytest.mark.parametrize("shape", [(7,), (2, 4), (1, 2, 5), (2, 2, 7), (1, 1, 2, 7)])
def test_boxes_of_another_shape_are_refused_with_the_right_one(shape):
    wrong, right, points = torch.ones(shape), torch.ones(1, 2, 7), torch.ones(1, 3, 3)
    calls = [
        lambda: boxes.iou_3d(right, wrong),
        lambda: boxes.bev_iou(wrong, right),
        lambda: boxes.enclosing_box(points, wrong),
        lambda: boxes.count_points(points[0], torch.tensor([0, 3]), wrong),
        lambda: nms(wrong, torch.tensor([2]), 0.5, 2),
        lambda: geometry.pairwise_bev_iou(right[0].numpy(), wrong.numpy()),
        lambda: geometry.points_per_box(points[0].numpy(), wrong.numpy()),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"Expected boxes of shape \((frames, )?n, 7\)"):
            call()
