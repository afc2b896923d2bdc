"""The second stage: which RoIs it trains on and what it should learn from each, its network, and its losses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.config.model import RoiSamplingConfig
from pcdet.models.base import Encoder, RoiPooling, TrunkOutputs
from pcdet.models.layers import ROW_BY_ROW, Layer, Layers, drop
from pcdet.models.losses import smooth_l1
from pcdet.ops.boxes import iou_3d, place_in, take, unit_lattice
from pcdet.ops.nms import nms
from pcdet.ops.norm import norm_relu
from pcdet.ops.residuals import decode_locally, encode_locally
from pcdet.structures.batches import Targets
from pcdet.structures.outputs import Candidates, LossTerm, Proposals, Refinement, RoiTargets, Tap

if TYPE_CHECKING:
    from pcdet.models.detectors import TwoStage


def _tapped(layer: Layer, x: Tensor) -> tuple[Tensor, Tap]:
    linear = ROW_BY_ROW.convolve(x.flatten(0, 1), layer.weight).unflatten(0, x.shape[:2])
    return norm_relu(linear.flatten(0, 1), layer.norm).unflatten(0, x.shape[:2]), Tap(x, linear)


def _branch(layers: Layers, x: Tensor, dropout: Callable[[Tensor], Tensor]) -> tuple[Tensor, list[Tap]]:
    taps = []
    for position, layer in enumerate(layers):
        x, tap = _tapped(layer, x)
        x = dropout(x) if position == 0 else x
        taps.append(tap)
    return x, taps


class BevGridPooling(RoiPooling):
    """SECOND-IoU samples the 2D backbone's map on a grid in each box."""

    def __init__(self, side: int, encoder: Encoder, bev_width: int) -> None:
        super().__init__()
        self._side, self._grid, self._stride = side, encoder.grid, encoder.stride
        self.width = side**2 * bev_width

    def forward(
        self, trunk: TrunkOutputs, boxes: Tensor, targets: Targets | None
    ) -> tuple[Tensor, dict[str, LossTerm]]:
        steps = torch.linspace(-0.5, 0.5, self._side, device=boxes.device)
        across, along = (axis.flatten() for axis in torch.meshgrid(steps, steps, indexing="ij"))
        x, y, _, length, width, _, heading = boxes[..., None].unbind(-2)
        cos, sin = heading.cos(), heading.sin()
        # The grid is turned first and stretched after. That is no true rotation, but published weights rely on it.
        points = torch.stack([x + length * (along * cos - across * sin), y + width * (along * sin + across * cos)], -1)
        stride = self._stride * trunk.encoding.bev.shape[1] / trunk.bev.shape[1]
        samples = trunk.bev.detach().sample(*self._grid.in_cells(points.flatten(1, 2), stride))
        return samples.view(*boxes.shape[:2], -1), {}


class RoiHead(nn.Module):
    def __init__(self, config: "TwoStage", pooling: RoiPooling, box_widths: Sequence[int] = ()) -> None:
        """With no `box_widths`, the head scores its RoIs and leaves their boxes as they are."""
        super().__init__()
        self.config, roi = config, config.roi
        self.shared = Layers.of_widths(pooling.width, roi.shared_widths)
        self.confidence = Layers.of_widths(roi.shared_widths[-1], roi.confidence_widths)
        self.confidence_output = nn.Linear(roi.confidence_widths[-1], 1)
        self.box = Layers.of_widths(roi.shared_widths[-1], box_widths)
        self.box_output = nn.Linear(box_widths[-1], 7) if box_widths else None
        for name, parameter in self.named_parameters():
            if name == "box_output.weight":
                nn.init.normal_(parameter, std=0.001)
            elif parameter.dim() > 1:
                nn.init.xavier_normal_(parameter.flatten(1))
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        self.pooling = pooling  # Only now, so that it keeps its own initial weights.

    def describe(self, trunk: TrunkOutputs, proposals: Proposals) -> Tensor:
        return self._embed(self.pooling(trunk, proposals.boxes, None)[0])

    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        if refinement.residuals is None:
            return candidates.boxes
        return decode_locally(refinement.residuals, candidates.boxes)

    def scores(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        scores, share = refinement.confidence_logits.sigmoid(), self.config.class_score_share
        return scores ** (1 - share) * candidates.class_logits.amax(-1).sigmoid() ** share if share else scores

    def suppress(self, boxes: Tensor, scores: Tensor, eligible: Tensor) -> Tensor:
        """(frames, R) bool: the eligible rows that survive NMS."""
        config = self.config.final_nms
        order = torch.where(eligible, scores, -1).argsort(dim=1, descending=True, stable=True)
        counts = eligible.sum(1).clamp(max=config.top)
        survivors = nms(take(boxes, order), counts, config.iou, min(config.keep, order.shape[1]))
        survived = (survivors[..., None] == torch.arange(order.shape[1], device=order.device)).any(1)
        return torch.empty_like(eligible).scatter_(1, order, survived)

    def losses(
        self, trunk: TrunkOutputs, proposals: Proposals, targets: Targets, generator: torch.Generator
    ) -> dict[str, LossTerm]:
        sampling = self.config.roi.sampling
        overlaps, _ = best_match(proposals.boxes, proposals.class_logits.argmax(-1), targets)
        if targets.regions is not None:
            is_known = (overlaps >= sampling.foreground_iou) | targets.is_labelled(proposals.boxes)
            proposals = proposals._replace(valid=proposals.valid & is_known)
        rows = sample_rois(overlaps, proposals.valid, sampling, generator)
        sampled = Proposals(*(take(field, rows) if field.dim() == 3 else field.gather(1, rows) for field in proposals))
        pooled, terms = self.pooling(trunk, sampled.boxes, targets)
        candidates = Candidates(*sampled, self._embed(pooled))
        refinement = self.refine(candidates, generator if self.training else None)
        return terms | roi_losses(
            candidates, refinement, assign_rois(candidates.boxes, candidates.classes, targets, sampling)
        )

    def _embed(self, pooled: Tensor) -> Tensor:
        """The first shared layer, on (frames, R, samples × width). It is nearly all of the head's work."""
        return self.shared[0](pooled.flatten(0, 1)).float().unflatten(0, pooled.shape[:2])

    def refine(self, candidates: Candidates, generator: torch.Generator | None) -> Refinement:
        dropout = partial(drop, share=self.config.dropout, generator=generator, alike=not self.training)
        shared, taps = [candidates.features], []
        for layer in list(self.shared)[1:]:
            x, tap = _tapped(layer, dropout(shared[-1]))
            shared.append(x)
            taps.append(tap)
        hidden, confidence_taps = _branch(self.confidence, shared[-1], dropout)
        residuals = self.box_output(_branch(self.box, shared[-1], dropout)[0]) if self.box_output else None
        # A head with one shared layer has none after the trunk, and the next layer stands in.
        shared_tap = taps[-1] if taps else confidence_taps[0]
        logits = self.confidence_output(hidden)[..., 0]
        return Refinement(logits, residuals, tuple(shared), {"shared": shared_tap, "confidence": confidence_taps[-1]})


def roi_losses(candidates: Candidates, refinement: Refinement, targets: RoiTargets) -> dict[str, LossTerm]:
    confidence = F.binary_cross_entropy_with_logits(refinement.confidence_logits, targets.confidence, reduction="none")
    terms = {"roi_confidence": LossTerm((confidence * candidates.valid).sum(1), candidates.valid.sum(1))}
    if refinement.residuals is None:
        return terms

    # Masked before decoding: a wild background box could overflow, and zero times infinity is no number.
    residuals = refinement.residuals * targets.foreground[..., None]
    corners = unit_lattice(2, 0.5, residuals.device)
    predicted, true = place_in(decode_locally(residuals, candidates.boxes), corners), place_in(targets.boxes, corners)
    # Reversing the four upright edges swaps each with the one across the box.
    half_turned = true.unflatten(-2, (4, 2)).flip(-3).flatten(-3, -2)
    distances = torch.minimum((predicted - true).norm(dim=-1), (predicted - half_turned).norm(dim=-1))
    per_roi = {
        "roi_box": smooth_l1(residuals - targets.residuals).sum(-1),
        "roi_corner": smooth_l1(distances, 1).mean(-1),
    }
    count = targets.foreground.sum(1)
    return terms | {name: LossTerm((loss * targets.foreground).sum(1), count) for name, loss in per_roi.items()}


def best_match(boxes: Tensor, classes: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Each RoI's greatest 3D IoU with a true box of its class, and that box's row."""
    return torch.where(classes[..., None] == targets.classes[:, None], iou_3d(boxes, targets.boxes), 0).max(-1)


def assign_rois(boxes: Tensor, classes: Tensor, targets: Targets, config: RoiSamplingConfig) -> RoiTargets:
    iou, rows = best_match(boxes, classes, targets)
    truth, foreground = take(targets.boxes, rows), iou > config.foreground_iou
    low, high = config.confidence_ramp
    confidence = ((iou - low) / (high - low)).clamp(0, 1)
    return RoiTargets(
        truth, iou, confidence, foreground, torch.where(foreground[..., None], encode_locally(truth, boxes), 0)
    )


def sample_rois(iou: Tensor, valid: Tensor, config: RoiSamplingConfig, generator: torch.Generator) -> Tensor:
    """(frames, count) rows: foreground, then hard background, then easy. A group that is too small repeats.

    The frames of a batch share their random numbers, so that a frame's sample does not depend on its neighbours.
    """
    # Groups are numbered in that order from 0, and padding is 3. Sorting lays them end to end, each shuffled.
    group = torch.where(valid, (iou < config.foreground_iou).long() + (iou < config.hard_iou), 3)
    shuffle = torch.rand(iou.shape[1], generator=generator, device=iou.device)
    by_group = (group + shuffle / 2).argsort(dim=1, stable=True)
    sizes = (group[..., None] == torch.arange(3, device=iou.device)).sum(1)
    foreground, hard, easy = sizes.unbind(1)

    capped = foreground.clamp(max=round(config.foreground_share * config.count))
    foreground_slots = torch.where(hard + easy > 0, capped, config.count)
    rest = config.count - foreground_slots
    hard_slots = torch.where(easy > 0, torch.minimum((rest * config.hard_share).long(), hard), rest)

    # Each slot takes a member of its group, going round that group as often as it must.
    slot = torch.arange(config.count, device=iou.device)
    slot_group = (slot >= foreground_slots[:, None]).long() + (slot >= (foreground_slots + hard_slots)[:, None])
    first, size = (sizes.cumsum(1) - sizes).gather(1, slot_group), sizes.gather(1, slot_group)
    return by_group.gather(1, first + slot % size.clamp(min=1))
