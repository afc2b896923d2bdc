"""How much labels and detections overlap, in the image and in the camera frame."""

from collections.abc import Callable

import numpy as np

from pcdet.datasets.kitti_format.objects import Objects
from pcdet.evaluation.pairs import Pairs, spans

_AROUND = np.array([[1, -1, -1, 1, 1], [1, 1, -1, -1, 1]])[:, :, None] / 2

Measure = Callable[[Objects, np.ndarray, Objects, np.ndarray], np.ndarray]
"""The overlap of each chosen label with the chosen detection beside it."""


def find_pairs(labels: Objects, detections: Objects, measure: Measure, threshold: float) -> Pairs:
    """The pairs within a frame whose overlap exceeds the threshold, in the order of the files."""
    starts = np.searchsorted(detections.frames, labels.frames)
    counts = np.searchsorted(detections.frames, labels.frames, "right") - starts
    found = []
    for rows, columns in spans(starts, counts):
        with np.errstate(all="ignore"):  # Boxes of no size give NaN, which exceeds nothing.
            overlaps = measure(labels, rows, detections, columns)
        close = overlaps > threshold
        found.append((rows[close], columns[close], overlaps[close]))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def image_iou(labels: Objects, rows: np.ndarray, detections: Objects, columns: np.ndarray) -> np.ndarray:
    shared, label_area, detection_area = _image_areas(labels.rectangles[rows], detections.rectangles[columns])
    return shared / (label_area + detection_area - shared)


def image_cover(labels: Objects, rows: np.ndarray, detections: Objects, columns: np.ndarray) -> np.ndarray:
    """The share of the detection that lies in the label."""
    shared, _, detection_area = _image_areas(labels.rectangles[rows], detections.rectangles[columns])
    return shared / detection_area


def bev_iou(labels: Objects, rows: np.ndarray, detections: Objects, columns: np.ndarray) -> np.ndarray:
    a, b = labels.boxes[rows].T, detections.boxes[columns].T
    shared = _ground_overlap(a, b)
    return shared / (a[1] * a[2] + b[1] * b[2] - shared)


def iou_3d(labels: Objects, rows: np.ndarray, detections: Objects, columns: np.ndarray) -> np.ndarray:
    a, b = labels.boxes[rows].T, detections.boxes[columns].T
    shared = _ground_overlap(a, b) * (np.minimum(a[4], b[4]) - np.maximum(a[4] - a[0], b[4] - b[0])).clip(0)
    return shared / (a[0] * a[1] * a[2] + b[0] * b[1] * b[2] - shared)


def _image_areas(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What two rectangles share, and the area of each."""
    width, height = ((np.minimum(a[:, i + 2], b[:, i + 2]) - np.maximum(a[:, i], b[:, i])).clip(0) for i in (0, 1))
    return width * height, (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1]), (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])


def _ground_overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For (7, n) boxes, the integral of `ops.geometry.bev_overlap` in double precision."""
    near = 2 * ((a[3] - b[3]) ** 2 + (a[5] - b[5]) ** 2) < a[1] ** 2 + a[2] ** 2 + b[1] ** 2 + b[2] ** 2
    near &= (b[1] > 0) & (b[2] > 0)
    a, b = a[:, near], b[:, near]
    # Corners of b in a's frame, with the ground as the complex plane.
    offset = (b[3] - a[3] + 1j * (b[5] - a[5])) * np.exp(1j * a[6])
    corners = offset + (_AROUND[0] * b[2] + 1j * _AROUND[1] * b[1]) * np.exp(1j * (a[6] - b[6]))
    x, y, half_x, half_y = corners.real, corners.imag, a[2] / 2, a[1] / 2
    clamped = y.clip(-half_y, half_y)
    rise, slope = np.diff(clamped, axis=0), np.diff(x, axis=0) / np.diff(y, axis=0)
    start, end = (x[:-1] + slope * (ends - y[:-1]) for ends in (clamped[:-1], clamped[1:]))
    left, right = start.clip(-half_x, half_x), end.clip(-half_x, half_x)
    swept = left * (left - start) + (left + right) * (right - left) / 2 + right * (end - right)
    mean_x = np.where(left == right, left, swept / (end - start))
    areas = np.zeros(len(near))
    areas[near] = np.where(rise == 0, 0, rise * mean_x).sum(axis=0)
    return areas
