"""Random changes to a training frame that keep its boxes true. Inputs are never modified."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcdet.config.schema import AugmentConfig
from pcdet.datasets.database import GroundTruthDatabase
from pcdet.ops.geometry import enclosing_box, pairwise_bev_iou
from pcdet.structures.boxes import Boxes, Coverage


class Sample(NamedTuple):
    points: np.ndarray
    boxes: Boxes


def choose_objects(
    boxes: Boxes, database: GroundTruthDatabase, counts: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Try `counts[c]` objects of each class c, and keep those that overlap neither a box nor each other."""
    taken, chosen = boxes.geometry, []
    for class_index, count in enumerate(counts):
        drawn = database.draw(class_index, max(count, 0), rng)
        candidates = database.boxes.geometry[drawn]
        overlaps = pairwise_bev_iou(candidates, np.concatenate([candidates, taken]))
        np.fill_diagonal(overlaps, 0)
        free = ~overlaps.any(axis=1)
        taken = np.concatenate([taken, candidates[free]])
        chosen.append(drawn[free])
    return np.concatenate(chosen)


def paste(sample: Sample, database: GroundTruthDatabase, objects: np.ndarray, ground: np.ndarray | None) -> Sample:
    """Put objects at their own x and y, on the ground where it is known, in place of the points that were there."""
    if not len(objects):
        return sample
    pasted = database.boxes[objects]
    x, y, z, _, _, height, _ = pasted.geometry.T
    lifts = np.zeros_like(z) if ground is None else ground[0] * x + ground[1] * y + ground[2] - (z - height / 2)
    pasted.geometry[:, 2] += lifts
    uncovered = sample.points.compress(enclosing_box(sample.points, pasted.geometry) < 0, axis=0)
    geometry = np.concatenate([sample.boxes.geometry, pasted.geometry])
    classes = np.concatenate([sample.boxes.classes, pasted.classes])
    clouds, owners = database.clouds_of(objects)
    clouds[:, 2] += lifts[owners]
    return Sample(np.concatenate([clouds, uncovered]), Boxes(geometry, classes))


def move(sample: Sample, config: AugmentConfig, rng: np.random.Generator) -> Sample:
    """Mirror, rotate and scale the whole sample about the sensor."""
    x_sign, y_sign = (-1 if axis in config.mirror and rng.random() < 0.5 else 1 for axis in "xy")
    angle, scale = (low + (high - low) * rng.random() for low, high in (config.rotation, config.scale))
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)

    def moved(rows: np.ndarray) -> np.ndarray:
        x, y, result = rows[:, 0], rows[:, 1], rows.copy()
        result[:, 0] = x_sign * cos * x - y_sign * sin * y
        result[:, 1] = x_sign * sin * x + y_sign * cos * y
        result[:, 2] *= scale
        return result

    def moved_boxes(rows: np.ndarray) -> np.ndarray:
        geometry = moved(rows)
        geometry[:, 3:6] *= scale
        heading = np.arctan2(y_sign * np.sin(geometry[:, 6]), x_sign * np.cos(geometry[:, 6])) + angle
        geometry[:, 6] = (heading + math.pi) % math.tau - math.pi
        return geometry

    boxes = sample.boxes
    coverage = boxes.coverage and Coverage(*map(moved_boxes, boxes.coverage))
    return Sample(moved(sample.points), Boxes(moved_boxes(boxes.geometry), boxes.classes, coverage=coverage))
