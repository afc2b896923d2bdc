"""PV-RCNN's summary of a scene: keypoints that carry features from every level of the trunk."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pcdet.config.model import SPARSE_STRIDE, KeypointConfig, SparseConfig
from pcdet.models.ball_pooling import BallPooling
from pcdet.models.bev_backbone import BevMap
from pcdet.models.layers import Layer, Layers
from pcdet.models.losses import focal_if_negative, focal_if_positive
from pcdet.models.sparse_backbone import Volume
from pcdet.ops.boxes import enclosing_box
from pcdet.ops.sampling import farthest_points
from pcdet.ops.voxels import VoxelGrid
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import LossTerm

STAGES = ("stage1", "stage2", "stage3", "stage4")


@dataclass(frozen=True, eq=False)
class Keypoints:
    points: Tensor
    """(frames, n, 3)."""
    features: Tensor
    """(frames, n, width), weighted by the chance of being foreground."""
    foreground_logits: Tensor


class KeypointEncoder(nn.Module):
    def __init__(
        self, config: KeypointConfig, sparse: SparseConfig, grid: VoxelGrid, point_features: int, bev_width: int
    ) -> None:
        super().__init__()
        self.config, self.grid = config, grid
        inputs = {"points": point_features, **dict(zip(STAGES, sparse.widths, strict=True))}
        # Sorted by name, raw points come first and then the stages, as the published weights expect.
        pools = {str(name): BallPooling(balls, inputs[name]) for name, balls in sorted(config.sources.items()) if balls}
        self.pools = nn.ModuleDict(pools)
        pooled = sum(pool.width for pool in pools.values()) + bev_width * config.use_bev
        self.fusion = Layer(pooled, config.width)
        self.foreground = Layers.of_widths(
            pooled if config.foreground_before_fusion else config.width, config.foreground_widths
        )
        self.foreground_output = nn.Linear(config.foreground_widths[-1], 1)

    def sample(self, frames: Frames) -> Tensor:
        """(frames, n, 3): where the keypoints lie."""
        return farthest_points(frames.points[:, :3], frames.starts, frames.frame_of_point, self.config.count)

    def forward(self, keypoints: Tensor, frames: Frames, volumes: list[Volume], bev: BevMap) -> Keypoints:
        features = [bev.sample(*self.grid.in_cells(keypoints, SPARSE_STRIDE))] if self.config.use_bev else []
        for name, pool in self.pools.items():
            if name == "points":
                source = frames.points[:, :3], frames.frame_of_point, frames.points[:, 3:].to(volumes[0].features.dtype)
            else:
                source = self._as_points(volumes[STAGES.index(name)], stride=2 ** STAGES.index(name))
            features.append(pool(*source, keypoints))

        pooled = torch.cat(features, -1).flatten(0, 1)
        fused = self.fusion(pooled)
        logits = self.foreground_output(
            self.foreground(pooled if self.config.foreground_before_fusion else fused).float()
        )
        weighted = (fused * logits.sigmoid()).to(fused.dtype)
        return Keypoints(keypoints, weighted.unflatten(0, keypoints.shape[:2]), logits.view(keypoints.shape[:2]))

    def _as_points(self, volume: Volume, stride: int) -> tuple[Tensor, Tensor, Tensor]:
        # A ball takes its first points, so in the sites' own order it would see only one edge of itself.
        assert volume.sites.arrival is not None
        order = volume.sites.arrival.times.argsort()
        coordinates = volume.sites.coordinates()[order]
        return (
            self.grid.centres(coordinates, stride),
            coordinates[:, 0].contiguous(),
            volume.features.index_select(0, order),
        )

    def loss(self, keypoints: Keypoints, targets: Targets) -> LossTerm:
        grown = targets.boxes.clone()
        for axis, margin in enumerate(self.config.ignore_margin):
            grown[..., 3 + axis] += margin * (targets.classes >= 0)
        inside, near = (enclosing_box(keypoints.points, boxes) >= 0 for boxes in (targets.boxes, grown))
        logits = keypoints.foreground_logits
        losses = torch.where(inside, focal_if_positive(logits), focal_if_negative(logits) * ~near)
        return LossTerm(losses.sum(1), inside.sum(1))
