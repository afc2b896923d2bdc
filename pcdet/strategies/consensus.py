"""Consensus: dropout passes as the members of an ensemble."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING

from pcdet.strategies.base import DropoutStrategy, RankingStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class Consensus(DropoutStrategy, RankingStrategy):
    """How far dropout passes disagree on where each detection is, and on whether it is there at all."""

    name = "consensus"

    def score(self, view: View) -> Tensor:
        passes = view.dropout_passes(self.passes)
        votes = (view.confidence_of(passes) > 0.5).sum(0)
        # Whole numbers stay whole until the last division, so that equal shares of votes tie exactly.
        majority = votes.maximum(self.passes - votes).double()
        overlap = 1 if passes[0].residuals is None else _least_overlap([view.boxes_of(each) for each in passes])
        return 1 - view.mean_over_detections(overlap * majority) / self.passes


def _least_overlap(boxes: list[Tensor]) -> Tensor:
    import torch

    from pcdet.ops.boxes import paired_iou_3d

    first, second = map(torch.stack, zip(*combinations(boxes, 2), strict=True))
    return paired_iou_3d(first, second).amin(0)
