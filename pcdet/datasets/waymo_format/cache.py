"""A segment's decoded frames: `points.bin`, `labels.npy`, and the `index.json` that vouches for them.

Points are only ever appended and the index is replaced last, so readers need no lock and an interruption does no harm.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from pcdet.datasets.waymo_format.packing import PACKED, REACH, features, pack, unpack, usable
from pcdet.datasets.waymo_format.processed import ProcessedSegment
from pcdet.datasets.waymo_format.segment import LABEL, TESTING, Frame, Segment, blaming
from pcdet.errors import UserError
from pcdet.files import replacing, write_text

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


class CachedFrame(NamedTuple):
    timestamp: int | None
    start: int
    stop: int
    """Its rows of `points.bin`."""


@dataclass(frozen=True)
class Index:
    """Says nothing about labels."""

    numbers: Sequence[int] = ()
    """Of all the segment's frames, or none if they have not been listed."""
    context: str = ""
    entries: dict[int, CachedFrame] = field(default_factory=dict)
    """The frames decoded so far, in the order of `points.bin`."""

    @property
    def rows(self) -> int:
        return next(reversed(self.entries.values())).stop if self.entries else 0

    def lacks(self, numbers: Iterable[int]) -> list[int]:
        return [number for number in numbers if number not in self.entries]


class CachedSegment:
    def __init__(self, source: Segment, cache: Path) -> None:
        self.source = source
        with blaming(source.path):
            states = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, source.files())]
        self.folder = cache / f"{source.name}.{_digest(source.path.resolve())}" / _digest(FORMAT_VERSION, states)
        self._points, self._labels = self.folder / "points.bin", self.folder / "labels.npy"
        self.index = self._read_index()

    def locked(self) -> FileLock:
        """Hold this to refresh or to add frames. It raises filelock's Timeout if another process has it."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_name("lock"), blocking=False)

    def refresh(self) -> None:
        """Take up what other processes have done; or, if that is nothing, list the frames."""
        self.index = self._read_index()
        if self.index.numbers:
            return
        with blaming(self.source.path):
            if not (numbers := self.source.numbers()):
                raise ValueError("it holds no frames")
        self.start(numbers)

    def start(self, numbers: Sequence[int]) -> None:
        """Begin with no frame decoded, in place of whatever was made from earlier states of the files."""
        for outdated in filter(Path.is_dir, self.folder.parent.glob("*")):
            shutil.rmtree(outdated)
        self._commit(Index(numbers))

    def add(self, frames: Iterable[Frame]) -> None:
        """All of them, or none."""
        context, entries, rows, labels = self.index.context, {}, self.index.rows, []
        with self._points.open("ab") as file:
            file.truncate(rows * PACKED.itemsize)
            for frame in frames:
                packed = np.empty(0, PACKED) if frame.points is None else pack(*self._clean(frame.points, frame.number))
                file.write(packed.data)
                context, entries[frame.number] = frame.context, CachedFrame(frame.timestamp, rows, rows + len(packed))
                rows += len(packed)
                labels += [] if frame.labels is None else [frame.labels]
            file.flush()
            os.fsync(file.fileno())
        if labels:
            earlier = self._all_labels() if self._labels.exists() else np.empty(0, LABEL)
            every = np.concatenate([earlier[np.isin(earlier["frame"], list(self.index.entries))], *labels])
            with replacing(self._labels) as scratch, scratch.open("wb") as file:
                np.save(file, every)
        self._commit(Index(self.index.numbers, context, self.index.entries | entries))

    def points(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Their features, and which lie in a no-label zone."""
        if isinstance(self.source, ProcessedSegment):
            return self._clean(self.source.points(number), number)
        _, start, stop = self.index.entries[number]
        packed = np.fromfile(self._points, PACKED, stop - start, offset=start * PACKED.itemsize)
        if len(packed) < stop - start:
            raise UserError(f"{self._points} has been cut off since it was opened. Run again to decode it anew.")
        return unpack(packed)

    def has_boxes(self) -> bool:
        """Whether any frame decoded so far has a label. In a TFRecord, a test frame looks just like an empty one."""
        return self._labels.exists() and len(self._all_labels()) > 0

    def labels(self, number: int) -> np.ndarray:
        if self.source.folder == TESTING and not self.has_boxes():
            raise UserError(f"{self.source.path} is a test segment, which has no labels. Leave it out of the split.")
        if not self._labels.exists():
            raise UserError(
                f"{self.source.path} comes without labels. Download the segment's lidar_box file, or process it with "
                f"its labels. If it has them, delete {self.folder}."
            )
        every = self._all_labels()
        return every[every["frame"] == number]

    def _all_labels(self) -> np.ndarray:
        try:
            return np.asarray(np.lib.format.open_memmap(self._labels, "r"))
        except ValueError:
            raise UserError(f"{self._labels} is damaged. Delete {self.folder} to have it made again.") from None

    def _clean(self, points: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
        kept = usable(points)
        if lost := len(points) - len(kept):
            text = "%s, frame %d: left out %d point(s) that are NaN, infinite or over %d m away."
            logger.warning(text, self.source.path, number, lost, REACH)
        return features(kept)

    def _read_index(self) -> Index:
        """A cache that is damaged counts as none."""
        try:
            numbers, context, rows = json.loads((self.folder / "index.json").read_bytes())
            index = Index(
                numbers, context, {number: CachedFrame(time, start, stop) for number, time, start, stop in rows}
            )
            return index if not index.rows or self._points.stat().st_size >= index.rows * PACKED.itemsize else Index()
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return Index()

    def _commit(self, index: Index) -> None:
        rows = [(number, *entry) for number, entry in index.entries.items()]
        write_text(self.folder / "index.json", json.dumps([index.numbers, index.context, rows]))
        self.index = index


def _digest(*facts: object) -> str:
    return hashlib.blake2b(repr(facts).encode(), digest_size=6).hexdigest()
