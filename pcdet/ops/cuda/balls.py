"""Ball pooling on a GPU. Every ball has all its rows, since counting the distinct ones would make the host wait."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numba import cuda
from torch import Tensor, nn

from pcdet.config.model import MAX_BALL_SAMPLES
from pcdet.ops.ball_query import first_within
from pcdet.ops.cuda.launch import CudaKernel
from pcdet.ops.norm import frozen_affine, norm_relu
from pcdet.ops.rounding import blocks, power_of_two

_TILE = 4096


@CudaKernel
def find_members(args: tuple) -> None:
    count, members, index = args[0], args[1], cuda.grid(1)
    if index < count:
        # Sorting in the thread's own memory is many times quicker.
        ball = cuda.local.array(MAX_BALL_SAMPLES, np.int32)[: members.shape[1]]
        first_within(index, ball, *args[2:])
        for slot in range(len(ball)):
            members[index, slot] = ball[slot]


@triton.jit
def _offset(points: tl.tensor, queries: tl.tensor, point: tl.tensor, ball: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    return (tl.load(points + point * 3 + axis, point >= 0, 0.0) - tl.load(queries + ball * 3 + axis, point >= 0, 0.0))[
        :, None
    ]


@triton.jit(do_not_specialize=["rows"])
def _spread(
    members: tl.tensor,
    points: tl.tensor,
    queries: tl.tensor,
    features: tl.tensor,
    weight: tl.tensor,
    affine: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    SAMPLES: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    point, real = tl.load(members + row, row < rows, -1), column < WIDTH
    values = tl.load(features + point[:, None] * WIDTH + column, (point[:, None] >= 0) & real, 0.0).to(tl.float32)
    for axis in tl.static_range(3):
        values += _offset(points, queries, point, row // SAMPLES, axis) * tl.load(weight + column * 3 + axis, real)
    if affine is not None:
        values = values * tl.load(affine + column, real) + tl.load(affine + WIDTH + column, real)
        values = tl.where(values < 0, 0.0, values)
    tl.store(out + row[:, None] * WIDTH + column, values, (row[:, None] < rows) & real)


@triton.jit(do_not_specialize=["rows"])
def _collect(
    members: tl.tensor,
    points: tl.tensor,
    queries: tl.tensor,
    gradient: tl.tensor,
    by_feature: tl.tensor,
    by_weight: tl.tensor,
    rows: tl.tensor,
    SAMPLES: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    tile, column = tl.program_id(0).to(tl.int64), tl.arange(0, COLUMNS)
    row = tile * ROWS + tl.arange(0, ROWS)
    point, real = tl.load(members + row, row < rows, -1), column < WIDTH
    present = (point[:, None] >= 0) & real
    values = tl.load(gradient + row[:, None] * WIDTH + column, present, 0.0).to(tl.float32)
    tl.atomic_add(by_feature + point[:, None] * WIDTH + column, values, present, sem="relaxed")
    for axis in tl.static_range(3):
        total = tl.sum(values * _offset(points, queries, point, row // SAMPLES, axis), 0)
        tl.store(by_weight + (tile * 3 + axis) * WIDTH + column, total, real)


@dataclass(frozen=True, eq=False)
class PaddedBalls:
    members: Tensor
    points: Tensor
    queries: Tensor
    counts: None = None

    def enter(self, features: Tensor, offset_weight: Tensor, norm: nn.BatchNorm1d) -> Tensor:
        if norm.training or torch.is_grad_enabled():
            return norm_relu(_Spread.apply(features, offset_weight, self), norm)
        return self.spread(features, offset_weight, frozen_affine(norm))

    def maximum(self, rows: Tensor) -> Tensor:
        by_ball = rows.unflatten(0, self.members.shape)
        return by_ball.max(1).values if rows.requires_grad else by_ball.amax(1)

    def spread(self, features: Tensor, weight: Tensor, affine: Tensor | None) -> Tensor:
        out = features.new_empty(self.members.numel(), len(weight))
        tiles, sizes = self.tiling(len(weight))
        _spread[tiles,](self.members, self.points, self.queries, features, weight.contiguous(), affine, out, *sizes)
        return out

    def tiling(self, width: int) -> tuple[int, tuple[int, ...]]:
        rows, columns = self.members.numel(), power_of_two(width)
        per_tile = max(_TILE // columns, 1)
        return blocks(rows, per_tile), (rows, self.members.shape[1], width, per_tile, columns)


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, balls: PaddedBalls) -> Tensor:
        ctx.balls = balls
        return balls.spread(features, weight, None)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        balls, width = ctx.balls, gradient.shape[1]
        tiles, sizes = balls.tiling(width)
        by_feature, by_weight = (
            balls.points.new_zeros(len(balls.points), width),
            balls.points.new_empty(tiles, 3, width),
        )
        _collect[tiles,](
            balls.members, balls.points, balls.queries, gradient.contiguous(), by_feature, by_weight, *sizes
        )
        return by_feature.to(gradient.dtype), by_weight.sum(0).T, None
