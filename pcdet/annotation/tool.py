"""What every annotation format offers, and how tools round and turn their boxes."""

import json
import logging
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Annotated, ClassVar, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, Field

from pcdet.annotation.export import ExportFile
from pcdet.datasets.custom_format.boxes import Box
from pcdet.registry import TOOLS
from pcdet.structures.boxes import MIN_SIZE

logger = logging.getLogger(__name__)

_OUR_KEYS = ("track", "origin", "role", "vx", "vy")
_MAX_TILT = math.radians(15)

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


def heading_of(x: float, y: float, z: float, source: object) -> float:
    """Of a box turned by Rx·Ry·Rz. Its tilt is dropped, but half a turn about x or y mirrors the angle about z."""
    if abs(math.cos(x) * math.cos(y)) < math.cos(_MAX_TILT):
        logger.warning("%s: a box leans by more than %.0f°. It is set upright.", source, math.degrees(_MAX_TILT))
    heading = z if math.cos(x) >= 0 else -z
    return math.remainder(heading if math.cos(y) >= 0 else math.pi - heading, math.tau)


BoxesByFrame = Mapping[str, Sequence[Box]]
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
    """This tells whoever opens a package how to get from it to an export."""
    lists_untouched_frames: ClassVar[bool]
    """If so, a frame without boxes may be one that nobody has looked at."""

    def __init_subclass__(cls) -> None:
        TOOLS.add(cls.name, cls)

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
            key = re.sub(r"\W", "_", name.lower(), flags=re.ASCII)
            # A tool's own `role` or `vx` must not take on our meaning.
            pairs[f"tool_{key}" if key in _OUR_KEYS or not key[:1].isalpha() else key] = value
    return " ".join(
        f"{key}={quote(str(value).lower() if value is True else str(value))}" for key, value in pairs.items()
    )


def write_json(path: Path, contents: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents, indent=1) + "\n", encoding="utf-8")
