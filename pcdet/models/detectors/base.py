"""What every detector shares: the trunk, and the three steps from scans to boxes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from pcdet.config.model import ModelConfig
from pcdet.config.schema import DataConfig
from pcdet.models.anchor_head import AnchorHead, AnchorOutputs, Proposals
from pcdet.models.bev_backbone import BevBackbone, BevMap
from pcdet.models.detectors import DETECTORS
from pcdet.models.graphs import DenseGraphs
from pcdet.models.levelling import Levelling, lift_targets, lower_proposals
from pcdet.models.roi_targets import assign_rois
from pcdet.models.sparse_backbone import SparseBackbone, Volume, flatten
from pcdet.models.spconv_backbone import run_with_spconv
from pcdet.ops.voxels import VoxelGrid, voxelise
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import BatchDetections, Candidates, Losses, LossTerm, Refinement, RoiTargets


@dataclass(frozen=True, eq=False)
class Scene:
    """Everything that the trunk computes for a batch."""

    frames: Frames
    occupied: Tensor
    """(frames,) bool: has points in range."""
    volumes: list[Volume]
    flattened: BevMap
    bev: BevMap
    anchors: AnchorOutputs
    keypoints: Tensor | None = None
    """(frames, n, 3), for a detector that has them."""


class Detector(nn.Module, ABC):
    """`propose` is the costly part, `refine` is cheap, and `decode` picks the final boxes.

    Subclassing registers the class under its `name`.
    """

    name: ClassVar[str]
    refines_boxes: ClassVar[bool] = True
    """Whether `refine` returns residuals."""
    needs_site_order: ClassVar[bool] = False
    """Whether it pools sparse sites in balls, whose members depend on the sites' `Arrival`."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DETECTORS.add(cls.name, cls)

    def __init__(self, config: ModelConfig, data: DataConfig) -> None:
        super().__init__()
        self.config, self.classes, self.dtype = config, data.classes, torch.float32
        self.grid = VoxelGrid(data.range, config.voxels.size)
        self.sparse = SparseBackbone(config.sparse, data.point_columns, self.grid.shape)
        self.bev = BevBackbone(config.bev, self.sparse.bev_width)
        self.anchor_head = AnchorHead(config, data, self.bev.width, self.bev.output_shape(*self.sparse.bev_shape))
        self.levelling = Levelling() if config.level_ground else None
        self._graphs: DenseGraphs | None = None

    @property
    def device(self) -> torch.device:
        return self.anchor_head.grid.device

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to a device, and compute the trunk's features in `dtype`. Weights, boxes and losses stay float32."""
        self.dtype = dtype
        return self.to(device)

    def capture_graphs(self, batch_sizes: Iterable[int]) -> None:
        """Speed up training on a GPU, for a caller that follows every `losses` with one backward pass."""
        row = torch.zeros(self.sparse.bev_width, device=self.device, dtype=self.dtype)
        shapes = [(size, *self.sparse.bev_shape) for size in batch_sizes]
        self._graphs = DenseGraphs(self.bev, self.anchor_head, shapes, row)

    def forward(self, frames: Frames) -> BatchDetections:
        candidates = self.propose(frames)
        return self.decode(candidates, self.refine(candidates))

    def propose(self, frames: Frames) -> Candidates:
        frames, lifts = self.levelling(frames) if self.levelling else (frames, None)
        scene = self._encode(frames)
        proposals = self.anchor_head.propose(scene.anchors, self.config.proposals, scene.occupied, self.config.vote_iou)
        features = self._describe(scene, proposals)
        if lifts is not None:
            proposals = lower_proposals(proposals, lifts)
        return Candidates(*proposals, torch.where(proposals.valid[..., None], features, 0))

    @abstractmethod
    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        """A generator turns dropout on. Outside training, all frames share its masks."""

    @abstractmethod
    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        """(frames, R, 7), before any are dropped."""

    def decode(self, candidates: Candidates, refinement: Refinement) -> BatchDetections:
        boxes, scores = self.refined_boxes(candidates, refinement), refinement.confidence_logits.sigmoid()
        if share := self.config.class_score_share:
            scores = scores ** (1 - share) * candidates.class_logits.amax(-1).sigmoid() ** share
        eligible = candidates.valid & (scores >= self.config.min_score)
        return BatchDetections(boxes, candidates.classes, scores, self._suppress(boxes, scores, eligible))

    def losses(self, frames: Frames, targets: Targets, generator: torch.Generator) -> Losses:
        if self.levelling:
            frames, lifts = self.levelling(frames)
            targets = lift_targets(targets, lifts)
        # Matching makes the host wait for a GPU, so it comes before the trunk is queued.
        matches = self.anchor_head.match(targets)
        scene = self._encode(frames)
        terms = self.anchor_head.losses(scene.anchors, matches) | self._later_losses(scene, targets, generator)
        weights = dict(self.config.loss_weights)
        return Losses({name: LossTerm(sums * weights[name], counts) for name, (sums, counts) in terms.items()})

    def roi_targets(self, candidates: Candidates, targets: Targets) -> RoiTargets:
        return assign_rois(candidates.boxes, candidates.classes, targets, self.config.roi.sampling)

    def _encode(self, frames: Frames) -> Scene:
        limits = self.config.voxels
        max_voxels = limits.max_train if self.training else limits.max_test
        sites, voxels = voxelise(frames, self.grid, limits.max_points, max_voxels)
        sites = sites if self.needs_site_order else replace(sites, arrival=None)
        if self.config.sparse.backend == "spconv" and voxels.is_cuda and len(sites):
            volumes = run_with_spconv(self.sparse, sites, voxels, self.dtype)
        else:
            volumes = self.sparse(sites, voxels, self.dtype)
        flattened = flatten(volumes[-1])
        if self._graphs and self.training and torch.is_grad_enabled():
            bev, anchors = self._graphs(flattened)
        else:
            bev = self.bev(flattened)
            anchors = self.anchor_head(bev)
        return Scene(frames, sites.per_frame() > 0, volumes, flattened, bev, anchors)

    @abstractmethod
    def _describe(self, scene: Scene, proposals: Proposals) -> Tensor:
        """The candidates' features."""

    def _later_losses(self, scene: Scene, targets: Targets, generator: torch.Generator) -> dict[str, LossTerm]:
        """Those beyond the dense head's, each under its name in `model.loss_weights`."""
        return {}

    def _suppress(self, boxes: Tensor, scores: Tensor, eligible: Tensor) -> Tensor:
        """(frames, R) bool: the eligible rows that stay. With one stage, NMS has run already."""
        return eligible
