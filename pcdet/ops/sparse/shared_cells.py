"""A bird's-eye map on the CPU, where only the cells near a point have rows of their own.

Most of a map is empty, and stays equal to the network's response to an empty map until a convolution reaches it.
That response varies only near the border, so a few hundred shared rows can stand for the whole background. The
result is exact, in training too: BatchNorm counts each shared row once per cell, and its gradient is their sum.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.cpu import winograd
from pcdet.ops.cpu.rows import TakeRows
from pcdet.ops.cpu.tiles import SUITS_PROCESSOR
from pcdet.ops.kernels import Kernel
from pcdet.ops.sparse.wiring import TableWiring, Wiring

Kinds = tuple[int, ...]
"""Along one axis: positions of one kind have the same background."""


@cache
def _kinds_after(kinds: Kinds, stride: int) -> tuple[Kinds, np.ndarray]:
    """The kinds after a convolution, and one position of each."""
    windows = np.lib.stride_tricks.sliding_window_view([-1, *kinds, -1], 3)[::stride]
    _, examples, after = np.unique(windows, axis=0, return_index=True, return_inverse=True)
    return tuple(after.ravel().tolist()), examples


@Kernel
def _read_window(row: int, index: np.ndarray, cells: np.ndarray, stride: int, table: np.ndarray) -> None:
    frame, y, x = cells[row, 0], cells[row, 1] * stride - 1, cells[row, 2] * stride - 1
    for dy in range(3):
        for dx in range(3):
            inside = 0 <= y + dy < index.shape[1] and 0 <= x + dx < index.shape[2]
            table[row, 3 * dy + dx] = index[frame, y + dy, x + dx] if inside else -1


@dataclass(frozen=True, eq=False)
class SharedCells:
    """Cells that share rows where they are background. They live on the CPU."""

    index: np.ndarray
    """(frames + 1, height, width) int32: each cell's row, or -1 for zeros. The last frame is an empty one."""
    rows: int
    shared: int
    """The background's rows come first."""
    kinds: tuple[Kinds, Kinds]

    @classmethod
    def occupied(cls, cells: Tensor, shape: tuple[int, int, int]) -> "SharedCells":
        """Row i is the flat position `cells[i]`, and the background is zero."""
        frames, height, width = shape
        index = np.full((frames + 1, height, width), -1, np.int32)
        index.reshape(-1)[cells.numpy()] = np.arange(len(cells))
        return cls(index, len(cells), 0, ((0,) * height, (0,) * width))

    @property
    def shape(self) -> tuple[int, int, int]:
        frames, height, width = self.index.shape
        return frames - 1, height, width

    def convolved(self, stride: int) -> tuple["SharedCells", Wiring]:
        (y_kinds, ys), (x_kinds, xs) = (_kinds_after(kinds, stride) for kinds in self.kinds)
        own = np.pad(self.index >= self.shared, ((0, 0), (1, 1), (1, 1)))
        own = (own[:, :-2] | own[:, 1:-1] | own[:, 2:])[:, ::stride]
        reached = (own[..., :-2] | own[..., 1:-1] | own[..., 2:])[..., ::stride]

        shared, flat = len(ys) * len(xs), np.flatnonzero(reached)
        index = np.empty(reached.shape, np.int32)
        index[:] = np.add.outer(np.multiply(y_kinds, len(xs)), x_kinds)
        index.reshape(-1)[flat] = shared + np.arange(len(flat))
        examples = np.ravel_multi_index((len(index) - 1, ys[:, None], xs), index.shape).ravel()
        cells = np.stack(np.unravel_index(np.concatenate([examples, flat]), index.shape), 1)
        after = SharedCells(index, len(cells), shared, (y_kinds, x_kinds))
        return after, _WindowWiring(self, after, cells, stride)

    def upsampled(self, stride: int) -> tuple["SharedCells", Wiring]:
        taps = stride * stride
        frames, height, width = self.index.shape
        index = self.index[:, :, None, :, None] * taps + np.arange(taps, dtype=np.int32).reshape(stride, 1, stride)
        table = torch.full((self.rows, taps, taps), -1, dtype=torch.int32)
        table.diagonal(dim1=1, dim2=2)[:] = torch.arange(self.rows)[:, None]
        y_kinds, x_kinds = (tuple(k * stride + step for k in kinds for step in range(stride)) for kinds in self.kinds)
        index = index.reshape(frames, height * stride, width * stride)
        after = SharedCells(index, self.rows * taps, self.shared * taps, (y_kinds, x_kinds))
        return after, TableWiring(table.flatten(0, 1), self.rows, counts=after.counts)

    def locate(self, rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        found = torch.from_numpy(self.index).view(-1)[positions]
        return (rows, found) if self.shared else (F.pad(rows, (0, 0, 1, 0)), found + 1)

    def expand(self, rows: Tensor) -> Tensor:
        return TakeRows.apply(rows, torch.from_numpy(self.index[:-1]).view(-1))

    @cached_property
    def counts(self) -> Tensor:
        """How many cells each row stands for."""
        shared = self.index[:-1][self.index[:-1] < self.shared]
        return F.pad(
            torch.from_numpy(np.bincount(shared, minlength=self.shared)).float(), (0, self.rows - self.shared), value=1
        )


@dataclass(frozen=True, eq=False)
class _WindowWiring:
    before: SharedCells
    after: SharedCells
    cells: np.ndarray
    """(outputs, 3): the frame, y and x at which each output row is computed."""
    stride: int

    @property
    def counts(self) -> Tensor:
        return self.after.counts

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        return self._as_table().convolve(x, weight)

    def convolve_relu(self, x: Tensor, weight: Tensor, affine: Tensor) -> Tensor:
        # On the first layer's sparse input, a table skips more than Winograd's method saves.
        if SUITS_PROCESSOR and self.stride == 1 and self.before.shared and x.shape[1] in winograd.WIDTHS:
            return winograd.convolve_relu(x, self.before.index, self.cells, weight, affine)
        return self._as_table().convolve_relu(x, weight, affine)

    def _as_table(self) -> TableWiring:
        table = torch.empty(len(self.cells), 9, dtype=torch.int32)
        _read_window(len(self.cells), self.before.index, self.cells, self.stride, table)
        return TableWiring(table, self.before.rows, self.before.shared)
