"""Learned pooling of the points around each query."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from pcdet.config.model import BallConfig
from pcdet.models.layers import ROW_BY_ROW, Layers
from pcdet.ops.ball_query import PointBuckets
from pcdet.ops.balls import find_balls
from pcdet.ops.sparse.wiring import RowWiring


class BallPooling(nn.Module):
    """For each radius: an MLP on every point's offset and features, then the maximum over the ball."""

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
