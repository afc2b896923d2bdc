"""The user's own clouds, of which some, all or none have labels."""

import logging
from pathlib import Path

import numpy as np

from pcdet.config.schema import IMPORTS, DataConfig
from pcdet.datasets.base import Dataset, Scans, Split
from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.custom_format.boxes import NamedBoxes, read_boxes
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.custom_format.imports import Imports
from pcdet.datasets.ids import read_ids, sample_of
from pcdet.errors import UserError
from pcdet.structures.boxes import OTHER_CLASS, Labels

log = logging.getLogger(__name__)

COLUMNS = 4

_MAX_OFFSET = 200
"""Metres from the origin to the middle of a sweep. No sensor sees most of its points that far away."""


class CustomScans(Scans):
    def __init__(self, folder: CloudFolder, config: DataConfig) -> None:
        if config.point_columns > COLUMNS:
            raise UserError(f"data.point_columns is {config.point_columns}. Use 4, or 3 to leave out the intensity.")
        self._folder, self._config = folder, config
        self._reported: set[str] = set()

    def points(self, frame_id: str) -> np.ndarray:
        points = self.stored_points(frame_id)
        points[:, 3] = np.clip(points[:, 3] / self._config.intensity_scale, 0, 1)
        return np.ascontiguousarray(points[:, : self._config.point_columns])

    def stored_points(self, frame_id: str) -> np.ndarray:
        path = self._folder.cloud(frame_id)
        cloud = read_cloud(path, self._config.bin_columns)
        require_centred(cloud.points, path)
        if cloud.bad_intensities and frame_id not in self._reported:
            self._reported.add(frame_id)
            log.warning("%s: %d intensities are NaN, infinite or huge, and count as 0.", path, cloud.bad_intensities)
        return cloud.points


class Custom(Dataset):
    """The validation frames are those of a fixed list, so a cloud that is added later joins the training split."""

    name = "custom"
    scans: CustomScans

    def __init__(self, config: DataConfig) -> None:
        super().__init__(config)
        self.labelled_by_people = config.labelled_by_people
        self.folder = CloudFolder.scan(config.root, config.cloud_folder)
        self.scans = CustomScans(self.folder, config)
        self._splits = _split(self.folder, config)
        self._imports = Imports() if config.imports is None else _read_imports(config.imports)
        self._probe()

    def listed_ids(self, split: Split) -> list[str]:
        return [frame_id for frame_id in self._splits[split] if frame_id not in self._imports.skipped]

    def has_labels(self, frame_id: str) -> bool:
        return frame_id in self._imports.files or bool(self.folder.label_files(frame_id))

    def labels(self, frame_id: str) -> Labels:
        return self._named_boxes(frame_id).labels(self.config.classes)

    def other_names(self, frame_id: str) -> list[str]:
        boxes = self._named_boxes(frame_id)
        return [boxes.names[row] for row in np.flatnonzero(boxes.labels(self.config.classes).classes == OTHER_CLASS)]

    def _named_boxes(self, frame_id: str) -> NamedBoxes:
        imported = self._imports.files.get(frame_id)
        return read_boxes(imported[-1] if imported else self.folder.label_file(frame_id))

    def _probe(self) -> None:
        """Clouds in a map's frame are refused at once. A damaged file can wait until it is needed."""
        path = self.folder.cloud(next(iter(self.folder.names)))
        try:
            points = read_cloud(path, self.config.bin_columns).points
        except UserError:
            return
        require_centred(points, path)


def require_centred(points: np.ndarray, path: Path) -> None:
    sample = points[:: len(points) // 500 + 1, :3]
    sample = sample[sample.any(axis=1)]  # Some drivers put missed returns at the origin.
    if len(sample) and np.linalg.norm(centre := np.median(sample, axis=0)) > _MAX_OFFSET:
        x, y, z = centre
        raise UserError(
            f"{path} is centred on ({x:.0f}, {y:.0f}, {z:.0f}), far from the origin, so it is in a map's coordinates "
            "or not in metres. The range, the anchors and the augmentation need the sensor at the origin. "
            "Move each cloud and its labels into the sensor's frame, in metres."
        )


def _split(folder: CloudFolder, config: DataConfig) -> dict[Split, list[str]]:
    ids = list(folder.names)
    if config.val_ids is not None:
        listed = read_validation_ids(config.val_ids, folder)
        return {"train": [one for one in ids if one not in listed], "val": [one for one in ids if one in listed]}
    training = len(ids) - config.val_last - config.val_gap
    if training < 1:
        raise UserError(
            f"data.val_last and data.val_gap leave none of the {len(ids)} clouds in {folder.clouds} to train on. "
            "Lower them, or check data.root."
        )
    return {"train": ids[:training], "val": ids[training + config.val_gap :]}


def read_validation_ids(path: Path, folder: CloudFolder) -> set[str]:
    if not path.is_file():
        raise UserError(f"{path}, the list of validation frames, is missing. Restore it, or correct data.val_ids.")
    ids = read_ids(path, folder.names)
    if missing := [frame_id for frame_id in ids if frame_id not in folder.names]:
        raise UserError(
            f"{len(missing)} of the {len(ids)} frames in {path} have no cloud in {folder.clouds} "
            f"({sample_of(missing)}). Restore the clouds, or take their lines out of the list."
        )
    return set(ids)


def _read_imports(folder: Path) -> Imports:
    if not (imports := Imports.read(folder)).last_number:
        if folder.name == IMPORTS and (folder.parent / "round_0/request.json").is_file():
            return imports  # Its run is still waiting for the first.
        raise UserError(f"data.imports: {folder} holds no import. Give a run's folder `imports`, or null.")
    log.info("Using the labels of %d frame(s) from %s.", len(imports.files.keys() - imports.skipped), folder)
    return imports
