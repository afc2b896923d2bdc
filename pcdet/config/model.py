"""The settings that every detector has, and those of its parts. The defaults are the published full-size networks."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_serializer

from pcdet.config.data import DataConfig
from pcdet.config.section import Problem, Role, Section, Share, Width, Widths, register
from pcdet.errors import UserError
from pcdet.registry import DETECTORS

Size = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
PoolSource = Literal["points", "stage1", "stage2", "stage3", "stage4"]

MAX_BALL_SAMPLES = 128
SPARSE_STRIDE = 8
"""A cell of the sparse backbone's BEV map is so many voxels wide."""


class ModelConfig(Section):
    """A detector's options, which also build it. Subclassing registers the class under its `name`."""

    name: ClassVar[str]

    dropout: Annotated[float, Field(ge=0, lt=1), Role.DETECTOR] = 0.3
    """The RoI head drops this share of its features. With one stage, only a strategy's dropout passes use it."""
    min_score: Annotated[Share, Role.DETECTOR] = 0.1
    """A box needs this score to count as a detection."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        register(cls, DETECTORS)

    @model_serializer(mode="wrap")
    def _with_name(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {"name": self.name, **dump(self)}

    def build(self, data: DataConfig) -> Any:
        """An untrained `Detector`. Import torch in here, so that checking a config stays quick."""
        raise UserError(f"The detector '{self.name}' is incomplete. Give {type(self).__name__} the method build.")

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        """Settings that are each valid, but do not fit together."""
        yield from ()


class UnloadedModel(ModelConfig):
    """The stored settings of a detector whose plugin has not been imported."""

    model_config = ConfigDict(extra="allow")


def model_class(name: str) -> type[ModelConfig]:
    return DETECTORS[name] if name in DETECTORS else UnloadedModel  # noqa: SIM401


class VoxelConfig(Section):
    size: Size = (0.05, 0.05, 0.1)
    """A voxel measures so many metres along x, y and z."""
    max_points: Annotated[PositiveInt, Role.DETECTOR] = 5
    """A voxel's feature is the mean of its first points, up to this many."""
    max_train: Annotated[PositiveInt, Role.DETECTOR] = 16_000
    """In training, a frame keeps at most so many voxels."""
    max_test: Annotated[PositiveInt, Role.DETECTOR] = 40_000
    """Outside training, a frame keeps at most so many voxels."""


class SparseConfig(Section):
    widths: tuple[Width, Width, Width, Width] = (16, 32, 64, 64)
    """The four stages have so many channels."""
    out_width: Width = 128
    """The BEV map has so many channels for each height level."""
    backend: Annotated[Literal["native", "spconv"], Role.SETUP] = "native"
    """This sparse convolution runs on a GPU. Both use the same weights."""


class BevBlockConfig(Section):
    width: Width
    """The block's convolutions have so many channels."""
    stride: PositiveInt
    """The block's first convolution has this stride."""
    layers: Annotated[int, Field(ge=0, le=256)] = 5
    """So many convolutions follow the first."""
    up_stride: PositiveInt
    """A transposed convolution with this stride brings the block's output to the anchors' grid."""
    up_width: Width = 256
    """The transposed convolution has so many channels."""


class AnchorConfig(Section):
    size: Size
    """The anchor has this length, width and height."""
    bottom: float
    """The anchor's underside lies at this height."""
    positive_iou: Share = 0.5
    """An anchor with this overlap learns its box."""
    negative_iou: Share = 0.35
    """An anchor below this overlap learns background."""


class NmsConfig(Section):
    top: PositiveInt
    """Only so many of the best boxes are considered."""
    iou: Share
    """A box that overlaps a better one by more than this is dropped."""
    keep: PositiveInt
    """At most so many boxes are returned."""


class BallConfig(Section):
    radius: PositiveFloat
    """The ball reaches so many metres."""
    samples: Annotated[int, Field(gt=0, le=MAX_BALL_SAMPLES)]
    """At most so many points are taken from one ball."""
    widths: Widths
    """Layers of these widths are applied to each point before the maximum is taken."""


Balls = Annotated[tuple[BallConfig, ...], Field(min_length=1)]


class KeypointConfig(Section):
    count: Annotated[PositiveInt, Role.DETECTOR] = 2048
    """Farthest-point sampling chooses so many keypoints in each frame."""
    use_bev: bool = True
    """Each keypoint also samples the BEV map."""
    sources: dict[PoolSource, Balls | None] = Field(default={})
    """These balls are pooled from raw points and from each sparse stage. `null` drops an inherited source."""
    width: Width = 128
    """The fused features have so many channels."""
    foreground_widths: Widths = (256, 256)
    """Hidden layers of these widths weigh each keypoint."""
    foreground_before_fusion: bool = True
    """The foreground head reads the pooled features, not the fused ones."""
    ignore_margin: Annotated[tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat], Role.DETECTOR] = (0.2,) * 3
    """Keypoints inside a box only once it has grown by this are neither foreground nor background."""


class RoiSamplingConfig(Section):
    count: PositiveInt = 128
    """So many RoIs of each frame are trained on."""
    foreground_share: Share = 0.5
    """At most this share of them is foreground."""
    foreground_iou: Share = 0.55
    """A RoI with this overlap is foreground."""
    hard_share: Share = 0.8
    """This share of the background RoIs overlaps a box by at least `hard_iou`."""
    hard_iou: Share = 0.1
    """Background below this overlap is easy."""
    confidence_ramp: tuple[Share, Share] = (0.25, 0.75)
    """The confidence target climbs from 0 to 1 between these overlaps."""


class RoiConfig(Section):
    grid: Annotated[int, Field(gt=0, le=32)] = 6
    """A RoI is sampled at so many places along each side."""
    shared_widths: Widths = (256, 256)
    """The layers before the head branches have these widths."""
    confidence_widths: Widths = (256, 256)
    """The confidence branch's hidden layers have these widths."""
    train_proposals: Annotated[NmsConfig, Role.DETECTOR] = NmsConfig(top=9000, iou=0.8, keep=512)
    """In training, this takes the place of `model.proposals`."""
    sampling: Annotated[RoiSamplingConfig, Role.DETECTOR] = RoiSamplingConfig()
