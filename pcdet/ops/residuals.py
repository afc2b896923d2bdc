"""Boxes as residuals against reference boxes."""

import math

import torch
from torch import Tensor

from pcdet.ops.boxes import rotate

_LEAST_SIZE = 1e-5
_MOST_GROWTH = 5.0
"""A factor of 148. Early in training a head can ask for e²⁰ and more, which overflows in the corner loss."""


def _units(references: Tensor) -> Tensor:
    length, width, height = references[..., 3:6].clamp(min=_LEAST_SIZE).unbind(-1)
    diagonal = torch.hypot(length, width)
    return torch.stack([diagonal, diagonal, height], -1)


def fold_turn(angle: Tensor) -> Tensor:
    """The same line's angle within ±π/2."""
    return (angle + math.pi / 2) % math.pi - math.pi / 2


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    shift = (boxes[..., :3] - references[..., :3]) / _units(references)
    growth = boxes[..., 3:6].clamp(min=_LEAST_SIZE) / references[..., 3:6].clamp(min=_LEAST_SIZE)
    return torch.cat([shift, growth.log(), boxes[..., 6:] - references[..., 6:]], -1)


def decode(residuals: Tensor, references: Tensor) -> Tensor:
    shift, growth, turn = residuals.split([3, 3, 1], -1)
    centre = torch.addcmul(references[..., :3], shift, _units(references))
    size = growth.clamp(max=_MOST_GROWTH).exp() * references[..., 3:6]
    return torch.cat([centre, size, turn + references[..., 6:]], -1)


def encode_locally(boxes: Tensor, references: Tensor) -> Tensor:
    """The residuals in each reference's own frame, which are blind to a half-turn."""
    shift, growth, turn = encode(boxes, references).split([3, 3, 1], -1)
    return torch.cat([rotate(shift, -references[..., 6]), growth, fold_turn(turn)], -1)


def decode_locally(residuals: Tensor, references: Tensor) -> Tensor:
    return decode(torch.cat([rotate(residuals[..., :3], references[..., 6]), residuals[..., 3:]], -1), references)
