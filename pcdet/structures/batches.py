"""What goes into a detector: a batch of scans and, apart from them, their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pcdet.structures.boxes import OTHER_CLASS, Boxes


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

    @classmethod
    def pad(cls, labels: Sequence[Boxes]) -> Self:
        wanted = [frame[frame.classes != OTHER_CLASS] for frame in labels]
        length = max(1, *map(len, wanted))
        boxes = np.zeros((len(wanted), length, 7), np.float32)
        classes = np.full((len(wanted), length), OTHER_CLASS)
        for index, frame in enumerate(wanted):
            boxes[index, : len(frame)] = frame.geometry
            classes[index, : len(frame)] = frame.classes
        return cls(torch.from_numpy(boxes), torch.from_numpy(classes))
