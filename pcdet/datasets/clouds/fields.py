"""What the formats share. A reader raises ValueError with the cause, and `read_cloud` names the file."""

import re
from typing import BinaryIO

import numpy as np

MAX_POINTS, MAX_BYTES = 10_000_000, 2**30

_MAX_HEADER_LINES, _MAX_LINE_BYTES = 1000, 65_536
_INTENSITY_NAMES = ("intensity$", "i$", ".*intensit", ".*reflect", ".*remission", ".*signal", ".*amplitude")
"""Patterns, the surest first."""


def check_count(points: int) -> None:
    if not 0 <= points <= MAX_POINTS:
        raise ValueError(f"it declares {points:,} points, and the limit is {MAX_POINTS:,}")


def read_header(file: BinaryIO, last_keyword: str) -> list[list[str]]:
    """The words of each line that has any, in lower case."""
    lines = []
    for _ in range(_MAX_HEADER_LINES):
        if words := file.readline(_MAX_LINE_BYTES).decode("utf-8-sig", "replace").lower().split():
            lines.append(words)
            if words[0] == last_keyword.lower():
                return lines
    raise ValueError(f"it has no header that ends in a line with {last_keyword}")


def wanted_fields(names: tuple[str, ...]) -> list[int]:
    """The positions of x, y and z, then of the intensity if there is one."""
    lower = [name.lower() for name in names]
    if not {"x", "y", "z"} <= set(lower):
        raise ValueError(f"its fields are {', '.join(names)[:200] or 'unnamed'}, and x, y and z are needed")
    intensity = [name for pattern in _INTENSITY_NAMES for name in lower if re.match(pattern, name)][:1]
    return [lower.index(name) for name in ("x", "y", "z", *intensity)]


def from_records(records: np.ndarray) -> np.ndarray:
    check_count(records.size)
    names = records.dtype.names or ()
    return np.column_stack([records[names[position]].ravel() for position in wanted_fields(names)])
