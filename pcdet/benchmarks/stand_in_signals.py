"""Random signals of a full-size detector's shapes, so that the real strategies can be timed on pools of any size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcdet.seeding import derive_seed
from pcdet.strategies.base import Signal
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.view import View
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import BatchDetections, Candidates, Refinement, RoiTargets, TapName

WIDTH = 256
DETECTIONS_PER_FRAME = 8

_BATCH_SIZE = 32
_BANK_SIZE = 4096
_GRADIENT_RANK = 8
_CLASS_SHARES = (0.7, 0.2, 0.1)
_CLASS_SIZES = ((3.9, 1.6, 1.56), (0.8, 0.6, 1.73), (1.76, 0.6, 1.73))


@cache
def _activation_bank() -> Tensor:
    """Rows of rectified activations with a few strong directions, as a network's have."""
    generator = torch.Generator().manual_seed(0)
    latent, mixing = torch.randn(_BANK_SIZE, 16, generator=generator), torch.randn(16, WIDTH, generator=generator)
    return (latent @ mixing / 4 + torch.randn(WIDTH, generator=generator)).relu()


class StandInView(View):
    def __init__(self, ids: Sequence[str], candidate_count: int) -> None:
        self._rng = np.random.default_rng(derive_seed(*ids))
        self._shape = shape = len(ids), candidate_count
        classes = torch.from_numpy(self._rng.choice(len(_CLASS_SHARES), shape, p=_CLASS_SHARES))
        sizes = torch.tensor(_CLASS_SIZES)[classes] * (0.1 * self._normal(3)).exp()
        boxes = torch.cat([20 * self._normal(3), sizes, self._normal(1)], -1)
        logits = self._normal(len(_CLASS_SHARES)) / 2 + 4 * torch.eye(len(_CLASS_SHARES))[classes] - 3
        self.frames = Frames.pack(ids, list(boxes[..., :4].numpy()))
        self.candidates = Candidates(
            boxes, logits, classes, torch.ones(shape, dtype=torch.bool), 0 * boxes, self._rows(*shape)
        )

    @cached_property
    def detections(self) -> BatchDetections:
        counts = torch.from_numpy(self._rng.integers(2 * DETECTIONS_PER_FRAME + 1, size=(self._shape[0], 1)))
        kept = torch.arange(self._shape[1]) < counts
        return BatchDetections(self.boxes_of(self.refinement), self.candidates.classes, self.confidence, kept)

    @cached_property
    def point_counts(self) -> Tensor:
        return (4 + self._normal()).exp().long()

    def boxes_of(self, refinement: Refinement) -> Tensor:
        assert refinement.residuals is not None
        return self.candidates.boxes + refinement.residuals

    def gradients(self, loss: Callable[[Refinement], Tensor], tap: TapName, dropout_pass: int | None = None) -> Tensor:
        gradients, inputs = (self._rows(self._shape[0], _GRADIENT_RANK) for _ in range(2))
        return ((gradients * self._normal(1)[:, :_GRADIENT_RANK]).mT @ inputs).flatten(1)

    def true_losses(self, targets: Targets) -> Tensor:
        return self._normal()[:, 0].exp()

    def roi_targets(self, targets: Targets) -> RoiTargets:
        iou = self._normal().sigmoid()
        return RoiTargets(self.candidates.boxes, iou, iou, iou > 0.55, self._normal(7) / 10)

    def _detector(self, signal: Signal) -> Any:
        return None

    def _refine(self, dropout_pass: int | None) -> Refinement:
        return Refinement(self._normal(), self._normal(7) / 20, (self.candidates.features,) * 2, {})

    def _normal(self, *trailing: int) -> Tensor:
        return torch.from_numpy(self._rng.standard_normal((*self._shape, *trailing), np.float32))

    def _rows(self, *shape: int) -> Tensor:
        return torch.embedding(_activation_bank(), torch.from_numpy(self._rng.integers(_BANK_SIZE, size=shape)))


@dataclass(frozen=True, eq=False)
class StandInScanner(Scanner):
    def views(self, ids: Sequence[str], description: str, keep: bool, batched: bool) -> Iterator[View]:
        for start in range(0, len(ids), _BATCH_SIZE):
            yield StandInView(ids[start : start + _BATCH_SIZE], self.candidate_count)

    def with_points(self, ids: Sequence[str]) -> list[str]:
        return list(ids)

    @property
    def candidate_count(self) -> int:
        return self.config.model.model_dump()["proposals"]["keep"]
