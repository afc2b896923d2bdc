"""Batches of boxes: overlap, the points inside, and corners."""

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.geometry import contains, fill_enclosing_box, fill_iou
from pcdet.ops.kernels import Kernel


def require_boxes(boxes: Tensor, frames: int) -> None:
    if boxes.ndim != 3 or len(boxes) != frames or boxes.shape[2] != 7:
        raise ValueError(f"Expected boxes of shape (frames, n, 7), with {frames} frame(s). Got {tuple(boxes.shape)}.")


def _iou(a: Tensor, b: Tensor, with_height: bool) -> Tensor:
    require_boxes(a, len(a))
    require_boxes(b, len(a))
    out = a.new_empty(len(a), a.shape[1], b.shape[1])
    fill_iou(len(a) * a.shape[1], a, b, with_height, out)
    return out


def bev_iou(a: Tensor, b: Tensor) -> Tensor:
    """(frames, n, 7) against (frames, m, 7) gives (frames, n, m)."""
    return _iou(a, b, with_height=False)


def iou_3d(a: Tensor, b: Tensor) -> Tensor:
    """(frames, n, 7) against (frames, m, 7) gives (frames, n, m)."""
    return _iou(a, b, with_height=True)


def paired_iou_3d(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of each box with the one in the same place of the other tensor."""
    a, b = torch.broadcast_tensors(a, b)
    if a.shape[-1:] != (7,):
        raise ValueError(f"Expected boxes of shape (..., 7). Got {tuple(a.shape)}.")
    return iou_3d(a.reshape(-1, 1, 7), b.reshape(-1, 1, 7)).view(a.shape[:-1])


def enclosing_box(points: Tensor, boxes: Tensor) -> Tensor:
    """For (frames, n, 3) points, the first of their frame's boxes that holds each, or -1."""
    require_boxes(boxes, len(points))
    out = points.new_empty(points.shape[:2], dtype=torch.int64)
    fill_enclosing_box(out.numel(), points, boxes, out)
    return out


@Kernel
def _count_inside(index: int, points: np.ndarray, starts: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    shares, per_frame = out.shape[2], out.shape[1]
    frame, box, share = index // (shares * per_frame), index // shares % per_frame, index % shares
    count = 0
    if boxes[frame, box, 3] > 0:
        for point in range(starts[frame] + share, starts[frame + 1], shares):
            count += contains(boxes[frame, box], points[point])
    out[frame, box, share] = count


def count_points(points: Tensor, starts: Tensor, boxes: Tensor) -> Tensor:
    """How many of its frame's packed points lie in each of (frames, n, 7) boxes. Boxes of no size cost nothing."""
    require_boxes(boxes, len(starts) - 1)
    shares = 64 if points.is_cuda else 1
    out = starts.new_empty(*boxes.shape[:2], shares)
    _count_inside(out.numel(), points, starts, boxes, out)
    return out.sum(-1)


def rotate(points: Tensor, angle: Tensor) -> Tensor:
    """Turn (..., 3) points counter-clockwise about z."""
    (x, y, z), cos, sin = points.unbind(-1), angle.cos(), angle.sin()
    return torch.stack(torch.broadcast_tensors(x * cos - y * sin, x * sin + y * cos, z), -1)


def place_in(boxes: Tensor, unit_points: Tensor) -> Tensor:
    """(..., n, 3): where (n, 3) points of the cube ±½ lie in each of (..., 7) boxes."""
    boxes = boxes[..., None, :]
    return boxes[..., :3] + rotate(unit_points * boxes[..., 3:6], boxes[..., 6])


def take(values: Tensor, rows: Tensor) -> Tensor:
    """From (frames, n, width) values, each frame's (frames, m) rows."""
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[-1]))


def unit_lattice(side: int, reach: float, device: torch.device) -> Tensor:
    """(side³, 3) evenly spaced points from -reach to reach, x slowest and z fastest."""
    steps = torch.linspace(-reach, reach, side, device=device)
    return torch.cartesian_prod(steps, steps, steps)
