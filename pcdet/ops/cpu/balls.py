"""Ball pooling on the CPU. Most balls are far from full, so their repeats are counted instead of computed."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.ops.ball_query import first_within
from pcdet.ops.cpu.products import weight_gradient
from pcdet.ops.cpu.rows import bits, load, store, sum_by_source
from pcdet.ops.jit import ONE, ZERO
from pcdet.ops.kernels import Kernel
from pcdet.ops.norm import norm_relu


@Kernel
def _find_members(index: int, members: np.ndarray, sizes: np.ndarray, *search: Any) -> None:
    sizes[index] = max(first_within(index, members[index], *search), 1)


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


@Kernel
def _spread(
    index: int, features: np.ndarray, points: np.ndarray, offsets: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    row, present, target = features[max(points[index], 0)], ONE if points[index] >= 0 else ZERO, out[index]
    x, y, z, by_x, by_y, by_z = offsets[index, 0], offsets[index, 1], offsets[index, 2], weight[0], weight[1], weight[2]
    for column in range(len(target)):
        store(target, column, present * load(row, column) + x * by_x[column] + y * by_y[column] + z * by_z[column])


class _Spread(torch.autograd.Function):
    """features[points] + offsets @ weightᵀ, where point -1 has zero features."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, points: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(points, offsets)
        ctx.sources = len(features)
        out = features.new_empty(len(points), len(weight))
        readable = features if len(features) else features.new_zeros(1, len(weight))
        _spread(len(points), bits(readable), points, offsets, weight.T, bits(out))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        points, offsets = ctx.saved_tensors
        own_row = torch.arange(len(points), dtype=torch.int32)[:, None]
        by_offset = weight_gradient(gradient, own_row, offsets.to(gradient.dtype))[:, 0].T
        return sum_by_source(gradient, points[:, None], ctx.sources)[:, 0], by_offset, None, None


@Kernel
def _take_maximum(segment: int, rows: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    best, first = out[segment], rows[starts[segment]]
    for column in range(len(best)):
        best[column] = first[column]
    for index in range(starts[segment] + 1, starts[segment + 1]):
        row = rows[index]
        for column in range(len(best)):
            best[column] = max(best[column], row[column])


@Kernel
def _route_to_maximum(
    segment: int, rows: np.ndarray, starts: np.ndarray, maxima: np.ndarray, unspent: np.ndarray, out: np.ndarray
) -> None:
    best, left = maxima[segment], unspent[segment]
    for index in range(starts[segment], starts[segment + 1]):
        row, target = rows[index], out[index]
        for column in range(len(best)):
            value = left[column]
            taken = value * (row[column] == best[column])
            target[column], left[column] = taken, value - taken


class _SegmentMaximum(torch.autograd.Function):
    """The maximum over each run of rows. They must not be negative, so that bfloat16 bits sort like their values."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, starts: Tensor) -> Tensor:
        out = rows.new_empty(len(starts) - 1, rows.shape[1])
        _take_maximum(len(out), bits(rows), starts, bits(out))
        ctx.save_for_backward(rows, starts, out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, starts, maxima = ctx.saved_tensors
        out = torch.empty_like(rows)
        _route_to_maximum(len(maxima), bits(rows), starts, bits(maxima), bits(gradient.clone()), bits(out))
        return out, None


@dataclass(frozen=True, eq=False)
class CountedBalls:
    points: Tensor
    offsets: Tensor
    counts: Tensor
    starts: Tensor
    """Ball i has the rows from `starts[i]` up to `starts[i + 1]`."""

    @classmethod
    def find(cls, members: Tensor, search: tuple, points: Tensor, queries: Tensor) -> Self:
        sizes = torch.empty(len(members), dtype=torch.int64)
        _find_members(len(members), members, sizes, *search)
        starts = F.pad(sizes.cumsum(0), (1, 0))
        total = int(starts[-1])
        rows = members.new_empty(total), torch.empty(total, 3), torch.empty(total)
        _list_rows(len(members), queries, points, members, starts, *rows)
        return cls(*rows, starts)

    def enter(self, features: Tensor, offset_weight: Tensor, norm: nn.BatchNorm1d) -> Tensor:
        return norm_relu(_Spread.apply(features, offset_weight, self.points, self.offsets), norm, self.counts)

    def maximum(self, rows: Tensor) -> Tensor:
        return _SegmentMaximum.apply(rows, self.starts)
