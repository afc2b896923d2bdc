"""SECOND-IoU: SECOND, with a head that predicts how well each proposal fits."""

import torch
from torch import Tensor

from pcdet.config.model import SPARSE_STRIDE, ModelConfig
from pcdet.config.schema import DataConfig
from pcdet.models.detectors.base import Scene
from pcdet.models.detectors.two_stage import TwoStageDetector
from pcdet.models.roi_head import RoiHead
from pcdet.structures.batches import Targets
from pcdet.structures.outputs import LossTerm


class SecondIou(TwoStageDetector):
    name = "second_iou"
    refines_boxes = False

    def __init__(self, config: ModelConfig, data: DataConfig) -> None:
        super().__init__(config, data)
        self.roi_head = RoiHead(config.roi, config.roi.grid**2 * self.bev.width, config.dropout, self.refines_boxes)

    def _pool(self, scene: Scene, boxes: Tensor, targets: Targets | None) -> tuple[Tensor, dict[str, LossTerm]]:
        steps = torch.linspace(-0.5, 0.5, self.config.roi.grid, device=boxes.device)
        across, along = (axis.flatten() for axis in torch.meshgrid(steps, steps, indexing="ij"))
        x, y, _, length, width, _, heading = boxes[..., None].unbind(-2)
        cos, sin = heading.cos(), heading.sin()
        # The grid is turned first and stretched after. That is no true rotation, but published weights rely on it.
        points = torch.stack([x + length * (along * cos - across * sin), y + width * (along * sin + across * cos)], -1)
        stride = SPARSE_STRIDE * scene.flattened.shape[1] / scene.bev.shape[1]
        samples = scene.bev.detach().sample(*self.grid.in_cells(points.flatten(1, 2), stride))
        return samples.view(*boxes.shape[:2], -1), {}
