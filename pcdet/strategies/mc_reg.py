"""MC-reg: uncertainty about where the boxes are."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pcdet.strategies.base import DropoutStrategy, RankingStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class McReg(DropoutStrategy, RankingStrategy):
    """The variance of the box residuals over dropout passes; of the confidence, where there are no residuals."""

    name = "mc_reg"

    def score(self, view: View) -> Tensor:
        passes = view.dropout_passes(self.passes)
        residuals = view.residuals_of(passes)
        samples = view.confidence_of(passes)[..., None] if residuals is None else residuals
        return view.mean_over_candidates((samples - samples.mean(0)).square().mean((0, -1)))
