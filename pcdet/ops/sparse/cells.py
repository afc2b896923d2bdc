"""The cells of a bird's-eye map, as rows for 2D convolutions. On a GPU, cuDNN convolves every cell."""

from dataclasses import dataclass
from typing import Protocol

import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.norm import scale_shift_relu
from pcdet.ops.rounding import blocks
from pcdet.ops.sparse.shared_cells import SharedCells
from pcdet.ops.sparse.wiring import Wiring


class Cells(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def shape(self) -> tuple[int, int, int]:
        """The map's frames, height and width."""

    def convolved(self, stride: int) -> tuple["Cells", Wiring]:
        """The cells after a 3×3 convolution with zero padding, and its wiring."""

    def upsampled(self, stride: int) -> tuple["Cells", Wiring]:
        """The cells after a transposed convolution whose kernel is its stride, and its wiring."""

    def locate(self, rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Features, and which of them lies at each flat position in (frames, height, width)."""

    def expand(self, rows: Tensor) -> Tensor:
        """The features of every cell, in order, once a convolution has given each a row."""


def lay_out(occupied: Tensor, shape: tuple[int, int, int]) -> tuple[Cells, Tensor]:
    """The cells, in the form that suits the device, of a map that is zero but at some ascending flat positions.

    Also returns the row of each position.
    """
    if occupied.is_cuda:
        return DenseCells(shape), occupied
    distinct, rows = occupied.unique_consecutive(return_inverse=True)
    return SharedCells.occupied(distinct, shape), rows


@dataclass(frozen=True)
class DenseCells:
    """One row per cell."""

    shape: tuple[int, int, int]

    @property
    def rows(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def convolved(self, stride: int) -> tuple["DenseCells", Wiring]:
        frames, height, width = self.shape
        return DenseCells((frames, blocks(height, stride), blocks(width, stride))), _DenseWiring(self, stride, up=False)

    def upsampled(self, stride: int) -> tuple["DenseCells", Wiring]:
        frames, height, width = self.shape
        return DenseCells((frames, height * stride, width * stride)), _DenseWiring(self, stride, up=True)

    def locate(self, rows: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        return rows, positions

    def expand(self, rows: Tensor) -> Tensor:
        return rows


@dataclass(frozen=True)
class _DenseWiring:
    cells: DenseCells
    stride: int
    up: bool
    counts: None = None

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        image = x.unflatten(0, self.cells.shape).permute(0, 3, 1, 2)
        kernel = weight.to(x.dtype).unflatten(1, (self.stride if self.up else 3, -1))
        if self.up:
            image = F.conv_transpose2d(image, kernel.permute(3, 0, 1, 2), stride=self.stride)
        else:
            image = F.conv2d(image, kernel.permute(0, 3, 1, 2), stride=self.stride, padding=1)
        return image.permute(0, 2, 3, 1).flatten(0, 2)

    def convolve_relu(self, x: Tensor, weight: Tensor, affine: Tensor) -> Tensor:
        return scale_shift_relu(self.convolve(x, weight), affine)
