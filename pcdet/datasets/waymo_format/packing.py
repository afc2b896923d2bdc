"""Points in 12 bytes each, half of what six floats take, and the five values that a detector gets."""

import numpy as np

from pcdet.ops.kernels import Kernel

PACKED = np.dtype([("position", "<i8"), ("intensity", "<u2"), ("elongation", "<u2")])
"""`position` holds 21 bits for each of x, y and z, and in its sign whether the point is in a no-label zone."""
FEATURES = 5
"""x, y, z, the tanh of the intensity, and elongation."""

_STEPS_PER_METRE = 4096
_BITS = 21
_MIDDLE = 1 << (_BITS - 1)
REACH = _MIDDLE // _STEPS_PER_METRE - 1
"""A point may lie so many metres along each axis. Waymo cuts its ranges off at 75."""
_INTENSITY_STEPS, _ELONGATION_STEPS, _MOST_STEPS = 65535, 16384, 65535
MAX_ELONGATION = _MOST_STEPS / _ELONGATION_STEPS


def usable(points: np.ndarray) -> np.ndarray:
    """The six-column points that are finite and within reach."""
    good = np.empty(len(points), np.bool_)
    _fill_usable(len(points), points, good)
    return points if good.all() else points[good]


def features(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From six-column points: their features, and which lie in a no-label zone."""
    values = points[:, :FEATURES].copy()
    values[:, 3] = np.tanh(points[:, 3])
    return values, points[:, 5] != -1


def pack(values: np.ndarray, in_zone: np.ndarray) -> np.ndarray:
    packed = np.empty(len(values), PACKED)
    _fill_packed(len(values), values, in_zone, packed)
    return packed


def unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = np.empty((len(packed), FEATURES), np.float32)
    _fill_unpacked(len(packed), packed, values)
    return values, packed["position"] < 0


@Kernel
def _fill_usable(index: int, points: np.ndarray, out: np.ndarray) -> None:
    point = points[index]
    near = abs(point[0]) < REACH and abs(point[1]) < REACH and abs(point[2]) < REACH
    out[index] = near and np.isfinite(point[3] + point[4])


@Kernel
def _fill_packed(index: int, values: np.ndarray, in_zone: np.ndarray, out: np.ndarray) -> None:
    position = -1 if in_zone[index] else 0
    for axis in range(3):
        position = position << _BITS | round(values[index, axis] * _STEPS_PER_METRE) + _MIDDLE
    out[index]["position"] = position
    out[index]["intensity"] = round(max(values[index, 3], 0) * _INTENSITY_STEPS)
    out[index]["elongation"] = round(min(max(values[index, 4], 0) * _ELONGATION_STEPS, _MOST_STEPS))


@Kernel
def _fill_unpacked(index: int, packed: np.ndarray, out: np.ndarray) -> None:
    point = packed[index]
    for axis in range(3):
        steps = point["position"] >> _BITS * (2 - axis) & 2 * _MIDDLE - 1
        out[index, axis] = (steps - _MIDDLE) / _STEPS_PER_METRE
    out[index, 3] = point["intensity"] / _INTENSITY_STEPS
    out[index, 4] = point["elongation"] / _ELONGATION_STEPS
