"""Velodyne scans, and the part of them that the camera sees."""

from pathlib import Path

import numpy as np

from pcdet.datasets.kitti_format.camera import Calibration
from pcdet.datasets.kitti_format.objects import MAX_VALUE
from pcdet.errors import UserError
from pcdet.ops.kernels import ZERO, Kernel, jitable

COLUMNS = 4
MAX_POINTS = 5_000_000

_POINT_BYTES = 4 * COLUMNS
_FORMAT = "A KITTI scan holds x, y, z and reflectance for each point, as float32."


def check_scan_size(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    if size % _POINT_BYTES:
        raise UserError(f"{path} is cut off or of another kind, at {size:,} bytes. {_FORMAT} Unpack it again.")
    if size > MAX_POINTS * _POINT_BYTES:
        raise UserError(f"{path} has {size // _POINT_BYTES:,} points, and the limit is {MAX_POINTS:,}. Thin it out.")


def read_scan(path: Path) -> tuple[np.ndarray, int]:
    """The usable points, and how many others there were."""
    check_scan_size(path)
    points = np.fromfile(path, "<f4").reshape(-1, COLUMNS)
    if points.min(initial=0) > -MAX_VALUE and points.max(initial=0) < MAX_VALUE:
        return points, 0
    usable = (np.abs(points) < MAX_VALUE).all(axis=1)
    huge = ~usable & np.isfinite(points).all(axis=1)
    if huge.mean() > 0.1:
        raise UserError(f"{path} is no scan: {huge.mean():.0%} of its points have huge values. {_FORMAT} Convert it.")
    return points[usable], int((~usable).sum())


def crop_to_view(points: np.ndarray, calibration: Calibration, image_size: tuple[int, int]) -> np.ndarray:
    seen = np.empty(len(points), np.bool_)
    width, height = map(float, image_size)
    _fill_seen(len(points), points, calibration.from_lidar, calibration.projection, width, height, seen)
    return points.compress(seen, axis=0)


@jitable
def _row_times(matrix: np.ndarray, row: int, x: float, y: float, z: float) -> float:
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z + matrix[row, 3]


@Kernel
def _fill_seen(
    index: int,
    points: np.ndarray,
    from_lidar: np.ndarray,
    projection: np.ndarray,
    width: float,
    height: float,
    seen: np.ndarray,
) -> None:
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    seen[index] = False
    depth = _row_times(from_lidar, 2, x, y, z)
    if depth > ZERO:
        right, down = _row_times(from_lidar, 0, x, y, z), _row_times(from_lidar, 1, x, y, z)
        # OpenPCDet divides by the rectified depth, not by the homogeneous coordinate.
        column = _row_times(projection, 0, right, down, depth) / depth
        row = _row_times(projection, 1, right, down, depth) / depth
        seen[index] = ZERO <= column < width and ZERO <= row < height
