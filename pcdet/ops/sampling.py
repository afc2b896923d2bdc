"""Farthest-point sampling.

Points are sorted into compact buckets, and a pick updates only the buckets that it can come nearer to.
"""

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.kernels import ZERO, Kernel, jitable, single
from pcdet.ops.sorting import stable_sort

_BUCKET = 128
_STRIP_WIDTH, _STEP = 3.0, 0.125
_FAR = single(np.inf)
UNVISITED = np.iinfo(np.int64).max


@jitable
def squared_length(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z


@jitable
def _priority(distance_bits: np.int32, point: int) -> int:
    """Greatest for the farthest point and, of equals, the first. Bits sort like the distances that they encode."""
    return int(np.int64(distance_bits) << 32) + (0xFFFFFFFF - point)


@jitable
def point_with(priority: int) -> int:
    return 0xFFFFFFFF - (priority & 0xFFFFFFFF)


@jitable
def measure_bucket(columns: np.ndarray, start: int, stop: int, bounds: np.ndarray) -> None:
    for axis in range(3):
        low, high = _FAR, -_FAR
        for at in range(start, stop):
            low, high = min(low, columns[axis, at]), max(high, columns[axis, at])
        bounds[axis], bounds[axis + 3] = low, high


@jitable
def comes_nearer(x: float, y: float, z: float, bounds: np.ndarray, priority: int) -> bool:
    gap = squared_length(
        max(bounds[0] - x, x - bounds[3], ZERO),
        max(bounds[1] - y, y - bounds[4], ZERO),
        max(bounds[2] - z, z - bounds[5], ZERO),
    )
    return bool(np.float32(gap).view(np.int32) <= priority >> 32)


@jitable
def approach(
    x: float,
    y: float,
    z: float,
    xs: np.ndarray,
    ys: np.ndarray,
    zs: np.ndarray,
    order: np.ndarray,
    nearest: np.ndarray,
    at: int,
) -> int:
    """Lower one point's distance to the picks, and return its priority."""
    distance = min(nearest[at], np.float32(squared_length(xs[at] - x, ys[at] - y, zs[at] - z)).view(np.int32))
    nearest[at] = distance
    return _priority(distance, order[at])


@Kernel
def _sample(
    frame: int,
    points: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray,
    nearest: np.ndarray,
    picks: np.ndarray,
    bounds: np.ndarray,
    priorities: np.ndarray,
) -> None:
    pick, stop = starts[frame], starts[frame + 1]
    firsts = range(pick, stop, _BUCKET)
    for bucket, first in enumerate(firsts):
        measure_bucket(columns, first, min(first + _BUCKET, stop), bounds[frame, bucket])
    for slot in range(min(picks.shape[1], stop - pick)):
        picks[frame, slot] = pick
        x, y, z, top = points[pick, 0], points[pick, 1], points[pick, 2], 0
        for bucket, first in enumerate(firsts):
            if comes_nearer(x, y, z, bounds[frame, bucket], priorities[frame, bucket]):
                span, priority = slice(first, min(first + _BUCKET, stop)), 0
                xs, ys, zs = columns[0][span], columns[1][span], columns[2][span]
                owners, distances = order[span], nearest[span]
                for at in range(len(xs)):
                    priority = max(priority, approach(x, y, z, xs, ys, zs, owners, distances, at))
                priorities[frame, bucket] = priority
            top = max(top, priorities[frame, bucket])
        pick = point_with(top)


def farthest_points(points: Tensor, starts: Tensor, frames: Tensor, count: int) -> Tensor:
    """(frames, count, 3) from packed (n, 3) points, starting at each frame's first.

    A frame with too few points repeats them, and one with none gives zeros.
    """
    strip, step = ((points[:, axis] / size).floor().long() & 0xFFF for axis, size in enumerate((_STRIP_WIDTH, _STEP)))
    _, order = stable_sort(frames << 24 | strip << 12 | step)
    nearest = points.new_full((len(points),), torch.inf).view(torch.int32)
    picks = starts.new_full((len(starts) - 1, count), len(points))
    args = points, starts, points[order].T, order, nearest, picks
    if points.is_cuda:
        from pcdet.ops.cuda import greedy

        greedy.sample_farthest(len(picks), greedy.THREADS_PER_FRAME, *args)
    else:
        shape = len(picks), int(starts.diff().max()) // _BUCKET + 1
        _sample(len(picks), *args, torch.empty(*shape, 6), torch.full(shape, UNVISITED))
    repeating = torch.arange(count, device=points.device) % starts.diff().clamp(min=1)[:, None]
    return torch.cat([points, points.new_zeros(1, 3)])[picks.gather(1, repeating)]
