"""The sets of frames that a strategy is given. Each is read by mapping a function over its batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pcdet.datasets.base import FrameInfo
from pcdet.errors import UserError
from pcdet.seeding import derive_seed
from pcdet.selection.sketch import Sketch
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.view import View
from pcdet.structures.batches import Targets
from pcdet.structures.boxes import Labels

Reader = Callable[[View], Tensor]
Readers = Callable[[View], Sequence[Tensor]]

MIN_SKETCH_WIDTH = 32
MAX_EXAMPLES = 4000


class DetectionRows(NamedTuple):
    """One row for each detection."""

    frames: np.ndarray
    """Positions in the set, ascending."""
    classes: np.ndarray
    values: np.ndarray


class FrameSet:
    """Frames in a seeded random order, whatever order they were given in. A frame's position never changes."""

    description: ClassVar[str] = "Scanning"

    def __init__(self, scanner: Scanner, ids: Iterable[str]) -> None:
        self._scanner = scanner
        self.ids = sorted(set(ids), key=lambda frame_id: derive_seed(scanner.seed, "order", frame_id))
        self.classes = scanner.config.data.classes
        self.candidate_count = scanner.candidate_count
        self.device = scanner.device
        self.batched = True
        """Otherwise frames are scanned one by one, and not even their rounding depends on the batch size."""
        self._class_counts = None if self.ids else np.zeros((0, len(self.classes)), int)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def info(self) -> list[FrameInfo]:
        """Each frame's drive, time and pose, as far as they are known."""
        return list(map(self._scanner.scans.info, self.ids))

    @property
    def is_scanned(self) -> bool:
        return self._class_counts is not None

    @property
    def class_counts(self) -> np.ndarray:
        """(frames, classes): the number of detections. Any `map` notes them, and only otherwise do they cost a scan."""
        if self._class_counts is None:
            self.map(lambda view: view.class_counts)
        assert self._class_counts is not None
        return self._class_counts

    def subset(self, positions: np.ndarray | Iterable[int]) -> Self:
        positions = np.fromiter(positions, int)
        subset = copy(self)
        subset.ids = [self.ids[position] for position in positions]
        subset._class_counts = None if self._class_counts is None else self._class_counts[positions]
        return subset

    def map(self, signal: Reader, keep: bool = False) -> np.ndarray:
        """The rows of `signal(view)`, one for each frame.

        Say `keep` if some of the frames will be mapped again: they then skip the trunk, memory permitting.
        """
        return self.map_many(lambda view: [signal(view)], keep)[0] if self.ids else np.empty((0, 0), np.float32)

    def map_many(self, signals: Readers, keep: bool = False) -> list[np.ndarray]:
        """Like `map`, for a function that returns several tensors."""
        results: list[np.ndarray] = []
        for rows, parts in self._scan(signals, keep):
            results = results or [np.empty((len(self), *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results

    def map_detections(self, signal: Reader, keep: bool = False) -> DetectionRows:
        """Of `signal(view)`, shaped (frames, R, ...), the rows that are detections. The set must not be empty."""
        classes, kept_values = [], []
        for _, (values, kept, all_classes) in self._scan(
            lambda view: [signal(view), view.detections.kept, view.detections.classes], keep
        ):
            classes.append(all_classes[kept])
            kept_values.append(values[kept])
        frames = np.repeat(np.arange(len(self)), self.class_counts.sum(1))
        return DetectionRows(frames, np.concatenate(classes), np.concatenate(kept_values))

    def sketch(self, vector_count: int | None = None, signed: bool = True) -> Sketch:
        """A function that shortens vectors until one per frame, or `vector_count` of them, fit under the memory cap."""
        width = self._scanner.memory_cap // (4 * (vector_count or len(self)))
        return Sketch(max(width, MIN_SKETCH_WIDTH), derive_seed(self._scanner.seed, "sketch"), signed)

    def _scan(self, signals: Readers, keep: bool) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Each batch's positions and signals. No batch depends on another."""
        is_first = not self.is_scanned
        read = partial(_read_view, signals, is_first)
        # Filled in place, since a small tensor kept from each batch would fragment the heap.
        counts, start = np.zeros((len(self), len(self.classes)), int), 0
        for size, parts in self._scanner.scan(read, self.ids, self.description, keep, self.batched):
            rows = slice(start, start + size)
            start += size
            if is_first:
                counts[rows] = parts.pop()
            yield rows, parts
        if is_first:
            self._class_counts = counts


class Pool(FrameSet):
    """The unlabelled frames that have points in range."""

    description = "Scanning the pool"


class LabelledSet(FrameSet):
    """The labelled frames. They are scanned one by one, since training on them would magnify a batch's rounding."""

    description = "Scanning labelled frames"

    def __init__(self, scanner: Scanner, labels: Mapping[str, Labels]) -> None:
        super().__init__(scanner, labels)
        self.labels = labels
        self.batched = False

    @property
    def true_class_counts(self) -> np.ndarray:
        """(classes,): the labelled boxes."""
        counts = (self.labels[frame_id].class_counts(len(self.classes)) for frame_id in self.ids)
        return sum(counts, np.zeros(len(self.classes), int))

    def examples(self, signals: Readers) -> list[Tensor]:
        """Tensors to train on, from the frames with points in range among the first `MAX_EXAMPLES`; or none at all."""
        if not self.ids:
            return []
        sample = self.subset(range(min(len(self), MAX_EXAMPLES)))
        arrays = sample.map_many(lambda view: [view.valid.any(1), *signals(view)], keep=True)
        if not arrays[0].any():
            return []
        rows = slice(None) if arrays[0].all() else arrays[0]
        return [torch.from_numpy(array[rows]).to(self.device) for array in arrays[1:]]

    def targets(self, view: View) -> Targets:
        return Targets.pad([self.labels[frame_id] for frame_id in view.frames.ids]).to(view.valid.device)


def _read_view(signals: Readers, is_first: bool, view: View) -> tuple[int, list[np.ndarray]]:
    """A batch's size and signals, on the host. A first scan adds the class counts."""
    tensors = [*signals(view), *([view.class_counts] if is_first else [])]
    return len(view.valid), [_to_rows(tensor, len(view.valid)) for tensor in tensors]


def _to_rows(values: Tensor, frame_count: int) -> np.ndarray:
    values = torch.as_tensor(values)
    if values.shape[:1] != (frame_count,):
        raise UserError(
            f"A strategy's function returned the shape {tuple(values.shape)} for a batch of {frame_count} frames. "
            "It must return one row for each frame."
        )
    return values.detach().cpu().numpy()
