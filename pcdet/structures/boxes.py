"""One frame's boxes, in NumPy.

A box is (x, y, z, length, width, height, heading) in the LiDAR frame: its geometric centre, with x forward, z up
and the heading counter-clockwise from +x.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

MIN_SIZE = 1e-9
"""A side must be longer. A shorter one could round to 0 in float32, and losses take its logarithm."""
OTHER_CLASS = -1
"""This is the class of an object that is labelled, but is none of the configured classes."""
EVERYWHERE = np.array([[0, 0, 0, 1e6, 1e6, 1e6, 0]], np.float32)
"""This region holds a whole frame."""


class Coverage(NamedTuple):
    """Which part of a frame was labelled. Both are (k, 7) boxes, of which only the view from above counts."""

    regions: np.ndarray
    """Every object whose centre lies in one of these has a box. Elsewhere, nothing is known."""
    ignored: np.ndarray
    """Whatever lies in these is neither an object to learn nor background."""


@dataclass(frozen=True, eq=False)
class Boxes:
    geometry: np.ndarray
    """(n, 7) float32."""
    classes: np.ndarray
    """(n,) int64 positions in `data.classes`."""
    _: KW_ONLY
    velocities: np.ndarray | None = None
    """(n, 2) float32, in metres a second along x and y. NaN stands for one that is not known."""
    tracks: np.ndarray | None = None
    """(n,) text that names one object in all the frames of a drive, or is empty."""
    origins: np.ndarray | None = None
    """(n,) text that says who or what made each box."""
    coverage: Coverage | None = None
    """With none, the whole frame is labelled."""

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        fields: dict[str, Any] = {
            name: value[which] if isinstance(value, np.ndarray) else value for name, value in vars(self).items()
        }
        return type(self)(**fields)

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
