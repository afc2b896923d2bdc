"""What each step of a detector returns. Every frame has the same number of candidates, R, some of them padding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcdet.structures.boxes import Detections


@dataclass(frozen=True, eq=False)
class Candidates:
    """The trunk's proposals, best first. Padding has zero features and a box of no size."""

    boxes: Tensor
    """(frames, R, 7)."""
    class_logits: Tensor
    """(frames, R, classes), from the dense head."""
    anchors: Tensor
    """(frames, R): the anchor that proposed each."""
    valid: Tensor
    """(frames, R) bool: false for padding, and throughout a frame with no points in range."""
    corrections: Tensor
    """(frames, R, 7): how far voting and the ground have moved each box from what its anchor predicted."""
    features: Tensor
    """(frames, R, width) float32: all that is computed before the first dropout."""

    @property
    def classes(self) -> Tensor:
        return self.class_logits.argmax(-1)


class Proposals(NamedTuple):
    """The fields of `Candidates` that a dense head decides."""

    boxes: Tensor
    class_logits: Tensor
    anchors: Tensor
    valid: Tensor
    corrections: Tensor

    def moved(self, shifts: Tensor) -> "Proposals":
        shifts = torch.where(self.valid[..., None], shifts, 0)
        return self._replace(boxes=self.boxes + shifts, corrections=self.corrections + shifts)


class Tap(NamedTuple):
    """A linear map's input and output. Its weight's gradient for one frame is Σ (∂loss/∂output) inputᵀ."""

    input: Tensor
    output: Tensor


TapName = Literal["shared", "confidence"]
"""The last layer that both branches share, or the confidence branch's last hidden layer."""


@dataclass(frozen=True, eq=False)
class Refinement:
    """The head's verdict on each candidate, in float32."""

    confidence_logits: Tensor
    """(frames, R)."""
    residuals: Tensor | None
    """(frames, R, 7), or None from a detector that only scores its candidates."""
    shared: tuple[Tensor, ...]
    """(frames, R, width) after each shared layer. The last is the candidate's embedding."""
    taps: Mapping[TapName, Tap]


@dataclass(frozen=True, eq=False)
class BatchDetections:
    """Final boxes, each still in its candidate's row."""

    boxes: Tensor
    """(frames, R, 7)."""
    classes: Tensor
    scores: Tensor
    kept: Tensor
    """(frames, R) bool: the rows that passed the score threshold and NMS."""

    def per_frame(self) -> list[Detections]:
        columns = (tensor.detach().cpu().numpy() for tensor in (self.boxes, self.classes, self.scores, self.kept))
        detections = []
        for boxes, classes, scores, kept in zip(*columns, strict=True):
            best_first = np.argsort(-scores, kind="stable")
            rows = best_first[kept[best_first]]
            detections.append(Detections(boxes[rows], classes[rows], scores[rows], rows))
        return detections


@dataclass(frozen=True, eq=False)
class RoiTargets:
    """What the head should say of each candidate, given the true box of its class that it overlaps most."""

    boxes: Tensor
    """(frames, R, 7): that true box."""
    iou: Tensor
    confidence: Tensor
    foreground: Tensor
    """(frames, R) bool: overlaps enough to be regressed."""
    residuals: Tensor
    """(frames, R, 7), zero outside the foreground."""


class LossTerm(NamedTuple):
    """Each frame's sum, and the count that divides it."""

    sums: Tensor
    counts: Tensor


@dataclass(frozen=True, eq=False)
class Losses:
    terms: Mapping[str, LossTerm]

    def means(self) -> dict[str, Tensor]:
        """Each term over the whole batch. Training minimises their sum."""
        return {name: sums.sum() / counts.sum().clamp(min=1) for name, (sums, counts) in self.terms.items()}

    def per_frame(self) -> Tensor:
        """(frames,): the total loss that each frame would have in a batch of its own."""
        return torch.stack([sums / counts.clamp(min=1) for sums, counts in self.terms.values()]).sum(0)
