"""Labels and detections that may match."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of labels and of detections, and their overlaps."""

    labels: np.ndarray
    detections: np.ndarray
    overlaps: np.ndarray

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.labels[which], self.detections[which], self.overlaps[which])


def spans(starts: np.ndarray, counts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every i beside each of the `counts[i]` numbers from `starts[i]` on, in blocks that fit in memory."""
    for block in np.array_split(np.arange(len(starts)), 1 + counts.sum() // _PAIRS_AT_ONCE):
        sizes = counts[block]
        owners = np.repeat(block, sizes)
        yield owners, np.arange(len(owners)) + np.repeat(starts[block] - (sizes.cumsum() - sizes), sizes)
