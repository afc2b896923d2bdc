"""The street around the labelled boxes, and where its clutter stands."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pcdet.datasets.simulator.twin.clutter import BUSH, FENCE, HEDGE, KINDS, WALL, Kind
from pcdet.ops.geometry import pairwise_bev_iou

_GAP = np.array([0, 0, 0, 0.5, 0.5, 0, 0])
_TALL = 2.1
"""Boxes above this height could reach into the crown of a tree."""
_SIGHT_LINES = np.linspace(0.02, 0.98, 9)
_HIDDEN_SHARES = {1: (0.15, 0.45), 2: (0.5, 0.8), 3: (0.2, 0.7)}
"""How much of an object's width is hidden, by its label's occlusion. 3 is "unknown"."""
_SCREENS = (BUSH, HEDGE, FENCE, WALL)


@dataclass(frozen=True)
class Street:
    direction: float
    left: float
    right: float
    """Each edge of the road lies so many metres from the sensor."""

    def across(self, places: np.ndarray) -> np.ndarray:
        return places[:, 1] * np.cos(self.direction) - places[:, 0] * np.sin(self.direction)


def guess_street(boxes: np.ndarray, rng: Generator) -> Street:
    """Long things mostly point along the street or across it."""
    direction = np.angle(boxes[:, 3] ** 2 @ np.exp(4j * boxes[:, 6]) + 5) / 4
    return Street(float(direction) + rng.normal(0, 0.015), rng.uniform(2.5, 8), rng.uniform(2, 5))


def place_clutter(
    boxes: np.ndarray, occlusions: np.ndarray, street: Street, rng: Generator
) -> tuple[list[Kind], np.ndarray]:
    """Kinds and their (n, 7) boxes, with z = 0. None touches a labelled box, and only screens hide one."""
    sight_lines = _sight_lines(boxes)
    screens, screen_boxes = _screens(boxes, occlusions, sight_lines, rng)
    scattered, scattered_boxes = _scatter(street, rng)
    kinds, tries = screens + scattered, np.vstack([screen_boxes, scattered_boxes])

    lane = np.array([[10 * np.cos(street.direction), 10 * np.sin(street.direction), 0, 30, 3, 0, street.direction]])
    crowns = tries + np.outer([kind.overhang for kind in kinds], (0, 0, 0, 2, 2, 0, 0))
    hiding = _crossed(tries, sight_lines)
    hiding[: len(screens), occlusions > 0] = False
    in_the_way = (
        pairwise_bev_iou(tries + _GAP, np.vstack([boxes, lane])).any(axis=1)
        | pairwise_bev_iou(crowns, boxes[boxes[:, 5] > _TALL]).any(axis=1)
        | hiding.any(axis=(1, 2))
    )
    overlaps = pairwise_bev_iou(tries, tries)
    placed: list[int] = []
    for index in np.flatnonzero(~in_the_way).tolist():
        if not overlaps[index, placed].any():
            placed.append(index)
    return [kinds[index] for index in placed], tries[placed]


def _scatter(street: Street, rng: Generator) -> tuple[list[Kind], np.ndarray]:
    # Overdispersed, so that some streets are leafy, some built up and some bare.
    counts = rng.poisson(rng.gamma(2, [kind.per_frame / 2 for kind in KINDS]))
    kinds = [kind for kind, count in zip(KINDS, counts, strict=True) for _ in range(count)]
    least = np.repeat([(*kind.smallest, kind.setback[0]) for kind in KINDS], counts, axis=0)
    most = np.repeat([(*kind.largest, kind.setback[1]) for kind in KINDS], counts, axis=0)
    length, width, height, setback = rng.uniform(least, most).T
    on_left = rng.random(len(kinds)) < 0.5
    across = np.where(on_left, 1, -1) * (np.where(on_left, street.left, street.right) + setback + width / 2)
    along = 0.7 * np.abs(across) + 62 * rng.random(len(kinds)) ** 1.6
    place = (along + 1j * across) * np.exp(1j * street.direction)
    turns = rng.normal(0, [0.04 if kind.aligned else 2 for kind in kinds])
    return kinds, np.column_stack([place.real, place.imag, 0 * along, length, width, height, street.direction + turns])


def _screens(
    boxes: np.ndarray, occlusions: np.ndarray, sight_lines: np.ndarray, rng: Generator
) -> tuple[list[Kind], np.ndarray]:
    """Something in front of each object that is labelled as occluded, where no other object explains that."""
    blocked = _crossed(boxes, sight_lines) & ~np.eye(len(boxes), dtype=bool)[:, :, None]
    explained = blocked.any(axis=0).mean(axis=1)
    kinds, screens = [], []
    for box, occlusion, hidden, lines in zip(boxes, occlusions, explained, sight_lines, strict=True):
        least, most = _HIDDEN_SHARES.get(occlusion, (0, 0))
        if hidden >= least / 2:
            continue
        share, kind = rng.uniform(least, most), _SCREENS[rng.integers(len(_SCREENS))]
        distance = max(np.hypot(*box[:2]) - np.hypot(*box[3:5]) / 2 - rng.uniform(1, 4), 1)
        breadth = lines[-1, 6] - lines[0, 6]
        bearing = lines[:, 6].mean() + rng.choice((-1, 1)) * breadth * (1 - share / 2) / 2
        size = 1.5 * share * breadth * distance + 0.05, kind.smallest[1], rng.uniform(0.9, 1.2) * box[5]
        kinds.append(kind)
        screens.append([distance * np.cos(bearing), distance * np.sin(bearing), 0, *size, bearing + np.pi / 2])
    return kinds, np.reshape(screens, (-1, 7))


def _sight_lines(boxes: np.ndarray) -> np.ndarray:
    """(n, lines, 7): a fan of thin boxes, from the sensor to each box."""
    centres = boxes[:, :1] + 1j * boxes[:, 1:2]
    offsets = boxes[:, 3:4] * (1, 1, -1, -1) + 1j * boxes[:, 4:5] * (1, -1, 1, -1)
    angles = np.angle((centres + offsets / 2 * np.exp(1j * boxes[:, 6:])) * centres.conj())
    first, breadth = angles.min(axis=1, keepdims=True), np.ptp(angles, axis=1, keepdims=True)
    bearings, distances = np.angle(centres) + first + breadth * _SIGHT_LINES, np.abs(centres)
    middles = distances / 2 * np.exp(1j * bearings)
    return np.stack(np.broadcast_arrays(middles.real, middles.imag, 0, distances, 0.15, 0, bearings), axis=2)


def _crossed(boxes: np.ndarray, sight_lines: np.ndarray) -> np.ndarray:
    """(boxes, n, lines) bool."""
    return pairwise_bev_iou(boxes, sight_lines.reshape(-1, 7)).reshape(len(boxes), *sight_lines.shape[:2]) > 0
