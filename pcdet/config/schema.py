"""An experiment's settings."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
)

from pcdet.config.data import DataConfig, data_class
from pcdet.config.layers import dotted, look_up
from pcdet.config.model import ModelConfig, model_class
from pcdet.config.section import NameList, Problem, RegisteredName, Role, Section, Share, marked_role
from pcdet.config.spelling import folded
from pcdet.errors import suggest
from pcdet.registry import STRATEGIES

STUDY = "study"
"""Only `pcdet study` reads this section. It is no part of a `Config`."""
MAX_PASTED = 2500
"""At most so many objects are tried in a frame when pasting anywhere, since every pair is tested for overlap."""


def _check_device(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name.lower()):
        raise ValueError("should be 'auto', 'cpu', 'cuda' or 'cuda:N'")
    return name.lower()


Seed = Annotated[int, Field(ge=0, lt=2**63)]


class PasteConfig(Section):
    counts: dict[str, NonNegativeInt] = Field(default={})
    """So many objects are tried in each frame, by class name."""
    default_count: NonNegativeInt = 0
    """So many are tried of each class that `counts` does not list."""
    top_up: bool = False
    """The counts include the frame's own objects."""
    min_points: dict[str, NonNegativeInt] = Field(default={})
    """An object needs so many points to be pasted, by class name. A class that is not listed needs 5."""
    clear_only: bool = True
    """Objects that the data set marks as hard to see are not pasted. On KITTI, those are the ones beyond Hard."""
    on_ground: bool = True
    """Pasted objects are set on the frame's road plane, if it has one. With `anywhere`, only classes that stand are."""
    anywhere: bool = False
    """Objects are pasted wherever the sensor could have seen them, on ground that is estimated from the scan."""
    turn: NonNegativeFloat = 0.3
    """With `anywhere`, objects turn about the sensor by up to so many radians."""
    further: Annotated[float, Field(ge=1)] = 2
    """With `anywhere`, half of the objects move away, to up to this multiple of their distance, and are thinned."""
    resize: Share = 0.1
    """With `anywhere`, each side of an object grows or shrinks by up to about this share, in the frame's own too."""

    def count_of(self, name: str) -> int:
        return self.counts.get(name, self.default_count)


class AugmentConfig(Section):
    paste: PasteConfig = PasteConfig()
    """Objects from other labelled frames are set into the scene before it is mirrored, rotated and scaled."""
    mirror: tuple[Literal["x", "y"], ...] = ("y",)
    """Each of these coordinates changes sign with probability one half."""
    rotation: tuple[float, float] = (-0.78539816, 0.78539816)
    """The scene turns by an angle between these bounds, in radians."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.95, 1.05)
    """The scene is scaled by a factor between these bounds."""

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        for key, (low, high) in {"augment.rotation": self.rotation, "augment.scale": self.scale}.items():
            if low > high:
                yield Problem.of(f"{key} runs from {low:g} down to {high:g}. Put the lower bound first.", key)
        if not self.paste.anywhere:
            for name in "turn", "further", "resize":
                if getattr(self.paste, name) != getattr(PasteConfig(), name):
                    key = f"augment.paste.{name}"
                    yield Problem.of(f"{key} would do nothing. Remove it, or set augment.paste.anywhere.", key)
        elif (count := sum(map(self.paste.count_of, data.classes))) > MAX_PASTED:
            keys = "augment.paste.counts", "augment.paste.default_count"
            text = f"{' and '.join(keys)} ask for {count:,} objects in a frame, but the limit is {MAX_PASTED:,}."
            yield Problem.of(text, *keys)


class SelfTrainingConfig(Section):
    stages: Annotated[int, Field(ge=0, le=20)] = 0
    """After a stage on people's labels, so many more also learn from the stage before's boxes. They share the steps."""
    frames: PositiveInt = 300
    """Each stage draws so many frames from the pool."""


class TrainConfig(Section):
    epochs: PositiveInt = 80
    """A training, and so each round of the loop, has so many epochs."""
    max_steps: PositiveInt | None = None
    """A training has only as many whole epochs as fit in so many steps, and at least one."""
    steps: PositiveInt | None = None
    """A training has exactly so many steps, however many frames there are. This replaces the two keys above."""
    batch_size: Annotated[PositiveInt, Role.TRAINING | Role.UNTIL_FIRST_EPOCH] = 6
    """A step trains on so many frames."""
    learning_rate: PositiveFloat = 0.003
    """The one-cycle schedule peaks at this rate."""
    muon_rate: NonNegativeFloat = 0
    """Above 0, Muon trains the hidden layers, at this multiple of the rate. It learns more in a short schedule."""
    warmup_share: Share = 0.4
    """The rate climbs over this share of the steps."""
    warmup_divisor: PositiveFloat = 10
    """The schedule starts at the peak divided by this."""
    momentum: tuple[Share, Share] = (0.95, 0.85)
    """Adam's β1 has the first value at the ends of the schedule, and the second at its peak."""
    weight_decay: NonNegativeFloat = 0.01
    """The weights decay at this rate, apart from their gradients as in AdamW."""
    max_gradient_norm: PositiveFloat = 10
    """Longer gradients are scaled down to this."""
    pretrained: Annotated[Path | None, Role.CONTENTS] = None
    """Training starts from this checkpoint, ours or OpenPCDet's. With `warm_start`, only round 0 does."""
    warm_start: Annotated[bool, Role.LATER_ROUNDS] = False
    """In the loop, each round after the first starts from the weights of the one before."""
    partial_per_whole: PositiveFloat = 3
    """For each frame that people have labelled whole, a training visits at most so many others."""
    self_training: SelfTrainingConfig = SelfTrainingConfig()
    """The detector also learns from [its own boxes](self-training.md) on the unlabelled frames."""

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

    def role_of(self, name: str) -> Role | None:
        return marked_role(STRATEGIES[self.name], name) if self.name in STRATEGIES else None


class ActiveConfig(Section):
    initial: Annotated[PositiveInt, Role.FIRST_BATCH] = 100
    """Round 0 labels so many frames. Where people label, the labels that exist take their place."""
    initial_epochs: Annotated[PositiveInt | None, Role.TRAINING] = None
    """Round 0 has so many epochs, in place of `train.epochs` or `train.steps`."""
    unit: Literal["frames", "boxes"] = "frames"
    """Each later round buys whole frames, or [small regions](buying-boxes.md) around single likely objects."""
    per_round: PositiveInt = 100
    """It selects so many of those."""
    empty_cost: Annotated[NonNegativeFloat, Role.LATER_ROUNDS | Role.INCIDENTAL] = 0.25
    """A region that comes back with no box costs so many boxes."""
    rounds: Annotated[NonNegativeInt, Role.LATER_ROUNDS | Role.EXTENT | Role.INCIDENTAL] = 6
    """So many rounds follow round 0."""
    box_budget: Annotated[PositiveInt | None, Role.LATER_ROUNDS | Role.INCIDENTAL] = None
    """The loop stops once this many boxes have been queried. With `unit: boxes`, the whole cost counts instead."""
    tool: Annotated[Literal["text", "cvat", "sustechpoints", "labelcloud"], Role.SETUP] = "text"
    """Where people label, each round's package has this format."""
    tool_classes: Annotated[dict[str, Annotated[NameList, Field(min_length=1)]], Role.SETUP] = Field(default={})
    """A class has these names in the annotation tool. Packages use the first, and imports take each for the class."""
    prelabel_score: Annotated[Share | None, Role.SETUP] = 0.3
    """Detections with this score go into a package as pre-labels. `null` sends none."""
    memory_cap_gib: Annotated[PositiveFloat, Role.LATER_ROUNDS | Role.UNTIL_FIRST_SELECTION | Role.INCIDENTAL] = 1
    """The pool's embeddings or gradients may take so many GiB. Past that, they are reduced by random projection."""
    strategy: Annotated[StrategyConfig, Role.LATER_ROUNDS | Role.STRATEGY] = StrategyConfig()
    """The keys beside `name` are the strategy's own options."""

    def problems(self, data: DataConfig) -> Iterator[Problem]:
        classes = {folded(name): name for name in data.classes}
        owners = dict(classes)
        for name, others in self.tool_classes.items():
            key = ("active", "tool_classes", name)
            if (owner := classes.get(folded(name))) is None:
                advice = f"Write CLASS: NAME_IN_THE_TOOL. {suggest(name, data.classes)}"
                yield Problem(f"{dotted(key)} is for no class in data.classes. {advice}", (key,))
                continue
            for other in others:
                if not other.strip() or not other.isprintable():
                    yield Problem(f"{dotted(key)} holds {other!r:.60}. Give a name on one line.", (key,))
                elif (rival := owners.setdefault(folded(" ".join(other.split())), owner)) != owner:
                    text = f"{dotted(key)}: '{other}' would stand for both {rival} and {owner}. Choose another name."
                    yield Problem(text, (key,))

    def cost(self, boxes: int, empty_regions: int) -> float:
        """Every box that has come back, and the charge for the regions that brought none."""
        return boxes + self.empty_cost * empty_regions

    def charged(self, initial: float, total: float) -> float:
        """The part of a run's cost that its budget counts. The papers, which buy frames, leave the initial set out."""
        return total if self.unit == "boxes" else total - initial

    def frames_by_round(self, first: int, pool: int) -> list[int]:
        """How many frames each round trains on at most, if no box budget stops the run early."""
        sizes = [min(first, pool)]
        # A frame that is labelled in part can be opened again.
        while len(sizes) <= self.rounds and sizes[0 if self.unit == "boxes" else -1] < pool:
            sizes.append(min(sizes[-1] + self.per_round, pool))
        return sizes


class Config(Section):
    seed: Annotated[Seed, Role.FIRST_BATCH] = 0
    """All randomness derives from the seed."""
    device: Annotated[str, AfterValidator(_check_device), Role.SETUP] = "auto"
    """The device is `auto`, `cpu`, `cuda` or `cuda:N`."""
    precision: Annotated[Literal["auto", "fp32", "bf16"], Role.TRAINING | Role.INCIDENTAL] = "auto"
    """`auto` is bf16 where the hardware has it."""
    inference_batch_size: Annotated[PositiveInt | None, Role.SETUP] = None
    """Evaluation and selection take so many frames at once. The default suits the device."""
    workers: Annotated[Annotated[int, Field(ge=0, le=256)] | None, Role.SETUP] = None
    """So many processes load data. The default suits the device, and results do not depend on it."""
    plugins: Annotated[NameList, Role.SETUP] = ()
    """These Python files or modules define more strategies, detectors or data sets."""
    data: Annotated[DataConfig, SerializeAsAny(), Role.DATA]
    augment: Annotated[AugmentConfig, Role.TRAINING] = AugmentConfig()
    model: Annotated[ModelConfig, SerializeAsAny(), Role.DETECTOR | Role.WEIGHTS]
    train: Annotated[TrainConfig, Role.TRAINING] = TrainConfig()
    active: Annotated[ActiveConfig, Role.LATER_ROUNDS] = ActiveConfig()

    @field_validator("data", "model", mode="wrap")
    @classmethod
    def _as_named_class(cls, given: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return validate(given)
        section = NAMED_SECTIONS[str(info.field_name)](str(look_up(given, ("name",))))
        if "name" in vars(section):
            given = {key: value for key, value in given.items() if key.lower() != "name"}
        return section.model_validate(given)

    def for_round(self, index: int) -> "Config":
        """The settings that a round of the loop trains with."""
        if index or not self.active.initial_epochs:
            return self
        return self.changed("train", epochs=self.active.initial_epochs, steps=None)

    def changed(self, section: str, **settings: Any) -> "Config":
        """A copy with other values in one section. They are not checked."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=settings)})


NAMED_SECTIONS: dict[str, Callable[[str], type[Section]]] = {"data": data_class, "model": model_class}
"""The keys of these sections depend on the class that their `name` chooses."""
