"""The matrix products of a sparse convolution on the CPU."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.cpu.rows import bits, scratch, store
from pcdet.ops.cpu.tiles import LANES, MAX_VECTORS, TILE_ROWS, add_tile, pack_lanes
from pcdet.ops.jit import ZERO, jitable
from pcdet.ops.kernels import Kernel
from pcdet.ops.rounding import blocks, round_up

_BLOCK_ROWS = 192
"""Output rows whose sums stay in the cache while every tap is added."""
_BLOCK_SLOTS = _BLOCK_ROWS + TILE_ROWS
_BLOCK_SUMS = (_BLOCK_ROWS + 1) * LANES * MAX_VECTORS
_PACKED_STEPS = 64
_MIN_TASKS = 16


def _panels(width: int) -> tuple[int, int]:
    """Split columns into the fewest equal panels that fit a tile: their count, and their padded width."""
    count = blocks(width, LANES * MAX_VECTORS)
    return count, round_up(blocks(width, count), LANES)


def _words(values: Tensor) -> Tensor:
    if values.dtype == torch.float32:
        return values.contiguous()
    return (F.pad(values, (0, 1)) if values.shape[-1] % 2 else values).contiguous().view(torch.int32)


def pack_panels(weight: Tensor) -> Tensor:
    """(out, taps, in) weights as (panels, taps, words, columns)."""
    (count, width), words = _panels(len(weight)), _words(weight)
    if count * width > len(weight):
        words = F.pad(words, (0, 0, 0, 0, 0, count * width - len(weight)))
    return words.unflatten(0, (count, width)).permute(0, 2, 3, 1).contiguous()


@jitable
def finish_row(sums: np.ndarray, affine: np.ndarray, first: int, width: int, row: np.ndarray) -> None:
    """Store one panel's sums. If the affine has rows, scale, shift and rectify them first."""
    columns = slice(first, first + width)
    target = row[columns]
    if len(affine):
        scale, shift = affine[0][columns], affine[1][columns]
        for column in range(len(target)):
            value = sums[column] * scale[column] + shift[column]
            store(target, column, ZERO if value < ZERO else value)
    else:
        for column in range(len(target)):
            store(target, column, sums[column])


@Kernel
def _multiply_block(
    index: int, x: np.ndarray, table: np.ndarray, panels: np.ndarray, affine: np.ndarray, out: np.ndarray
) -> None:
    panel_count, taps, depth, width = panels.shape
    first_row, panel = index // panel_count * _BLOCK_ROWS, index % panel_count
    rows = min(_BLOCK_ROWS, len(table) - first_row)
    sums = scratch(_BLOCK_SUMS, np.float32)
    sums_at = scratch(_BLOCK_SLOTS, np.int64)
    x_at = scratch(_BLOCK_SLOTS, np.int64)
    for position in range((rows + 1) * width):
        sums[position] = 0

    for tap in range(taps):
        pairs = 0
        for row in range(rows):
            source = table[first_row + row, tap]
            sums_at[pairs], x_at[pairs] = row * width, source * depth
            pairs += source >= 0
        for slot in range(pairs, pairs + TILE_ROWS):  # The last tile spills into a spare row.
            sums_at[slot], x_at[slot] = rows * width, 0
        for pair in range(0, pairs, TILE_ROWS):
            add_tile(sums, sums_at[pair:], x, x_at[pair:], 1, panels[panel, tap], width, depth, width // LANES)

    for row in range(rows):
        finish_row(sums[row * width :], affine, panel * width, width, out[first_row + row])


def gather_matmul(x: Tensor, table: Tensor, weight: Tensor, affine: Tensor | None, dtype: torch.dtype) -> Tensor:
    """out[i] = Σ_k weight[:, k] @ x[table[i, k]]. Given an affine's (scale, shift) rows, apply them and a ReLU."""
    out = torch.empty(len(table), len(weight), dtype=dtype)
    panels = pack_panels(weight.to(x.dtype))
    affine = torch.empty(0, 0) if affine is None else affine
    _multiply_block(blocks(len(table), _BLOCK_ROWS) * len(panels), _words(x), table, panels, affine, bits(out))
    return out


@jitable
def _pack_steps(rows: np.ndarray, picks: np.ndarray, count: int, words: np.ndarray) -> None:
    """Copy a picked row for each step of a tile or, in bfloat16, interleave two."""
    per_word, width = 4 // rows.itemsize, rows.shape[1]
    for step in range((count + per_word - 1) // per_word):
        low, high = picks[per_word * step], picks[2 * step + 1] if 2 * step + 1 < count else -1
        for column in range(0, width, LANES):
            pack_lanes(rows, low * width + column, high * width + column, words, step * words.shape[1] + column)


def _whole_lanes(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, -rows.shape[1] % LANES)) if rows.shape[1] % LANES else rows


_MAX_PAIRS = 2 * _PACKED_STEPS


@Kernel
def _sum_outer_products(
    index: int,
    x: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    packed_x: np.ndarray,
    packed_gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    splits, taps, panel_count, height, width = sums.shape
    split, tap = index // taps, index % taps
    per_word = 4 // x.itemsize
    a, b = packed_gradient[index], packed_x[index]
    sources = scratch(_MAX_PAIRS, np.int64)
    targets = scratch(_MAX_PAIRS, np.int64)
    sums_at = scratch(TILE_ROWS, np.int64)
    a_at = scratch(TILE_ROWS, np.int64)

    row, stop = split * len(table) // splits, (split + 1) * len(table) // splits
    while row < stop:
        pairs = 0
        while row < stop and pairs < _PACKED_STEPS * per_word:
            sources[pairs], targets[pairs] = table[row, tap], row
            pairs += table[row, tap] >= 0
            row += 1
        steps = (pairs + per_word - 1) // per_word
        _pack_steps(x, sources, pairs, b)
        _pack_steps(gradient, targets, pairs, a)
        for panel in range(panel_count):
            panel_sums, columns = sums[split, tap, panel], b[0][panel * width :]
            for top in range(0, height, TILE_ROWS):
                for slot in range(TILE_ROWS):
                    sums_at[slot], a_at[slot] = (top + slot) * width, top + slot
                add_tile(panel_sums, sums_at, a, a_at, a.shape[1], columns, b.shape[1], steps, width // LANES)


def weight_gradient(x: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    """(out, taps, in) float32: Σ_i gradient[i] ⊗ x[table[i, k]] for each tap k."""
    taps, inputs, outputs = table.shape[1], x.shape[1], gradient.shape[1]
    count, width = _panels(inputs)
    height = round_up(outputs, TILE_ROWS)
    # The split depends on the sizes alone, so the sums do not depend on the number of threads.
    splits = min(blocks(_MIN_TASKS, taps), len(table) // 1024 + 1)
    word = torch.float32 if x.dtype == torch.float32 else torch.int32
    # Rows are an odd number of cache lines long, so that they do not evict each other.
    packed = [
        torch.zeros(splits * taps, _PACKED_STEPS, (blocks(columns, LANES) | 1) * LANES, dtype=word)
        for columns in (count * width, height)
    ]
    sums = torch.zeros(splits, taps, count, height, width)
    _sum_outer_products(splits * taps, bits(_whole_lanes(x)), table, bits(_whole_lanes(gradient)), *packed, sums)
    return sums.sum(0).permute(2, 0, 1, 3).flatten(2)[:outputs, :, :inputs]
