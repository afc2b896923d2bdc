"""Detectors that look again at each proposal."""

from abc import abstractmethod

import torch
from torch import Tensor

from pcdet.models.anchor_head import Proposals
from pcdet.models.detectors.base import Detector, Scene
from pcdet.models.roi_head import RoiHead, roi_losses
from pcdet.models.roi_targets import best_match, sample_rois
from pcdet.ops.boxes import take
from pcdet.ops.nms import nms
from pcdet.ops.residuals import decode_locally
from pcdet.structures.batches import Targets
from pcdet.structures.outputs import Candidates, LossTerm, Refinement


class TwoStageDetector(Detector):
    roi_head: RoiHead

    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        return self.roi_head(candidates.features, dropout)

    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        if refinement.residuals is None:
            return candidates.boxes
        return decode_locally(refinement.residuals, candidates.boxes)

    @abstractmethod
    def _pool(self, scene: Scene, boxes: Tensor, targets: Targets | None) -> tuple[Tensor, dict[str, LossTerm]]:
        """(frames, R, samples × width) features of the boxes and, given targets, any losses of the pooling itself."""

    def _describe(self, scene: Scene, proposals: Proposals) -> Tensor:
        return self.roi_head.embed(self._pool(scene, proposals.boxes, None)[0])

    def _later_losses(self, scene: Scene, targets: Targets, generator: torch.Generator) -> dict[str, LossTerm]:
        config = self.config.roi
        proposals = self.anchor_head.propose(scene.anchors, config.train_proposals, scene.occupied)
        overlaps, _ = best_match(proposals.boxes, proposals.class_logits.argmax(-1), targets)
        rows = sample_rois(overlaps, proposals.valid, config.sampling, generator)
        sampled = Proposals(*(take(field, rows) if field.dim() == 3 else field.gather(1, rows) for field in proposals))
        pooled, terms = self._pool(scene, sampled.boxes, targets)
        candidates = Candidates(*sampled, self.roi_head.embed(pooled))
        refinement = self.refine(candidates, generator if self.training else None)
        return terms | roi_losses(candidates, refinement, self.roi_targets(candidates, targets))

    def _suppress(self, boxes: Tensor, scores: Tensor, eligible: Tensor) -> Tensor:
        config = self.config.final_nms
        order = torch.where(eligible, scores, -1).argsort(dim=1, descending=True, stable=True)
        survivors = nms(
            take(boxes, order), eligible.sum(1).clamp(max=config.top), config.iou, min(config.keep, order.shape[1])
        )
        survived = (survivors[..., None] == torch.arange(order.shape[1], device=order.device)).any(1)
        return torch.empty_like(eligible).scatter_(1, order, survived)
