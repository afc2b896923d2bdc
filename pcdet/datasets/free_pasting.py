"""Pasting objects anywhere that the sensor could have seen them, where the papers paste each in its own place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.augmentation import Sample
from pcdet.datasets.database import GroundTruthDatabase
from pcdet.ops.geometry import enclosing_box, pairwise_bev_iou, points_per_box
from pcdet.structures.boxes import OTHER_CLASS, Boxes

_TRIES = 3
"""Places drawn for each object that is wanted."""
_HEADING_NOISE, _HEIGHT_NOISE = 0.1, 0.03
_KERB_HEIGHT, _HEADROOM = 0.4, 2.2
"""Points between these heights in metres are obstacles. One can look over lower ones and under higher ones."""
_STRAY_POINTS = 3
"""An object may stand where no more obstacle points than this are."""
_LEAST_SEEN = 0.3
"""The share of an object's points that must be in sight."""
_BEARINGS, _RINGS = 720, 64
_AXLE_HEIGHT, _ROOF_HEIGHT = 0.6, 1.8


def paste_anywhere(
    scene: Sample,
    database: GroundTruthDatabase,
    counts: Sequence[int],
    ground: np.ndarray,
    config: Config,
    rng: np.random.Generator,
) -> Sample:
    """Add up to `counts[c]` objects of each class c. The scene hides them, and they hide what lies behind them."""
    points, own = _resize_own_objects(scene, config, rng)
    drawn = [database.draw(index, _TRIES * max(count, 0), rng, repeats=True) for index, count in enumerate(counts)]
    objects = rng.permutation(np.concatenate(drawn))
    boxes, is_mirrored, kept_shares = _draw_places(database.boxes.geometry[objects], ground, config, rng)
    boxes[:, 2] += database.clearances[objects]

    heights = points[:, 2] - points[:, :2] @ ground[:2] - ground[2]
    is_obstacle = (heights > _KERB_HEIGHT) & (heights < _HEADROOM + database.clearances.max(initial=0))
    limits = np.reshape(config.data.range, (2, 3))[:, :2]
    is_free = ((boxes[:, :2] >= limits[0]) & (boxes[:, :2] <= limits[1])).all(axis=1)
    is_free &= ~pairwise_bev_iou(boxes, own.geometry).any(axis=1)
    is_free[is_free] = points_per_box(points[is_obstacle], boxes[is_free]) <= _STRAY_POINTS
    objects, boxes, is_mirrored, kept_shares = (each[is_free] for each in (objects, boxes, is_mirrored, kept_shares))

    # Thinned as the rays spread out.
    clouds, owners = database.clouds_of(objects)
    is_kept = rng.random(len(clouds)) < kept_shares[owners]
    clouds, owners = clouds[is_kept], owners[is_kept]
    clouds = _carry(clouds, owners, database.boxes.geometry[objects], boxes, is_mirrored)

    reach = float(np.hypot(*np.abs(limits).max(axis=0)))
    scene_rays, object_rays = (_Rays(cloud, _sensor_height(ground), reach) for cloud in (points, clouds))
    is_seen = scene_rays.covers(object_rays) & ~scene_rays.hide(object_rays, is_obstacle)
    seen, whole = (np.bincount(rows, minlength=len(objects)) for rows in (owners[is_seen], owners))
    classes = database.boxes.classes[objects]
    is_clear = seen >= np.maximum(np.maximum(database.min_points[classes], 1), _LEAST_SEEN * whole)
    is_chosen = _choose_apart(boxes, classes, is_clear, counts)

    is_pasted = is_seen & is_chosen[owners]
    is_opaque = is_pasted & (database.clearances[objects] < _KERB_HEIGHT)[owners]
    # The frame's own objects keep their points, or their labels would point at nothing.
    is_hidden = object_rays.hide(scene_rays, is_opaque) & (enclosing_box(points, own.geometry) < 0)
    is_hidden |= enclosing_box(points, boxes[is_chosen]) >= 0
    together = Boxes(np.concatenate([own.geometry, boxes[is_chosen]]), np.append(own.classes, classes[is_chosen]))
    return Sample(np.concatenate([clouds[is_pasted], points.compress(~is_hidden, axis=0)]), together)


def _sensor_height(ground: np.ndarray) -> float:
    """The sensor's z. An origin near the ground is a vehicle's, whose sensor is taken to be on the roof."""
    return float(ground[2]) + _ROOF_HEIGHT if ground[2] > -_AXLE_HEIGHT else 0.0


def _resize_own_objects(scene: Sample, config: Config, rng: np.random.Generator) -> Sample:
    """Resize them as pasted ones are, or they alone would teach the labelled sizes."""
    before, after = scene.boxes.geometry, scene.boxes.geometry.copy()
    is_target = scene.boxes.classes != OTHER_CLASS
    after[is_target, 3:6] = _resized(before[is_target, 3:6], config, rng)
    after[:, 2] += (after[:, 5] - before[:, 5]) / 2
    owners, points = enclosing_box(scene.points, before), scene.points.copy()
    rows = np.flatnonzero(owners >= 0)
    points[rows] = _carry(points[rows], owners[rows], before, after, is_mirrored=np.zeros(len(before), bool))
    return Sample(points, Boxes(after, scene.boxes.classes))


def _draw_places(
    boxes: np.ndarray, ground: np.ndarray, config: Config, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes in new places, which of them are mirror images, and the share of its points that each keeps.

    Mirroring and turning are about the sensor, so an object still shows it the side that was scanned.
    """
    paste, count = config.augment.paste, len(boxes)
    x_signs, y_signs = (rng.choice([-1, 1] if axis in config.augment.mirror else [1], count) for axis in "xy")
    turns = rng.uniform(-paste.turn, paste.turn, count)
    factors = np.where(rng.random(count) < 0.5, rng.uniform(1, paste.further, count), 1)
    places = (x_signs * boxes[:, 0] + 1j * y_signs * boxes[:, 1]) * factors * np.exp(1j * turns)
    headings = np.arctan2(y_signs * np.sin(boxes[:, 6]), x_signs * np.cos(boxes[:, 6])) + turns
    headings += rng.uniform(-_HEADING_NOISE, _HEADING_NOISE, count)
    sizes = _resized(boxes[:, 3:6], config, rng)
    bottoms = ground[0] * places.real + ground[1] * places.imag + ground[2] + rng.normal(0, _HEIGHT_NOISE, count)
    moved = np.column_stack([places.real, places.imag, bottoms + sizes[:, 2] / 2, sizes, headings])
    return moved.astype(np.float32), x_signs != y_signs, factors**-2


def _resized(sizes: np.ndarray, config: Config, rng: np.random.Generator) -> np.ndarray:
    return sizes * np.exp(config.augment.paste.resize * rng.uniform(-1, 1, sizes.shape))


def _carry(
    points: np.ndarray, owners: np.ndarray, before: np.ndarray, after: np.ndarray, is_mirrored: np.ndarray
) -> np.ndarray:
    """Take each point from its owner's box `before` to the same spot in its box `after`."""
    stretches = after[:, 3:6] / before[:, 3:6]
    stretches[is_mirrored, 1] *= -1
    maps = _rotations(after[:, 6]) * stretches[:, None] @ _rotations(-before[:, 6])
    carried = points.copy()
    carried[:, :3] = np.einsum("nij,nj->ni", maps[owners], points[:, :3] - before[owners, :3]) + after[owners, :3]
    return carried


def _rotations(angles: np.ndarray) -> np.ndarray:
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros_like(angles)
    return np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).reshape(-1, 3, 3)


def _choose_apart(boxes: np.ndarray, classes: np.ndarray, is_open: np.ndarray, counts: Sequence[int]) -> np.ndarray:
    """Take open boxes in turn, while their class has room and they overlap none that is taken."""
    overlaps, room = pairwise_bev_iou(boxes, boxes) > 0, list(counts)
    is_chosen, is_open = np.zeros_like(is_open), is_open.copy()
    for row, class_index in enumerate(classes):
        if is_open[row] and room[class_index] > 0:
            is_chosen[row] = True
            room[class_index] -= 1
            is_open &= ~overlaps[row]
    return is_chosen


@dataclass(frozen=True, eq=False)
class _Rays:
    """Points as the sensor sees them. A point hides all that is lower and further on its bearing."""

    points: np.ndarray
    sensor_height: float
    reach: float

    def covers(self, others: "_Rays") -> np.ndarray:
        """Which of the others lie on a bearing that has points, and so in the field of view."""
        is_covered = np.bincount(self._bearings, minlength=_BEARINGS) > 0
        return is_covered[others._bearings]

    def hide(self, others: "_Rays", is_opaque: np.ndarray) -> np.ndarray:
        """Which of the others lie behind the opaque ones among these."""
        horizon = np.full((_RINGS + 1, _BEARINGS), -np.inf, np.float32)
        cells = (self._rings[is_opaque] + 1) * _BEARINGS + self._bearings[is_opaque]
        np.maximum.at(horizon.reshape(-1), cells, self._slopes[is_opaque])
        return others._slopes <= np.maximum.accumulate(horizon)[others._rings, others._bearings]

    @cached_property
    def _distances(self) -> np.ndarray:
        return np.sqrt(self.points[:, 0] ** 2 + self.points[:, 1] ** 2 + 1e-6)

    @cached_property
    def _bearings(self) -> np.ndarray:
        turns = np.arctan2(self.points[:, 1].copy(), self.points[:, 0].copy()) / math.tau + 0.5
        return np.minimum(turns * _BEARINGS, _BEARINGS - 1).astype(np.int64)

    @cached_property
    def _rings(self) -> np.ndarray:
        return np.minimum(self._distances * (_RINGS / self.reach), _RINGS - 1).astype(np.int64)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return (self.points[:, 2] - self.sensor_height) / self._distances
