"""Rows of float32 with no header, so that only their size and first bytes can show a file to be of another kind."""

import re
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.fields import check_count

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
    return values.reshape(-1, columns)
