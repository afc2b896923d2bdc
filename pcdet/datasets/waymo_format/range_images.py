"""Range images into points in the vehicle's frame. In double precision, since world coordinates reach kilometres."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel

TOP = 1
MAX_MATRIX_BYTES = 64 << 20
COLUMNS = 6
"""x, y, z, raw intensity, elongation, and a flag that is -1 outside no-label zones."""

_NO_POSES = np.frombuffer(b"", np.float32).reshape(0, 6)


@dataclass(frozen=True, eq=False)
class Laser:
    name: int
    extrinsic: np.ndarray
    """(4, 4): from the sensor's frame to the vehicle's."""
    listed_inclinations: Sequence[float]
    """Lowest first. With none, the beams are evenly spread between the next two."""
    lowest: float
    highest: float

    def inclinations(self, rows: int) -> np.ndarray:
        """Highest first, as in the image."""
        if len(self.listed_inclinations) not in (0, rows):
            raise ValueError(f"laser {self.name} has {len(self.listed_inclinations)} inclinations for {rows} rows")
        if len(self.listed_inclinations):
            return np.array(self.listed_inclinations)[::-1]
        return self.highest - (np.arange(rows) + 0.5) * (self.highest - self.lowest) / rows


@dataclass(frozen=True, eq=False)
class RangeImage:
    laser: Laser
    pixels: np.ndarray
    """(rows, columns, 4) float32: range, intensity, elongation and the zone flag."""
    poses: np.ndarray | None
    """(rows, columns, 6) float32: the vehicle's roll, pitch, yaw, x, y and z as each pixel was taken. TOP only."""


def column_azimuths(columns: int) -> np.ndarray:
    """From the vehicle's x axis, whichever way the sensor is turned."""
    return np.pi - 2 * np.pi * (np.arange(columns) + 0.5) / columns


def transform(values: Sequence[float] | None) -> np.ndarray:
    if values is None or len(values) != 16 or not np.isfinite(values).all():
        raise ValueError("a pose or an extrinsic is not 16 finite numbers")
    return np.array(values, np.float64).reshape(4, 4)


def to_points(images: Iterable[RangeImage], pose: np.ndarray) -> np.ndarray:
    """(n, COLUMNS) float32, image after image. `pose` maps the frame's vehicle to the world."""
    from_world = np.linalg.inv(pose)
    return np.concatenate([np.empty((0, COLUMNS), np.float32), *(_decode(image, from_world) for image in images)])


def _decode(image: RangeImage, from_world: np.ndarray) -> np.ndarray:
    laser, shape = image.laser, image.pixels.shape
    if len(shape) != 3 or shape[2] != 4:
        raise ValueError(f"laser {laser.name} has a range image of shape {shape}")
    if laser.name == TOP and (image.poses is None or image.poses.shape != (*shape[:2], 6)):
        raise ValueError("the top laser's pixel poses are missing, or do not fit its range image")
    pixels = image.pixels.reshape(-1, 4)
    poses = _NO_POSES if image.poses is None else image.poses.reshape(-1, 6)
    yaw = math.atan2(laser.extrinsic[1, 0], laser.extrinsic[0, 0])
    rows, columns = np.exp(1j * laser.inclinations(shape[0])), np.exp(1j * (column_azimuths(shape[1]) - yaw))
    struck = np.flatnonzero(pixels[:, 0] > 0)
    points = np.empty((len(struck), COLUMNS), np.float32)
    _fill_points(len(struck), struck, pixels, rows, columns, laser.extrinsic, poses, from_world, points)
    return points


@jitable
def _moved(m: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@jitable
def _turned(first: float, second: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return first * cos - second * sin, first * sin + second * cos


@Kernel
def _fill_points(
    index: int,
    struck: np.ndarray,
    pixels: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    extrinsic: np.ndarray,
    poses: np.ndarray,
    from_world: np.ndarray,
    out: np.ndarray,
) -> None:
    """The angles of `rows` and `columns` come as unit complex numbers."""
    at = struck[index]
    beam = pixels[at, 0] * rows[at // len(columns)]
    flat = beam.real * columns[at % len(columns)]
    x, y, z = _moved(extrinsic, flat.real, flat.imag, beam.imag)
    if len(poses):
        y, z = _turned(y, z, poses[at, 0])
        z, x = _turned(z, x, poses[at, 1])
        x, y = _turned(x, y, poses[at, 2])
        x, y, z = _moved(from_world, x + poses[at, 3], y + poses[at, 4], z + poses[at, 5])
    out[index, 0], out[index, 1], out[index, 2] = x, y, z
    for channel in range(1, 4):
        out[index, 2 + channel] = pixels[at, channel]
