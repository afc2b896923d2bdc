"""One frame's boxes, in NumPy.

A box is (x, y, z, length, width, height, heading) in the LiDAR frame: its geometric centre, with x forward, z up
and the heading counter-clockwise from +x.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

MIN_SIZE = 1e-9
"""A side must be longer. A shorter one could round to 0 in float32, and losses take its logarithm."""
OTHER_CLASS = -1
"""The class of an object that is labelled, but is none of the configured classes."""


@dataclass(frozen=True, eq=False)
class Boxes:
    geometry: np.ndarray
    """(n, 7) float32."""
    classes: np.ndarray
    """(n,) int64 positions in `data.classes`."""

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def class_counts(self, class_count: int) -> np.ndarray:
        return np.bincount(self.classes[self.classes != OTHER_CLASS], minlength=class_count)


@dataclass(frozen=True, eq=False)
class Labels(Boxes):
    """True boxes. Those of `OTHER_CLASS` block pasting, but are neither targets nor counted in a budget."""

    pastable: np.ndarray
    """(n,) bool: seen clearly enough to be pasted into other frames."""


@dataclass(frozen=True, eq=False)
class Detections(Boxes):
    """Predicted boxes, best first."""

    scores: np.ndarray
    """(n,) float32 in [0, 1]."""
    rows: np.ndarray
    """(n,) int64: the candidate that each box came from."""
