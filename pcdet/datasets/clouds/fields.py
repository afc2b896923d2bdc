"""What the formats share. A reader raises ValueError with the cause, and `read_cloud` names the file."""

import re
from importlib import import_module
from types import ModuleType

import numpy as np

from pcdet.errors import UserError

MAX_POINTS = 10_000_000

_INTENSITY_NAMES = ("intensity$", "i$", ".*intensit", ".*reflect", ".*remission", ".*signal", ".*amplitude")
"""Patterns, the surest first."""


class MissingLibrary(UserError):
    """No file of this format can be read until it is installed."""


def optional_library(module: str, package: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise MissingLibrary(
            f"This format needs the package {package}. Install it with: pip install '{package}'"
        ) from None


def check_count(points: int) -> None:
    if not 0 <= points <= MAX_POINTS:
        raise ValueError(f"it declares {points:,} points, and the limit is {MAX_POINTS:,}")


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
