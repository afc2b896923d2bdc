"""One pass over every frame of a data set, keeping a few numbers from each."""

import hashlib
from dataclasses import dataclass

import numpy as np

from pcdet.datasets.base import Dataset, Split
from pcdet.datasets.ids import spread
from pcdet.datasets.samples import within
from pcdet.errors import UserError
from pcdet.ops.geometry import points_per_box
from pcdet.progress import track
from pcdet.structures.boxes import OTHER_CLASS, Labels
from pcdet.survey.sweeps import SweepStatistics

SPLITS: tuple[Split, ...] = ("train", "val")

_SWEEPS = 200


@dataclass(frozen=True, eq=False, slots=True)
class FrameTally:
    id: str
    split: Split
    faults: tuple[str, ...]
    digest: bytes | None
    """Of the points, if they can be read and there are any."""
    points_in_range: int
    sweep: SweepStatistics | None
    """Only a sample of the frames has one."""
    labels: Labels | None
    hollow_boxes: int
    """So many boxes of the configured classes have no point inside."""
    other_names: tuple[str, ...]


def tally_frames(dataset: Dataset) -> list[FrameTally]:
    frames = [(frame_id, split) for split in SPLITS for frame_id in dataset.ids(split)]
    measured = set(spread(frames, _SWEEPS))
    return [_tally(dataset, *frame, frame in measured) for frame in track(frames, "Checking", unit="frame")]


def _tally(dataset: Dataset, frame_id: str, split: Split, measure: bool) -> FrameTally:
    points, labels, faults = np.empty((0, 4), np.float32), None, []
    try:
        points = dataset.scans.stored_points(frame_id)
        dataset.scans.ground(frame_id)
    except UserError as error:
        faults.append(str(error))
    try:
        if dataset.has_labels(frame_id) or (split == "train" and not dataset.config.asks_people):
            labels = dataset.labels(frame_id)
    except UserError as error:
        faults.append(str(error))
    has_others = labels is not None and OTHER_CLASS in labels.classes
    return FrameTally(
        id=frame_id,
        split=split,
        faults=tuple(faults),
        digest=hashlib.sha256(points[:, :3].tobytes()).digest() if len(points) else None,
        points_in_range=int(within(points, dataset.config.range, axes=3).sum()),
        sweep=SweepStatistics.of(points) if measure and len(points) else None,
        labels=labels,
        hollow_boxes=0 if labels is None or faults else _count_hollow(points, labels),
        other_names=tuple(dataset.other_names(frame_id)) if has_others else (),
    )


def _count_hollow(points: np.ndarray, labels: Labels) -> int:
    return int((points_per_box(points, labels.geometry[labels.classes != OTHER_CLASS]) == 0).sum())
