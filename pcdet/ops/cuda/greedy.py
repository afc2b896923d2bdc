"""The two operators that make one choice after another. A block of threads shares each frame's work."""

from typing import Any

import numpy as np
from numba import cuda

from pcdet.ops.cuda.launch import THREADS_PER_FRAME, per_frame
from pcdet.ops.geometry import bev_iou
from pcdet.ops.sampling import UNVISITED, comes_nearer, measure_bucket, point_with, update_bucket

_FAN_IN = 8
_TREE_SIZE = 2 * THREADS_PER_FRAME


@cuda.jit(device=True)
def _block_maximum(value: int, tree: Any) -> int:
    """The greatest of all threads' values. A block must have 64 or 512 threads."""
    thread, level, width = cuda.threadIdx.x, 0, cuda.blockDim.x
    while True:
        if thread < width:
            tree[level + thread] = value
        cuda.syncthreads()
        last = width == _FAN_IN
        next_width = width // _FAN_IN
        if last or thread < next_width:
            for child in range(_FAN_IN):
                value = max(value, tree[level + child * next_width + (0 if last else thread)])
        if last:
            return value
        level, width = level + width, next_width


@per_frame
def suppress(args: tuple) -> None:
    boxes, counts, threshold, kept, alive = args
    frame, tree = cuda.blockIdx.x, cuda.shared.array(_TREE_SIZE, np.int64)
    count, best = counts[frame], 0
    for slot in range(kept.shape[1]):
        if best >= count:
            return
        if cuda.threadIdx.x == 0:
            kept[frame, slot] = best
        following = count
        for box in range(cuda.threadIdx.x, count, cuda.blockDim.x):
            if box > best and alive[frame, box]:
                if bev_iou(boxes[frame, best], boxes[frame, box]) > threshold:
                    alive[frame, box] = 0
                else:
                    following = min(following, box)
        best = -_block_maximum(-following, tree)


@per_frame
def sample_farthest(args: tuple) -> None:
    points, starts, columns, order, nearest, picks = args
    frame, tree = cuda.blockIdx.x, cuda.shared.array(_TREE_SIZE, np.int64)
    pick, count = starts[frame], starts[frame + 1] - starts[frame]
    first = pick + count * cuda.threadIdx.x // cuda.blockDim.x
    last = pick + count * (cuda.threadIdx.x + 1) // cuda.blockDim.x
    bounds, priority = cuda.local.array(6, np.float32), UNVISITED
    measure_bucket(columns, first, last, bounds)
    for slot in range(min(picks.shape[1], count)):
        if cuda.threadIdx.x == 0:
            picks[frame, slot] = pick
        x, y, z = points[pick, 0], points[pick, 1], points[pick, 2]
        if comes_nearer(x, y, z, bounds, priority):
            priority = update_bucket(x, y, z, columns, order, nearest, first, last)
        pick = point_with(_block_maximum(priority, tree))
