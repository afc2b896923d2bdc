"""PV-RCNN (Shi et al., 2020): proposals are refined from keypoints that summarise the scene."""

from dataclasses import replace

import torch
from torch import Tensor

from pcdet.config.model import ModelConfig
from pcdet.config.schema import DataConfig
from pcdet.models.ball_pooling import BallPooling
from pcdet.models.detectors.base import Scene
from pcdet.models.detectors.two_stage import TwoStageDetector
from pcdet.models.keypoints import KeypointEncoder
from pcdet.models.roi_head import RoiHead
from pcdet.ops.boxes import place_in, unit_lattice
from pcdet.ops.streams import start_aside
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import LossTerm


class PvRcnn(TwoStageDetector):
    name = "pv_rcnn"
    needs_site_order = True

    def __init__(self, config: ModelConfig, data: DataConfig) -> None:
        super().__init__(config, data)
        point_features = data.point_columns - 3
        self.keypoints = KeypointEncoder(
            config.keypoints, config.sparse, self.grid, point_features, self.sparse.bev_width
        )
        self.roi_pooling = BallPooling(config.roi.balls, config.keypoints.width)
        self.roi_head = RoiHead(
            config.roi, config.roi.grid**3 * self.roi_pooling.width, config.dropout, self.refines_boxes
        )

    def _encode(self, frames: Frames) -> Scene:
        # Sampling is long and occupies little of a GPU, which idles anyway while the trunk builds its tables.
        sampled = start_aside(lambda: self.keypoints.sample(frames), self.device)
        return replace(super()._encode(frames), keypoints=sampled())

    def _pool(self, scene: Scene, boxes: Tensor, targets: Targets | None) -> tuple[Tensor, dict[str, LossTerm]]:
        keypoints = self.keypoints(scene.keypoints, scene.frames, scene.volumes, scene.flattened)
        side = self.config.roi.grid
        cell_centres = place_in(boxes, unit_lattice(side, (1 - 1 / side) / 2, boxes.device)).flatten(1, 2)
        frames = torch.arange(len(boxes), device=boxes.device).repeat_interleave(keypoints.points.shape[1])
        pooled = self.roi_pooling(
            keypoints.points.flatten(0, 1), frames, keypoints.features.flatten(0, 1), cell_centres
        )
        terms = {"keypoint": self.keypoints.loss(keypoints, targets)} if targets else {}
        return pooled.view(*boxes.shape[:2], -1), terms
