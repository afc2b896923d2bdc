"""From a file of any known format to finite points."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet.datasets.clouds.fields import MAX_BYTES, check_count, from_records, read_header
from pcdet.datasets.clouds.pcd import read_pcd
from pcdet.datasets.clouds.raw import read_raw
from pcdet.errors import UserError
from pcdet.extras import MissingExtra, require

_HUGE = 1e10
"""No map's coordinates and no sensor's intensity reach this, so such bytes were not meant as this kind of number."""
_POINTS_START_AT, _RECORD_COUNT_AT, _POINT_FORMAT_AT = 96, 100, 104
_RECORD_HEADER_BYTES, _COMPRESSED = 54, 0x80


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray
    """(n, 4) finite float32: x, y, z and the intensity as stored, or 0 where there is none."""
    bad_intensities: int
    """How many were NaN, infinite or huge, and are now 0."""


def read_cloud(path: Path, bin_columns: int = 4) -> Cloud:
    """Rows without a position, which is how an organised cloud marks a missed return, are left out."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{path} is of no known cloud format. Convert it to one of: {', '.join(SUFFIXES)}.")
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_BYTES:,}")
        if not size:
            return _clean(np.empty((0, 4)))
        return _clean(read_raw(path, bin_columns) if suffix == ".bin" else _READERS[suffix](path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}. Restore the file, or take it out of the folder.") from None
    except MissingExtra as error:
        raise MissingExtra(f"{path}: {error}") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = str(error)[:300].rstrip(".") or type(error).__name__
        columns = " Check data.bin_columns." if suffix == ".bin" else ""
        raise UserError(
            f"{path} cannot be read as a {suffix} cloud: {cause}.{columns} "
            "Export it again, or take it out of the folder."
        ) from None


def _clean(rows: np.ndarray) -> Cloud:
    points = np.zeros((len(rows), 4), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        points[:, : rows.shape[1]] = rows[:, :4]
    if points.min(initial=0) > -_HUGE and points.max(initial=0) < _HUGE:
        return Cloud(points, 0)
    usable = np.abs(points) < _HUGE
    placed = usable[:, :3].all(axis=1)
    if (huge := (~placed & np.isfinite(points[:, :3]).all(axis=1)).mean()) > 0.1:
        raise ValueError(f"{huge:.0%} of its points have absurd coordinates, so its numbers are of another type")
    points[~usable[:, 3], 3] = 0
    return Cloud(points[placed], int((placed & ~usable[:, 3]).sum()))


def _read_npy(path: Path) -> np.ndarray:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.names:
        return from_records(array)
    if not array.size:
        return np.empty((0, 4))
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= 64:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a row of x, y, z, ... for each point")
    check_count(array.size // array.shape[-1])
    return array.reshape(-1, array.shape[-1])


def read_ply(path: Path) -> np.ndarray:
    """plyfile takes a file only as it would write one, so it gets a tidied copy, on disk so that it can map it."""
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        header = [words for words in read_header(file, "end_header") if words[0] not in ("comment", "obj_info")]
        # plyfile allocates whatever a header declares.
        counts = {words[1]: int(words[2]) for words in header if words[0] == "element" and len(words) == 3}
        if "vertex" not in counts:
            raise ValueError("it has no element called vertex")
        check_count(counts["vertex"])
        if max(counts.values()) > path.stat().st_size:
            raise ValueError(f"it is cut off: its header promises {max(counts.values()):,} rows")
        for number, words in enumerate(header):
            # PCL calls every stretch of padding `_`.
            copy.write(f"{' '.join(words)}{number if words[-1] == '_' else ''}\n".encode("ascii", "replace"))
        if ["format", "ascii"] in (words[:2] for words in header):
            copy.writelines(line for line in file if line.strip())
        else:
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        return from_records(require("plyfile").PlyData.read(copy)["vertex"].data)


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


_READERS = {".npy": _read_npy, ".pcd": read_pcd, ".ply": read_ply, ".las": read_las, ".laz": read_las}


SUFFIXES = (".bin", *_READERS)
