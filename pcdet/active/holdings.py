"""The labels that people have made: those in the data set's folder, and over them those imported into the run."""

import logging
from collections.abc import Mapping, Sequence

from pcdet.active.ledger import Ledger
from pcdet.active.requests import read_prelabels
from pcdet.datasets.base import Dataset, Split
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.ids import sample_of
from pcdet.evaluation.plain.detections import score_plain_detections
from pcdet.evaluation.scoring import score_detections
from pcdet.interop.annotations.boxes import Box, packed, same_boxes, unpacked
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)


class Holdings(Dataset):
    """A data set of just those frames that have such labels and are not skipped."""

    def __init__(self, dataset: Dataset, ledger: Ledger) -> None:
        super().__init__(dataset.config)
        self.scans = dataset.scans
        splits = {"train": dataset.ids("train"), "val": dataset.ids("val")}
        others = [one for ids in splits.values() for one in ids if one not in ledger.versions]
        own = {one: dataset.labels(one) for one in others if one not in ledger.skipped and dataset.has_labels(one)}
        self._labels = _without_prelabels(own, read_prelabels(ledger.run), self.config.classes)
        self._labels |= {one: packed(boxes).labels(self.config.classes) for one, boxes in ledger.current().items()}
        self._ids = {split: [one for one in ids if one in self._labels] for split, ids in splits.items()}
        self._usable = {split: [one for one in ids if one not in ledger.skipped] for split, ids in splits.items()}

    def usable_ids(self, split: Split) -> list[str]:
        """Those of the whole data set that are not skipped, with labels or without."""
        return self._usable[split]

    def listed_ids(self, split: Split) -> list[str]:
        return self._ids[split]

    def has_labels(self, frame_id: str) -> bool:
        return frame_id in self._labels

    def labels(self, frame_id: str) -> Labels:
        return self._labels[frame_id]

    def of_split(self, split: Split) -> dict[str, Labels]:
        return {frame_id: self._labels[frame_id] for frame_id in self._ids[split]}


score_detections.register(Holdings, score_plain_detections)


def _without_prelabels(
    own: Mapping[str, Labels], prelabels: Mapping[str, Sequence[Box]], classes: Sequence[str]
) -> dict[str, Labels]:
    """A package's files may have been copied in among the user's labels."""
    copied = [
        frame_id
        for frame_id, boxes in prelabels.items()
        if frame_id in own
        and len(own[frame_id]) == len(boxes)
        and same_boxes(unpacked(NamedBoxes.of(own[frame_id], classes)), boxes)
    ]
    if copied:
        logger.warning(
            "The label files of %d frame(s) hold our own pre-labels unchanged (%s), and do not count. "
            "If people have checked them, import them with --accept-unchanged.",
            len(copied),
            sample_of(copied),
        )
    left_out = set(copied)
    return {frame_id: labels for frame_id, labels in own.items() if frame_id not in left_out}
