"""What every data set offers. Scans and labels are read through separate objects."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

import numpy as np

from pcdet.config.schema import DataConfig
from pcdet.datasets import DATASETS
from pcdet.structures.boxes import Labels

Split = Literal["train", "val"]


class Scans(ABC):
    """A data set without its labels: all that training and selection are given."""

    @abstractmethod
    def points(self, frame_id: str) -> np.ndarray:
        """(n, point_columns) finite float32, not yet cropped to the range. There may be none."""

    def stored_points(self, frame_id: str) -> np.ndarray:
        """For `check`: before the config's scale is applied to their intensity."""
        return self.points(frame_id)

    def ground(self, frame_id: str) -> np.ndarray | None:
        """The road as (a, b, c) with z = ax + by + c, if it is known."""
        return None


class Dataset(ABC):
    """Subclassing registers the class under its `name`."""

    name: ClassVar[str]
    scans: Scans
    simulated = False
    labelled_by_people = False
    """The loop starts from the labels that exist and asks people for the rest, where otherwise it plays their part."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DATASETS.add(cls.name, cls)

    def __init__(self, config: DataConfig) -> None:
        self.config = config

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

    def other_names(self, frame_id: str) -> list[str]:
        """For `check`: the classes of a frame's objects outside `data.classes`, where the files name them."""
        return []

    def check_validation(self) -> None:
        """Read what scoring will, so that a faulty file shows before a training and not after it."""
        for frame_id in filter(self.has_labels, self.ids("val")):
            self.labels(frame_id)
