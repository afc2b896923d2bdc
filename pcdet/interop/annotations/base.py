"""What every annotation format offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import ClassVar, NamedTuple

from pcdet.interop.annotations import TOOLS
from pcdet.interop.annotations.boxes import Box
from pcdet.interop.annotations.export import ExportFile

Frames = Mapping[str, Sequence[Box]]
"""Boxes by frame id."""


class ReturnedFrame(NamedTuple):
    id: str
    boxes: Sequence[Box]
    source: PurePath


class Tool(ABC):
    """Subclassing registers the class under its `name`."""

    name: ClassVar[str]
    title: ClassVar[str]
    clouds: ClassVar[str]
    """A package's folder of clouds."""
    how_to: ClassVar[str]
    """From a package to an export, for whoever opens it."""
    lists_untouched_frames: ClassVar[bool]
    """If so, a frame without boxes may be one that nobody has looked at."""

    def __init_subclass__(cls) -> None:
        TOOLS.add(cls.name, cls)

    @abstractmethod
    def write(self, folder: Path, frames: Frames, classes: Sequence[str]) -> None:
        """Complete a package that has its clouds. Where a tool allows it, a frame without boxes gets no file."""

    @abstractmethod
    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        """Those in this format. Damaged ones are among them, so that they are refused and not overlooked."""

    @abstractmethod
    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]: ...


def write_json(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")
