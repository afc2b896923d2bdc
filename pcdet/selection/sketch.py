"""Shortens vectors as they stream, at the cost of one pass over their values."""

import logging

import torch
from torch import Tensor
from torch.nn import functional

logger = logging.getLogger(__name__)


class Sketch:
    """Sums a vector's values into `width` random buckets of even size, if it has more than that.

    With random signs this is a sparse random projection, which keeps distances in expectation. Without, it keeps the
    sum of non-negative values.
    """

    def __init__(self, width: int, seed: int, signed: bool) -> None:
        self.width = width
        self._seed = seed
        self._signed = signed
        self._plan: tuple[Tensor, Tensor] | None = None

    def __call__(self, vectors: Tensor) -> Tensor:
        """From (..., length) to (..., min(length, width))."""
        length = vectors.shape[-1]
        if length <= self.width:
            return vectors
        if self._plan is None:
            self._plan = self._draw(length, vectors.device)
        sources, weights = self._plan
        shuffled = vectors.gather(-1, sources.expand(*vectors.shape[:-1], -1))
        return shuffled.mul_(weights).unflatten(-1, (-1, self.width)).sum(-2)

    def _draw(self, length: int, device: torch.device) -> tuple[Tensor, Tensor]:
        logger.info("To stay under active.memory_cap_gib, %d values are reduced at random to %d.", length, self.width)
        generator = torch.Generator().manual_seed(self._seed)
        sources = torch.randperm(length, generator=generator)
        weights = torch.randint(2, (length,), generator=generator) * 2.0 - 1 if self._signed else torch.ones(length)
        padding = (0, -length % self.width)
        return functional.pad(sources, padding).to(device), functional.pad(weights, padding).to(device)
