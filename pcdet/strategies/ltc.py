"""LT/C: localisation tightness against confidence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pcdet.strategies.base import RankingStrategy, Signal

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.view import View


class Ltc(RankingStrategy):
    """Frames with a box that is confident but loose, or tight but doubted."""

    name = "ltc"
    lowest_first = True

    @property
    def needs(self) -> Signal:
        return Signal.DETECTIONS | Signal.CLASS_LOGITS

    def score(self, view: View) -> Tensor:
        from pcdet.ops.boxes import paired_iou_3d

        if view.refinement.residuals is None:
            tightness, confidence = view.confidence, view.class_logits.amax(-1).sigmoid()
        else:
            tightness, confidence = paired_iou_3d(view.unrefined_boxes, view.detections.boxes), view.confidence
        return view.min_over_detections((tightness + confidence - 1).abs())
