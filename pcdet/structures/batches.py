"""What goes into a detector: a batch of scans and, apart from them, their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pcdet.structures.boxes import EVERYWHERE, OTHER_CLASS, Boxes, Coverage


@dataclass(frozen=True, eq=False)
class TensorGroup:
    """Tensors that move together."""

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: tensor.to(device, non_blocking=True) for name, tensor in self._tensors()})

    def pin_memory(self) -> Self:
        return replace(self, **{name: tensor.pin_memory() for name, tensor in self._tensors()})

    def share_memory(self) -> None:
        for _, tensor in self._tensors():
            tensor.share_memory_()

    def _tensors(self) -> list[tuple[str, Tensor]]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return [(name, value) for name, value in values if isinstance(value, Tensor)]


@dataclass(frozen=True, eq=False)
class Frames(TensorGroup):
    """Scans packed end to end. They carry no labels."""

    ids: tuple[str, ...]
    points: Tensor
    """(points, 3 + features) float32."""
    frame_of_point: Tensor
    """(points,) int64, ascending."""

    @classmethod
    def pack(cls, ids: Sequence[str], scans: Sequence[np.ndarray]) -> Self:
        frame_of_point = np.repeat(np.arange(len(scans)), [len(scan) for scan in scans])
        points = np.concatenate(scans, dtype=np.float32)
        return cls(tuple(ids), torch.from_numpy(points), torch.from_numpy(frame_of_point))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def starts(self) -> Tensor:
        """(frames + 1,): frame i holds the points from `starts[i]` up to `starts[i + 1]`."""
        return torch.searchsorted(self.frame_of_point, torch.arange(len(self) + 1, device=self.points.device))


@dataclass(frozen=True, eq=False)
class Targets(TensorGroup):
    """The true boxes of a batch, padded to one length of at least 1."""

    boxes: Tensor
    """(frames, n, 7) float32. Padding has no size."""
    classes: Tensor
    """(frames, n) int64. Padding is `OTHER_CLASS`."""
    regions: Tensor | None = None
    """(frames, k, 7), as in `Coverage`. There are none if every frame is labelled whole."""
    ignored: Tensor | None = None

    @classmethod
    def pad(cls, labels: Sequence[Boxes]) -> Self:
        wanted = [frame[frame.classes != OTHER_CLASS] for frame in labels]
        boxes = _padded([frame.geometry for frame in wanted], np.float32(0))
        classes = _padded([frame.classes for frame in wanted], np.int64(OTHER_CLASS))
        if all(frame.coverage is None for frame in labels):
            return cls(boxes, classes)
        coverages = [frame.coverage or Coverage(EVERYWHERE, EVERYWHERE[:0]) for frame in labels]
        return cls(boxes, classes, *(_padded(part, np.float32(0)) for part in zip(*coverages, strict=True)))

    def is_labelled(self, places: Tensor) -> Tensor:
        """(frames, n) bool for (frames, n, 2 or more) places: whether one with no box is known to be background."""
        assert self.regions is not None and self.ignored is not None
        return _lie_under(places, self.regions) & ~_lie_under(places, self.ignored)


def _padded(frames: Sequence[np.ndarray], padding: np.generic) -> Tensor:
    rows = np.full((len(frames), max(1, *map(len, frames)), *frames[0].shape[1:]), padding)
    for index, frame in enumerate(frames):
        rows[index, : len(frame)] = frame
    return torch.from_numpy(rows)


def _lie_under(places: Tensor, boxes: Tensor) -> Tensor:
    x, y = (places[:, :, None, :2] - boxes[:, None, :, :2]).unbind(-1)
    _, _, _, length, width, _, heading = boxes[:, None].unbind(-1)
    along, across = x * heading.cos() + y * heading.sin(), y * heading.cos() - x * heading.sin()
    return ((along.abs() < length / 2) & (across.abs() < width / 2)).any(-1)
