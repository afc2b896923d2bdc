"""OpenPCDet's processed folders: a pickle of frame descriptions, and an array of points for each frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from pcdet.datasets.clouds.fields import check_count
from pcdet.datasets.waymo_format.pickles import load_plain
from pcdet.datasets.waymo_format.range_images import COLUMNS
from pcdet.datasets.waymo_format.segment import LABEL, TYPES, UNCOUNTED, Frame, Segment, blaming, table

_MAX_NUMBER = 10**6
_HEADER_ERRORS = (TokenError, SyntaxError, TypeError, OverflowError)
"""NumPy parses an array's header as a Python literal, and lets these through."""


class ProcessedSegment(Segment):
    """Its points are decoded already, so they stay where they are."""

    layout = "processed"

    @property
    def home(self) -> Path:
        return self.path.parent.parent

    def numbers(self) -> list[int]:
        with self._descriptions() as descriptions:
            return list(descriptions)

    def frames(self, numbers: Sequence[int]) -> Iterator[Frame]:
        with self._descriptions() as descriptions:
            for number in numbers:
                self.points(number)  # Only the header is read.
                frame = descriptions[number]
                known = frame.get("metadata", {})
                context, time = known.get("context_name", self.name), known.get("timestamp_micros")
                if not isinstance(context, str):
                    raise TypeError("context_name is no text")
                labels = _labels(frame["annos"], number) if "annos" in frame else None
                yield Frame(number, context, None if time is None else int(time), None, labels)

    def points(self, number: int) -> np.ndarray:
        with blaming(path := self.path.with_name(f"{number:04d}.npy"), *_HEADER_ERRORS):
            points = np.lib.format.open_memmap(path, "r")
            if points.shape[1:] != (COLUMNS,) or points.dtype.kind != "f":
                raise ValueError(f"it holds {points.dtype} of shape {points.shape}, not {COLUMNS} floats a point")
            check_count(len(points))
        return np.asarray(points, np.float32, order="C")

    @contextmanager
    def _descriptions(self) -> Iterator[dict[int, Any]]:
        with blaming(self.path):
            frames = load_plain(self.path)
            try:
                descriptions = {int(frame["point_cloud"]["sample_idx"]): frame for frame in frames}
                if not all(0 <= number < _MAX_NUMBER for number in descriptions):
                    raise ValueError(f"a sample_idx is not between 0 and {_MAX_NUMBER:,}")
                yield descriptions
            except (LookupError, TypeError, AttributeError, OverflowError) as error:
                raise ValueError(f"it is not OpenPCDet's list of frames ({type(error).__name__}: {error})") from None


def _labels(annotations: dict[str, Any], number: int) -> np.ndarray:
    names = np.asarray(annotations["name"]).tolist()
    return table(
        LABEL,
        len(names),
        frame=number,
        type=[TYPES.get(name, 0) for name in names],
        box=np.asarray(annotations["gt_boxes_lidar"])[..., :7],
        points=np.asarray(annotations.get("num_points_in_gt", UNCOUNTED)),
        difficulty=np.asarray(annotations["difficulty"]),
    )
