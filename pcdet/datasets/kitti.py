"""KITTI's 3D object benchmark, read straight from the download's folders."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from pcdet.config.data import KittiConfig, PlainKittiConfig
from pcdet.datasets.base import Scans, Split, judge_clouds
from pcdet.datasets.benchmark import Benchmark
from pcdet.datasets.kitti_format.camera import read_calibration, read_camera, read_ground
from pcdet.datasets.kitti_format.layout import SCANS, TESTING, Layout, as_test_set
from pcdet.datasets.kitti_format.objects import CLASSES, DONT_CARE, HARD, kitti_name, read_labels, why_uncounted
from pcdet.datasets.kitti_format.opening import names_test_set, open_splits, open_test_set
from pcdet.datasets.kitti_format.scans import COLUMNS, crop_to_view, read_scan
from pcdet.errors import UserError, did_you_mean, suggest
from pcdet.files import digest
from pcdet.structures.boxes import OTHER_CLASS, Labels

logger = logging.getLogger(__name__)

_DIGESTED_BYTES, _ENOUGH_TO_TELL = 8192, 10


class KittiScans(Scans):
    def __init__(self, layout: Layout, config: KittiConfig) -> None:
        self._layout, self._config = layout, config
        self._reported: set[str] = set()
        self.intensity_scale = config.intensity_scale

    def points(self, frame_id: str) -> np.ndarray:
        points = self.stored_points(frame_id)
        if self.intensity_scale != 1:
            points[:, 3] /= self.intensity_scale
        return np.ascontiguousarray(points[:, : self._config.point_columns])

    def stored_points(self, frame_id: str) -> np.ndarray:
        path = self._layout.scans[frame_id]
        points, unusable = read_scan(path)
        if unusable and frame_id not in self._reported:
            self._reported.add(frame_id)
            logger.warning("%s: left out %d point(s) with a value that is NaN, infinite or huge.", path, unusable)
        return crop_to_view(points, *read_camera(self._layout, frame_id)) if self._config.camera_view_only else points

    def digest(self, frame_id: str) -> str:
        """Of the file's size and its middle, since reading a whole split would take minutes."""
        with self._layout.scans[frame_id].open("rb") as file:
            file.seek((size := file.seek(0, os.SEEK_END)) // 2)
            return digest(b"%d " % size + file.read(_DIGESTED_BYTES)) if size else ""

    def check(self, ids: Sequence[str]) -> None:
        judge_clouds(ids, self.stored_points, self._layout.scans.__getitem__, self._config)

    def ground(self, frame_id: str) -> np.ndarray | None:
        path = self._layout.planes[frame_id]
        return read_ground(path, read_calibration(self._layout.calibrations[frame_id])) if path.exists() else None


class Kitti(Benchmark):
    """Given the test set's own folder as its root, it has those frames for validation, and none for training."""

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
        test_set = as_test_set(config.root)
        self.layout, self._is_test_set = test_set or Layout(config.root), test_set is not None
        self.scans = KittiScans(self.layout, config)
        self.simulated = self.layout.is_simulated
        if test_set:
            self._train, self._val = list[str](), open_test_set(test_set, config.val_split)
        else:
            self._train, self._val = open_splits(self.layout, config.train_split, config.val_split)

    def listed_ids(self, split: Split) -> list[str]:
        return list(self._train if split == "train" else self._val)

    def has_labels(self, frame_id: str) -> bool:
        return not self._is_test_set or self.layout.labels.path.is_dir()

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

    def in_both_splits(self) -> list[str]:
        return sorted(set(self._train) & set(self._val))

    def check_validation(self) -> None:
        if self._is_test_set:
            raise UserError(
                f"{self.config.root} is a test set, with nothing to train on. Give the folder that holds training/."
            )
        super().check_validation()

    def check_scoring(self) -> None:
        for frame_id in self.ids("val"):
            read_camera(self.layout, frame_id)
        objects = read_labels([self.label_file(frame_id) for frame_id in self.ids("val") if self.has_labels(frame_id)])
        where, found = self.layout.labels.path, set(objects.names.tolist())
        for name in set(self.class_names) - found - set(CLASSES):
            if hint := did_you_mean(name, found - set(self.class_names)):
                raise UserError(f"data.classes: no validation label in {where} is a '{name}'. {hint}")
        if self.has_difficulties and (cause := why_uncounted(objects, self.class_names, f"boxes in {where}")):
            raise UserError(
                f"{cause} If your files do not fill in those fields, set data.name=kitti_plain, which scores every box "
                "by plain AP."
            )

    def check_labels(self, labels: Mapping[str, Labels]) -> None:
        super().check_labels(labels)
        training = set(self._train)
        clear = [flag for name, one in labels.items() if name in training for flag in one.pastable[one.classes >= 0]]
        if len(clear) >= _ENOUGH_TO_TELL and not any(clear):
            raise UserError(
                f"By their rectangles, occlusion and truncation, none of the {len(clear)} training boxes in "
                f"{self.layout.labels.path} is clear enough to be pasted. If your files do not fill in those fields, "
                "set data.name=kitti_plain."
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


def with_test_set(config: KittiConfig) -> KittiConfig:
    """Move the root to `testing`, if that is where the validation split lies."""
    if as_test_set(config.root) or not names_test_set(Layout(config.root), config.train_split, config.val_split):
        return config
    if not as_test_set(testing := config.root / TESTING):
        raise UserError(
            f"The split '{config.val_split}' is KITTI's test set, but {testing / SCANS} holds no scans. "
            f"Unzip data_object_velodyne.zip and data_object_calib.zip in {config.root}."
        )
    return config.model_copy(update={"root": testing})


def named_test_frames(paths: Sequence[Path]) -> tuple[Path, list[str]] | None:
    """The test set's folder and the ids, if the paths all name it, its folder of scans, or scans in that."""
    parts, ids = set(), list[str]()
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (links are not followed)
        is_scan = path.is_file() and path.suffix == ".bin" and path.parent.name == SCANS
        parts.add(part := path.parents[1] if is_scan else path.parent if path.name == SCANS else path)
        ids += [path.stem] if is_scan else sorted(Layout(part, "").scans.ids())
    return (part, list(dict.fromkeys(ids))) if len(parts) == 1 and as_test_set(part) else None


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
