"""What KITTI and Waymo share: splits with names, and a test set whose labels only the benchmark's server has."""

import logging
from abc import abstractmethod

from pcdet.config.data import ListedSplitsConfig
from pcdet.datasets.base import Dataset
from pcdet.errors import UserError, sample_of

logger = logging.getLogger(__name__)

TEST = "test"
"""The split of the benchmark's test set."""


class Benchmark(Dataset):
    config: ListedSplitsConfig

    @abstractmethod
    def in_both_splits(self) -> list[str]:
        """The entries that the two splits share."""

    @abstractmethod
    def check_scoring(self) -> None:
        """Refuse validation labels that would give a meaningless AP."""

    def submission_ids(self) -> list[str]:
        """Every frame of the validation split, since a server counts those that are left out as missed."""
        return self.listed_ids("val")

    def overlap(self) -> str | None:
        """What the splits share, in words."""
        both, data = self.in_both_splits(), self.config
        where = f"in both '{data.train_split}' and '{data.val_split}' of {data.root}"
        return f"{len(both)} of the validation entries ({sample_of(both)}) are {where}" if both else None

    def check_validation(self) -> None:
        unscored = f"To train for a submission, with no AP, set data.val_split={TEST}."
        if overlap := self.overlap():
            raise UserError(
                f"{overlap}, so AP would be measured on training data. Remove them from one split, or choose others "
                f"with data.train_split and data.val_split. {unscored}"
            )
        self.check_scoring()
        if not any(map(self.has_labels, self.ids("val"))):
            problem = f"The split '{self.config.val_split}' of {self.config.root} has no labels to score against"
            if self.config.val_split != TEST:
                raise UserError(f"{problem}. Add them, or choose another data.val_split. {unscored}")
            logger.warning("%s in training. `pcdet test` then writes its submission.", problem)
