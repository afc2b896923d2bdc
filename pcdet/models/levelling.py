"""Levelling the ground under a detector.

A road rises and falls, and a vehicle pitches. A few labelled frames cannot teach a network to allow for that, so
it learns the heights of their boxes instead. On level ground, a box's underside is always in the same place.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.ops.ground import ground_planes, height_at
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import Proposals


class Levelling(nn.Module):
    """Lifts points and boxes by a plane for each frame, which brings its ground to one height."""

    height: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("height", torch.zeros(()))

    def fit(self, frames: Frames) -> None:
        """Take the height that the ground usually has, which is what the range and the anchors were set for."""
        if len(frames.points):
            self.height.copy_(height_at(ground_planes(frames)[frames.frame_of_point], frames.points).median())

    def forward(self, frames: Frames) -> tuple[Frames, Tensor]:
        """The levelled frames, and the (frames, 3) planes by which they were lifted."""
        lifts = -ground_planes(frames)
        lifts[:, 2] += self.height
        points = frames.points.clone()
        points[:, 2] += height_at(lifts.index_select(0, frames.frame_of_point), points)
        return replace(frames, points=points), lifts


def lift_targets(targets: Targets, lifts: Tensor) -> Targets:
    return replace(targets, boxes=targets.boxes + _box_shifts(targets.boxes, lifts))


def lower_proposals(proposals: Proposals, lifts: Tensor) -> Proposals:
    return proposals.moved(-_box_shifts(proposals.boxes, lifts))


def _box_shifts(boxes: Tensor, lifts: Tensor) -> Tensor:
    return F.pad(height_at(lifts[:, None], boxes)[..., None], (2, 4))
