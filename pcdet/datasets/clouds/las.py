"""Surveyors' LAS, and LAZ, its compressed form, through laspy."""

import os
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet.datasets.clouds.fields import MAX_BYTES, check_count
from pcdet.extras import require

_POINTS_START_AT, _RECORD_COUNT_AT, _POINT_FORMAT_AT = 96, 100, 104
_RECORD_HEADER_BYTES, _COMPRESSED = 54, 0x80


def read_las(path: Path) -> np.ndarray:
    laspy = require("laspy")
    with path.open("rb") as file:
        _check_counts(file)
    # The parallel decoder's threads do not survive the fork of a loading process.
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
        promised = reader.header.point_count
        check_count(promised)
        if (unpacked := promised * reader.header.point_format.size) > MAX_BYTES:
            raise ValueError(f"it unpacks to {unpacked:,} bytes, and the limit is {MAX_BYTES:,}")
        if reader.header.are_points_compressed:
            require("lazrs")
        elif reader.header.offset_to_point_data + unpacked > path.stat().st_size:
            raise ValueError(f"it is cut off: its header promises {promised:,} points")
        try:
            points = reader.read_points(promised)
        except BaseException as error:
            # The decoder is in Rust, whose panics are no `Exception` and have no class to import.
            if type(error).__name__ == "PanicException":
                raise ValueError("its compressed data is damaged") from None
            raise
    return np.column_stack([np.asarray(values) for values in (points.x, points.y, points.z, points.intensity)])


def _check_counts(file: BinaryIO) -> None:
    """A damaged count of records keeps laspy busy for hours, and one of chunks makes its decoder abort the process."""
    if file.read(4) != b"LASF":
        raise ValueError("it does not start with LASF")
    size = file.seek(0, os.SEEK_END)

    def number(at: int, length: int) -> int:
        if at + length > size:
            raise ValueError("it is cut off or damaged")
        file.seek(at)
        return int.from_bytes(file.read(length), "little")

    points_start = number(_POINTS_START_AT, 4)
    if not _RECORD_HEADER_BYTES * number(_RECORD_COUNT_AT, 4) <= points_start <= size:
        raise ValueError("its header is cut off or damaged")
    if number(_POINT_FORMAT_AT, 1) & _COMPRESSED and points_start < size:
        # A writer that could not seek back has put the table's place at the end of the file.
        table = number(points_start, 8)
        table = table if points_start < table < 2**63 else number(size - 8, 8)
        if number(table + 4, 4) > size:
            raise ValueError("its table of compressed chunks is damaged")
