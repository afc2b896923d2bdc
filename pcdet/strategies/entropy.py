"""Entropy: uncertainty about each box's class."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pcdet.strategies.base import BoxStrategy, Signal

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class Entropy(BoxStrategy):
    """The mean entropy of the detections' class probabilities."""

    name = "entropy"

    @property
    def needs(self) -> Signal:
        return Signal.DETECTIONS | Signal.CLASS_LOGITS

    def score_boxes(self, view: View) -> Tensor:
        # In double precision, since a sure box's entropy is tiny.
        logits = view.class_logits.double()
        if logits.shape[-1] == 1:  # The only alternative to a single class is background, whose logit is 0.
            logits = logits * logits.new_tensor([1, 0])
        log_p = logits.log_softmax(-1)
        return -(log_p.exp() * log_p).sum(-1)
