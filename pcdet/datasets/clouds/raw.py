"""Bare float32 values, as in KITTI's .bin files. Only the values themselves tell how many make a point."""

import math
import re
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.fields import check_count

COUNTS = range(3, 9)
_BLOCK, _BLOCKS = math.lcm(*COUNTS), 6
CLEARLY = 0.1
"""One count of columns fits clearly better than another by this much."""
_START_BYTES = 64
_OTHER_KINDS = {
    "a .npy array": re.compile(rb"\x93NUMPY"),
    "a .las or .laz cloud": re.compile(rb"LASF"),
    "a zip": re.compile(rb"PK\x03\x04"),
    "a PNG image": re.compile(rb"\x89PNG"),
    "text, as a .pcd or .ply cloud does": re.compile(rb"(\xef\xbb\xbf)?[\s!-~]{48}"),
}


def check_size(path: Path, columns: int) -> None:
    size = path.stat().st_size
    if size % (4 * columns):
        raise ValueError(f"it is cut off, or its {size:,} bytes are not points of {columns} float32 values")
    check_count(size // (4 * columns))


def read_raw(path: Path, columns: int) -> np.ndarray:
    check_size(path, columns)
    values = np.fromfile(path, "<f4")
    start = values.view(np.uint8)[:_START_BYTES].tobytes()
    if kind := next((kind for kind, signature in _OTHER_KINDS.items() if signature.match(start)), None):
        raise ValueError(f"it starts like {kind}, so its suffix is wrong")
    fits = column_fits(values)
    # A sensor whose beams alternate fits a multiple of its true count better.
    rivals = sorted((count for count in fits if count % columns), key=lambda count: -round(fits[count], 1))
    if better := next((count for count in rivals if fits[count] > fits.get(columns, 1) + CLEARLY), None):
        raise ValueError(f"its values repeat as points of {better} columns do, and not of {columns}")
    return values.reshape(-1, columns)


def column_fits(values: np.ndarray) -> dict[int, float]:
    """For each count of columns, the share of the variance in the values' magnitudes that lies between columns.

    With the true count, x, y, z and intensity each have a column. With a wrong one, every column has some of each.
    """
    blocks = values[: len(values) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    sizes = np.log(np.fmin(np.abs(blocks[:: len(blocks) // _BLOCKS + 1]), 1e6) + 0.01)
    if not sizes.size or not (variance := sizes.var()):
        return {}
    means = sizes.mean(axis=0)
    return {count: float(means.reshape(-1, count).mean(axis=0).var() / variance) for count in COUNTS}
