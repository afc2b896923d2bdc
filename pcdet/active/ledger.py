"""The labels that people have sent. Each import adds a numbered folder, and nothing ever changes or removes one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pcdet.config.schema import IMPORTS
from pcdet.datasets.custom_format.boxes import read_boxes, write_boxes
from pcdet.datasets.custom_format.folder import LABELS
from pcdet.datasets.custom_format.imports import FORMAT_VERSION, INDEX, Imports, Index
from pcdet.errors import UserError
from pcdet.files import creating
from pcdet.interop.annotations.base import Frames
from pcdet.interop.annotations.boxes import Box, packed, unpacked


@dataclass(frozen=True)
class Ledger:
    run: Path
    last_number: int
    versions: Mapping[str, Sequence[Sequence[Box]]]
    """Each frame's labels, oldest first."""
    skipped: frozenset[str]

    @classmethod
    def read(cls, run: Path) -> Self:
        imports = Imports.read(run / IMPORTS)
        versions = {
            frame_id: [unpacked(read_boxes(path, strict=True)) for path in files]
            for frame_id, files in imports.files.items()
        }
        return cls(run, imports.last_number, versions, imports.skipped)

    def current(self) -> dict[str, Sequence[Box]]:
        """The latest labels of each frame that is not skipped."""
        return {frame_id: each[-1] for frame_id, each in self.versions.items() if frame_id not in self.skipped}

    def append(self, source: str, frames: Frames, skipped: Sequence[str]) -> Path:
        """Fails, and changes nothing, if another process has appended since this ledger was read."""
        folder = self.run / IMPORTS / f"{self.last_number + 1:04}"
        index = Index(format_version=FORMAT_VERSION, source=source, labelled=tuple(frames), skipped=tuple(skipped))
        try:
            with creating(folder) as scratch:
                (scratch / LABELS).mkdir()
                for frame_id, boxes in frames.items():
                    write_boxes(path := scratch / LABELS / f"{frame_id}.txt", packed(boxes))
                    read_boxes(path, strict=True)  # What goes in stays, so it must be readable.
                index.write(scratch / INDEX)
        except OSError:
            if folder.exists():
                raise UserError(f"Another import has just written {folder}. Run this one again.") from None
            raise
        return folder
