"""Waymo's .bin files of labels or predictions: one `Objects` message."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcdet.datasets.waymo_format.messages import BOX_FIELDS, new_message, parse
from pcdet.datasets.waymo_format.segment import LABEL, MAX_PER_FRAME, MAX_VALUE, PREDICTION, is_finite, table
from pcdet.errors import UserError
from pcdet.files import replacing

MAX_BYTES = 2**31 - 1
"""Protobuf's own limit."""

_WRITTEN_AT_ONCE = 10_000


class FrameKey(NamedTuple):
    context: str
    timestamp: int

    def __str__(self) -> str:
        return f"{self.context}_{self.timestamp}"


def write_objects(path: Path, objects: np.ndarray, frames: Sequence[FrameKey]) -> None:
    """Labels or predictions, whose `frame` is a position in `frames`."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        # Messages laid end to end read as one.
        for start in range(0, len(objects), _WRITTEN_AT_ONCE):
            block, message = objects[start : start + _WRITTEN_AT_ONCE], new_message("Objects")
            for (frame, kind, _, *rest), box in zip(block.tolist(), block["box"].tolist(), strict=True):
                entry = message.objects.add(context=frames[frame].context.encode(), timestamp=frames[frame].timestamp)
                label = entry.label
                label.type, to = kind, label.box
                to.x, to.y, to.z, to.length, to.width, to.height, to.heading = box
                if objects.dtype == LABEL:
                    label.points, label.difficulty = rest
                else:
                    entry.score, entry.in_zone = rest
            file.write(message.SerializeToString())


class ObjectsFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UserError(f"{path} is over protobuf's limit of 2 GiB. Drop the boxes with the lowest scores.")
            self._data = path.read_bytes()
            self._entries = parse("Objects", self._data).objects
            if self._data and not self._entries:
                raise ValueError("it holds no objects")
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}.") from None
        except ValueError:
            raise UserError(
                f"{path} is cut off, or not a Waymo .bin file. Give one serialised Objects message, such as "
                "`pcdet test` writes, before it is packed for upload."
            ) from None
        self.frames, self._frame_of = self._number_frames()

    def labels(self) -> np.ndarray:
        return self._table(LABEL, points=self._column("label.points"), difficulty=self._column("label.difficulty"))

    def predictions(self) -> np.ndarray:
        rows = self._table(PREDICTION, score=self._column("score"), in_zone=self._column("in_zone"))
        unlikely = ~((rows["score"] >= 0) & (rows["score"] <= 1))
        self._refuse(unlikely, "a score outside 0 to 1", "If the scores are logits, apply a sigmoid.")
        return rows

    def _table(self, dtype: np.dtype, **columns: np.ndarray) -> np.ndarray:
        boxes = np.column_stack([self._column(f"label.box.{name}") for name in BOX_FIELDS])
        rows = table(dtype, len(boxes), frame=self._frame_of, type=self._column("label.type"), box=boxes, **columns)
        self._refuse(~is_finite(rows), f"a value that is NaN, infinite or beyond ±{MAX_VALUE:g}", "Remove them.")
        self._refuse(self._column("camera") != 0, "a camera_name", "Only 3D boxes are scored: leave it unset.")
        crowded = np.bincount(self._frame_of)[self._frame_of] > MAX_PER_FRAME
        self._refuse(crowded, f"over {MAX_PER_FRAME:,} others in their frame", "Check their contexts and timestamps.")
        return rows

    def _number_frames(self) -> tuple[list[FrameKey], np.ndarray]:
        numbers: dict[tuple[bytes, int], int] = {}
        keys = zip(self._values("context"), self._values("timestamp"), strict=True)
        frame_of = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32)
        return [FrameKey(context.decode(errors="replace"), time) for context, time in numbers], frame_of

    def _column(self, field: str) -> np.ndarray:
        return np.asarray(self._values(field))

    def _values(self, field: str) -> Any:
        """Taking a field from all objects at once is ten times quicker, but says nothing of which objects lack it."""
        value_of, count = attrgetter(field), len(self._entries)
        present = value_of(self._merged)
        if len(present) == count:
            return present
        return list(map(value_of, self._entries)) if present else [value_of(self._entries[0])] * count

    @cached_property
    def _merged(self) -> Any:
        return parse("Objects", self._data, as_columns=True).objects

    def _refuse(self, bad: np.ndarray, fault: str, remedy: str) -> None:
        if bad.any():
            first = int(bad.argmax())
            raise UserError(
                f"{self.path}: {bad.sum()} object(s) have {fault}, first number {first + 1}, "
                f"in frame {self.frames[self._frame_of[first]]}. {remedy}"
            )
