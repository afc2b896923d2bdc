"""Convolution over a neighbour table, with its gradients."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet.ops.cpu import plain_products
from pcdet.ops.cpu import products as cpu_products
from pcdet.ops.cpu.rows import sum_by_source
from pcdet.ops.cpu.tiles import SUITS_PROCESSOR
from pcdet.ops.kernels import Kernel
from pcdet.ops.norm import scale_shift_relu


class Wiring(Protocol):
    """Which input rows feed each output row. Weights are (out, taps, in), and are cast to the rows' type."""

    @property
    def counts(self) -> Tensor | None:
        """How many cells each output row stands for, where that is not always one."""

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor: ...

    def convolve_relu(self, x: Tensor, weight: Tensor, affine: Tensor) -> Tensor:
        """Also scale, shift and rectify, in the same pass and with no gradients."""


@Kernel
def _invert(output: int, table: np.ndarray, shared: int, inverse: np.ndarray) -> None:
    for tap in range(table.shape[1]):
        if table[output, tap] >= shared:
            inverse[table[output, tap], tap] = output


@dataclass(frozen=True, eq=False)
class TableWiring:
    table: Tensor
    """(outputs, taps) int32: the input row under each tap, or -1."""
    inputs: int
    shared: int = 0
    """Only input rows below this may appear more than once under a tap."""
    counts: Tensor | None = None

    @classmethod
    def row_by_row(cls, x: Tensor) -> "TableWiring":
        return cls(torch.arange(len(x), dtype=torch.int32, device=x.device)[:, None], len(x))

    def convolve(self, x: Tensor, weight: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        return _Convolve.apply(x, weight, self, dtype or x.dtype)

    def convolve_relu(self, x: Tensor, weight: Tensor, affine: Tensor) -> Tensor:
        return _products(x).gather_matmul(x, self.table, weight, affine, x.dtype)

    @cached_property
    def inverse(self) -> Tensor:
        """(inputs, taps): the output row that reads each input. A shared input points past the last output."""
        outputs, taps = self.table.shape
        inverse = self.table.new_full((self.inputs, taps), -1)
        _invert(outputs, self.table, self.shared, inverse)
        if self.shared:
            inverse[: self.shared] = outputs + torch.arange(self.shared * taps).view(-1, taps)
        return inverse


def _products(x: Tensor) -> ModuleType:
    if not x.is_cuda:
        return cpu_products if SUITS_PROCESSOR else plain_products
    from pcdet.ops.cuda import products

    return products


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, wiring: TableWiring, dtype: torch.dtype) -> Tensor:
        weight = weight.to(x.dtype)
        ctx.save_for_backward(x, weight)
        ctx.wiring = wiring
        return _products(x).gather_matmul(x, wiring.table, weight, None, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wiring = ctx.saved_tensors, ctx.wiring
        gradient = gradient.to(x.dtype).contiguous()
        by_input = by_weight = None
        if ctx.needs_input_grad[1]:
            by_weight = _products(x).weight_gradient(x, wiring.table, gradient)
        if ctx.needs_input_grad[0]:
            if wiring.shared:
                gradient = torch.cat([gradient, sum_by_source(gradient, wiring.table, wiring.shared).flatten(0, 1)])
            by_input = _products(x).gather_matmul(gradient, wiring.inverse, weight.permute(2, 1, 0), None, x.dtype)
        return by_input, by_weight, None, None


class RowWiring:
    """A plain linear map of each row."""

    _MOST_CACHED_INPUTS = 2048

    def __init__(self, counts: Tensor | None = None) -> None:
        self.counts = counts

    def convolve(self, x: Tensor, weight: Tensor) -> Tensor:
        if self._suits_torch(x):
            return F.linear(x, weight.flatten(1).to(x.dtype))
        return TableWiring.row_by_row(x).convolve(x, weight)

    def convolve_relu(self, x: Tensor, weight: Tensor, affine: Tensor) -> Tensor:
        if self._suits_torch(x):
            return scale_shift_relu(self.convolve(x, weight), affine)
        return TableWiring.row_by_row(x).convolve_relu(x, weight, affine)

    def _suits_torch(self, x: Tensor) -> bool:
        # On the CPU torch compiles a bfloat16 product anew for each number of rows, and ours vary.
        return x.is_cuda or x.shape[1] > self._MOST_CACHED_INPUTS
