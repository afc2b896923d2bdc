"""Ball pooling: the points around each query, as rows to transform and then to take the maximum of."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.cpu.rows import SegmentMaximum, Spread
from pcdet.ops.kernels import ZERO, Kernel, jitable
from pcdet.ops.sampling import squared_length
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


@Kernel
def _first_within(
    index: int,
    queries: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    size: float,
    radius: float,
    members: np.ndarray,
    sizes: np.ndarray,
) -> None:
    frame, query = index // queries.shape[1], index % queries.shape[1]
    x, y, z = queries[frame, query, 0], queries[frame, query, 1], queries[frame, query, 2]
    ball, found = members[index], 0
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
    sizes[index] = max(found, 1)


@Kernel
def _list_rows(
    ball: int,
    queries: np.ndarray,
    points: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
) -> None:
    start, size = starts[ball], starts[ball + 1] - starts[ball]
    for slot in range(size):
        point = rows[start + slot] = members[ball, slot]
        counts[start + slot] = members.shape[1] - size + 1 if slot == 0 else 1
        for axis in range(3):
            offsets[start + slot, axis] = points[point, axis] - queries[ball, axis] if point >= 0 else ZERO


@dataclass(frozen=True, eq=False)
class Balls:
    """One row per query and point in its ball. An empty ball has the point -1, with zero offset and features.

    A ball that is not full repeats its first point. The CPU counts those repeats instead of computing them. A GPU
    computes them, since counting would make it wait for the host.
    """

    points: Tensor
    offsets: Tensor
    starts: Tensor
    """Ball i has the rows from `starts[i]` up to `starts[i + 1]`."""
    counts: Tensor | None

    def spread(self, features: Tensor, offset_weight: Tensor) -> Tensor:
        """Each row's point's features, plus a (width, 3) linear map of its offset."""
        if not features.is_cuda:
            return Spread.apply(features, offset_weight, self.points, self.offsets)
        gathered = F.embedding(self.points + 1, F.pad(features, (0, 0, 1, 0)), padding_idx=0)
        # Padded to the width that tensor cores need.
        offsets, weight = (F.pad(values.to(features.dtype), (0, 5)) for values in (self.offsets, offset_weight))
        return gathered.addmm_(offsets, weight.T)

    def maximum(self, rows: Tensor) -> Tensor:
        """(queries, width) from rows that are not negative."""
        if not rows.is_cuda:
            return SegmentMaximum.apply(rows, self.starts)
        by_ball = rows.unflatten(0, (len(self.starts) - 1, -1))
        return by_ball.max(1).values if rows.requires_grad else by_ball.amax(1)


class PointBuckets:
    """Packed (n, 3) points, sorted for ball queries with a radius near `size`."""

    def __init__(self, points: Tensor, frames: Tensor, frame_count: int, size: float) -> None:
        self._points, self._size = points.contiguous(), float(size)
        buckets = torch.empty_like(frames)
        _assign_buckets(len(points), self._points, frames, self._size, buckets)
        buckets, self._order = stable_sort(buckets)
        self._sorted = self._points[self._order]
        self._starts = torch.searchsorted(buckets, torch.arange(frame_count * _SIDE * _SIDE + 1, device=points.device))

    def balls(self, queries: Tensor, radius: float, samples: int) -> Balls:
        """The first points in storage order that lie strictly within the radius of (frames, n, 3) queries."""
        flat = queries.flatten(0, 1)
        members = flat.new_empty((len(flat), samples), dtype=torch.int32)
        sizes = self._order.new_empty(len(flat))
        _first_within(
            len(flat), queries, self._sorted, self._order, self._starts, self._size, float(radius), members, sizes
        )
        if queries.is_cuda:
            total = members.numel()
            starts = torch.arange(0, total + 1, samples, device=queries.device)
        else:
            starts = F.pad(sizes.cumsum(0), (1, 0))
            total = int(starts[-1])
        rows, offsets, counts = members.new_empty(total), flat.new_empty(total, 3), flat.new_empty(total)
        _list_rows(len(flat), flat, self._points, members, starts, rows, offsets, counts)
        return Balls(rows, offsets, starts, None if queries.is_cuda else counts)
