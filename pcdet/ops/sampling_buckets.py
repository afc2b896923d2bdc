"""The steps of farthest-point sampling on one bucket of points, which the CPU and the GPU share."""

import numpy as np

from pcdet.ops.jit import ZERO, jitable, single

_FAR = single(np.inf)


UNVISITED = np.iinfo(np.int64).max


@jitable
def squared_length(x: float, y: float, z: float) -> float:
    return x * x + y * y + z * z


@jitable
def _priority(distance_bits: np.int32, point: int) -> int:
    """Greatest for the farthest point and, of equals, the first. Bits sort like the distances that they encode."""
    return int(np.int64(distance_bits) << 32) + (0xFFFFFFFF - point)


@jitable
def point_with(priority: int) -> int:
    return 0xFFFFFFFF - (priority & 0xFFFFFFFF)


@jitable
def measure_bucket(columns: np.ndarray, start: int, stop: int, bounds: np.ndarray) -> None:
    for axis in range(3):
        low, high = _FAR, -_FAR
        for at in range(start, stop):
            low, high = min(low, columns[axis, at]), max(high, columns[axis, at])
        bounds[axis], bounds[axis + 3] = low, high


@jitable
def comes_nearer(x: float, y: float, z: float, bounds: np.ndarray, priority: int) -> bool:
    gap = squared_length(
        max(bounds[0] - x, x - bounds[3], ZERO),
        max(bounds[1] - y, y - bounds[4], ZERO),
        max(bounds[2] - z, z - bounds[5], ZERO),
    )
    return bool(np.float32(gap).view(np.int32) <= priority >> 32)


@jitable
def approach(
    x: float,
    y: float,
    z: float,
    xs: np.ndarray,
    ys: np.ndarray,
    zs: np.ndarray,
    order: np.ndarray,
    nearest: np.ndarray,
    at: int,
) -> int:
    """Lower one point's distance to the picks, and return its priority."""
    distance = min(nearest[at], np.float32(squared_length(xs[at] - x, ys[at] - y, zs[at] - z)).view(np.int32))
    nearest[at] = distance
    return _priority(distance, order[at])
