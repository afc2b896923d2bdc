"""Random street scenes, with KITTI's mix of classes and their sizes."""

from dataclasses import dataclass

import numpy as np

from pcdet.datasets.simulator.shapes import StreetScene
from pcdet.ops.geometry import pairwise_bev_iou

_SENSOR_HEIGHT = 1.73
_NEAREST, _FARTHEST, _WIDEST = 5.0, 35.5, 16.5
"""Bounds on an object's centre, which keep all of it within x 0 to 38.4 and y ±19.2."""
_VIEW_SLOPE = 0.8
_GAP = 0.4
_TRIES = 24


@dataclass(frozen=True)
class _Kind:
    name: str
    per_frame: float
    size: tuple[float, float, float]
    spread: tuple[float, float, float]
    aligned: float = 0
    """The share that points along the street."""
    in_the_open: float = 0
    """The share that is placed where nothing so far hides it."""


# In the order of placing: later things can hide earlier ones.
_KINDS = (
    _Kind("tree", 2, (3.0, 3.0, 5.5), (0.5, 0.5, 0.8)),
    _Kind("pole", 3, (0.2, 0.2, 3.5), (0.04, 0.04, 0.9)),
    _Kind("bush", 2, (1.6, 1.2, 1.0), (0.4, 0.3, 0.25)),
    _Kind("crate", 1, (0.9, 0.7, 1.0), (0.2, 0.15, 0.2), aligned=1),
    _Kind("Car", 12, (3.88, 1.63, 1.53), (0.35, 0.1, 0.12), aligned=0.85, in_the_open=0.7),
    _Kind("Pedestrian", 1.75, (0.84, 0.66, 1.76), (0.12, 0.08, 0.1), aligned=0.3, in_the_open=0.85),
    _Kind("Cyclist", 0.7, (1.76, 0.6, 1.74), (0.15, 0.08, 0.09), aligned=0.8, in_the_open=0.95),
)


def random_street(rng: np.random.Generator) -> StreetScene:
    ground = np.array([*rng.normal(0, 0.004, 2), rng.normal(-_SENSOR_HEIGHT, 0.02)])
    direction = rng.normal(0, 0.08)
    boxes = _buildings(direction, rng)
    kinds = ["building"] * len(boxes)
    for kind in _KINDS:
        # Overdispersed, so that frames differ in what they can teach.
        for _ in range(rng.poisson(rng.gamma(5, kind.per_frame / 5))):
            box = _place(kind, direction, np.array(boxes), rng)
            if box is not None:
                kinds.append(kind.name)
                boxes.append(box)
    placed = np.array(boxes)
    placed[:, 2] = placed[:, :2] @ ground[:2] + ground[2] + placed[:, 5] / 2
    return StreetScene(ground, tuple(kinds), placed)


def random_crossing(rng: np.random.Generator) -> StreetScene:
    """A street in each of four directions, out to 70 m, on level ground at z = 0 and with cars of Waymo's size."""
    kinds, boxes = [], np.empty((0, 7))
    for turn in np.arange(4) * np.pi / 2:
        street = random_street(rng)
        own = street.boxes.copy()
        place = (own[:, 0] + 1j * own[:, 1]) * rng.uniform(1.2, 2) * np.exp(1j * turn)
        own[np.equal(street.kinds, "Car"), 3:6] *= (1.2, 1.28, 1.11)
        own[:, 0], own[:, 1], own[:, 2] = place.real, place.imag, own[:, 5] / 2
        own[:, 6] = (own[:, 6] + turn + np.pi) % (2 * np.pi) - np.pi
        free = ~pairwise_bev_iou(own, boxes).any(axis=1)
        kinds += [street.kinds[thing] for thing in np.flatnonzero(free)]
        boxes = np.concatenate([boxes, own[free]])
    return StreetScene(np.zeros(3), tuple(kinds), boxes)


def _buildings(direction: float, rng: np.random.Generator) -> list[np.ndarray]:
    cos, sin = np.cos(direction), np.sin(direction)
    boxes = []
    for side in (-1, 1):
        for along in (18, 32, 46):
            across = side * rng.uniform(16, 26)
            size = rng.uniform((6, 5, 3), (14, 8, 9))
            boxes.append(np.array([along * cos - across * sin, along * sin + across * cos, 0, *size, direction]))
    return boxes


def _place(kind: _Kind, direction: float, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """A box on free ground in the camera's view, if a few tries find one."""
    size = kind.size + np.multiply(kind.spread, rng.normal(size=3).clip(-2, 2))
    aligned = rng.random() < kind.aligned
    heading = direction + np.pi * rng.integers(2) + rng.normal(0, 0.06) if aligned else rng.uniform(-np.pi, np.pi)
    tries = np.tile([0, 0, 0, *size, heading], (_TRIES, 1))
    x = tries[:, 0] = rng.triangular(_NEAREST, _FARTHEST - 8, _FARTHEST, _TRIES)
    y = tries[:, 1] = rng.uniform(-1, 1, _TRIES) * np.minimum(_VIEW_SLOPE * x, _WIDEST)
    free = ~pairwise_bev_iou(tries + np.array([0, 0, 0, 2 * _GAP, 2 * _GAP, 0, 0]), taken).any(axis=1)
    if rng.random() < kind.in_the_open:
        sight_lines = np.zeros_like(tries)
        sight_lines[:, [0, 1, 3, 6]] = np.stack([x / 2, y / 2, np.hypot(x, y), np.arctan2(y, x)], 1)
        sight_lines[:, 4] = 0.1
        visible = free & ~pairwise_bev_iou(sight_lines, taken).any(axis=1)
        free = visible if visible.any() else free
    return tries[free.argmax()] if free.any() else None
