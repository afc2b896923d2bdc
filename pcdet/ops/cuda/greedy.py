"""The two operators that make one choice after another. A block of threads shares each frame's work."""

from typing import Any

import numpy as np
from numba import cuda

from pcdet.ops.cuda.launch import CudaKernel
from pcdet.ops.geometry import bev_iou, overlaps_kept
from pcdet.ops.sampling_buckets import UNVISITED, approach, comes_nearer, measure_bucket, point_with

THREADS_PER_FRAME = 512
_FAN_IN = 8
_TREE_SIZE = 2 * THREADS_PER_FRAME
_TEAM = 32


@cuda.jit(device=True)
def _block_maximum(value: int, tree: Any) -> int:
    """The greatest of all threads' values. A block must have 64 or 512 threads."""
    thread, level, width = cuda.threadIdx.x, 0, cuda.blockDim.x
    while width > _FAN_IN:
        if thread < width:
            tree[level + thread] = value
        cuda.syncthreads()
        parents = width >> 3
        if thread < parents:
            for child in range(_FAN_IN):
                value = max(value, tree[level + child * parents + thread])
        level, width = level + width, parents
    if thread < width:
        tree[level + thread] = value
    cuda.syncthreads()
    for child in range(_FAN_IN):
        value = max(value, tree[level + child])
    return value


@CudaKernel
def suppress(args: tuple) -> None:
    """Takes the boxes a blockful at a time, one per thread."""
    boxes, counts, threshold, kept = args
    frame, tree = cuda.blockIdx.x, cuda.shared.array(_TREE_SIZE, np.int64)
    count, found = counts[frame], 0
    for first in range(0, count, cuda.blockDim.x):
        box = first + cuda.threadIdx.x
        alive = box < count and not overlaps_kept(boxes[frame], box, kept[frame], found, threshold)
        while True:
            best = -_block_maximum(-box if alive else -count, tree)
            if best == count:
                break
            if box == best:
                kept[frame, found] = box
            found += 1
            if found == kept.shape[1]:
                return
            alive = alive and box != best and not bev_iou(boxes[frame, best], boxes[frame, box]) > threshold


@CudaKernel
def sample_farthest(args: tuple) -> None:
    """Each thread watches one bucket, and queues it for a team of threads when a pick comes near."""
    points, starts, columns, order, nearest, picks = args
    frame, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    tree = cuda.shared.array(_TREE_SIZE, np.int64)
    results = cuda.shared.array(THREADS_PER_FRAME, np.int64)
    queue = cuda.shared.array(THREADS_PER_FRAME, np.int32)
    queued = cuda.shared.array(1, np.int32)
    start, stop = starts[frame], starts[frame + 1]
    size = (stop - start + threads - 1) // threads
    bounds, priority, pick = cuda.local.array(6, np.float32), UNVISITED, start
    measure_bucket(columns, start + thread * size, min(start + (thread + 1) * size, stop), bounds)
    queued[0] = 0
    cuda.syncthreads()

    for slot in range(min(picks.shape[1], stop - start)):
        x, y, z, place = points[pick, 0], points[pick, 1], points[pick, 2], -1
        if comes_nearer(x, y, z, bounds, priority):
            place = cuda.atomic.add(queued, 0, 1)
            queue[place] = thread
        cuda.syncthreads()
        waiting, teams = queued[0], threads // _TEAM
        for served in range(0, waiting, teams):
            top = 0
            if served + thread // _TEAM < waiting:
                first = start + queue[served + thread // _TEAM] * size
                for at in range(first + thread % _TEAM, min(first + size, stop), _TEAM):
                    top = max(top, approach(x, y, z, columns[0], columns[1], columns[2], order, nearest, at))
            results[thread] = top
            cuda.syncthreads()
            if served <= place < served + teams:
                priority = 0
                for member in range(_TEAM):
                    priority = max(priority, results[(place - served) * _TEAM + member])
            cuda.syncthreads()
        if thread == 0:
            picks[frame, slot], queued[0] = pick, 0
        pick = point_with(_block_maximum(priority, tree))
