"""What every annotation format offers, and how tools round and turn their boxes."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated, ClassVar, NamedTuple
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel, Field

from pcdet.annotation.cameras import Picture
from pcdet.annotation.export import ExportFile
from pcdet.datasets.custom_format.boxes import Box
from pcdet.registry import TOOLS
from pcdet.structures.boxes import MIN_SIZE

_OUR_KEYS = ("track", "origin", "role", "vx", "vy")

Number = Annotated[float, Field(gt=-1e7, lt=1e7, allow_inf_nan=False)]
Length = Annotated[float, Field(gt=MIN_SIZE, lt=1e7, allow_inf_nan=False)]


class Xyz(BaseModel):
    x: Number
    y: Number
    z: Number


def rounded(box: Box) -> Box:
    """To CVAT's two decimals. A pre-label that goes out like this comes back the same from every tool."""
    values = (*box[:3], *(max(0.01, size) for size in box[3:6]), math.remainder(box.heading, math.tau))
    return Box._make([*(round(value, 2) for value in values), *box[7:]])


class Upright(NamedTuple):
    """A box without its tilt."""

    box: Box
    lean: float
    """The tilt that was dropped, in degrees."""


def rotation_matrix(order: str, x: float, y: float, z: float) -> np.ndarray:
    """The product of the turns about the axes, as in Rx·Ry·Rz for the order "xyz"."""
    product = np.eye(3)
    for axis in map("xyz".index, order):
        turn, first, second, angle = np.eye(3), (axis + 1) % 3, (axis + 2) % 3, (x, y, z)[axis]
        turn[first, first] = turn[second, second] = math.cos(angle)
        turn[second, first], turn[first, second] = math.sin(angle), -math.sin(angle)
        product = product @ turn
    return product


def upright(centre: Iterable[float], size: Sequence[float], axes: np.ndarray, name: str, pairs: str = "") -> Upright:
    """Of a box whose own axes are the columns of `axes`. The one nearest to the vertical gives the height."""
    up = int(np.abs(axes[2]).argmax())
    along = 0 if up else 1 if size[1] >= size[2] else 2
    heading = math.atan2(axes[1, along], axes[0, along])
    box = Box._make([*centre, size[along], size[3 - up - along], size[up], heading, name, pairs])
    return Upright(box, math.degrees(math.acos(min(1, abs(axes[2, up])))))


BoxesByFrame = Mapping[str, Sequence[Box]]
"""Boxes by frame id."""


class ReturnedFrame(NamedTuple):
    id: str
    boxes: Sequence[Box]
    source: PurePath
    lean: float = 0
    """The greatest tilt that was dropped from a box, in degrees."""

    @classmethod
    def of(cls, frame_id: str, boxes: Sequence[Upright], source: PurePath) -> "ReturnedFrame":
        return cls(frame_id, [one.box for one in boxes], source, max((one.lean for one in boxes), default=0))


class Tool(ABC):
    """Subclassing registers the class under its `name`."""

    name: ClassVar[str]
    title: ClassVar[str]
    clouds: ClassVar[str]
    """A package's folder of clouds."""
    how_to: ClassVar[str]
    """This tells whoever opens a package how to get from it to an export."""
    lists_untouched_frames: ClassVar[bool]
    """If so, a frame without boxes may be one that nobody has looked at."""
    how_to_see_pictures: ClassVar[str] = ""
    """A tool that says nothing here shows no camera pictures."""
    needs_tracks: ClassVar[bool] = False
    """If so, each pre-label gets a track id of its own."""
    menu: ClassVar[Mapping[str, Collection[str]]] = {}
    """If the tool offers only fixed classes, each has other names for the same thing, in lower-case letters alone."""
    spare_names: ClassVar[Sequence[str]] = ()
    """These entries of that menu mean nothing, and can stand for any class."""

    def __init_subclass__(cls) -> None:
        TOOLS.add(cls.name, cls)

    def file_stem(self, frame_id: str) -> str:
        """What a frame's files are called in a package."""
        return frame_id

    def add_pictures(self, folder: Path, pictures: Mapping[str, Sequence[Picture]]) -> int:
        """Add each frame's pictures to a package that is written, and say how many went in."""
        return 0

    @abstractmethod
    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        """Complete a package that has its clouds. Where a tool allows it, a frame without boxes gets no file."""

    @abstractmethod
    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        """Those in this format. Damaged ones are among them, so that they are refused and not overlooked."""

    @abstractmethod
    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]: ...


def as_pairs(track: object, attributes: Mapping[str, object]) -> str:
    """A box's track and its attributes, as in plain labels. Those that are empty or off are left out."""
    pairs = {} if track in (None, "") else {"track": track}
    for name, value in attributes.items():
        if value is not False and value not in (None, ""):
            key = re.sub(r"\W", "_", name.lower())
            # A tool's own `role` or `vx` must not take on our meaning.
            key = f"tool_{key}" if key in _OUR_KEYS or not "a" <= key[:1] <= "z" else key
            while key in pairs:
                key += "_"
            pairs[key] = value
    return " ".join(
        f"{key}={quote(str(value).lower() if value is True else str(value))}" for key, value in pairs.items()
    )


def write_json(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")
