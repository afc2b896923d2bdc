"""A selection, and its files."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from pcdet.files import write_text
from pcdet.runs.rounds import Rows, as_boxes
from pcdet.structures.boxes import region_around

NOTES = "selection_notes.txt"
_BOX_COLUMNS = ("x", "y", "z", "length", "width", "height", "heading")


class PickedFrame(NamedTuple):
    id: str
    score: float = math.nan
    predicted: tuple[int, ...] = ()
    """Detections per class, if a detector saw the frame."""
    box: tuple[float, ...] = ()
    """If only a region is picked, it lies around this detection. `predicted` then counts that alone."""


@dataclass(frozen=True)
class Selection:
    frames: tuple[PickedFrame, ...]
    """The frames are in the order in which they were picked."""
    classes: tuple[str, ...] = ()
    stages: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each stage has a name, and the frames that survived it."""
    notes: tuple[str, ...] = ()
    """These are the strategy's warnings, which reports repeat."""

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        return cls(tuple(map(PickedFrame, ids)))

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(frame.id for frame in self.frames))

    @property
    def regions(self) -> dict[str, Rows]:
        """By frame, where only regions are picked."""
        regions: dict[str, Rows] = {}
        for pick in self.frames:
            if pick.box:
                regions.setdefault(pick.id, []).extend(map(tuple, region_around(as_boxes([pick.box])).tolist()))
        return regions

    def first(self, count: int) -> Self:
        return replace(self, frames=self.frames[:count])

    def write(self, folder: Path) -> None:
        """Write any notes and stages, and then `selection.csv`. An unknown value is an empty cell."""
        if self.notes:
            write_text(folder / NOTES, "".join(f"{note}\n" for note in self.notes))
        else:
            (folder / NOTES).unlink(missing_ok=True)
        if self.stages:
            survivors = ([_as_text(frame_id), name] for name, ids in self.stages for frame_id in ids)
            _write_csv(folder / "stages.csv", ["frame_id", "stage"], survivors)
        else:
            (folder / "stages.csv").unlink(missing_ok=True)
        rows = (
            [
                _as_text(frame_id),
                "" if math.isnan(score) else f"{score:.6g}",
                *(predicted or [""] * len(self.classes)),
                *(f"{value:.2f}" for value in region_around(as_boxes([box] if box else [])).flat),
            ]
            for frame_id, score, predicted, box in self.frames
        )
        header = ["frame_id", "score", *(f"predicted_{name}" for name in self.classes)]
        header += [f"region_{name}" for name in _BOX_COLUMNS if self.regions]
        _write_csv(folder / "selection.csv", header, rows)


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading a formula. To undo it, remove one."""
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r'")) else cell


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())
