"""Entropy: uncertainty about each box's class."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pcdet.strategies.base import RankingStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class Entropy(RankingStrategy):
    """The mean entropy of the detections' class probabilities."""

    name = "entropy"

    def score(self, view: View) -> Tensor:
        # In double precision, since a sure box's entropy is tiny.
        log_p = view.class_logits.double().log_softmax(-1)
        return view.mean_over_detections(-(log_p.exp() * log_p).sum(-1))
