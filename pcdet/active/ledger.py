"""The labels that people have sent. Each import adds a numbered folder, and nothing ever changes or removes one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pcdet.active.records import Version
from pcdet.datasets.custom_format.boxes import read_boxes, write_boxes
from pcdet.errors import UserError
from pcdet.files import creating
from pcdet.interop.annotations.base import Frames
from pcdet.interop.annotations.boxes import Box, packed, unpacked

FORMAT_VERSION = 1

_IMPORTS, _INDEX, _LABELS = "imports", "import.json", "labels"


class _Index(Version):
    source: str
    labelled: tuple[str, ...]
    skipped: tuple[str, ...]


@dataclass(frozen=True)
class Ledger:
    run: Path
    last_number: int
    versions: Mapping[str, Sequence[Sequence[Box]]]
    """Each frame's labels, oldest first."""
    skipped: frozenset[str]

    @classmethod
    def read(cls, run: Path) -> Self:
        versions: dict[str, list[Sequence[Box]]] = {}
        skipped: set[str] = set()
        numbered = sorted((int(path.name), path) for path in (run / _IMPORTS).glob("*") if path.name.isdecimal())
        for _, folder in numbered:
            index = _read_index(folder / _INDEX)
            for frame_id in index.labelled:
                boxes = read_boxes(folder / _LABELS / f"{frame_id}.txt", strict=True)
                versions.setdefault(frame_id, []).append(unpacked(boxes))
            skipped = skipped.difference(index.labelled).union(index.skipped)
        return cls(run, numbered[-1][0] if numbered else 0, versions, frozenset(skipped))

    def current(self) -> dict[str, Sequence[Box]]:
        """The latest labels of each frame that is not skipped."""
        return {frame_id: each[-1] for frame_id, each in self.versions.items() if frame_id not in self.skipped}

    def append(self, source: str, frames: Frames, skipped: Sequence[str]) -> Path:
        """Fails, and changes nothing, if another process has appended since this ledger was read."""
        folder = self.run / _IMPORTS / f"{self.last_number + 1:04}"
        index = _Index(format_version=FORMAT_VERSION, source=source, labelled=tuple(frames), skipped=tuple(skipped))
        try:
            with creating(folder) as scratch:
                (scratch / _LABELS).mkdir()
                for frame_id, boxes in frames.items():
                    write_boxes(path := scratch / _LABELS / f"{frame_id}.txt", packed(boxes))
                    read_boxes(path, strict=True)  # What goes in stays, so it must be readable.
                index.write(scratch / _INDEX)
        except OSError:
            if folder.exists():
                raise UserError(f"Another import has just written {folder}. Run this one again.") from None
            raise
        return folder


def _read_index(path: Path) -> _Index:
    if (version := Version.read(path).format_version) != FORMAT_VERSION:
        raise UserError(f"{path} is of format {version}, but this pcdet reads {FORMAT_VERSION}. Upgrade pcdet.")
    return _Index.read(path)
