"""BatchNorm and ReLU in as few passes over memory as they allow. A row may stand for many equal ones."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.cpu.rows import bits, load, store
from pcdet.ops.jit import ZERO
from pcdet.ops.kernels import Kernel
from pcdet.ops.rounding import blocks

_BLOCK_ROWS = 256


@Kernel
def _sum_moments(block: int, x: np.ndarray, counts: np.ndarray, sums: np.ndarray) -> None:
    first, second = sums[block, 0], sums[block, 1]
    for index in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(x))):
        row, count = x[index], counts[index]
        for column in range(len(row)):
            value = load(row, column)
            first[column] += count * value
            second[column] += count * value * value


@Kernel
def _scale_shift_relu(index: int, x: np.ndarray, affine: np.ndarray, out: np.ndarray) -> None:
    row, scale, shift, target = x[index], affine[0], affine[1], out[index]
    for column in range(len(row)):
        value = load(row, column) * scale[column] + shift[column]
        store(target, column, ZERO if value < ZERO else value)


@Kernel
def _sum_gradients(block: int, x: np.ndarray, gradient: np.ndarray, affine: np.ndarray, sums: np.ndarray) -> None:
    scale, shift, plain, weighted = affine[0], affine[1], sums[block, 0], sums[block, 1]
    for index in range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, len(x))):
        row, incoming = x[index], gradient[index]
        for column in range(len(row)):
            value, passed = load(row, column), load(incoming, column)
            passed = passed if value * scale[column] + shift[column] > ZERO else ZERO
            plain[column] += passed
            weighted[column] += passed * value


@Kernel
def _input_gradient(
    index: int, x: np.ndarray, gradient: np.ndarray, counts: np.ndarray, terms: np.ndarray, out: np.ndarray
) -> None:
    row, incoming, count, target = x[index], gradient[index], counts[index], out[index]
    scale, shift, slope, offset = terms[0], terms[1], terms[2], terms[3]
    for column in range(len(row)):
        value, passed = load(row, column), load(incoming, column)
        passed = passed if value * scale[column] + shift[column] > ZERO else ZERO
        store(target, column, passed * scale[column] - count * (value * slope[column] + offset[column]))


def _column_sums(kernel: Kernel, x: Tensor, *args: Tensor) -> Tensor:
    sums = torch.zeros(blocks(len(x), _BLOCK_ROWS), 2, x.shape[1])
    kernel(len(sums), bits(x), *args, sums)
    return sums.sum(0, dtype=torch.float64)


def scale_shift_relu(x: Tensor, affine: Tensor) -> Tensor:
    out = torch.empty(x.shape, dtype=x.dtype)
    _scale_shift_relu(len(x), bits(x), affine, bits(out))
    return out


class BatchNormRelu(torch.autograd.Function):
    """Normalises by the batch's statistics, and moves the module's running ones towards them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, counts: Tensor, norm: Any) -> Tensor:
        total = counts.sum().item()
        mean, square = _column_sums(_sum_moments, x, counts) / total
        variance = (square - mean * mean).clamp(min=0)
        norm.running_mean.lerp_(mean.float(), norm.momentum)
        norm.running_var.lerp_((variance * total / max(total - 1, 1)).float(), norm.momentum)
        precision = (variance + norm.eps).rsqrt()
        affine = torch.stack([weight * precision, bias - mean * weight * precision]).float()
        ctx.save_for_backward(x, counts, affine, mean, precision)
        ctx.total = total
        return scale_shift_relu(x, affine)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, counts, affine, mean, precision = ctx.saved_tensors
        incoming = bits(gradient)
        bias_gradient, weighted = _column_sums(_sum_gradients, x, incoming, affine)
        weight_gradient = (weighted - mean * bias_gradient) * precision
        slope = affine[0] * precision * weight_gradient / ctx.total
        offset = affine[0] * bias_gradient / ctx.total - mean * slope
        out = torch.empty(x.shape, dtype=x.dtype)
        _input_gradient(len(x), bits(x), incoming, counts, torch.stack([*affine, slope, offset]).float(), bits(out))
        return out, weight_gradient.float(), bias_gradient.float(), None, None
