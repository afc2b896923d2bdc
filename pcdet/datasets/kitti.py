"""KITTI's 3D object benchmark, read straight from the download's folders."""

import logging
from pathlib import Path
from typing import ClassVar

import numpy as np

from pcdet.config.data import KittiConfig, PlainKittiConfig
from pcdet.datasets.base import Dataset, Scans, Split
from pcdet.datasets.kitti_format.camera import read_calibration, read_camera, read_ground
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import CLASSES, DONT_CARE, HARD, kitti_name, read_labels
from pcdet.datasets.kitti_format.opening import open_splits
from pcdet.datasets.kitti_format.scans import COLUMNS, crop_to_view, read_scan
from pcdet.errors import UserError, suggest
from pcdet.structures.boxes import OTHER_CLASS, Labels

logger = logging.getLogger(__name__)

_ENOUGH_TO_TELL, _LEAST_COUNTED = 10, 0.1
"""Of so many boxes, real labels never have less than this share within KITTI's difficulties."""


class KittiScans(Scans):
    def __init__(self, layout: Layout, config: KittiConfig) -> None:
        self._layout, self._config = layout, config
        self._reported: set[str] = set()

    def points(self, frame_id: str) -> np.ndarray:
        path = self._layout.scans[frame_id]
        points, unusable = read_scan(path)
        if unusable and frame_id not in self._reported:
            self._reported.add(frame_id)
            logger.warning("%s: left out %d point(s) with a value that is NaN, infinite or huge.", path, unusable)
        if self._config.camera_view_only:
            points = crop_to_view(points, *read_camera(self._layout, frame_id))
        return np.ascontiguousarray(points[:, : self._config.point_columns])

    def ground(self, frame_id: str) -> np.ndarray | None:
        path = self._layout.planes[frame_id]
        return read_ground(path, read_calibration(self._layout.calibrations[frame_id])) if path.exists() else None


class Kitti(Dataset):
    name = "kitti"
    Options = KittiConfig
    scans: KittiScans
    has_difficulties: ClassVar[bool] = True
    """Whether the labels' rectangles, occlusion and truncation mean anything."""

    def __init__(self, config: KittiConfig) -> None:
        super().__init__(config)
        if config.point_columns > COLUMNS:
            raise UserError(f"data.point_columns is {config.point_columns}, but KITTI's points have {COLUMNS} values.")
        self.class_names = _kitti_names(config.classes)
        self.layout = Layout(config.root)
        self.scans = KittiScans(self.layout, config)
        self.simulated = self.layout.is_simulated
        self._train, self._val = open_splits(self.layout, config.train_split, config.val_split)

    def listed_ids(self, split: Split) -> list[str]:
        return list(self._train if split == "train" else self._val)

    def labels(self, frame_id: str) -> Labels:
        objects = read_labels([self.label_file(frame_id)])
        objects = objects[objects.names != DONT_CARE]
        positions = {name: position for position, name in enumerate(self.class_names)}
        return Labels(
            geometry=read_calibration(self.layout.calibrations[frame_id]).lidar_boxes(objects.boxes),
            classes=np.array([positions.get(name, OTHER_CLASS) for name in objects.names], np.int64),
            pastable=HARD.admits(objects) | (not self.has_difficulties),
        )

    def other_names(self, frame_id: str) -> list[str]:
        names = read_labels([self.label_file(frame_id)]).names.tolist()
        return [name for name in names if name not in (*self.class_names, DONT_CARE)]

    def check_validation(self) -> None:
        objects = read_labels(list(map(self.label_file, self.ids("val"))))
        for frame_id in self.ids("val"):
            read_camera(self.layout, frame_id)
        counted = HARD.admits(objects[np.isin(objects.names, self.class_names)])
        if self.has_difficulties and len(counted) >= _ENOUGH_TO_TELL and counted.mean() < _LEAST_COUNTED:
            raise UserError(
                f"KITTI's AP would count only {counted.sum()} of the {len(counted)} validation boxes in "
                f"{self.layout.labels.path}. The others are under {HARD.min_height:g} pixels tall in the image, or are "
                "marked as hidden or cut off. If your files do not fill in those fields, set data.name=kitti_plain, "
                "which scores every box by plain AP."
            )

    def label_file(self, frame_id: str) -> Path:
        path = self.layout.labels[frame_id]
        if not path.is_file():
            raise UserError(
                f"{path} is missing. Unzip data_object_label_2.zip in {self.layout.root}. "
                "A frame with no objects needs an empty file."
            )
        return path


class PlainKitti(Kitti):
    """Other people's data in KITTI's layout, whose labels often give only the 3D box. It is scored by plain AP."""

    name = "kitti_plain"
    Options = PlainKittiConfig
    has_difficulties = False


def _kitti_names(classes: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(map(kitti_name, classes))
    for given, name in zip(classes, names, strict=True):
        if name == DONT_CARE or name.split() != [name] or names.count(name) > 1:
            raise UserError(
                f"data.classes cannot hold '{given}'. In KITTI's files a class is one word, whose letter case "
                f"does not count, and {DONT_CARE} is none."
            )
        if name not in CLASSES:
            logger.warning("data.classes: the KITTI download has no '%s'. %s", given, suggest(given, CLASSES))
    return names
