"""A round's own copy of the labels that it trains on."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from pcdet.records import Record
from pcdet.structures.boxes import Labels


class _Frame(Record):
    geometry: list[tuple[float, float, float, float, float, float, float]]
    classes: list[int]


class TrainingSet(Record):
    frames: dict[str, _Frame]

    @classmethod
    def of(cls, labelled: Mapping[str, Labels]) -> Self:
        rows = {name: (labels.geometry.tolist(), labels.classes.tolist()) for name, labels in labelled.items()}
        return cls(frames={name: _Frame(geometry=boxes, classes=classes) for name, (boxes, classes) in rows.items()})

    def labels(self) -> dict[str, Labels]:
        return {name: _labels(frame) for name, frame in self.frames.items()}


def _labels(frame: _Frame) -> Labels:
    geometry = np.array(frame.geometry, np.float32).reshape(-1, 7)
    return Labels(geometry, np.array(frame.classes, np.int64), pastable=np.ones(len(geometry), bool))
