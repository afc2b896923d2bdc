"""Farthest-point sampling.

Points are sorted into compact buckets, and a pick updates only the buckets that it can come nearer to.
"""

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.kernels import Kernel
from pcdet.ops.sampling_buckets import UNVISITED, approach, comes_nearer, measure_bucket, point_with
from pcdet.ops.sorting import stable_sort

_BUCKET = 128
_STRIP_WIDTH, _STEP = 3.0, 0.125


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
