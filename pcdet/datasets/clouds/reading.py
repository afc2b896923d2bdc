"""From a file of any known format to finite points."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.fields import MAX_BYTES, check_count, from_records
from pcdet.datasets.clouds.las import read_las
from pcdet.datasets.clouds.pcd import read_pcd
from pcdet.datasets.clouds.ply import read_ply
from pcdet.datasets.clouds.raw import read_raw
from pcdet.errors import UserError
from pcdet.extras import MissingExtra

_HUGE = 1e10
"""Beyond any map's coordinates and any sensor's intensity: bytes that were not meant as this kind of number."""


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


_READERS = {".npy": _read_npy, ".pcd": read_pcd, ".ply": read_ply, ".las": read_las, ".laz": read_las}
SUFFIXES = (".bin", *_READERS)
