"""KITTI's 3D object benchmark, read straight from the download's folders."""

import logging
import shlex
from pathlib import Path

import numpy as np

from pcdet.config.schema import DataConfig
from pcdet.datasets.base import Dataset, Scans, Split
from pcdet.datasets.ids import read_ids, sample_of
from pcdet.datasets.kitti_format.camera import Calibration, read_calibration, read_ground, read_image_size
from pcdet.datasets.kitti_format.layout import FrameFolder, Layout
from pcdet.datasets.kitti_format.objects import CLASSES, DONT_CARE, HARD, kitti_name, read_labels
from pcdet.datasets.kitti_format.scans import COLUMNS, check_scan_size, crop_to_view, read_scan
from pcdet.errors import UserError, suggest
from pcdet.structures.boxes import OTHER_CLASS, Labels

log = logging.getLogger(__name__)

_BENCHMARK_URL = "https://www.cvlibs.net/datasets/kitti/eval_object.php?obj_benchmark=3d"
_SPLITS_URL = "https://raw.githubusercontent.com/open-mmlab/OpenPCDet/master/data/kitti/ImageSets"


class KittiScans(Scans):
    def __init__(self, layout: Layout, config: DataConfig) -> None:
        self._layout, self._config = layout, config
        self._reported: set[str] = set()

    def points(self, frame_id: str) -> np.ndarray:
        path = self._layout.scans[frame_id]
        points, unusable = read_scan(path)
        if unusable and frame_id not in self._reported:
            self._reported.add(frame_id)
            log.warning("%s: left out %d point(s) with a value that is NaN, infinite or huge.", path, unusable)
        if self._config.camera_view_only:
            points = crop_to_view(points, *self.camera(frame_id))
        return np.ascontiguousarray(points[:, : self._config.point_columns])

    def ground(self, frame_id: str) -> np.ndarray | None:
        path = self._layout.planes[frame_id]
        return read_ground(path, read_calibration(self._layout.calibrations[frame_id])) if path.exists() else None

    def camera(self, frame_id: str) -> tuple[Calibration, tuple[int, int]]:
        """A frame's calibration, and the width and height of its image."""
        calibration, image = read_calibration(self._layout.calibrations[frame_id]), self._layout.images[frame_id]
        return calibration, read_image_size(image) if image.exists() else calibration.likely_image_size


class Kitti(Dataset):
    """Opening checks all that can be known without reading a scan or looking at a label file."""

    name = "kitti"
    scans: KittiScans

    def __init__(self, config: DataConfig) -> None:
        super().__init__(config)
        if config.point_columns > COLUMNS:
            raise UserError(f"data.point_columns is {config.point_columns}, but KITTI's points have {COLUMNS} values.")
        self.class_names = _kitti_names(config.classes)
        self.layout = Layout(config.root)
        self.scans = KittiScans(self.layout, config)
        self.simulated = self.layout.simulation_marker.exists()
        _check_download(self.layout)
        self._ids = _read_splits(self.layout, config)
        for split, ids in zip((config.train_split, config.val_split), self._ids.values(), strict=True):
            _check_frames(self.layout, self.layout.split(split), ids)
        _report_assumptions(self.layout, self._ids)

    def listed_ids(self, split: Split) -> list[str]:
        return list(self._ids[split])

    def labels(self, frame_id: str) -> Labels:
        objects = read_labels([self.label_file(frame_id)])
        objects = objects[objects.names != DONT_CARE]
        positions = {name: position for position, name in enumerate(self.class_names)}
        return Labels(
            geometry=read_calibration(self.layout.calibrations[frame_id]).lidar_boxes(objects.boxes),
            classes=np.array([positions.get(name, OTHER_CLASS) for name in objects.names], np.int64),
            pastable=HARD.admits(objects),
        )

    def check_validation(self) -> None:
        read_labels(list(map(self.label_file, self.ids("val"))))
        for frame_id in self.ids("val"):
            self.scans.camera(frame_id)

    def label_file(self, frame_id: str) -> Path:
        path = self.layout.labels[frame_id]
        if not path.is_file():
            raise UserError(
                f"{path} is missing. Unzip data_object_label_2.zip in {self.layout.root}. "
                "A frame with no objects needs an empty file."
            )
        return path


def _kitti_names(classes: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(map(kitti_name, classes))
    for given, name in zip(classes, names, strict=True):
        if name == DONT_CARE or name.split() != [name] or names.count(name) > 1:
            raise UserError(
                f"data.classes cannot hold '{given}'. In KITTI's files a class is one word, whose letter case "
                f"does not count, and {DONT_CARE} is none."
            )
        if name not in CLASSES:
            log.warning("data.classes: the KITTI download has no '%s'. %s", given, suggest(given, CLASSES))
    return names


def _check_download(layout: Layout) -> None:
    if not layout.scans.path.is_dir():
        raise UserError(
            f"No KITTI data in {layout.root}: {layout.scans.path} is missing.\n"
            f"Download these from {_BENCHMARK_URL}\n"
            "  data_object_velodyne.zip (29 GB), data_object_calib.zip, data_object_label_2.zip\n"
            f"and unzip them in {layout.root}, which gives training/velodyne, training/calib and training/label_2.\n"
            f"Then fetch the usual split:\n  {_fetch_splits(layout)}\n"
            "If KITTI is elsewhere, give the folder that holds training/ with --data. "
            "The config demo/second_crb needs no download."
        )


def _fetch_splits(layout: Layout) -> str:
    return f"curl -fL --create-dirs -o {shlex.quote(str(layout.split('#1')))} '{_SPLITS_URL}/{{train,val}}.txt'"


def _read_splits(layout: Layout, config: DataConfig) -> dict[Split, list[str]]:
    paths = layout.split(config.train_split), layout.split(config.val_split)
    for path in paths:
        if path.is_file():
            continue
        if path.stem in ("train", "val"):
            raise UserError(
                f"{path} is missing: KITTI's download has no split into training and validation frames. "
                f"Fetch the usual one:\n  {_fetch_splits(layout)}"
            )
        known = sorted({"train", "val"} | FrameFolder(path.parent, path.suffix).ids())
        raise UserError(f"{path} is missing. Check data.train_split and data.val_split. {suggest(path.stem, known)}")
    scanned = layout.scans.ids()
    train, val = (read_ids(path, scanned) for path in paths)
    if config.train_split == config.val_split:
        log.warning("Both splits are %s, so AP is measured on frames that training has seen.", paths[0])
    elif leaked := sorted(set(train) & set(val)):
        raise UserError(
            f"{len(leaked)} frame(s) are in both {paths[0]} and {paths[1]} ({sample_of(leaked)}), "
            "so AP would be measured on training data. Remove them from one list."
        )
    return {"train": train, "val": val}


def _check_frames(layout: Layout, split: Path, ids: list[str]) -> None:
    if not ids:
        log.warning("%s lists no frames.", split)
    for folder, archive in ((layout.scans, "velodyne"), (layout.calibrations, "calib")):
        if missing := folder.missing(ids):
            raise UserError(
                f"{len(missing)} of the {len(ids)} frames in {split} have no file in {folder.path}, such as "
                f"'{folder[missing[0]].name}'. Unzip data_object_{archive}.zip in {layout.root}, or mend the list: "
                "it holds one id a line, such as 000123, and nothing else."
            )
    for frame_id in ids:
        check_scan_size(layout.scans[frame_id])


def _report_assumptions(layout: Layout, ids: dict[Split, list[str]]) -> None:
    if layout.simulation_marker.exists():
        log.info("%s holds simulated data.", layout.root)
    every = list(dict.fromkeys(ids["train"] + ids["val"]))
    optional = (
        (layout.images, every, "assuming the image size that goes with each calibration in KITTI, or else 1242×375"),
        (layout.planes, ids["train"], "assuming no road plane there, so pasted objects keep their own height"),
    )
    for folder, wanted, assumption in optional:
        if missing := folder.missing(wanted):
            log.warning(
                "%s has no file for %d of %d frames (%s): %s.",
                *(folder.path, len(missing), len(wanted), sample_of(missing), assumption),
            )
