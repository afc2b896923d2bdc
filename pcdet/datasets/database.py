"""Labelled objects with their points, ready to be pasted into other frames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.ops.geometry import enclosing_box
from pcdet.progress import track
from pcdet.structures.boxes import PSEUDO, Boxes, Labels

DEFAULT_MIN_POINTS = 5
_OFF_GROUND = 0.25
"""A class that is usually more metres off the ground than this hangs, as signs do, or the scans show no ground."""


@dataclass(frozen=True, eq=False)
class GroundTruthDatabase:
    """Packed into a few arrays, which forked loaders share without copying."""

    boxes: Boxes
    points: np.ndarray
    """All objects' points, end to end, where they lay in their own frames."""
    starts: np.ndarray
    """Object i holds the points from `starts[i]` up to `starts[i + 1]`."""
    by_class: tuple[np.ndarray, ...]
    """The objects of each class."""
    min_points: np.ndarray
    """The fewest points that an object of each class has."""
    clearances: np.ndarray
    """How far above the ground each object belongs: zero, if its class stands on it."""
    is_pseudo: np.ndarray
    """Which objects a detector has labelled."""

    @classmethod
    def collect(
        cls, scans: Scans, labelled: Mapping[str, Labels], config: Config, grounds: Mapping[str, np.ndarray]
    ) -> Self:
        """The objects of `labelled` that may be pasted. No other frame is read. `grounds` may lack frames."""
        paste, names = config.augment.paste, config.data.classes
        wanted = [index for index, name in enumerate(names) if paste.count_of(name)]
        min_points = np.array([paste.min_points.get(name, DEFAULT_MIN_POINTS) for name in names])
        geometry, classes, clouds, heights, is_pseudo = [], [], [], [], []
        for frame_id in track(sorted(labelled), "Collecting objects", unit="frame"):
            labels = labelled[frame_id]
            objects = labels[np.isin(labels.classes, wanted) & (labels.pastable | (not paste.clear_only))]
            if not len(objects):
                continue
            scan = scans.points(frame_id)
            scan = scan[enclosing_box(scan, objects.geometry) >= 0]
            for row, (box, class_index) in enumerate(zip(objects.geometry, objects.classes, strict=True)):
                # Box by box, since a point where two boxes overlap belongs to both.
                cloud = scan[enclosing_box(scan, box[None]) == 0]
                if len(cloud) >= min_points[class_index]:
                    geometry.append(box)
                    classes.append(class_index)
                    clouds.append(cloud)
                    heights.append(_height_above(grounds[frame_id], box) if frame_id in grounds else 0)
                    is_pseudo.append(objects.origins is not None and objects.origins[row] == PSEUDO)
        boxes = Boxes(np.array(geometry, np.float32).reshape(-1, 7), np.array(classes, np.int64))
        by_class = tuple(np.flatnonzero(boxes.classes == index) for index in range(len(names)))
        clearances = np.array(heights, np.float32)
        for rows in by_class:
            if len(rows) and paste.on_ground and abs(np.median(clearances[rows])) < _OFF_GROUND:
                clearances[rows] = 0
        return cls(
            boxes,
            points=np.concatenate([np.empty((0, config.data.point_columns), np.float32), *clouds]),
            starts=np.cumsum([0, *map(len, clouds)]),
            by_class=by_class,
            min_points=min_points,
            clearances=clearances,
            is_pseudo=np.array(is_pseudo, bool),
        )

    def draw(self, class_index: int, count: int, rng: np.random.Generator, repeats: bool = False) -> np.ndarray:
        """`count` objects of a class, or as many as there are. People's get half of the draws, however few they are."""
        if not len(objects := self.by_class[class_index]):
            return objects
        is_pseudo, chances = self.is_pseudo[objects], None
        if is_pseudo.any() and not is_pseudo.all():
            chances = 0.5 / np.where(is_pseudo, is_pseudo.sum(), (~is_pseudo).sum())
        return rng.choice(objects, count if repeats else min(count, len(objects)), replace=repeats, p=chances)

    def clouds_of(self, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the objects' points, end to end, and for each point its object's position in `objects`."""
        starts, ends = self.starts[objects], self.starts[objects + 1]
        clouds = [self.points[start:end] for start, end in zip(starts, ends, strict=True)]
        return np.concatenate([self.points[:0], *clouds]), np.repeat(np.arange(len(objects)), ends - starts)


def _height_above(ground: np.ndarray, box: np.ndarray) -> float:
    return box[2] - box[5] / 2 - ground[:2] @ box[:2] - ground[2]
