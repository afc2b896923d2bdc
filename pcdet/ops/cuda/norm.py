"""Frozen BatchNorm and ReLU in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcdet.ops.rounding import blocks, power_of_two

_TILE = 4096


@triton.jit(do_not_specialize=["rows"])
def _scale_shift_relu(
    x: tl.tensor,
    affine: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)
    real, at = column < WIDTH, row * WIDTH + column
    values = tl.load(x + at, (row < rows) & real) * tl.load(affine + column, real) + tl.load(
        affine + WIDTH + column, real
    )
    tl.store(out + at, tl.where(values < 0, 0.0, values), (row < rows) & real)


def scale_shift_relu(x: Tensor, affine: Tensor) -> Tensor:
    x, (rows, width) = x.contiguous(), x.shape
    out, columns = torch.empty_like(x), power_of_two(width)
    per_tile = max(_TILE // columns, 1)
    _scale_shift_relu[blocks(rows, per_tile),](x, affine, out, rows, width, per_tile, columns)
    return out
