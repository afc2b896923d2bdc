"""Boxes as tools exchange them: with class names, and rounded."""

import logging
import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.structures.boxes import MIN_SIZE

logger = logging.getLogger(__name__)

_TOLERANCE = 0.0075
"""Between a rounding error and the least edit that survives rounding."""
_MAX_TILT = math.radians(15)

Number = Annotated[float, Field(gt=-1e7, lt=1e7, allow_inf_nan=False)]
Length = Annotated[float, Field(gt=MIN_SIZE, lt=1e7, allow_inf_nan=False)]


class Xyz(BaseModel):
    x: Number
    y: Number
    z: Number


class Box(NamedTuple):
    """The reference box, and its class."""

    x: float
    y: float
    z: float
    length: float
    width: float
    height: float
    heading: float
    name: str


def unpacked(boxes: NamedBoxes) -> tuple[Box, ...]:
    return tuple(Box._make([*row, name]) for row, name in zip(boxes.geometry.tolist(), boxes.names, strict=True))


def packed(boxes: Sequence[Box]) -> NamedBoxes:
    return NamedBoxes(np.array([box[:7] for box in boxes], np.float32).reshape(-1, 7), tuple(box.name for box in boxes))


def rounded(box: Box) -> Box:
    """To CVAT's two decimals. A pre-label that goes out like this comes back the same from every tool."""
    values = (*box[:3], *(max(0.01, size) for size in box[3:6]), math.remainder(box.heading, math.tau))
    return Box._make([*(round(value, 2) for value in values), box.name])


def heading_of(x: float, y: float, z: float, source: object) -> float:
    """Of a box turned by Rx·Ry·Rz. Its tilt is dropped, but half a turn about x or y mirrors the angle about z."""
    if abs(math.cos(x) * math.cos(y)) < math.cos(_MAX_TILT):
        logger.warning("%s: a box leans by more than %.0f°. It is set upright.", source, math.degrees(_MAX_TILT))
    heading = z if math.cos(x) >= 0 else -z
    return math.remainder(heading if math.cos(y) >= 0 else math.pi - heading, math.tau)


def same_boxes(these: Sequence[Box], those: Sequence[Box]) -> bool:
    """Whether they differ by no more than their order, whole turns and a tool's rounding."""
    if len(these) != len(those):
        return False
    geometry, names = packed(those).geometry, np.array([box.name for box in those])
    unmatched = np.ones(len(those), bool)
    for box in these:
        gaps = geometry - box[:7]
        gaps[:, 6] = (gaps[:, 6] + math.pi) % math.tau - math.pi
        twins = np.flatnonzero(unmatched & (names == box.name) & (np.abs(gaps).max(axis=1) <= _TOLERANCE))
        if not len(twins):
            return False
        unmatched[twins[0]] = False
    return True
