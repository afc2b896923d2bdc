"""SECOND (Yan, Mao and Li, 2018): the trunk alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pcdet.models.anchor_head import Proposals
from pcdet.models.detectors.base import Detector, Scene
from pcdet.models.layers import drop
from pcdet.ops import residuals
from pcdet.structures.outputs import Candidates, Refinement, Tap


class Second(Detector):
    """A candidate's features are its BEV cell's, and `refine` repeats the dense head on them."""

    name = "second"

    def _describe(self, scene: Scene, proposals: Proposals) -> Tensor:
        return scene.bev.at(proposals.anchors // self.anchor_head.per_cell).float()

    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        head = self.anchor_head
        x = drop(candidates.features, self.config.dropout, dropout, alike=True)
        both = F.linear(
            x, torch.cat([head.classifier.weight, head.box.weight]), torch.cat([head.classifier.bias, head.box.bias])
        )
        logits, boxes = both.split([head.classifier.out_features, head.box.out_features], -1)
        slot = (candidates.anchors % head.per_cell)[..., None, None]
        own_logits, own_box = (
            values.unflatten(-1, (head.per_cell, -1)).take_along_dim(slot, -2)[..., 0, :] for values in (logits, boxes)
        )
        taps = {"shared": Tap(x, both), "confidence": Tap(x, logits)}
        return Refinement(own_logits.amax(-1), own_box, (candidates.features,), taps)  # type: ignore[arg-type]

    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        assert refinement.residuals is not None
        boxes = residuals.decode(refinement.residuals, self.anchor_head.grid.view(-1, 7)[candidates.anchors])
        boxes = boxes + candidates.corrections
        # The proposal has already chosen between the two directions.
        heading = candidates.boxes[..., 6:] + residuals.fold_turn(boxes[..., 6:] - candidates.boxes[..., 6:])
        return torch.cat([boxes[..., :6], heading], -1) * candidates.valid[..., None]
