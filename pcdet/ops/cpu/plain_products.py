"""The matrix products of a sparse convolution in plain torch, for processors that our kernels do not suit."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor


def gather_matmul(x: Tensor, table: Tensor, weight: Tensor, affine: Tensor | None, dtype: torch.dtype) -> Tensor:
    """out[i] = Σ_k weight[:, k] @ x[table[i, k]]. Given an affine's (scale, shift) rows, apply them and a ReLU."""
    out = torch.zeros(len(table), len(weight))
    for tap, (outputs, inputs) in enumerate(_pairs(x, table)):
        out.index_add_(0, outputs, F.linear(inputs, weight[:, tap].to(x.dtype).float()))
    return (out if affine is None else torch.addcmul(affine[1], out, affine[0]).relu_()).to(dtype)


def weight_gradient(x: Tensor, table: Tensor, gradient: Tensor) -> Tensor:
    """(out, taps, in) float32: Σ_i gradient[i] ⊗ x[table[i, k]] for each tap k."""
    return torch.stack([gradient[outputs].float().T @ inputs for outputs, inputs in _pairs(x, table)], 1)


def _pairs(x: Tensor, table: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each tap, the output rows that have an input under it, and those inputs."""
    for column in table.T:
        outputs = (column >= 0).nonzero()[:, 0]
        yield outputs, x.index_select(0, column[outputs]).float()
