"""A bird's-eye map on a GPU: cuDNN convolves every cell, and nothing waits for the host."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.norm import scale_shift_relu
from pcdet.ops.rounding import blocks
from pcdet.ops.sparse.wiring import Wiring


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
