"""Gathering, summing and pooling rows of features on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.cpu.products import weight_gradient
from pcdet.ops.cpu.storage import bits, load, store
from pcdet.ops.kernels import ONE, ZERO, Kernel


@Kernel
def _add_by_source(tap: int, rows: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for index in range(len(table)):
        source = table[index, tap]
        if 0 <= source < len(sums):
            row, target = rows[index], sums[source, tap]
            for column in range(len(row)):
                target[column] += load(row, column)


def sum_by_source(rows: Tensor, table: Tensor, sources: int) -> Tensor:
    """(sources, taps, width): for each of the first sources and each tap, the sum of the rows that read it there."""
    sums = torch.zeros(sources, table.shape[1], rows.shape[1])
    _add_by_source(table.shape[1], bits(rows), table, sums)
    return sums.to(rows.dtype)


class TakeRows(torch.autograd.Function):
    """rows[which]. torch's own backward pass is slow where many read the same row."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, which: Tensor) -> Tensor:
        ctx.save_for_backward(which)
        ctx.sources = len(rows)
        return rows.index_select(0, which)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (which,) = ctx.saved_tensors
        return sum_by_source(gradient, which[:, None], ctx.sources)[:, 0], None


@Kernel
def _spread(
    index: int, features: np.ndarray, points: np.ndarray, offsets: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    row, present, target = features[max(points[index], 0)], ONE if points[index] >= 0 else ZERO, out[index]
    x, y, z, by_x, by_y, by_z = offsets[index, 0], offsets[index, 1], offsets[index, 2], weight[0], weight[1], weight[2]
    for column in range(len(target)):
        store(target, column, present * load(row, column) + x * by_x[column] + y * by_y[column] + z * by_z[column])


class Spread(torch.autograd.Function):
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


class SegmentMaximum(torch.autograd.Function):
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
