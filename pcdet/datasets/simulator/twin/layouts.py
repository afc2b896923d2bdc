"""What a twin takes from a real KITTI folder: its frames, its splits, and everything of a frame but its scan."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet.datasets.ids import read_ids
from pcdet.datasets.kitti_format.camera import Calibration, read_camera, read_ground
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import DONT_CARE, read_labels
from pcdet.datasets.simulator.writing import MIN_FRAMES, check_frame_count, split_frames
from pcdet.errors import UserError, sample_of

logger = logging.getLogger(__name__)

_LISTS = (("train_official", "val_official"), ("train", "val"))


@dataclass(frozen=True, eq=False)
class RealFrame:
    id: str
    names: list[str]
    boxes: np.ndarray
    """(n, 7)."""
    occlusions: np.ndarray
    calibration: Calibration
    image_size: tuple[int, int]
    plane: np.ndarray | None
    label_file: bytes
    calibration_file: bytes


def read_frame(layout: Layout, frame_id: str) -> RealFrame:
    objects = read_labels([layout.labels[frame_id]])
    objects = objects[objects.names != DONT_CARE]
    calibration, image_size = read_camera(layout, frame_id)
    plane = layout.planes[frame_id]
    return RealFrame(
        id=frame_id,
        names=objects.names.tolist(),
        boxes=calibration.lidar_boxes(objects.boxes).astype(np.float64),
        occlusions=objects.occlusion,
        calibration=calibration,
        image_size=image_size,
        plane=read_ground(plane, calibration) if plane.exists() else None,
        label_file=layout.labels[frame_id].read_bytes(),
        calibration_file=layout.calibrations[frame_id].read_bytes(),
    )


@dataclass(frozen=True)
class Splits:
    train: list[str]
    val: list[str]
    unlisted: list[str]

    @property
    def ids(self) -> list[str]:
        return sorted(self.train + self.val + self.unlisted)

    def thinned(self, frames: int) -> "Splits":
        """Evenly spaced frames of both splits, in proportion. Unlisted frames only make up a shortfall."""
        check_frame_count(frames)
        if frames > len(self.ids):
            logger.warning("There are only %d label files, so the twin has no more frames than that.", len(self.ids))
        listed = len(self.train) + len(self.val)
        taken = min(frames, listed)
        train = min(max(round(taken * len(self.train) / listed), 1), taken - 1)
        return Splits(_spread(self.train, train), _spread(self.val, taken - train), self.unlisted[: frames - taken])


def _spread(ids: Sequence[str], count: int) -> list[str]:
    return [ids[index * len(ids) // count] for index in range(count)]


def read_splits(layout: Layout) -> Splits:
    ids = _labelled_frames(layout)
    for names in _LISTS:
        train, val = map(layout.split, names)
        if train.exists() or val.exists():
            return _listed_splits(layout, ids, train, val)
    logger.warning("%s has no lists of frames, so the last quarter is for validation.", layout.split("val").parent)
    first_val = split_frames(len(ids))["val"].start
    return Splits(ids[:first_val], ids[first_val:], [])


def _labelled_frames(layout: Layout) -> list[str]:
    if not layout.root.is_dir():
        raise UserError(f"{layout.root} is no folder. Give --layouts the KITTI folder that holds training/label_2.")
    ids = sorted(layout.labels.ids())
    if len(ids) < MIN_FRAMES:
        raise UserError(
            f"{layout.labels.path} has {len(ids)} label file(s), and a twin needs at least {MIN_FRAMES}. Give "
            "--layouts the KITTI folder that holds training/, and unzip data_object_label_2.zip there."
        )
    if missing := layout.calibrations.missing(ids):
        raise UserError(
            f"{len(missing)} label file(s) have no calibration, such as {layout.calibrations[missing[0]]}. "
            f"Unzip data_object_calib.zip in {layout.root}."
        )
    return ids


def _listed_splits(layout: Layout, ids: list[str], train_list: Path, val_list: Path) -> Splits:
    train, val = _read_list(layout, train_list), _read_list(layout, val_list)
    if leaked := sorted(set(train) & set(val)):
        raise UserError(
            f"{len(leaked)} frame(s) are in both {train_list} and {val_list} ({sample_of(leaked)}). "
            "Remove them from one list."
        )
    unlisted = sorted(set(ids).difference(train, val))
    logger.info("Splitting by %s and %s.", train_list, val_list.name)
    if unlisted:
        logger.warning("%d frame(s) are in neither list (%s), and join no split.", len(unlisted), sample_of(unlisted))
    return Splits(train, val, unlisted)


def _read_list(layout: Layout, path: Path) -> list[str]:
    ids = read_ids(path) if path.exists() else []
    if not ids:
        raise UserError(f"{path} is missing or empty, and a twin needs both splits. Fill it, or remove both lists.")
    if absent := layout.labels.missing(ids):
        raise UserError(
            f"{path} names {len(absent)} frame(s) with no file in {layout.labels.path} ({sample_of(absent)}). "
            "Add the files, or mend the list: it holds one id a line, such as 000123."
        )
    return ids
