"""Small cases on which every GPU kernel must agree with the CPU."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pcdet.errors import UserError
from pcdet.ops import boxes
from pcdet.ops.ball_query import PointBuckets
from pcdet.ops.balls import find_balls
from pcdet.ops.matching import match_anchors
from pcdet.ops.nms import nms
from pcdet.ops.norm import norm_relu
from pcdet.ops.sampling import farthest_points
from pcdet.ops.sparse.sites import Window
from pcdet.ops.sparse.wiring import TableWiring
from pcdet.ops.voxels import VoxelGrid, voxelise
from pcdet.structures.batches import Frames


def _random(device: torch.device, *shape: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(shape).random(shape, np.float32)).to(device)


def _frames(device: torch.device) -> Frames:
    scans = [4 * _random(torch.device("cpu"), count, 4).numpy() for count in (150, 0, 9)]
    return Frames.pack("abc", scans).to(device)


def _boxes(device: torch.device, count: int) -> Tensor:
    return 3 * _random(device, 3, count, 7) + 0.5


def _overlap(device: torch.device) -> Sequence[Tensor]:
    a, b = _boxes(device, 6), _boxes(device, 5)
    return boxes.bev_iou(a, b), boxes.iou_3d(a, b)


def _suppression(device: torch.device) -> Sequence[Tensor]:
    return [nms(_boxes(device, 80), torch.tensor([80, 0, 3], device=device), 0.5, 48)]


def _points_in_boxes(device: torch.device) -> Sequence[Tensor]:
    frames, some = _frames(device), _boxes(device, 2)
    return boxes.count_points(frames.points, frames.starts, some), boxes.enclosing_box(
        4 * _random(device, 3, 20, 3), some
    )


def _sampling(device: torch.device) -> Sequence[Tensor]:
    frames = _frames(device)
    return [farthest_points(frames.points[:, :3], frames.starts, frames.frame_of_point, 12)]


def _ball_pooling(device: torch.device) -> Sequence[Tensor]:
    frames = _frames(device)
    buckets = PointBuckets(frames.points[:, :3], frames.frame_of_point, len(frames), 1)
    balls, norm = find_balls(buckets, 4 * _random(device, 3, 10, 3), 0.9, 4), torch.nn.BatchNorm1d(4).to(device).eval()
    inputs = frames.points.clone().requires_grad_(), (_random(device, 4, 3) - 0.5).requires_grad_()
    pooled = balls.maximum(balls.enter(*inputs, norm))
    with torch.no_grad():
        frozen = balls.maximum(balls.enter(*inputs, norm)), norm_relu(frames.points - 2, norm)
    return pooled, *frozen, *torch.autograd.grad(pooled.sum(), inputs)


def _matching(device: torch.device) -> Sequence[Tensor]:
    line, column, kind, heading = torch.meshgrid(*(torch.arange(n, device=device) for n in (5, 6, 2, 2)), indexing="ij")
    anchors = torch.stack([column * 0.8, line * 0.8, kind * 0, kind + 1.5, kind + 1, kind + 1, heading * 1.57], -1)
    classes = torch.tensor([[0, 1, 1], [1, 0, -1], [-1, -1, -1]], device=device)
    return [match_anchors(anchors, torch.tensor([[0.5, 0.3]] * 2, device=device), _boxes(device, 3), classes)]


def _neighbour_tables(device: torch.device) -> Sequence[Tensor]:
    sites, voxels = voxelise(_frames(device), VoxelGrid((0, 0, 0, 4, 4, 3), (1, 0.5, 0.5)), 2, 70)
    coarse, wiring = sites.convolved(Window(stride=(2, 2, 2)))
    assert coarse.arrival is not None
    return (
        voxels,
        sites.keys,
        sites.submanifold().table,
        coarse.keys,
        coarse.arrival.times,
        wiring.table,
        wiring.inverse,
    )


def _convolution(device: torch.device, dtype: torch.dtype) -> Sequence[Tensor]:
    # Eighths and their products are exact in bfloat16, so both precisions must agree to the last digit.
    x, weight, pull = (_random(device, *shape).mul(4).round() / 8 for shape in ((150, 20), (24, 3, 20), (150, 24)))
    table = _random(device, 150, 3).argsort(0).int().sub_(40).clamp_(min=-1)
    x, weight, wiring = x.to(dtype).requires_grad_(), weight.requires_grad_(), TableWiring(table, len(x))
    out = wiring.convolve(x, weight, torch.float32)
    fused = wiring.convolve_relu(x.detach(), weight.detach(), pull[:2] - 0.25)
    return out, fused, *torch.autograd.grad(out, (x, weight), pull)


CASES: dict[str, Callable[[torch.device], Sequence[Tensor]]] = {
    "rotated IoU": _overlap,
    "NMS": _suppression,
    "points in boxes": _points_in_boxes,
    "farthest-point sampling": _sampling,
    "ball pooling": _ball_pooling,
    "anchor matching": _matching,
    "voxels and neighbour tables": _neighbour_tables,
    "sparse convolution in fp32": partial(_convolution, dtype=torch.float32),
    "sparse convolution in bf16": partial(_convolution, dtype=torch.bfloat16),
}


def agree(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    return all(
        a.shape == b.shape and torch.allclose(a.cpu().double(), b.double(), rtol=1e-5, atol=1e-5)
        for a, b in zip(actual, expected, strict=True)
    )


@torch.enable_grad()
def check_kernels(device: torch.device) -> None:
    has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    for name, case in CASES.items():
        if (has_bf16 or "bf16" not in name) and not agree(case(device), case(torch.device("cpu"))):
            raise UserError(
                f"The GPU kernel for {name} disagrees with the CPU on {torch.cuda.get_device_name(device)}, so its "
                "results cannot be trusted. Install the tested versions, which pcdet's repository lists in "
                "requirements.txt, or pass --device cpu."
            )
