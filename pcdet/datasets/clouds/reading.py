"""From a file of any known format to finite points."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.fields import MissingLibrary, check_count, from_records, optional_library
from pcdet.datasets.clouds.pcd import read_pcd
from pcdet.errors import UserError

_MAX_BYTES = 2**30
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
        if size > _MAX_BYTES:
            raise ValueError(f"it has {size:,} bytes, and the limit is {_MAX_BYTES:,}")
        if not size:
            return _clean(np.empty((0, 4)))
        return _clean(_read_bin(path, bin_columns) if suffix == ".bin" else _READERS[suffix](path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}. Restore the file, or take it out of the folder.") from None
    except MissingLibrary as error:
        raise MissingLibrary(f"{path}: {error}") from None
    except Exception as error:  # Each library has errors of its own for a damaged file.
        cause = str(error)[:300].rstrip(".") or type(error).__name__
        raise UserError(
            f"{path} cannot be read as a {suffix} cloud: {cause}. Export it again, or take it out of the folder."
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


def _read_bin(path: Path, columns: int) -> np.ndarray:
    count, rest = divmod(path.stat().st_size, 4 * columns)
    if rest:
        raise ValueError(f"its size is no whole number of points with {columns} float32 values (data.bin_columns)")
    check_count(count)
    return np.fromfile(path, "<f4").reshape(-1, columns)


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


def _read_ply(path: Path) -> np.ndarray:
    ply = optional_library("plyfile", "plyfile").PlyData.read(path)
    if "vertex" not in ply:
        raise ValueError("it has no element called vertex")
    return from_records(ply["vertex"].data)


def _read_las(path: Path) -> np.ndarray:
    laspy = optional_library("laspy", "laspy[lazrs]")
    if path.suffix.lower() == ".laz":
        optional_library("lazrs", "laspy[lazrs]")
    # The parallel decoder's threads do not survive the fork of a loading process.
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        promised = file.header.point_count
        check_count(promised)
        points = file.read_points(promised)
    if len(points) < promised:
        raise ValueError(f"its header promises {promised:,} points, but it ends at {len(points):,}")
    return np.column_stack([np.asarray(values) for values in (points.x, points.y, points.z, points.intensity)])


_READERS = {".npy": _read_npy, ".pcd": read_pcd, ".ply": _read_ply, ".las": _read_las, ".laz": _read_las}
SUFFIXES = (".bin", *_READERS)
