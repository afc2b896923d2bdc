"""Velodyne scans, and the part of them that the camera sees."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pcdet.datasets.clouds.raw import check_size, read_raw
from pcdet.datasets.kitti_format.camera import Calibration
from pcdet.datasets.kitti_format.objects import MAX_VALUE
from pcdet.errors import UserError
from pcdet.ops.kernels import Kernel

COLUMNS = 4

_DOUBT = 1e-4
"""Rounding may matter within so many metres of the edge of the view."""
_FORMAT = "A KITTI scan holds x, y, z and reflectance for each point, as float32."


def check_scan_size(path: Path) -> None:
    with _blaming(path):
        check_size(path, COLUMNS)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{path} is no scan: {error}. {_FORMAT} Unpack or convert it again.") from None


def read_scan(path: Path) -> tuple[np.ndarray, int]:
    """The usable points, and how many others there were."""
    with _blaming(path):
        points = read_raw(path, COLUMNS)
    if points.min(initial=0) > -MAX_VALUE and points.max(initial=0) < MAX_VALUE:
        return points, 0
    usable = (np.abs(points) < MAX_VALUE).all(axis=1)
    huge = ~usable & np.isfinite(points).all(axis=1)
    if huge.mean() > 0.1:
        raise UserError(f"{path} is no scan: {huge.mean():.0%} of its points have huge values. {_FORMAT} Convert it.")
    return points[usable], int((~usable).sum())


def crop_to_view(points: np.ndarray, calibration: Calibration, image_size: tuple[int, int]) -> np.ndarray:
    """The points that project into the image, by OpenPCDet's arithmetic."""
    sides = _sides_of_view(calibration, image_size)
    clearance = np.empty(len(points), np.float32)
    _fill_clearance(len(points), points, tuple(sides.flat), clearance)
    rows = np.flatnonzero(clearance > -_DOUBT)
    doubtful = rows[clearance[rows] < _DOUBT]
    if len(doubtful):
        unseen = doubtful[~_is_seen(points[doubtful], calibration, image_size)]
        rows = np.delete(rows, np.searchsorted(rows, unseen))
    return points.take(rows, axis=0)


def _sides_of_view(calibration: Calibration, image_size: tuple[int, int]) -> np.ndarray:
    """(4, 4): the planes through the image's edges, with unit normals that point inward."""
    # OpenPCDet divides by the rectified depth, not by the homogeneous coordinate.
    depth = calibration.from_lidar[2]
    pixel = calibration.projection[:2] @ np.vstack([calibration.from_lidar, (0, 0, 0, 1)])
    sides = np.vstack([pixel, np.outer(image_size, depth) - pixel])
    return (sides / np.linalg.norm(sides[:, :3], axis=1, keepdims=True)).astype(np.float32)


@Kernel
def _fill_clearance(index: int, points: np.ndarray, sides: tuple, out: np.ndarray) -> None:
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    out[index] = min(
        sides[0] * x + sides[1] * y + sides[2] * z + sides[3],
        sides[4] * x + sides[5] * y + sides[6] * z + sides[7],
        sides[8] * x + sides[9] * y + sides[10] * z + sides[11],
        sides[12] * x + sides[13] * y + sides[14] * z + sides[15],
    )


def _is_seen(points: np.ndarray, calibration: Calibration, image_size: tuple[int, int]) -> np.ndarray:
    rectified = _fused_transform(calibration.from_lidar, points)
    with np.errstate(divide="ignore", invalid="ignore"):
        pixels = _fused_transform(calibration.projection[:2], rectified) / rectified[:, 2:]
    return (rectified[:, 2] > 0) & ((pixels >= 0) & (pixels < image_size)).all(axis=1)


def _fused_transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Rounds once a term, as the fused multiply-adds of a float32 BLAS do. On an edge, the last bit decides."""
    total = np.zeros((len(points), len(matrix)), np.float32)
    for axis in range(3):
        total += points[:, axis, None].astype(np.float64) * matrix[:, axis]
    return total + matrix[:, 3]
