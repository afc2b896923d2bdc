"""The pool as a strategy gets it when single detections are picked, and not whole frames."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from pcdet.datasets.custom_format.boxes import is_box
from pcdet.strategies.pool import Pool, Reader
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.view import View
from pcdet.structures.boxes import lie_under, region_around


class OpenBoxes(NamedTuple):
    """One row for each detection that may be asked for."""

    frames: np.ndarray
    """Positions in the pool, ascending."""
    rows: np.ndarray
    """The candidate that each is, in its frame's view."""
    geometry: np.ndarray
    classes: np.ndarray
    scores: np.ndarray


class BoxPool(Pool):
    """A pool whose detections are picked one by one. It includes the frames that are labelled in part."""

    def __init__(self, scanner: Scanner, ids: Iterable[str], taken: Mapping[str, np.ndarray]) -> None:
        """`taken` has each frame's boxes and regions that are labelled, or picked already."""
        super().__init__(scanner, ids)
        self.empty_cost = scanner.config.active.empty_cost
        self._taken = taken
        self._boxes: OpenBoxes | None = None

    @property
    def boxes(self) -> OpenBoxes:
        """The detections whose regions overlap nothing that is known. Like `class_counts`, they may cost a scan."""
        if self._boxes is None:
            self.map_boxes(lambda view: view.valid)
        assert self._boxes is not None
        return self._boxes

    def map_boxes(self, signal: Reader) -> np.ndarray:
        """Of `signal(view)`, shaped (frames, R, ...), the rows of `boxes`."""

        def read(view: View) -> list[Tensor]:
            found = view.detections
            return [signal(view), found.kept, found.boxes, found.classes, found.scores]

        values, columns = [], []
        for positions, (batch, kept, geometry, classes, scores) in self._scan(read, keep=self._boxes is None):
            for slot, position in enumerate(range(positions.start, positions.stop)):
                if self._boxes is None:
                    taken = self._taken.get(self.ids[position], geometry[slot, :0])
                    rows = _open_rows(geometry[slot], scores[slot], kept[slot], taken)
                    columns.append(
                        [np.full(len(rows), position), rows, *(one[slot, rows] for one in (geometry, classes, scores))]
                    )
                else:
                    rows = self._boxes.rows[slice(*np.searchsorted(self._boxes.frames, (position, position + 1)))]
                values.append(batch[slot, rows])
        self._boxes = self._boxes or OpenBoxes(*map(np.concatenate, zip(*columns, strict=True)))
        return np.concatenate(values)

    def subset(self, positions: np.ndarray | Iterable[int]) -> Self:
        subset = super().subset(positions)
        subset._boxes = None
        return subset


def _open_rows(boxes: np.ndarray, scores: np.ndarray, kept: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Best first. No region holds the centre of another, or of a labelled box, so that nothing is paid for twice."""
    rows = np.flatnonzero(kept & is_box(boxes))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    regions = region_around(boxes[rows])
    is_open = ~lie_under(regions, taken).any(axis=1) & ~lie_under(taken, regions).any(axis=0)
    clashes = lie_under(regions, regions)
    for place in range(len(rows)):
        if is_open[place]:
            is_open[place + 1 :] &= ~(clashes[place] | clashes[:, place])[place + 1 :]
    return rows[is_open]
