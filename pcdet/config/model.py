"""A detector's settings. The defaults are the published full-size networks."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from pcdet.config.section import RegisteredName, Section, Share, Width, Widths

Size = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
PoolSource = Literal["points", "stage1", "stage2", "stage3", "stage4"]

MAX_BALL_SAMPLES = 128
SPARSE_STRIDE = 8
"""How many voxels wide a cell of the BEV map is."""


class VoxelConfig(Section):
    size: Size = (0.05, 0.05, 0.1)
    """Metres along x, y and z."""
    max_points: PositiveInt = 5
    """A voxel's feature is the mean of its first points, up to this many."""
    max_train: PositiveInt = 16_000
    """Voxels kept per frame in training."""
    max_test: PositiveInt = 40_000
    """Voxels kept per frame otherwise."""


class SparseConfig(Section):
    widths: tuple[Width, Width, Width, Width] = (16, 32, 64, 64)
    """Channels of the four stages."""
    out_width: Width = 128
    """Channels per height level of the BEV map."""
    backend: Literal["native", "spconv"] = "native"
    """Whose sparse convolution runs on a GPU. Both use the same weights."""


class BevBlockConfig(Section):
    width: Width
    """Channels of the block's convolutions."""
    stride: PositiveInt
    """Of the block's first convolution."""
    layers: Annotated[int, Field(ge=0, le=256)] = 5
    """Convolutions after the first."""
    up_stride: PositiveInt
    """Of the transposed convolution that brings the block's output to the anchors' grid."""
    up_width: Width = 256
    """Channels after the transposed convolution."""


class AnchorConfig(Section):
    size: Size
    """Length, width and height."""
    bottom: float
    """Height of the anchor's underside."""
    positive_iou: Share = 0.5
    """An anchor with this overlap learns its box."""
    negative_iou: Share = 0.35
    """An anchor below this overlap learns background."""


class NmsConfig(Section):
    top: PositiveInt
    """Best boxes considered."""
    iou: Share
    """A box that overlaps a better one by more than this is dropped."""
    keep: PositiveInt
    """Most boxes returned."""


class BallConfig(Section):
    radius: PositiveFloat
    """In metres."""
    samples: Annotated[int, Field(gt=0, le=MAX_BALL_SAMPLES)]
    """Most points taken from one ball."""
    widths: Widths
    """Of the layers applied to each point before the maximum is taken."""


Balls = Annotated[tuple[BallConfig, ...], Field(min_length=1)]


class KeypointConfig(Section):
    count: PositiveInt = 2048
    """Per frame, by farthest-point sampling."""
    use_bev: bool = True
    """Also sample the BEV map at each keypoint."""
    sources: dict[PoolSource, Balls | None] = Field(default={})
    """The balls pooled from raw points and from each sparse stage. `null` drops an inherited source."""
    width: Width = 128
    """Of the fused features."""
    foreground_widths: Widths = (256, 256)
    """Of the hidden layers that weigh each keypoint."""
    foreground_before_fusion: bool = True
    """The foreground head reads the pooled features, not the fused ones."""
    ignore_margin: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.2, 0.2, 0.2)
    """Keypoints inside a box only once it has grown by this are neither foreground nor background."""


class RoiSamplingConfig(Section):
    count: PositiveInt = 128
    """RoIs trained on per frame."""
    foreground_share: Share = 0.5
    """The most of them that may be foreground."""
    foreground_iou: Share = 0.55
    """A RoI with this overlap is foreground."""
    hard_share: Share = 0.8
    """Of the background RoIs, the share that overlaps a box by at least `hard_iou`."""
    hard_iou: Share = 0.1
    """Background below this overlap is easy."""
    confidence_ramp: tuple[Share, Share] = (0.25, 0.75)
    """The confidence target climbs from 0 to 1 between these overlaps."""


class RoiConfig(Section):
    grid: Annotated[int, Field(gt=0, le=32)] = 6
    """Samples along each side of a RoI."""
    balls: tuple[BallConfig, ...] = ()
    """PV-RCNN pools keypoints in these around each grid point."""
    shared_widths: Widths = (256, 256)
    """Of the layers before the head branches."""
    confidence_widths: Widths = (256, 256)
    """Of the confidence branch's hidden layers."""
    box_widths: Widths = (256, 256)
    """Of the box branch's hidden layers. PV-RCNN only."""
    train_proposals: NmsConfig = NmsConfig(top=9000, iou=0.8, keep=512)
    """Takes the place of `model.proposals` in training."""
    sampling: RoiSamplingConfig = RoiSamplingConfig()


class LossWeights(Section):
    anchor_class: NonNegativeFloat = 1.0
    """Focal loss of the anchors' classes."""
    anchor_box: NonNegativeFloat = 2.0
    """Smooth L1 of the anchors' residuals."""
    anchor_direction: NonNegativeFloat = 0.2
    """Cross-entropy of the anchors' direction bins."""
    keypoint: NonNegativeFloat = 1.0
    """Focal loss of the keypoints' foreground scores."""
    roi_confidence: NonNegativeFloat = 1.0
    """Cross-entropy of the RoIs' confidences."""
    roi_box: NonNegativeFloat = 1.0
    """Smooth L1 of the RoIs' residuals."""
    roi_corner: NonNegativeFloat = 1.0
    """Smooth L1 of the refined boxes' corners."""


class ModelConfig(Section):
    name: RegisteredName
    """`second`, `second_iou`, `pv_rcnn` or a plugin's detector."""
    voxels: VoxelConfig = VoxelConfig()
    sparse: SparseConfig = SparseConfig()
    bev: Annotated[tuple[BevBlockConfig, ...], Field(min_length=1)] = (
        BevBlockConfig(width=128, stride=1, up_stride=1),
        BevBlockConfig(width=256, stride=2, up_stride=2),
    )
    """The blocks of the 2D backbone."""
    anchors: dict[str, AnchorConfig]
    """By class name."""
    anchor_headings: Annotated[tuple[float, ...], Field(min_length=1)] = (0.0, 1.57)
    """In radians. Each cell has one anchor for each class and heading."""
    proposals: NmsConfig = NmsConfig(top=1024, iou=0.7, keep=128)
    """Turns anchors into candidates. For plain SECOND this is the only NMS."""
    keypoints: KeypointConfig = KeypointConfig()
    """PV-RCNN only."""
    roi: RoiConfig = RoiConfig()
    """Two-stage detectors only."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """In the RoI head. Plain SECOND uses it only when a strategy asks for dropout passes."""
    min_score: Share = 0.1
    """Of a detection."""
    class_score_share: Share = 0
    """A detection's score is a geometric blend of its confidence and this share of the dense head's class score."""
    final_nms: NmsConfig = NmsConfig(top=4096, iou=0.1, keep=500)
    """Two-stage detectors only: turns refined candidates into detections."""
    level_ground: bool = False
    """Shift each point up or down so that the ground is level, and always equally high. Boxes are shifted back."""
    vote_iou: Annotated[float, Field(gt=0, lt=1)] | None = None
    """A proposal becomes the mean of the dense head's boxes that overlap it by this much, weighted by their scores."""
    loss_weights: LossWeights = LossWeights()
