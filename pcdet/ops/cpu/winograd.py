"""A frozen 3×3 convolution by Winograd's method: 16 products for a 2×2 patch of outputs, instead of 36."""

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.cpu.products import finish_row, pack_panels
from pcdet.ops.cpu.rows import bits, load, scratch, store
from pcdet.ops.cpu.tiles import LANES, MAX_VECTORS, TILE_ROWS, add_tile
from pcdet.ops.jit import ONE, ZERO, jitable
from pcdet.ops.kernels import Kernel
from pcdet.ops.rounding import blocks, round_up

WIDTHS = range(128, 1025, 2)
"""It pays for inputs of these widths. On narrower layers, the transforms cost what they save."""

_PATCHES = 8 * TILE_ROWS
_ROW = WIDTHS[-1] + LANES
_PANEL = LANES * MAX_VECTORS
_SUM_ROWS = 17  # One is spare, or all patches' sums would fall into the same few sets of the cache.
_WINDOW_FLOATS, _PATCH_FLOATS = 16 * _ROW, 4 * _PANEL
_TAP_MIX = torch.tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


@jitable
def _input_at(index: np.ndarray, line: int, column: int) -> tuple[int, float]:
    row = index[line, column] if 0 <= line < index.shape[0] and 0 <= column < index.shape[1] else -1
    return max(row, 0), ONE if row >= 0 else ZERO


@jitable
def _mix_inputs(x: np.ndarray, index: np.ndarray, top: int, left: int, mixed: np.ndarray, patch: int) -> None:
    """The 4×4 window from (top, left), mixed down its columns and then along its lines."""
    window = scratch(_WINDOW_FLOATS, np.float32)
    for column in range(4):
        (r0, on0), (r1, on1) = _input_at(index, top, left + column), _input_at(index, top + 1, left + column)
        (r2, on2), (r3, on3) = _input_at(index, top + 2, left + column), _input_at(index, top + 3, left + column)
        x0, x1, x2, x3, out = x[r0], x[r1], x[r2], x[r3], window[column * _ROW :]
        for c in range(len(x0)):
            d0, d1, d2, d3 = on0 * load(x0, c), on1 * load(x1, c), on2 * load(x2, c), on3 * load(x3, c)
            out[c], out[4 * _ROW + c], out[8 * _ROW + c], out[12 * _ROW + c] = d0 - d2, d1 + d2, d2 - d1, d1 - d3
    for first in range(0, 16, 4):
        line = window[first * _ROW :]
        m0, m1, m2, m3 = mixed[first, patch], mixed[first + 1, patch], mixed[first + 2, patch], mixed[first + 3, patch]
        for c in range(len(m0)):
            d0, d1, d2, d3 = line[c], line[_ROW + c], line[2 * _ROW + c], line[3 * _ROW + c]
            store(m0, c, d0 - d2)
            store(m1, c, d1 + d2)
            store(m2, c, d2 - d1)
            store(m3, c, d1 - d3)


@jitable
def _unmix_line(sums: np.ndarray, line: int, c: int) -> tuple[float, float]:
    at = 4 * line * _PANEL + c
    s0, s1, s2, s3 = sums[at], sums[at + _PANEL], sums[at + 2 * _PANEL], sums[at + 3 * _PANEL]
    return s0 + s1 + s2, s1 - s2 - s3


@jitable
def _unmix(sums: np.ndarray, out: np.ndarray) -> None:
    for c in range(_PANEL):
        (a0, b0), (a1, b1) = _unmix_line(sums, 0, c), _unmix_line(sums, 1, c)
        (a2, b2), (a3, b3) = _unmix_line(sums, 2, c), _unmix_line(sums, 3, c)
        out[c], out[_PANEL + c] = a0 + a1 + a2, b0 + b1 + b2
        out[2 * _PANEL + c], out[3 * _PANEL + c] = a1 - a2 - a3, b1 - b2 - b3


@Kernel
def _convolve_share(
    task: int,
    x: np.ndarray,
    index: np.ndarray,
    wanted: np.ndarray,
    patches: np.ndarray,
    panels: np.ndarray,
    affine: np.ndarray,
    all_mixed: np.ndarray,
    all_sums: np.ndarray,
    out: np.ndarray,
) -> None:
    mixed, sums, (panel_count, _, depth, width) = all_mixed[task], all_sums[task], panels.shape
    sums_at, mixed_at = scratch(TILE_ROWS, np.int64), scratch(TILE_ROWS, np.int64)
    outputs = scratch(_PATCH_FLOATS, np.float32)
    start, stop = task * len(patches) // len(all_mixed), (task + 1) * len(patches) // len(all_mixed)
    for first in range(start, stop, _PATCHES):
        block = patches[first : min(first + _PATCHES, stop)]
        for patch in range(len(block)):
            _mix_inputs(x, index[block[patch, 0]], 2 * block[patch, 1] - 1, 2 * block[patch, 2] - 1, mixed, patch)
        for panel in range(panel_count):
            for position in range(len(sums)):
                sums[position] = 0
            for term in range(16):
                for top in range(0, len(block), TILE_ROWS):
                    for slot in range(TILE_ROWS):
                        sums_at[slot], mixed_at[slot] = ((top + slot) * _SUM_ROWS + term) * _PANEL, (top + slot) * depth
                    add_tile(sums, sums_at, mixed[term], mixed_at, 1, panels[panel, term], width, depth, width // LANES)
            for patch in range(len(block)):
                _unmix(sums[patch * _SUM_ROWS * _PANEL :], outputs)
                for corner in range(4):
                    row = wanted[block[patch, 0], 2 * block[patch, 1] + corner // 2, 2 * block[patch, 2] + corner % 2]
                    if row >= 0:
                        finish_row(outputs[corner * _PANEL :], affine, panel * width, width, out[row])


def convolve_relu(x: Tensor, index: np.ndarray, cells: np.ndarray, weight: Tensor, affine: Tensor) -> Tensor:
    """The outputs at (n, 3) cells, given each input cell's row in the (frames, height, width) `index`, or -1."""
    frames, height, width = index.shape
    wanted = np.full((frames, round_up(height, 2), round_up(width, 2)), -1, np.int32)
    wanted[tuple(cells.T)] = np.arange(len(cells))
    lines = np.maximum(wanted[:, ::2], wanted[:, 1::2])
    patches = np.ascontiguousarray(np.argwhere(np.maximum(lines[..., ::2], lines[..., 1::2]) >= 0))

    panels = pack_panels((torch.kron(_TAP_MIX, _TAP_MIX).expand(len(weight), -1, -1) @ weight).to(x.dtype))
    tasks = min(torch.get_num_threads(), blocks(len(patches), _PATCHES))
    mixed, sums = x.new_zeros(tasks, 16, _PATCHES, x.shape[1]), torch.empty(tasks, _PATCHES * _SUM_ROWS * _PANEL)
    out = x.new_empty(len(cells), len(weight))
    _convolve_share(tasks, bits(x), index, wanted, patches, panels, affine, bits(mixed), sums, bits(out))
    return out
