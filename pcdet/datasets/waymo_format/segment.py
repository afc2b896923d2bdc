"""What the three layouts have in common: segments, their frames, and labels as rows of NumPy records."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from pcdet.errors import UserError

TYPES = {"Vehicle": 1, "Pedestrian": 2, "Sign": 3, "Cyclist": 4}
MAX_VALUE, MAX_PER_FRAME = 1e6, 10_000
TESTING = "testing"
UNCOUNTED = -1
"""The points of a label from a release before v1.2."""

_SHARED = [("frame", "<i4"), ("type", "<i4"), ("box", "<f8", 7)]
LABEL = np.dtype([*_SHARED, ("points", "<i4"), ("difficulty", "<i4")])
PREDICTION = np.dtype([*_SHARED, ("score", "<f4"), ("in_zone", "?")])
"""`in_zone`: it overlaps a no-label zone."""
_DECORATED = re.compile(
    r"^(?:individual_files_)?(?:(?P<folder>training|validation|testing)_)?(?:segment-)?"
    r"(?P<name>.+?)(?:_with_camera_labels)?(?:\.tfrecord|\.parquet)?$",
    re.IGNORECASE,
)


def table(dtype: np.dtype, count: int, **columns: object) -> np.ndarray:
    """Columns left out are zero."""
    rows = np.zeros(count, dtype)
    for name, values in columns.items() if count else ():
        rows[name] = values
    return rows


def is_finite(objects: np.ndarray) -> np.ndarray:
    return (np.abs(objects["box"]) < MAX_VALUE).all(axis=1)


def require_point_counts(labels: np.ndarray, source: object) -> None:
    if len(labels) and labels["points"].max() <= 0:
        raise UserError(
            f"None of the {len(labels)} labels in {source} has a count of its points (num_lidar_points_in_box), "
            "which the metric needs. Use labels from release v1.2 or later."
        )


def segment_name(file_name: str) -> str:
    """The context name, without what downloads and OpenPCDet put around it."""
    return _DECORATED.sub(r"\g<name>", file_name)


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    context: str
    timestamp: int | None
    """It is counted in microseconds. The CRB toolbox's folders have none."""
    points: np.ndarray | None
    """As `range_images.COLUMNS` says; None where they are read in place."""
    labels: np.ndarray | None
    """`LABEL` rows; None if the segment comes without."""


@dataclass(frozen=True)
class Segment(ABC):
    path: Path
    """The file that lists its frames."""

    layout: ClassVar[str]

    @property
    def name(self) -> str:
        return segment_name(self.path.stem)

    @property
    def folder(self) -> str:
        """Which of Waymo's splits its place or its name puts it in, if any."""
        return _DECORATED.sub(r"\g<folder>", self.path.stem) or self.home.name

    @property
    @abstractmethod
    def home(self) -> Path:
        """The folder that it was found in."""

    def files(self) -> list[Path]:
        """All that its cache is made from."""
        return [self.path]

    @abstractmethod
    def numbers(self) -> list[int]:
        """The numbers of all its frames, found without decoding any."""

    @abstractmethod
    def frames(self, numbers: Sequence[int]) -> Iterator[Frame]:
        """Some of them, one at a time."""


@contextmanager
def blaming(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Readers say what is wrong with a ValueError, and this says where."""
    caught: tuple[type[Exception], ...] = (ValueError, OSError, *errors)
    try:
        yield
    except caught as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")[:300]
        raise UserError(
            f"Cannot read {path}: {cause}. Fetch the segment again, or leave it out of the split."
        ) from None
