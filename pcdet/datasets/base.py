"""What every data set offers. Scans and labels are read through separate objects."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from pcdet.config.data import CustomConfig, DataConfig, KittiConfig, PlainApConfig
from pcdet.datasets.clouds.intensity import require_scaled
from pcdet.datasets.clouds.placement import JUDGED, require_upright
from pcdet.datasets.conventions import require_fit
from pcdet.datasets.ids import read_some
from pcdet.errors import UserError, sample_of
from pcdet.registry import DATASETS
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)

Split = Literal["train", "val"]


class FrameInfo(NamedTuple):
    """Where and when a frame was recorded, as far as that is known."""

    drive: str | None = None
    time: float | None = None
    """It is counted in seconds."""
    pose: np.ndarray | None = None
    """This (3, 4) matrix leads from the frame's coordinates to the drive's."""


class Scans(ABC):
    """A data set without its labels: all that training and selection are given."""

    intensity_scale: float = 1
    """The `stored_points` have their intensity divided by this."""

    @abstractmethod
    def points(self, frame_id: str) -> np.ndarray:
        """(n, point_columns) finite float32, not yet cropped to the range. There may be none."""

    def stored_points(self, frame_id: str) -> np.ndarray:
        """The points before the config's scale is applied to their intensity."""
        return self.points(frame_id)

    def ground(self, frame_id: str) -> np.ndarray | None:
        """The road as (a, b, c) with z = ax + by + c, if it is known."""
        return None

    def digest(self, frame_id: str) -> str:
        """What a cloud and its copies share. It is empty if the format cannot tell."""
        return ""

    def check(self, ids: Sequence[str]) -> None:  # noqa: B027 - most formats leave no room for a mistake
        """Refuse clouds that a detector would misread."""

    def info(self, frame_id: str) -> FrameInfo:
        return FrameInfo()


class Dataset(ABC):
    """Subclassing registers the class under its `name`."""

    name: ClassVar[str]
    Options: ClassVar[type[DataConfig]] = PlainApConfig
    """This class holds the settings under `data`, and checks them."""
    scans: Scans
    simulated = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DATASETS.add(cls.name, cls)

    def __init__(self, config: DataConfig) -> None:
        self.config = config
        self._reported_copies: set[str] = set()

    def ids(self, split: Split) -> list[str]:
        """The frames in use: the split's, or as many of them as `data.train_frames` or `data.val_frames` allows."""
        listed = self.listed_ids(split)
        limit = self.config.train_frames if split == "train" else self.config.val_frames
        count = min(limit or len(listed), len(listed))
        return [listed[step * len(listed) // count] for step in range(count)]

    @abstractmethod
    def listed_ids(self, split: Split) -> list[str]:
        """The whole split."""

    def has_labels(self, frame_id: str) -> bool:
        """Tells without opening them. A frame that is labelled as empty has labels."""
        return True

    @abstractmethod
    def labels(self, frame_id: str) -> Labels:
        """For a frame of the training split, only an oracle may ask."""

    def originals(self, ids: Iterable[str]) -> list[str]:
        """Those of some training frames that may be trained on, since they are no copies of other frames.

        A package that is unpacked among the scans brings copies of the validation clouds, and of those asked for.
        """
        recorded = self.recorded_clouds()
        validation, known = {*map(self.scans.digest, self.ids("val"))} - {""}, {*recorded.values()} - {""}
        if not validation and not known:
            return list(ids)
        digests = {frame_id: self.scans.digest(frame_id) for frame_id in ids}
        copies = {
            one for one, found in digests.items() if found in validation or (found in known and one not in recorded)
        }
        if unreported := sorted(copies - self._reported_copies):
            self._reported_copies |= copies
            logger.warning(
                "%d cloud(s) are copies of validation clouds, or of clouds that the run knows under other names (%s). "
                "They are never chosen or trained on.",
                *(len(unreported), sample_of(unreported)),
            )
        return [frame_id for frame_id in digests if frame_id not in copies]

    def recorded_clouds(self) -> Mapping[str, str]:
        """The digests of the clouds that a run has tied labels or requests to, by frame."""
        return {}

    def other_names(self, frame_id: str) -> list[str]:
        """For `check`: the classes of a frame's objects outside `data.classes`, where the files name them."""
        return []

    def check_validation(self) -> None:
        """Read what scoring will, so that a faulty file shows before a training and not after it."""
        for frame_id in filter(self.has_labels, self.ids("val")):
            self.labels(frame_id)

    def check_labels(self, labels: Mapping[str, Labels]) -> None:
        """Refuse labels of this data set that do not fit their clouds."""
        remedy = "Correct the program that wrote them."
        require_fit(
            list(labels), self.scans.stored_points, lambda one: labels[one].geometry, (), self.config.root, remedy
        )


def judge_clouds(
    ids: Sequence[str], stored_points: Callable[[str], np.ndarray], path_of: Callable[[str], Path], config: DataConfig
) -> None:
    """For a format that leaves it open which way is up, and how intensities are scaled."""
    clouds = {path_of(frame_id): points for frame_id, points in read_some(ids, JUDGED, stored_points).items()}
    require_upright(clouds, config.max_tilt, "raise data.max_tilt")
    if config.point_columns > 3:
        require_scaled(clouds, config.intensity_scale)


def open_dataset(config: DataConfig) -> Dataset:
    for name in "bin_columns", *(() if isinstance(config, KittiConfig) else ("intensity_scale", "max_tilt")):
        if not isinstance(config, CustomConfig) and getattr(config, name) != DataConfig.model_fields[name].default:
            raise UserError(
                f"data.{name} would do nothing to the data set '{config.name}', which has a format of its own. "
                "Remove it, and give it with --set where you name clouds to `predict`."
            )
    return DATASETS[config.name](config)
