"""Element-wise losses that several heads share."""

import torch
import torch.nn.functional as F
from torch import Tensor

_ALPHA = 0.25
_BETA = 1 / 9


def focal_if_negative(logits: Tensor) -> Tensor:
    """Sigmoid focal loss, γ = 2, for a target of 0."""
    return (1 - _ALPHA) * logits.sigmoid().square() * F.softplus(logits)


def focal_if_positive(logits: Tensor) -> Tensor:
    """Sigmoid focal loss, γ = 2, for a target of 1."""
    return _ALPHA / (1 - _ALPHA) * focal_if_negative(-logits)


def smooth_l1(error: Tensor, beta: float = _BETA) -> Tensor:
    return F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=beta)
