"""Box geometry for one box or one pair, callable from kernels. Needs no torch."""

import math

import numpy as np

from pcdet.ops.jit import HALF, ONE, ZERO, jitable, single
from pcdet.ops.kernels import Kernel

_ROUNDING = single(1e-6)
_TINY = single(1e-12)


@jitable
def _clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@jitable
def _edge_integral(x0: float, y0: float, x1: float, y1: float, half_x: float, half_y: float) -> float:
    """∫ clamp(x) d clamp(y) along a segment."""
    start, end = _clamp(y0, half_y), _clamp(y1, half_y)
    if start == end:
        return ZERO
    x_start = x0 + (x1 - x0) * ((start - y0) / (y1 - y0))
    x_end = x0 + (x1 - x0) * ((end - y0) / (y1 - y0))
    low, high = min(x_start, x_end), max(x_start, x_end)
    left, right = _clamp(low, half_x), _clamp(high, half_x)
    if left == right:
        return (end - start) * left
    total = left * (left - low) + HALF * (left + right) * (right - left) + right * (high - right)
    return (end - start) * total / (high - low)


@jitable
def bev_overlap(a: np.ndarray, b: np.ndarray) -> float:
    """The area that two boxes share, seen from above.

    In a's frame, that is the integral of clamp(x) d clamp(y) around b: no vertices to sort, and shared edges
    are no special case.
    """
    dx, dy = b[0] - a[0], b[1] - a[1]
    if dx * dx + dy * dy >= HALF * (a[3] * a[3] + a[4] * a[4] + b[3] * b[3] + b[4] * b[4]):
        return ZERO
    cos, sin = math.cos(a[6]), math.sin(a[6])
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    cos, sin = HALF * math.cos(b[6] - a[6]), HALF * math.sin(b[6] - a[6])
    along_x, along_y, across_x, across_y = b[3] * cos, b[3] * sin, -b[4] * sin, b[4] * cos
    x0, y0 = x + along_x + across_x, y + along_y + across_y
    x1, y1 = x - along_x + across_x, y - along_y + across_y
    x2, y2 = x - along_x - across_x, y - along_y - across_y
    x3, y3 = x + along_x - across_x, y + along_y - across_y
    half_x, half_y = HALF * a[3], HALF * a[4]
    area = (
        _edge_integral(x0, y0, x1, y1, half_x, half_y)
        + _edge_integral(x1, y1, x2, y2, half_x, half_y)
        + _edge_integral(x2, y2, x3, y3, half_x, half_y)
        + _edge_integral(x3, y3, x0, y0, half_x, half_y)
    )
    return min(area, b[3] * b[4]) if area > _ROUNDING * a[3] * a[4] else ZERO


@jitable
def _over_union(shared: float, size_a: float, size_b: float) -> float:
    return min(shared / max(size_a + size_b - shared, _TINY), ONE)


@jitable
def bev_iou(a: np.ndarray, b: np.ndarray) -> float:
    return _over_union(bev_overlap(a, b), a[3] * a[4], b[3] * b[4])


@jitable
def iou_3d(a: np.ndarray, b: np.ndarray) -> float:
    height = min(a[5], b[5], HALF * (a[5] + b[5]) - abs(a[2] - b[2]))
    if height <= ZERO:
        return ZERO
    return _over_union(bev_overlap(a, b) * height, a[3] * a[4] * a[5], b[3] * b[4] * b[5])


@jitable
def contains(box: np.ndarray, point: np.ndarray) -> bool:
    dx, dy = point[0] - box[0], point[1] - box[1]
    if abs(dx) + abs(dy) > box[3] + box[4] or abs(point[2] - box[2]) > HALF * box[5]:
        return False
    cos, sin = math.cos(box[6]), math.sin(box[6])
    return abs(dx * cos + dy * sin) < HALF * box[3] and abs(dy * cos - dx * sin) < HALF * box[4]


@Kernel
def fill_iou(index: int, a: np.ndarray, b: np.ndarray, with_height: bool, out: np.ndarray) -> None:
    """(groups, n, 7) against (groups, m, 7) into (groups, n, m)."""
    group, row = index // a.shape[1], index % a.shape[1]
    for column in range(b.shape[1]):
        first, second = a[group, row], b[group, column]
        out[group, row, column] = iou_3d(first, second) if with_height else bev_iou(first, second)


@Kernel
def fill_enclosing_box(index: int, points: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    """For (groups, n, 3 or more) points, the first of their group's (groups, m, 7) boxes that holds each, or -1."""
    group, row = index // points.shape[1], index % points.shape[1]
    out[group, row] = -1
    for box in range(boxes.shape[1]):
        if contains(boxes[group, box], points[group, row]):
            out[group, row] = box
            return


@Kernel
def _count_inside(point: int, points: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    """This takes NumPy arrays only, which run on one thread."""
    for box in range(len(boxes)):
        out[box] += contains(boxes[box], points[point])


def pairwise_bev_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(n, m) for two sets of NumPy boxes."""
    out = np.empty((1, len(a), len(b)), np.float32)
    fill_iou(len(a), _one_frame(a), _one_frame(b), False, out)
    return out[0]


def enclosing_box(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(n,): the first box that holds each NumPy point, or -1."""
    out = np.empty((1, len(points)), np.int64)
    fill_enclosing_box(len(points), _one_group(points), _one_frame(boxes), out)
    return out[0]


def points_per_box(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(m,): how many NumPy points lie in each box. A point where two boxes overlap counts for both."""
    out = np.zeros(len(boxes), np.int64)
    _count_inside(len(points), _one_group(points)[0], _one_frame(boxes)[0], out)
    return out


def _one_frame(boxes: np.ndarray) -> np.ndarray:
    """Kernels check no bounds, so another shape would make them read foreign memory."""
    if np.shape(boxes)[1:] != (7,):
        raise ValueError(f"Expected boxes of shape (n, 7). Got {np.shape(boxes)}.")
    return _one_group(boxes)


def _one_group(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows, np.float32)[None]


@jitable
def overlaps_kept(boxes: np.ndarray, box: int, kept: np.ndarray, found: int, threshold: float) -> bool:
    for slot in range(found):  # noqa: SIM110 - numba has no generator expressions
        if bev_iou(boxes[kept[slot]], boxes[box]) > threshold:
            return True
    return False
