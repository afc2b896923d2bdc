"""The detectors that a config can name. Each class holds the options, and says which parts to plug together.

Checking a config imports this module, so the parts are imported only when a detector is built.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, NonNegativeFloat

from pcdet.config.data import DataConfig
from pcdet.config.model import (
    SPARSE_STRIDE,
    AnchorConfig,
    BallConfig,
    BevBlockConfig,
    KeypointConfig,
    ModelConfig,
    NmsConfig,
    RoiConfig,
    SparseConfig,
    VoxelConfig,
)
from pcdet.config.section import Problem, Role, Section, Share, Widths
from pcdet.errors import UserError, suggest

if TYPE_CHECKING:
    from pcdet.models.base import Detector, Encoder
    from pcdet.models.bev_backbone import BevBackbone
    from pcdet.models.roi_head import RoiHead

MAX_GRID = (8192, 8192, 512)
"""A grid has at most so many voxels along x, y and z."""
MIN_HEIGHT = 24
"""With one more level than this, three halvings leave the three levels that the last sparse layer spans."""


class AnchorLossWeights(Section):
    anchor_class: NonNegativeFloat = 1.0
    """This weighs the focal loss of the anchors' classes."""
    anchor_box: NonNegativeFloat = 2.0
    """This weighs the smooth L1 loss of the anchors' residuals."""
    anchor_direction: NonNegativeFloat = 0.2
    """This weighs the cross-entropy of the anchors' direction bins."""


class AnchorDetector(ModelConfig):
    """An encoder, a BEV backbone and an anchor head. A subclass gives the encoder, and may add a RoI head."""

    bev: Annotated[tuple[BevBlockConfig, ...], Field(min_length=1)] = (
        BevBlockConfig(width=128, stride=1, up_stride=1),
        BevBlockConfig(width=256, stride=2, up_stride=2),
    )
    """The 2D backbone has these blocks."""
    anchors: dict[str, AnchorConfig]
    """Each class has an anchor, under its name."""
    anchor_headings: Annotated[tuple[float, ...], Field(min_length=1)] = (0.0, 1.57)
    """Each cell has an anchor for each class and each of these headings, in radians."""
    own_class_anchors: bool = False
    """Each anchor scores its own class alone. Otherwise it scores all, and memory grows with their number squared."""
    proposals: Annotated[NmsConfig, Role.DETECTOR] = NmsConfig(top=4096, iou=0.01, keep=128)
    """This NMS turns anchors into candidates. With two stages, it defaults to the top 1024 and an IoU of 0.7."""
    level_ground: Annotated[bool, Role.TRAINING | Role.WEIGHTS] = False
    """Each point moves up or down so that the ground is level, and always equally high. Boxes are moved back."""
    vote_iou: Annotated[Annotated[float, Field(gt=0, lt=1)] | None, Role.TRAINING] = None
    """A proposal becomes the mean of the dense head's boxes that overlap it by this much, weighted by their scores."""
    loss_weights: Annotated[AnchorLossWeights, Role.DETECTOR] = AnchorLossWeights()

    def build(self, data: DataConfig) -> Detector:
        from pcdet.models.anchor_head import AnchorHead
        from pcdet.models.bev_backbone import BevBackbone
        from pcdet.models.modular import ModularDetector

        encoder = self.encoder(data)
        backbone = BevBackbone(self.bev, encoder.width)
        dense_head = AnchorHead(self, data, backbone.width, backbone.output_shape(*encoder.shape))
        return ModularDetector(self, data, encoder, backbone, dense_head, self.roi_head(data, encoder, backbone))

    def encoder(self, data: DataConfig) -> Encoder:
        raise UserError(f"The detector '{self.name}' is incomplete. Give {type(self).__name__} the method encoder.")

    def roi_head(self, data: DataConfig, encoder: Encoder, backbone: BevBackbone) -> RoiHead | None:
        return None

    @property
    def bev_stride(self) -> int:
        """The deepest block of the 2D backbone is so many times coarser than the encoder's map."""
        return math.prod(block.stride for block in self.bev)

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        for name, anchor in self.anchors.items():
            if anchor.negative_iou > anchor.positive_iou:
                keys = [f"model.anchors.{name}.{side}_iou" for side in ("negative", "positive")]
                yield Problem.of(f"{keys[0]} must not exceed {keys[1]}, which is {anchor.positive_iou:g}.", *keys)
        for name in data.classes:
            if name not in self.anchors:
                hint = f" {suggest(name, self.anchors)}" if self.anchors else ""
                text = f"the class '{name}' in data.classes has no anchor.{hint} Or add model.anchors.{name}."
                yield Problem.of(text, "data.classes", "model.anchors")
        strides = accumulate((block.stride for block in self.bev), operator.mul)
        if len({Fraction(stride, block.up_stride) for stride, block in zip(strides, self.bev, strict=True)}) > 1:
            text = "the blocks of model.bev end on different grids. Each up_stride must be the one before it "
            yield Problem.of(f"{text}times its own block's stride.", "model.bev")


class Second(AnchorDetector):
    """SECOND (Yan, Mao and Li, 2018) encodes voxels with sparse convolutions, and has one stage."""

    name = "second"

    voxels: VoxelConfig = VoxelConfig()
    sparse: SparseConfig = SparseConfig()

    def encoder(self, data: DataConfig) -> Encoder:
        from pcdet.models.voxel_encoder import VoxelEncoder

        return VoxelEncoder(self.voxels, self.sparse, data)

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        if SPARSE_STRIDE * self.bev_stride > MAX_GRID[0]:
            yield Problem.of("the strides of model.bev multiply to more than any grid. Lower them.", "model.bev")
            return
        yield from super().problems(data)
        for axis, name in enumerate("xyz"):
            low, high = data.range[axis], data.range[axis + 3]
            multiple = 1 if name == "z" else SPARSE_STRIDE * self.bev_stride
            if cause := _misfit(name, high - low, self.voxels.size[axis], multiple, MAX_GRID[axis]):
                keys = "data.range", "model.voxels.size", *([] if name == "z" else ["model.bev.0.stride"])
                yield Problem.of(f"data.range runs from {low:g} to {high:g} in {name}, {cause}", *keys)


class RoiLossWeights(AnchorLossWeights):
    roi_confidence: NonNegativeFloat = 1.0
    """This weighs the cross-entropy of the RoIs' confidences."""


class TwoStage(AnchorDetector):
    """The options of a detector that has a RoI head."""

    proposals: Annotated[NmsConfig, Role.DETECTOR] = NmsConfig(top=1024, iou=0.7, keep=128)
    roi: RoiConfig = RoiConfig()
    class_score_share: Annotated[Share, Role.DETECTOR] = 0
    """A detection's score is a geometric blend of its confidence and this share of the dense head's class score."""
    final_nms: Annotated[NmsConfig, Role.DETECTOR] = NmsConfig(top=4096, iou=0.1, keep=500)
    """This NMS turns refined candidates into detections."""
    loss_weights: Annotated[RoiLossWeights, Role.DETECTOR] = RoiLossWeights()

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        yield from super().problems(data)
        key, (low, high) = "model.roi.sampling.confidence_ramp", self.roi.sampling.confidence_ramp
        if low >= high:
            yield Problem.of(f"{key} must rise, but runs from {low:g} to {high:g}.", key)


class SecondIou(TwoStage, Second):
    """SECOND-IoU is SECOND with a head that predicts how well each proposal fits."""

    name = "second_iou"

    def roi_head(self, data: DataConfig, encoder: Encoder, backbone: BevBackbone) -> RoiHead:
        from pcdet.models.roi_head import BevGridPooling, RoiHead

        return RoiHead(self, BevGridPooling(self.roi.grid, encoder, backbone.width))


class PvRcnnRoiConfig(RoiConfig):
    balls: tuple[BallConfig, ...] = ()
    """Keypoints are pooled in these balls around each grid point."""
    box_widths: Widths = (256, 256)
    """The box branch's hidden layers have these widths."""


class PvRcnnLossWeights(RoiLossWeights):
    keypoint: NonNegativeFloat = 1.0
    """This weighs the focal loss of the keypoints' foreground scores."""
    roi_box: NonNegativeFloat = 1.0
    """This weighs the smooth L1 loss of the RoIs' residuals."""
    roi_corner: NonNegativeFloat = 1.0
    """This weighs the smooth L1 loss of the refined boxes' corners."""


class PvRcnn(TwoStage, Second):
    """PV-RCNN (Shi et al., 2020) refines its proposals from keypoints that summarise the scene."""

    name = "pv_rcnn"

    keypoints: KeypointConfig = KeypointConfig()
    roi: PvRcnnRoiConfig = PvRcnnRoiConfig()
    loss_weights: Annotated[PvRcnnLossWeights, Role.DETECTOR] = PvRcnnLossWeights()

    def encoder(self, data: DataConfig) -> Encoder:
        from pcdet.models.voxel_encoder import VoxelEncoder

        return VoxelEncoder(self.voxels, self.sparse, data, keeps_site_order=True)

    def roi_head(self, data: DataConfig, encoder: Encoder, backbone: BevBackbone) -> RoiHead:
        from pcdet.models.keypoints import KeypointEncoder, KeypointPooling
        from pcdet.models.roi_head import RoiHead

        keypoints = KeypointEncoder(self.keypoints, self.sparse, encoder.grid, data.point_columns - 3, encoder.width)
        return RoiHead(self, KeypointPooling(keypoints, self.roi.grid, self.roi.balls), self.roi.box_widths)

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        yield from super().problems(data)
        if not self.roi.balls:
            text = "PV-RCNN needs at least one ball in model.roi.balls. The base models/pv_rcnn has the published ones."
            yield Problem.of(text, "model.roi.balls", "model.name")
        if not self.keypoints.use_bev and not any(self.keypoints.sources.values()):
            text = "PV-RCNN's keypoints have no features. Set model.keypoints.use_bev, or add to its sources."
            yield Problem.of(text, "model.keypoints.sources", "model.keypoints.use_bev")


def _misfit(axis: str, extent: float, size: float, multiple: int, most: int) -> str | None:
    if extent <= 0:
        return "which is empty. Give the least x, y and z, then the greatest."
    voxels = extent / size
    count = f"which is {voxels:g} voxels of {size:g} m (model.voxels.size)."
    if voxels > most + 0.5:
        return f"{count} The limit is {most}: narrow the range or enlarge the voxels."
    if axis == "z" and voxels < MIN_HEIGHT - 0.5:
        return f"{count} The sparse backbone needs at least {MIN_HEIGHT}: widen the range or flatten the voxels."
    if voxels < 1 or abs(voxels - multiple * round(voxels / multiple)) > 1e-3:
        need = "a whole number" if multiple == 1 else f"a multiple of {multiple}, the backbones' total stride"
        return f"{count} That must be {need}: an extent of {math.ceil(voxels / multiple) * multiple * size:g} m fits."
    return None
