"""Uneven ground that passes under every labelled box."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel

EXTENT = 84
"""Heights are known at each whole metre, this far ahead and to either side."""

_X, _Y = np.arange(EXTENT + 1.0), np.arange(-EXTENT, EXTENT + 1.0)
_LEVEL = np.array([0, 0, -1.73])
_CLEARANCE = 0.025
"""KITTI's boxes end this far above the road."""
_SWELLS = ((14.0, 0.2), (4.0, 0.06))
"""The breadth and the usual height of the ground's departures from a plane, in metres."""
_LABEL_ERROR = 0.02
_ROAD = np.array([(x, round(x * slope)) for x in range(6, 40, 3) for slope in (-0.3, -0.15, 0, 0.15, 0.3)])
"""Where the road plane is fitted."""


@dataclass(frozen=True, eq=False)
class Terrain:
    heights: np.ndarray

    def at(self, places: np.ndarray) -> np.ndarray:
        heights = np.empty(len(places))
        _fill_heights(len(places), self.heights, np.ascontiguousarray(places[:, :2], np.float64), heights)
        return heights

    @property
    def plane(self) -> np.ndarray:
        """(a, b, c) with z = ax + by + c: the best fit to the road ahead."""
        return np.linalg.lstsq(np.column_stack([_ROAD, np.ones(len(_ROAD))]), self.at(_ROAD))[0]


def fit_terrain(boxes: np.ndarray, plane: np.ndarray | None, rng: Generator) -> Terrain:
    """A Gaussian process about the plane, through the boxes' bottoms, the sensor's foot and some random bumps."""
    a, b, c = _LEVEL if plane is None else plane
    bumps = rng.uniform((5, -40), (75, 40), (24, 2))
    bumps = bumps[(np.linalg.norm(bumps[:, None] - boxes[:, :2], axis=2) > 9).all(axis=1)]
    x, y = np.vstack([boxes[:, :2], (0, 0), (4, 0), bumps]).T
    bottoms = boxes[:, 2] - boxes[:, 5] / 2 - _CLEARANCE - (boxes[:, :2] @ (a, b) + c)
    rises = np.r_[bottoms, 0, 0, rng.normal(0, 0.02 + 0.008 * np.abs(bumps[:, 1]))]
    errors = np.r_[np.full(len(boxes) + 2, _LABEL_ERROR), np.full(len(bumps), 0.1)]
    covariance = sum(rise**2 * _bell(x, x, breadth) * _bell(y, y, breadth) for breadth, rise in _SWELLS)
    weights = np.linalg.solve(covariance + np.diag(errors**2), rises)
    swells = sum(rise**2 * (_bell(_X, x, breadth) * weights) @ _bell(y, _Y, breadth) for breadth, rise in _SWELLS)
    return Terrain(a * _X[:, None] + b * _Y + c + swells)


def _bell(first: np.ndarray, second: np.ndarray, breadth: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(((first[:, None] - second) / breadth) ** 2, 100))


@jitable
def height_at(heights: np.ndarray, x: float, y: float) -> float:
    x, y = min(max(x, 0), EXTENT - 1e-6), min(max(y + EXTENT, 0), 2 * EXTENT - 1e-6)
    row, column = int(x), int(y)
    near = heights[row, column] + (y - column) * (heights[row, column + 1] - heights[row, column])
    far = heights[row + 1, column] + (y - column) * (heights[row + 1, column + 1] - heights[row + 1, column])
    return near + (x - row) * (far - near)


@Kernel
def _fill_heights(index: int, heights: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    out[index] = height_at(heights, places[index, 0], places[index, 1])
