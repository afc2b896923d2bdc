"""The cells of a bird's-eye map, as rows for 2D convolutions."""

from typing import Protocol

from torch import Tensor

from pcdet.ops.sparse.dense_cells import DenseCells
from pcdet.ops.sparse.shared_cells import SharedCells
from pcdet.ops.sparse.wiring import Wiring


class Cells(Protocol):
    @property
    def rows(self) -> int: ...

    @property
    def shape(self) -> tuple[int, int, int]:
        """Frames, height and width."""

    def convolved(self, stride: int) -> tuple["Cells", Wiring]:
        """After a 3×3 convolution with zero padding."""

    def upsampled(self, stride: int) -> tuple["Cells", Wiring]:
        """After a transposed convolution whose kernel is its stride."""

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
