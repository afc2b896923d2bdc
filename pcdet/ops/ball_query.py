"""The first points, in storage order, that lie strictly within a radius of each query."""

import math

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel
from pcdet.ops.sampling_buckets import squared_length
from pcdet.ops.sorting import stable_sort

_SIDE = 128
"""Buckets along x and y. The grid wraps around, so it needs no bounds."""


@jitable
def _bucket(frame: int, column: int, line: int) -> int:
    return (frame * _SIDE + (line & (_SIDE - 1))) * _SIDE + (column & (_SIDE - 1))


@jitable
def _cell(position: float, size: float) -> int:
    return int(math.floor(position / size))  # noqa: RUF046 - a GPU's floor returns a float


@Kernel
def _assign_buckets(point: int, points: np.ndarray, frames: np.ndarray, size: float, buckets: np.ndarray) -> None:
    buckets[point] = _bucket(frames[point], _cell(points[point, 0], size), _cell(points[point, 1], size))


@jitable
def first_within(
    index: int,
    ball: np.ndarray,
    queries: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    size: float,
    radius: float,
) -> int:
    """Fill `ball` for one query, padding it with its first point or with -1. Returns how many were found."""
    frame, query = index // queries.shape[1], index % queries.shape[1]
    x, y, z = queries[frame, query, 0], queries[frame, query, 1], queries[frame, query, 2]
    found = 0
    first_column, first_line = _cell(x - radius, size), _cell(y - radius, size)
    for line in range(first_line, min(_cell(y + radius, size) + 1, first_line + _SIDE)):
        for column in range(first_column, min(_cell(x + radius, size) + 1, first_column + _SIDE)):
            bucket = _bucket(frame, column, line)
            for at in range(starts[bucket], starts[bucket + 1]):
                if found == len(ball) and order[at] > ball[found - 1]:
                    break
                if squared_length(points[at, 0] - x, points[at, 1] - y, points[at, 2] - z) < radius * radius:
                    found = min(found + 1, len(ball))
                    slot = found - 1
                    while slot > 0 and ball[slot - 1] > order[at]:
                        ball[slot] = ball[slot - 1]
                        slot -= 1
                    ball[slot] = order[at]
    for slot in range(found, len(ball)):
        ball[slot] = ball[0] if found else -1
    return found


class PointBuckets:
    """Packed (n, 3) points, sorted for queries with a radius near `size`."""

    def __init__(self, points: Tensor, frames: Tensor, frame_count: int, size: float) -> None:
        self.points = points.contiguous()
        buckets = torch.empty_like(frames)
        _assign_buckets(len(points), self.points, frames, float(size), buckets)
        buckets, order = stable_sort(buckets)
        starts = torch.searchsorted(buckets, torch.arange(frame_count * _SIDE * _SIDE + 1, device=points.device))
        self.search_arguments = self.points[order], order, starts, float(size)
        """What `first_within` takes between the queries and the radius."""
