"""BatchNorm followed by ReLU, over rows of features."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.ops.cpu import norm as cpu


def frozen_affine(norm: nn.BatchNorm1d) -> Tensor:
    """(2, width): the scale and the shift that the running statistics amount to."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    return torch.stack([scale, torch.addcmul(norm.bias, norm.running_mean, scale, value=-1)])


def scale_shift_relu(x: Tensor, affine: Tensor) -> Tensor:
    """Apply frozen BatchNorm and ReLU, with no gradients."""
    if not x.is_cuda:
        return cpu.scale_shift_relu(x, affine)
    from pcdet.ops.cuda import norm as gpu

    return gpu.scale_shift_relu(x, affine)


def norm_relu(x: Tensor, norm: nn.BatchNorm1d, counts: Tensor | None = None) -> Tensor:
    """On the CPU, row i may stand for `counts[i]` equal rows of the batch."""
    learning = norm.training and (len(x) > 1 or counts is not None)
    if not x.is_cuda and learning:
        return cpu.BatchNormRelu.apply(
            x, norm.weight, norm.bias, torch.ones(len(x)) if counts is None else counts, norm
        )
    if not learning and not torch.is_grad_enabled():
        return scale_shift_relu(x, frozen_affine(norm))
    statistics = norm.running_mean, norm.running_var
    return F.batch_norm(x, *statistics, norm.weight, norm.bias, learning, norm.momentum or 0, norm.eps).relu_()
