"""MC-MI: mutual information between a box's confidence and the dropout mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pcdet.strategies.base import DropoutStrategy, RankingStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class McMi(DropoutStrategy, RankingStrategy):
    """How much of the detections' uncertainty comes from disagreement between dropout passes."""

    name = "mc_mi"

    def score(self, view: View) -> Tensor:
        p = view.confidence_of(view.dropout_passes(self.passes)).double()
        return view.mean_over_detections(_binary_entropy(p.mean(0)) - _binary_entropy(p).mean(0))


def _binary_entropy(p: Tensor) -> Tensor:
    return -p.xlogy(p) - (1 - p).xlogy(1 - p)
