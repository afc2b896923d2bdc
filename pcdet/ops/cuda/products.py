"""The matrix products of a sparse convolution on a GPU, in Triton. They mirror `pcdet.ops.cpu.products`."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcdet.ops.rounding import blocks, power_of_two

_ROWS = 128
_GRADIENT_ROWS = 64
_GRADIENT_TASKS = 1024


def _widest(x: Tensor) -> int:
    """Exact float32 products cannot use tensor cores, and large tiles of them take long to compile."""
    return 128 if x.dtype == torch.bfloat16 else 32


def _block(width: int, most: int) -> int:
    return min(max(power_of_two(width), 16), most)


@triton.jit(do_not_specialize=["rows"])
def _gather_matmul(
    x: tl.tensor,
    table: tl.tensor,
    weight: tl.tensor,
    affine: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    out_stride: tl.constexpr,
    tap_stride: tl.constexpr,
    in_stride: tl.constexpr,
    TAPS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    IN_BLOCK: tl.constexpr,
    OUT_BLOCK: tl.constexpr,
    IN_BLOCKS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * OUT_BLOCK + tl.arange(0, OUT_BLOCK)
    sums = tl.zeros((ROWS, OUT_BLOCK), tl.float32)
    for step in range(TAPS * IN_BLOCKS):
        tap, channel = step // IN_BLOCKS, step % IN_BLOCKS * IN_BLOCK + tl.arange(0, IN_BLOCK)
        source = tl.load(table + row * TAPS + tap, row < rows, -1).to(tl.int64)
        a = tl.load(x + source[:, None] * INPUTS + channel, (source[:, None] >= 0) & (channel < INPUTS), 0.0)
        weights = weight + tap * tap_stride + channel[:, None] * in_stride + column * out_stride
        b = tl.load(weights, (channel[:, None] < INPUTS) & (column < OUTPUTS), 0.0)
        sums = tl.dot(a, b, sums, input_precision="ieee")
    if affine is not None:
        scale, shift = tl.load(affine + column, column < OUTPUTS), tl.load(affine + OUTPUTS + column, column < OUTPUTS)
        sums = sums * scale + shift
        sums = tl.where(sums < 0, 0.0, sums)
    tl.store(out + row[:, None] * OUTPUTS + column, sums, (row[:, None] < rows) & (column < OUTPUTS))


def gather_matmul(x: Tensor, table: Tensor, weight: Tensor, affine: Tensor | None, dtype: torch.dtype) -> Tensor:
    weight = weight.to(x.dtype)
    (outputs, taps, inputs), rows = weight.shape, len(table)
    out = x.new_empty((rows, outputs), dtype=dtype)
    widest = _widest(x)
    in_block, out_block = _block(inputs, widest // 2), _block(outputs, widest)
    sizes = taps, inputs, outputs, _ROWS, in_block, out_block, blocks(inputs, in_block)
    grid = blocks(rows, _ROWS), blocks(outputs, out_block)
    _gather_matmul[grid](x.contiguous(), table, weight, affine, out, rows, *weight.stride(), *sizes)
    return out


@triton.jit(do_not_specialize=["rows", "steps"])
def _sum_outer_products(
    x: tl.tensor,
    table: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    steps: tl.tensor,
    TAPS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    ROWS: tl.constexpr,
    IN_BLOCK: tl.constexpr,
    OUT_BLOCK: tl.constexpr,
    IN_BLOCKS: tl.constexpr,
) -> None:
    tap, split, tile = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.program_id(2)
    channel = tile % IN_BLOCKS * IN_BLOCK + tl.arange(0, IN_BLOCK)
    column = tile // IN_BLOCKS * OUT_BLOCK + tl.arange(0, OUT_BLOCK)
    sums = tl.zeros((OUT_BLOCK, IN_BLOCK), tl.float32)
    for step in range(steps):
        row = (split * steps + step) * ROWS + tl.arange(0, ROWS)
        source = tl.load(table + row * TAPS + tap, row < rows, -1).to(tl.int64)
        present = source[:, None] >= 0
        a = tl.load(gradient + row[:, None] * OUTPUTS + column, present & (column < OUTPUTS), 0.0)
        b = tl.load(x + source[:, None] * INPUTS + channel, present & (channel < INPUTS), 0.0)
        sums = tl.dot(tl.trans(a), b, sums, input_precision="ieee")
    target = out + ((split * OUTPUTS + column[:, None]) * TAPS + tap) * INPUTS + channel
    tl.store(target, sums, (column[:, None] < OUTPUTS) & (channel < INPUTS))


def weight_gradient(x: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    (rows, taps), inputs, outputs = table.shape, x.shape[1], gradient.shape[1]
    widest = _widest(x)
    in_block, out_block = _block(inputs, widest), _block(outputs, widest)
    in_blocks = blocks(inputs, in_block)
    tiles, chunks = in_blocks * blocks(outputs, out_block), max(blocks(rows, _GRADIENT_ROWS), 1)
    # Each task owns its sums, so there are no atomics and the result repeats exactly.
    splits = min(blocks(_GRADIENT_TASKS, taps * tiles), chunks)
    sums = x.new_empty((splits, outputs, taps, inputs), dtype=torch.float32)
    sizes = taps, inputs, outputs, _GRADIENT_ROWS, in_block, out_block, in_blocks
    _sum_outer_products[taps, splits, tiles](
        x.contiguous(), table, gradient, sums, rows, blocks(chunks, splits), *sizes
    )
    return sums.sum(0)
