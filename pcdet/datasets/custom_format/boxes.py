"""Boxes as people's files and tools hold them: with the name of a class, and with attributes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from pcdet.config.spelling import folded
from pcdet.structures.boxes import EVERYWHERE, MIN_SIZE, OTHER_CLASS, Boxes, Coverage, Detections, Labels

MAX_BOXES, MAX_CLASSES = 10_000, 200
REGION, AS_REGION = "LabelInside", "role=region"
"""In a package, a box of this class and with this pair marks a region that is asked for."""
MAX_VALUE = 1e8
_TOLERANCE = 0.0075
"""This lies between a rounding error and the least edit that survives rounding."""


@dataclass(frozen=True, eq=False)
class NamedBoxes:
    """Boxes as a file has them, before their names are looked up in `data.classes`."""

    geometry: np.ndarray
    """(n, 7) float32."""
    names: tuple[str, ...]
    scores: np.ndarray | None = None
    attributes: tuple[str, ...] = ()
    """Each box has its `key=value` pairs as one text, unless no box has any."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def objects(self) -> np.ndarray:
        """The geometry, without the boxes that have a role."""
        roles = [row for row, pairs in enumerate(self.attributes) if "role=" in pairs]
        return np.delete(self.geometry, roles, axis=0)

    @classmethod
    def of(cls, boxes: Boxes, classes: Sequence[str]) -> Self:
        """Boxes of other classes have no name, and are left out."""
        boxes = boxes[boxes.classes != OTHER_CLASS]
        names = tuple(classes[position] for position in boxes.classes)
        return cls(boxes.geometry, names, boxes.scores if isinstance(boxes, Detections) else None)

    def labels(self, classes: Sequence[str]) -> Labels:
        positions = {class_key(name): position for position, name in enumerate(classes)}
        found = np.array([positions.get(class_key(name), OTHER_CLASS) for name in self.names], np.int64)
        labels = Labels(self.geometry, found, pastable=np.ones(len(self), bool))
        return _with_attributes(labels, self.attributes) if any(self.attributes) else labels

    def detections(self, classes: Sequence[str]) -> Detections:
        """Boxes without scores count as equally sure."""
        scores = np.ones(len(self), np.float32) if self.scores is None else self.scores
        found = replace(self, attributes=()).labels(classes).classes
        boxes = Detections(self.geometry, found, scores, np.arange(len(self)))
        return boxes[np.argsort(-scores, kind="stable")]


class Box(NamedTuple):
    """One box as annotation tools exchange it."""

    x: float
    y: float
    z: float
    length: float
    width: float
    height: float
    heading: float
    name: str
    attributes: str = ""

    @property
    def is_region(self) -> bool:
        return AS_REGION in self.attributes.split()


def unpacked(boxes: NamedBoxes) -> tuple[Box, ...]:
    rows = zip_longest(boxes.geometry.tolist(), boxes.names, boxes.attributes, fillvalue="")
    return tuple(Box._make([*row, name, attributes]) for row, name, attributes in rows)


def packed(boxes: Sequence[Box]) -> NamedBoxes:
    geometry = np.array([box[:7] for box in boxes], np.float32).reshape(-1, 7)
    return NamedBoxes(geometry, tuple(box.name for box in boxes), attributes=tuple(box.attributes for box in boxes))


def same_boxes(these: Sequence[Box], those: Sequence[Box]) -> bool:
    """Whether they differ by no more than their order, whole turns, a tool's rounding and their attributes."""
    if len(these) != len(those):
        return False
    geometry, names = packed(those).geometry, np.array([class_key(box.name) for box in those])
    unmatched = np.ones(len(those), bool)
    for box in these:
        gaps = geometry - box[:7]
        gaps[:, 6] = (gaps[:, 6] + math.pi) % math.tau - math.pi
        twins = np.flatnonzero(unmatched & (names == class_key(box.name)) & (np.abs(gaps).max(axis=1) <= _TOLERANCE))
        if not len(twins):
            return False
        unmatched[twins[0]] = False
    return True


def _with_attributes(labels: Labels, attributes: Sequence[str]) -> Labels:
    pairs = [dict(pair.split("=", 1) for pair in text.split()) for text in attributes]
    tracks, origins, roles = (np.array([one.get(key, "") for one in pairs]) for key in ("track", "origin", "role"))
    velocities = np.array([[one.get("vx", "nan"), one.get("vy", "nan")] for one in pairs], np.float32)
    labels = replace(labels, velocities=velocities, tracks=tracks, origins=origins)
    is_region, is_ignored = roles == "region", roles == "ignored"
    if not (is_region | is_ignored).any():
        return labels
    coverage = Coverage(labels.geometry[is_region] if is_region.any() else EVERYWHERE, labels.geometry[is_ignored])
    return replace(labels, classes=np.where(is_ignored, OTHER_CLASS, labels.classes), coverage=coverage)[~is_region]


def class_key(name: str) -> str:
    """What two spellings of one class share."""
    return " ".join(folded(name).split())


def is_box(geometry: np.ndarray) -> np.ndarray:
    """Which rows have a place and a size."""
    return (np.abs(geometry) < MAX_VALUE).all(axis=-1) & (geometry[..., 3:6] > MIN_SIZE).all(axis=-1)
