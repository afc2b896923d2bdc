"""Progress bars with the time left."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from pcdet.launch import Place

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None, unit: str = "step") -> "tqdm[T]":
    # A log file keeps every redraw, so it gets few.
    interval = 0.2 if sys.stderr.isatty() else 15
    hidden = Place.here().rank > 0
    return tqdm(
        items, description, total, leave=False, unit=unit, mininterval=interval, maxinterval=interval, disable=hidden
    )
