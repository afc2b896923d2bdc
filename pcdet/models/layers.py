"""The one layer that every part is built from, stacks of it, and their random numbers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from pcdet.ops.norm import frozen_affine, norm_relu
from pcdet.ops.sparse.wiring import RowWiring, Wiring

ROW_BY_ROW = RowWiring()


class Layer(nn.Module):
    """A convolution with no bias, BatchNorm and ReLU, on (rows, width) features of either precision.

    The wiring decides whether that is a sparse 3D convolution, a 2D one, or a linear map of each row.
    """

    def __init__(self, inputs: int, outputs: int, taps: int = 1, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        bound = 1 / math.sqrt(taps * inputs)
        self.weight = nn.Parameter(torch.empty(outputs, taps, inputs).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(outputs, eps, momentum)

    def forward(self, x: Tensor, wiring: Wiring = ROW_BY_ROW) -> Tensor:
        if self.training or torch.is_grad_enabled():
            return norm_relu(wiring.convolve(x, self.weight), self.norm, wiring.counts)
        return wiring.convolve_relu(x, self.weight, frozen_affine(self.norm))


def backbone_layer(inputs: int, outputs: int, taps: int) -> Layer:
    return Layer(inputs, outputs, taps, eps=1e-3, momentum=0.01)


class Layers(nn.ModuleList):
    """Layers that run one after another on the same rows."""

    def __iter__(self) -> Iterator[Layer]:
        return cast(Iterator[Layer], super().__iter__())

    @classmethod
    def of_widths(cls, inputs: int, widths: Sequence[int]) -> "Layers":
        return cls(Layer(*pair) for pair in pairwise([inputs, *widths]))

    def forward(self, x: Tensor, wiring: Wiring = ROW_BY_ROW) -> Tensor:
        for layer in self:
            x = layer(x, wiring)
        return x


def drop(x: Tensor, share: float, generator: torch.Generator | None, alike: bool) -> Tensor:
    """Dropout on (frames, R, width), if there is a generator. With `alike`, every frame gets the same mask."""
    if generator is None:
        return x
    noise = torch.rand(x.shape[1:] if alike else x.shape, generator=generator, device=x.device)
    return x * noise.ge_(share).div_(1 - share)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch's layers draw their weights from its global generator. Afterwards, that is as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
