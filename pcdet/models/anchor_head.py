"""The dense head: a class, a box and a direction for every anchor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.config.data import DataConfig
from pcdet.config.model import NmsConfig
from pcdet.models.base import DenseHead, TrunkOutputs
from pcdet.models.bev_backbone import BevMap
from pcdet.models.layers import drop
from pcdet.models.losses import focal_if_negative, focal_if_positive, smooth_l1
from pcdet.ops import residuals
from pcdet.ops.boxes import bev_iou, take
from pcdet.ops.matching import IGNORED, match_anchors
from pcdet.ops.nms import nms
from pcdet.structures.batches import Targets
from pcdet.structures.outputs import Candidates, LossTerm, Proposals, Refinement, Tap, TapName

if TYPE_CHECKING:
    from pcdet.models.detectors import AnchorDetector

_DIRECTION_OFFSET = 0.78539
_PRIOR = 0.01
_LEAD = 0.01


class AnchorOutputs(NamedTuple):
    class_logits: Tensor
    """(frames, anchors, classes), or (frames, anchors, 1) where each anchor scores its own class alone."""
    regression: Tensor
    """(frames, anchors, 9): seven residuals, then two direction logits."""


@dataclass(frozen=True, eq=False)
class AnchorTargets:
    counted: Tensor
    """(frames, anchors) bool: not ignored."""
    frames: Tensor
    """This and the rest have one row per positive anchor."""
    anchors: Tensor
    boxes: Tensor
    classes: Tensor


def _anchor_grid(config: "AnchorDetector", data: DataConfig, height: int, width: int) -> Tensor:
    """(height, width, classes, headings, 7). The outermost centres lie on the range's edges."""
    anchors = [config.anchors[name] for name in data.classes]
    shapes = [
        [(0, 0, a.bottom + a.size[2] / 2, *a.size, heading) for heading in config.anchor_headings] for a in anchors
    ]
    grid = torch.tensor(shapes, dtype=torch.float32).repeat(height, width, 1, 1, 1)
    grid[..., 0] = torch.linspace(data.range[0], data.range[3], width)[:, None, None]
    grid[..., 1] = torch.linspace(data.range[1], data.range[4], height)[:, None, None, None]
    return grid


def _vote(proposals: Proposals, boxes: Tensor, class_logits: Tensor, least_iou: float) -> Tensor:
    """From each proposal to the mean of the boxes of its class that overlap it. Their errors partly cancel."""
    logits, classes = class_logits.max(-1)
    agrees = (bev_iou(proposals.boxes, boxes) > least_iou) & (
        proposals.class_logits.argmax(-1)[..., None] == classes[:, None]
    )
    weights = F.normalize(agrees * logits.sigmoid().square()[:, None], p=1, dim=-1, eps=1e-30)
    # Doubled, the headings of boxes that differ by a half-turn are the same.
    doubled = 2 * boxes[..., 6:]
    means, sin, cos = (weights @ torch.cat([boxes[..., :6], doubled.sin(), doubled.cos()], -1)).split([6, 1, 1], -1)
    turns = residuals.fold_turn(torch.atan2(sin, cos) / 2 - proposals.boxes[..., 6:])
    return torch.cat([means - proposals.boxes[..., :6], turns], -1) * (weights.sum(-1, keepdim=True) > 0.5)


class AnchorHead(DenseHead):
    grid: Tensor
    thresholds: Tensor

    def __init__(self, config: "AnchorDetector", data: DataConfig, inputs: int, shape: tuple[int, int]) -> None:
        super().__init__()
        self.per_cell = len(data.classes) * len(config.anchor_headings)
        self.per_anchor = 1 if config.own_class_anchors else len(data.classes)
        self.dropout = config.dropout
        self.classifier = nn.Linear(inputs, self.per_cell * self.per_anchor)
        self.box = nn.Linear(inputs, self.per_cell * 7)
        self.direction = nn.Linear(inputs, self.per_cell * 2)
        nn.init.constant_(self.classifier.bias, math.log(_PRIOR / (1 - _PRIOR)))
        nn.init.normal_(self.box.weight, std=0.001)
        thresholds = [(config.anchors[name].positive_iou, config.anchors[name].negative_iou) for name in data.classes]
        self.register_buffer("thresholds", torch.tensor(thresholds, dtype=torch.float32), persistent=False)
        self.register_buffer("grid", _anchor_grid(config, data, *shape), persistent=False)

    def forward(self, bev: BevMap) -> AnchorOutputs:
        def by_anchor(box: Tensor, direction: Tensor) -> Tensor:
            return torch.cat([box.unflatten(0, (-1, 7)), direction.unflatten(0, (-1, 2))], 1).flatten(0, 1)

        weight = torch.cat([self.classifier.weight, by_anchor(self.box.weight, self.direction.weight)])
        logits, regression = bev.project(weight).split([self.classifier.out_features, self.per_cell * 9], -1)
        outputs = logits + self.classifier.bias, regression + by_anchor(self.box.bias, self.direction.bias)
        return AnchorOutputs(*(values.unflatten(-1, (self.per_cell, -1)).flatten(1, 2) for values in outputs))

    def boxes(self, regression: Tensor, anchors: Tensor) -> Tensor:
        """Residuals fix a heading up to a half-turn, and the direction logits choose the half."""
        boxes = residuals.decode(regression[..., :7], self.grid.view(-1, 7)[anchors])
        half_turns = regression[..., 8:] > regression[..., 7:8]
        heading = (boxes[..., 6:] - _DIRECTION_OFFSET) % math.pi + _DIRECTION_OFFSET + math.pi * half_turns
        return torch.cat([boxes[..., :6], heading], -1)

    @torch.no_grad()
    def propose(
        self, outputs: Sequence[Tensor], config: NmsConfig, occupied: Tensor, vote_iou: float | None = None
    ) -> Proposals:
        all_logits, regression = outputs
        scores = all_logits.amax(-1)
        best = scores.topk(min(config.top, scores.shape[1])).indices
        boxes, logits = self.boxes(take(regression, best), best), self._class_logits(all_logits, best)
        kept = nms(boxes, torch.where(occupied, best.shape[1], 0), config.iou, config.keep)
        valid, kept = kept >= 0, kept.clamp(min=0)
        kept_boxes, kept_logits = (torch.where(valid[..., None], take(values, kept), 0) for values in (boxes, logits))
        proposals = Proposals(kept_boxes, kept_logits, best.gather(1, kept), valid, torch.zeros_like(kept_boxes))
        return proposals if vote_iou is None else proposals.moved(_vote(proposals, boxes, logits, vote_iou))

    def _class_logits(self, logits: Tensor, anchors: Tensor) -> Tensor:
        """(frames, n, classes). An anchor that scores its own class alone takes the others from those of its cell."""
        own, (classes, headings) = take(logits, anchors), self.grid.shape[2:4]
        if self.per_anchor == classes:
            return own
        steps = torch.arange(classes, device=anchors.device) - (anchors // headings % classes)[..., None]
        others = take(logits, (anchors[..., None] + headings * steps).flatten(1)).view_as(steps)
        # The box is this anchor's, so its class must come first.
        return torch.where(steps == 0, own, others.minimum(own - _LEAD))

    def describe(self, trunk: TrunkOutputs, proposals: Proposals) -> Tensor:
        """A candidate's features are those of its cell, and `refine` repeats this head on them."""
        return trunk.bev.at(proposals.anchors // self.per_cell).float()

    def refine(self, candidates: Candidates, dropout: torch.Generator | None) -> Refinement:
        x = drop(candidates.features, self.dropout, dropout, alike=True)
        weight, bias = (
            torch.cat([self.classifier.weight, self.box.weight]),
            torch.cat([self.classifier.bias, self.box.bias]),
        )
        both = F.linear(x, weight, bias)
        logits, boxes = both.split([self.classifier.out_features, self.box.out_features], -1)
        slot = (candidates.anchors % self.per_cell)[..., None, None]
        own_logits, own_box = (
            values.unflatten(-1, (self.per_cell, -1)).take_along_dim(slot, -2)[..., 0, :] for values in (logits, boxes)
        )
        taps: dict[TapName, Tap] = {"shared": Tap(x, both), "confidence": Tap(x, logits)}
        return Refinement(own_logits.amax(-1), own_box, (candidates.features,), taps)

    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        assert refinement.residuals is not None
        boxes = residuals.decode(refinement.residuals, self.grid.view(-1, 7)[candidates.anchors])
        boxes = boxes + candidates.corrections
        # The proposal has already chosen between the two directions.
        heading = candidates.boxes[..., 6:] + residuals.fold_turn(boxes[..., 6:] - candidates.boxes[..., 6:])
        return torch.cat([boxes[..., :6], heading], -1) * candidates.valid[..., None]

    def assign(self, targets: Targets) -> AnchorTargets:
        states = match_anchors(self.grid, self.thresholds, targets.boxes, targets.classes)
        frames, anchors = (states >= 0).nonzero(as_tuple=True)
        truth = frames, states[frames, anchors]
        counted = states != IGNORED
        if targets.regions is not None:
            cells = self.grid[:, :, 0, 0].flatten(0, 1).expand(len(states), -1, -1)
            counted &= (states >= 0) | targets.is_labelled(cells).repeat_interleave(self.per_cell, 1)
        return AnchorTargets(counted, frames, anchors, targets.boxes[truth], targets.classes[truth])

    def losses(self, outputs: Sequence[Tensor], assigned: AnchorTargets) -> dict[str, LossTerm]:
        outputs, targets = AnchorOutputs(*outputs), assigned
        frame_count, per_frame = targets.counted.shape
        flat = targets.frames * per_frame + targets.anchors
        logits, regression = (values.flatten(0, 1).index_select(0, flat) for values in outputs)

        # Every logit is first scored as a negative, and the few positives are then put right.
        as_negatives = (focal_if_negative(outputs.class_logits) * targets.counted[..., None]).sum((1, 2))
        own_logits = logits.gather(1, targets.classes[:, None] % self.per_anchor)[:, 0]
        error = regression[:, :7] - residuals.encode(targets.boxes, self.grid.view(-1, 7)[targets.anchors])
        half_turns = (targets.boxes[:, 6] - _DIRECTION_OFFSET) % (2 * math.pi) >= math.pi
        per_positive = [
            torch.ones_like(own_logits),
            focal_if_positive(own_logits) - focal_if_negative(own_logits),
            smooth_l1(torch.cat([error[:, :6], error[:, 6:].sin()], 1)).sum(1),
            F.cross_entropy(regression[:, 7:], half_turns.long(), reduction="none"),
        ]
        sums = logits.new_zeros(4, frame_count).index_add(1, targets.frames, torch.stack(per_positive))
        positives, correction, box, direction = sums
        terms = {"anchor_class": as_negatives + correction, "anchor_box": box, "anchor_direction": direction}
        divisor, once = positives.detach().clamp(min=1), torch.ones_like(positives)
        return {name: LossTerm(total / divisor, once) for name, total in terms.items()}
