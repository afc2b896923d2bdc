"""One frame's boxes, in NumPy.

A box is (x, y, z, length, width, height, heading) in the LiDAR frame: its geometric centre, with x forward, z up
and the heading counter-clockwise from +x.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

MIN_SIZE = 1e-9
"""A side must be longer. A shorter one could round to 0 in float32, and losses take its logarithm."""
OTHER_CLASS = -1
"""This is the class of an object that is labelled, but is none of the configured classes."""
EVERYWHERE = np.array([[0, 0, 0, 1e6, 1e6, 1e6, 0]], np.float32)
"""This region holds a whole frame."""
_REGION_MARGIN = 0.4
PSEUDO = "pseudo"
"""This is the origin of a box that the detector has given itself to learn from."""


def lie_under(places: np.ndarray, boxes: np.ndarray) -> Any:
    """(n, k) bool for (n, 2 or more) places: whether each lies in each box, seen from above."""
    offsets = ((places[:, :1] - boxes[:, 0]) + 1j * (places[:, 1:2] - boxes[:, 1])) * np.exp(-1j * boxes[:, 6])
    return (np.abs(offsets.real) < boxes[:, 3] / 2) & (np.abs(offsets.imag) < boxes[:, 4] / 2)


def grown(boxes: np.ndarray, margin: float) -> np.ndarray:
    """With so many metres added on each of the four sides."""
    return boxes + np.array([0, 0, 0, 2 * margin, 2 * margin, 0, 0], np.float32)


def region_around(boxes: np.ndarray) -> np.ndarray:
    """It is likely to hold the centre of a detection's object. In centimetres, it survives any tool's rounding."""
    return grown(boxes, _REGION_MARGIN).round(2)


class Coverage(NamedTuple):
    """Which part of a frame was labelled. Both are (k, 7) boxes, of which only the view from above counts."""

    regions: np.ndarray
    """Every object whose centre lies in one of these has a box. Elsewhere, nothing is known."""
    ignored: np.ndarray
    """Whatever lies in these is neither an object to learn nor background."""

    def holds(self, places: np.ndarray) -> np.ndarray:
        """(n,) bool: whether an object with its centre at each place would have a box."""
        return lie_under(places, self.regions).any(axis=1) & ~lie_under(places, self.ignored).any(axis=1)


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
    is_completed: bool = False
    """A detector has labelled the parts of the frame that people have not."""

    @property
    def is_whole(self) -> bool:
        """People have labelled all of the frame."""
        return self.regions is None and not self.is_completed

    @property
    def regions(self) -> np.ndarray | None:
        """The parts that are labelled, unless that is all of the frame."""
        return (
            None
            if self.coverage is None or np.array_equal(self.coverage.regions, EVERYWHERE)
            else self.coverage.regions
        )

    def within(self, regions: np.ndarray) -> Self:
        """What an annotator would return for these regions."""
        ignored = regions[:0]
        if self.coverage:  # Where nobody has looked, no answer can be had.
            ignored = np.concatenate([self.coverage.ignored, regions[~self.coverage.holds(regions)]])
        return replace(self[lie_under(self.geometry, regions).any(axis=1)], coverage=Coverage(regions, ignored))

    def empty_regions(self) -> int:
        """How many regions have brought no box that an earlier one did not."""
        if self.regions is None:
            return 0
        inside = lie_under(self.geometry[self.classes != OTHER_CLASS], self.regions)
        return len(self.regions) - len({int(row.argmax()) for row in inside if row.any()})


@dataclass(frozen=True, eq=False)
class Detections(Boxes):
    """Predicted boxes, best first."""

    scores: np.ndarray
    """(n,) float32 in [0, 1]."""
    rows: np.ndarray
    """(n,) int64: the candidate that each box came from."""
