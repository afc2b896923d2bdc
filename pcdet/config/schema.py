"""An experiment's settings."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from pcdet.config.model import ModelConfig
from pcdet.config.section import RegisteredName, Section, Share

DEFAULT_IOU, DEFAULT_BANDS = 0.5, (30.0, 50.0)
IMPORTS = "imports"
"""The folder in which a run keeps the labels that people have sent."""
STUDY = "study"
"""The section that only `pcdet study` reads. It is no part of a `Config`."""


def _check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name.lower()):
        raise ValueError("should be 'auto', 'cpu', 'cuda' or 'cuda:N'")
    return name.lower()


Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
"""A single name needs no brackets."""
Seed = Annotated[int, Field(ge=0, lt=2**63)]


Folder = Annotated[Path, AfterValidator(lambda folder: Path(os.path.expanduser(folder)))]  # noqa: PTH111


class WaymoConfig(Section):
    train_interval: PositiveInt = 1
    """Use every so many frames of the training segments, laid end to end."""
    val_interval: PositiveInt = 1
    """Likewise for validation."""
    layout: Literal["auto", "processed", "tfrecord", "parquet"] = "auto"
    """Which files to read. For each segment, `auto` takes the first of the other three that is there."""
    processed_folder: str = "waymo_processed_data_v0_5_0"
    """Where OpenPCDet's processed segments are, under the root."""
    cache: Folder | None = None
    """For decoded frames. By default, `pcdet/waymo` under `$XDG_CACHE_HOME` or `~/.cache`."""
    keep_no_label_zones: bool = True
    """Keep the points in areas that were not labelled."""


class DataConfig(Section):
    name: RegisteredName
    """The kind of data set."""
    root: Folder
    """Its folder, relative to the working directory."""
    classes: Annotated[Names, Field(min_length=1)]
    """The classes to detect. Each needs an anchor."""
    range: tuple[float, float, float, float, float, float]
    """The least x, y and z that the detector sees, then the greatest."""
    point_columns: Annotated[int, Field(ge=3)] = 4
    """Values per point, x, y and z included."""
    train_split: str = "train"
    """The list of frames to train on and select from: `ImageSets/NAME.txt`, which on Waymo lists segments."""
    val_split: str = "val"
    """The list of frames to score."""
    train_frames: PositiveInt | None = None
    """Use only so many frames of the training split, spread evenly through its list. The seed has no part in it."""
    val_frames: PositiveInt | None = None
    """Likewise for validation."""
    camera_view_only: bool = True
    """KITTI: keep only the points that the left colour camera sees, since nothing else is labelled."""
    waymo: WaymoConfig = WaymoConfig()
    """Waymo only."""
    cloud_folder: str = ""
    """Custom data: the folder in the root that holds the clouds, if not the root itself. Frame ids start below it."""
    val_ids: Path | None = None
    """Custom data: a file that lists the validation frames. Every other cloud is a training frame."""
    val_last: NonNegativeInt = 0
    """Custom data: in place of `val_ids`, validate on so many frames at the end, in the order of their names."""
    val_gap: NonNegativeInt = 0
    """Custom data: leave out so many frames before those of `val_last`, which would show the same scene."""
    imports: Path | None = None
    """Custom data: a run's `imports` folder, whose labels outrank the root's. A run's `config.yaml` finds its own."""
    bin_columns: Annotated[int, Field(ge=3)] = 4
    """Custom data: float32 values per point in a `.bin` file."""
    intensity_scale: PositiveFloat = 1
    """Custom data: stored intensities are divided by this, then clipped to between 0 and 1."""
    labelled_by_people: bool = True
    """Custom data: the loop starts from the labels that exist, and asks people for more. Off, it simulates them."""
    iou_thresholds: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default={})
    """Plain AP: the overlap that a match needs, by class name. A class not listed needs 0.5."""
    min_points: NonNegativeInt = 0
    """Plain AP: a label counts only with so many points inside it and the range. The others need not be found."""
    distance_bands: tuple[PositiveFloat, ...] = DEFAULT_BANDS
    """Plain AP: the distances from the sensor, in metres, at which one band ends and the next begins."""

    @property
    def asks_people(self) -> bool:
        return self.name == "custom" and self.labelled_by_people


class PasteConfig(Section):
    counts: dict[str, NonNegativeInt] = Field(default={})
    """Objects tried per frame, by class name."""
    default_count: NonNegativeInt = 0
    """For the classes that `counts` does not list."""
    top_up: bool = False
    """The counts include the frame's own objects."""
    min_points: dict[str, NonNegativeInt] = Field(default={})
    """Objects with fewer points stay out of the bank, by class name. A class not listed needs 5."""
    clear_only: bool = True
    """Leave out objects that the data set marks as hard to see: on KITTI, those beyond Hard."""
    on_ground: bool = True
    """Set pasted objects on the frame's road plane, if it has one. With `anywhere`, only the classes that stand."""
    anywhere: bool = False
    """Paste wherever the sensor could have seen the object, on ground that is estimated from the scan."""
    turn: NonNegativeFloat = 0.3
    """With `anywhere`: objects turn about the sensor by up to so many radians."""
    further: Annotated[float, Field(ge=1)] = 2
    """With `anywhere`: half of the objects move away, to up to this multiple of their distance, and are thinned."""
    resize: Share = 0.1
    """With `anywhere`: each side of an object grows or shrinks by up to about this share, in the frame's own too."""

    def count_of(self, name: str) -> int:
        return self.counts.get(name, self.default_count)


class AugmentConfig(Section):
    paste: PasteConfig = PasteConfig()
    """Objects from other labelled frames, set into the scene before it is mirrored, rotated and scaled."""
    mirror: tuple[Literal["x", "y"], ...] = ("y",)
    """Each of these coordinates changes sign with probability one half."""
    rotation: tuple[float, float] = (-0.78539816, 0.78539816)
    """Bounds in radians."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.95, 1.05)
    """Bounds of the factor."""


class TrainConfig(Section):
    epochs: PositiveInt = 80
    """In the loop, per round."""
    max_steps: PositiveInt | None = None
    """Run only as many whole epochs as fit in this, and at least one. Rounds then differ in labels, not in steps."""
    steps: PositiveInt | None = None
    """Exactly this many steps in a round, however many frames there are. It takes the place of the two keys above."""
    batch_size: PositiveInt = 6
    """Frames per step."""
    learning_rate: PositiveFloat = 0.003
    """The peak of the one-cycle schedule."""
    muon_rate: NonNegativeFloat = 0
    """Above 0, Muon trains the hidden layers, at this multiple of the rate. It learns more in a short schedule."""
    warmup_share: Share = 0.4
    """The share of the steps over which the rate climbs."""
    warmup_divisor: PositiveFloat = 10
    """The schedule starts at the peak divided by this."""
    momentum: tuple[Share, Share] = (0.95, 0.85)
    """Adam's β1 at the ends of the schedule, and at its peak."""
    weight_decay: NonNegativeFloat = 0.01
    """Decoupled, as in AdamW."""
    max_gradient_norm: PositiveFloat = 10
    """Longer gradients are scaled down to this."""
    pretrained: Path | None = None
    """A checkpoint, ours or OpenPCDet's, to start from: in round 0 only, with `warm_start`. Classes may differ."""
    warm_start: bool = False
    """In the loop, each round after the first starts from the weights of the one before."""

    def total_steps(self, frames: int) -> int:
        """The length of a training on so many frames."""
        batches = math.ceil(max(frames, 1) / self.batch_size)
        fitting = max(1, self.max_steps // batches) if self.max_steps else self.epochs
        return self.steps or min(self.epochs, fitting) * batches


class StrategyConfig(Section):
    """A strategy's name. The keys beside it are its options, which its own class checks."""

    model_config = ConfigDict(extra="allow")

    name: RegisteredName = "random"
    """`pcdet list` names the strategies."""

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ActiveConfig(Section):
    initial: PositiveInt = 100
    """Frames for round 0: drawn at random, or where people label, spread out. Labels that exist take their place."""
    initial_epochs: PositiveInt | None = None
    """Epochs of round 0, in place of `train.epochs` or `train.steps`."""
    per_round: PositiveInt = 100
    """Frames selected in each later round."""
    rounds: NonNegativeInt = 6
    """Selection rounds after round 0."""
    box_budget: PositiveInt | None = None
    """Stop once this many boxes have been queried."""
    tool: Literal["text", "cvat", "sustechpoints", "labelcloud"] = "text"
    """Where people label: the format of each round's package."""
    prelabel_score: Share | None = 0.3
    """Detections with this score go into a package as pre-labels. `null` sends none."""
    memory_cap_gib: PositiveFloat = 1
    """For the pool's embeddings or gradients in a selection. Past it, they are reduced by random projection."""
    strategy: StrategyConfig = StrategyConfig()
    """The keys beside `name` are the strategy's own options."""

    def frames_by_round(self, first: int, pool: int) -> list[int]:
        """How many frames each round trains on, if no box budget stops the run early."""
        sizes = [min(first, pool)]
        while len(sizes) <= self.rounds and sizes[-1] < pool:
            sizes.append(min(sizes[-1] + self.per_round, pool))
        return sizes


class Config(Section):
    seed: Seed = 0
    """All randomness derives from it."""
    device: Annotated[str, AfterValidator(_check_device)] = "auto"
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the hardware has it."""
    inference_batch_size: PositiveInt | None = None
    """Frames per batch in evaluation and selection. By default, what suits the device."""
    workers: Annotated[int, Field(ge=0, le=256)] | None = None
    """Processes that load data. By default, what suits the device. Results do not depend on it."""
    plugins: Names = ()
    """Python files or modules that define more strategies, detectors or data sets."""
    data: DataConfig
    augment: AugmentConfig = AugmentConfig()
    model: ModelConfig
    train: TrainConfig = TrainConfig()
    active: ActiveConfig = ActiveConfig()

    def for_round(self, index: int) -> "Config":
        """The settings that a round of the loop trains with."""
        if index or not self.active.initial_epochs:
            return self
        train = self.train.model_copy(update={"epochs": self.active.initial_epochs, "steps": None})
        return self.model_copy(update={"train": train})

    def starting_from(self, checkpoint: Path) -> "Config":
        return self.model_copy(update={"train": self.train.model_copy(update={"pretrained": checkpoint})})

    def with_imports(self, folder: Path | None) -> "Config":
        return self.model_copy(update={"data": self.data.model_copy(update={"imports": folder})})
