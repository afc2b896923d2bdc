"""PV-RCNN's RoI pooling, from keypoints that carry features of every level of the trunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from pcdet.config.model import SPARSE_STRIDE, BallConfig, KeypointConfig, SparseConfig
from pcdet.models.base import RoiPooling, TrunkOutputs
from pcdet.models.bev_backbone import BevMap
from pcdet.models.layers import ROW_BY_ROW, Layer, Layers
from pcdet.models.losses import focal_if_negative, focal_if_positive
from pcdet.models.sparse_backbone import Volume
from pcdet.ops.ball_query import PointBuckets
from pcdet.ops.balls import find_balls
from pcdet.ops.boxes import enclosing_box, place_in, unit_lattice
from pcdet.ops.sampling import farthest_points
from pcdet.ops.sparse.wiring import RowWiring
from pcdet.ops.streams import start_aside
from pcdet.ops.voxels import VoxelGrid
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import LossTerm

STAGES = ("stage1", "stage2", "stage3", "stage4")


class SetAbstraction(nn.Module):
    """For each radius, an MLP runs on every point's offset and features, and the maximum over the ball is taken."""

    def __init__(self, balls: Sequence[BallConfig], inputs: int) -> None:
        super().__init__()
        self.config = balls
        self.mlps = nn.ModuleList(Layers.of_widths(3 + inputs, ball.widths) for ball in balls)
        self.width = sum(ball.widths[-1] for ball in balls)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.kaiming_normal_(weight)

    def forward(self, points: Tensor, frames: Tensor, features: Tensor, queries: Tensor) -> Tensor:
        """(frames, n, width) for (frames, n, 3) queries among packed points."""
        buckets = PointBuckets(points, frames, len(queries), max(ball.radius for ball in self.config))
        pooled = []
        for config, mlp in zip(self.config, self.mlps, strict=True):
            balls = find_balls(buckets, queries, config.radius, config.samples)
            first, *others = cast(Layers, mlp)
            # The first linear map commutes with gathering, so it runs once per point, not once per ball and point.
            by_offset, by_feature = first.weight.split([3, features.shape[1]], -1)
            if features.shape[1]:
                x = ROW_BY_ROW.convolve(features, by_feature)
            else:  # Scans with no intensity.
                x = features @ by_feature[:, 0].T.to(features.dtype)
            x = balls.enter(x, by_offset[:, 0], first.norm)
            for layer in others:
                x = layer(x, RowWiring(balls.counts))
            pooled.append(balls.maximum(x))
        return torch.cat(pooled, 1).unflatten(0, queries.shape[:2])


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
        pools = {
            str(name): SetAbstraction(balls, inputs[name]) for name, balls in sorted(config.sources.items()) if balls
        }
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

    def forward(self, keypoints: Tensor, frames: Frames, volumes: Sequence[Volume], bev: BevMap) -> Keypoints:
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
        is_background = ~near if targets.regions is None else ~near & targets.is_labelled(keypoints.points)
        losses = torch.where(inside, focal_if_positive(logits), focal_if_negative(logits) * is_background)
        return LossTerm(losses.sum(1), inside.sum(1))


class KeypointPooling(RoiPooling):
    """Pools the keypoints around each point of a grid in each box."""

    def __init__(self, keypoints: KeypointEncoder, side: int, balls: Sequence[BallConfig]) -> None:
        super().__init__()
        self.keypoints, self._side = keypoints, side
        self.grid = SetAbstraction(balls, keypoints.config.width)
        self.width = side**3 * self.grid.width

    def prepare(self, frames: Frames) -> Callable[[], Tensor]:
        # Sampling is long and occupies little of a GPU, which idles anyway while the trunk builds its tables.
        return start_aside(lambda: self.keypoints.sample(frames), frames.points.device)

    def forward(
        self, trunk: TrunkOutputs, boxes: Tensor, targets: Targets | None
    ) -> tuple[Tensor, dict[str, LossTerm]]:
        keypoints = self.keypoints(trunk.prepared, trunk.frames, trunk.encoding.volumes, trunk.encoding.bev)
        cell_centres = place_in(boxes, unit_lattice(self._side, (1 - 1 / self._side) / 2, boxes.device)).flatten(1, 2)
        frames = torch.arange(len(boxes), device=boxes.device).repeat_interleave(keypoints.points.shape[1])
        pooled = self.grid(keypoints.points.flatten(0, 1), frames, keypoints.features.flatten(0, 1), cell_centres)
        terms = {"keypoint": self.keypoints.loss(keypoints, targets)} if targets else {}
        return pooled.view(*boxes.shape[:2], -1), terms
