"""The ways in which tools write a box."""

from collections.abc import Collection
from itertools import chain, product
from typing import cast, get_args

import numpy as np

from pcdet.config.data import SIZE_ORDERS, Convention
from pcdet.errors import UserError, suggest

Reading = tuple[Convention, ...]

_CHOICES: tuple[tuple[Reading, ...], ...] = (
    ((), ("degrees",)),
    ((), ("clockwise",)),
    ((), ("from_y",)),
    ((), *((name,) for name in SIZE_ORDERS)),
    ((), ("underside",), ("top",)),
    ((), ("left_handed",)),
)
READINGS = [tuple(chain(*choice)) for choice in product(*_CHOICES)]
"""All that points can tell apart. They cannot tell a box's front from its back."""


def converted(geometry: np.ndarray, reading: Collection[Convention]) -> np.ndarray:
    """Our (n, 7) boxes, from those that follow some other conventions."""
    order = next((order for name, order in SIZE_ORDERS.items() if name in reading), "lwh")
    sizes = [3 + order.index(side) for side in "lwh"]
    boxes = geometry[:, [0, 1, 2, *sizes, 6]].copy()
    if "underside" in reading or "top" in reading:
        boxes[:, 2] += boxes[:, 5] / (2 if "underside" in reading else -2)
    if "degrees" in reading:
        boxes[:, 6] = np.radians(boxes[:, 6])
    if "clockwise" in reading:
        boxes[:, 6] *= -1
    if "from_y" in reading:
        boxes[:, 6] += np.pi / 2
    if "backwards" in reading:
        boxes[:, 6] += np.pi
    if "left_handed" in reading:
        boxes[:, [1, 6]] *= -1
    return boxes


def described(reading: Reading) -> str:
    words = {
        "degrees": "headings in degrees",
        "clockwise": "headings that run clockwise",
        "from_y": "headings that start from +y",
        "width_first": "the width before the length",
        "height_first": "sizes as height, width and length",
        "sizes_lhw": "sizes as length, height and width",
        "sizes_hlw": "sizes as height, length and width",
        "sizes_whl": "sizes as width, height and length",
        "underside": "z at the box's underside",
        "top": "z at the box's top",
        "left_handed": "a y that points to the right",
    }
    return " and ".join(words[name] for name in reading) or "pcdet's own conventions"


def parse_reading(text: str) -> Reading:
    names = text.lower().replace(",", " ").split()
    if unknown := [name for name in names if name not in get_args(Convention)]:
        raise UserError(f"--label-conventions: '{unknown[0]}' is unknown. {suggest(unknown[0], get_args(Convention))}")
    return cast(Reading, tuple(names))
