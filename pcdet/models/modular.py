"""A detector that is made of the parts that it is given."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pcdet.config.data import DataConfig
from pcdet.config.model import RoiSamplingConfig
from pcdet.models.base import DenseHead, Detector, Encoder, TrunkOutputs
from pcdet.models.bev_backbone import BevBackbone
from pcdet.models.graphs import DenseGraphs
from pcdet.models.levelling import Levelling, lift_targets, lower_proposals
from pcdet.models.roi_head import RoiHead, assign_rois
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import BatchDetections, Candidates, Losses, LossTerm, Refinement, RoiTargets

if TYPE_CHECKING:
    from pcdet.models.detectors import AnchorDetector


class ModularDetector(Detector):
    config: "AnchorDetector"

    def __init__(
        self,
        config: "AnchorDetector",
        data: DataConfig,
        encoder: Encoder,
        backbone: BevBackbone,
        dense_head: DenseHead,
        roi_head: RoiHead | None = None,
    ) -> None:
        super().__init__(config, data)
        self.encoder, self.backbone, self.dense_head, self.roi_head = encoder, backbone, dense_head, roi_head
        self.levelling = Levelling() if config.level_ground else None
        self._graphs: DenseGraphs | None = None

    @property
    def candidate_count(self) -> int:
        return self.config.proposals.keep

    def calibrate(self, frames: Frames) -> None:
        if self.levelling:
            self.levelling.fit(frames)

    def capture_graphs(self, batch_sizes: Iterable[int]) -> None:
        row = torch.zeros(self.encoder.width, device=self.device, dtype=self.dtype)
        shapes = [(size, *self.encoder.shape) for size in batch_sizes]
        self._graphs = DenseGraphs(self.backbone, self.dense_head, shapes, row)

    def propose(self, frames: Frames) -> Candidates:
        frames, lifts = self.levelling(frames) if self.levelling else (frames, None)
        trunk, config = self._run_trunk(frames), self.config
        proposals = self.dense_head.propose(trunk.dense, config.proposals, trunk.encoding.occupied, config.vote_iou)
        features = self._last_stage.describe(trunk, proposals)
        if lifts is not None:
            proposals = lower_proposals(proposals, lifts)
        return Candidates(*proposals, torch.where(proposals.valid[..., None], features, 0))

    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        return self._last_stage.refine(candidates, dropout)

    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        return self._last_stage.refined_boxes(candidates, refinement)

    def decode(self, candidates: Candidates, refinement: Refinement) -> BatchDetections:
        boxes = self.refined_boxes(candidates, refinement)
        scores = (
            self.roi_head.scores(candidates, refinement) if self.roi_head else refinement.confidence_logits.sigmoid()
        )
        kept = candidates.valid & (scores >= self.config.min_score)
        if self.roi_head:  # With one stage, NMS has run already.
            kept = self.roi_head.suppress(boxes, scores, kept)
        return BatchDetections(boxes, candidates.classes, scores, kept)

    def losses(self, frames: Frames, targets: Targets, generator: torch.Generator) -> Losses:
        if self.levelling:
            frames, lifts = self.levelling(frames)
            targets = lift_targets(targets, lifts)
        assigned = self.dense_head.assign(targets)
        trunk = self._run_trunk(frames)
        terms = self.dense_head.losses(trunk.dense, assigned)
        if self.roi_head:
            proposals = self.dense_head.propose(
                trunk.dense, self.roi_head.config.roi.train_proposals, trunk.encoding.occupied
            )
            terms |= self.roi_head.losses(trunk, proposals, targets, generator)
        weights = dict(self.config.loss_weights)
        return Losses({name: LossTerm(sums * weights.get(name, 1), counts) for name, (sums, counts) in terms.items()})

    def roi_targets(self, candidates: Candidates, targets: Targets) -> RoiTargets:
        sampling = self.roi_head.config.roi.sampling if self.roi_head else RoiSamplingConfig()
        return assign_rois(candidates.boxes, candidates.classes, targets, sampling)

    @property
    def _last_stage(self) -> RoiHead | DenseHead:
        return self.roi_head or self.dense_head

    def _run_trunk(self, frames: Frames) -> TrunkOutputs:
        prepared = self.roi_head.pooling.prepare(frames) if self.roi_head else lambda: None
        encoding = self.encoder(frames, self.dtype)
        if self._graphs and self.training and torch.is_grad_enabled():
            bev, dense = self._graphs(encoding.bev)
        else:
            bev = self.backbone(encoding.bev)
            dense = self.dense_head(bev)
        return TrunkOutputs(frames, encoding, bev, dense, prepared())
