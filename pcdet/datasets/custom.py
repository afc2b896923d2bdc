"""The user's own clouds, of which some, all or none have labels."""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pcdet.config.data import CustomConfig, DataConfig
from pcdet.datasets.base import Dataset, FrameInfo, Scans, Split, judge_clouds
from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.clouds.placement import require_centred
from pcdet.datasets.conventions import require_fit
from pcdet.datasets.custom_format.box_text import NUMBERED, read_boxes, stem_of
from pcdet.datasets.custom_format.boxes import class_key, unpacked
from pcdet.datasets.custom_format.drives import read_infos
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.custom_format.split_lists import read_split_lists
from pcdet.datasets.custom_format.store import Imports, LabelStore, cloud_digest
from pcdet.datasets.ids import read_ids
from pcdet.errors import UserError, sample_of
from pcdet.run_files import IMPORTS, is_run
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)

COLUMNS = 4


class CustomScans(Scans):
    def __init__(self, folder: CloudFolder, config: DataConfig) -> None:
        if config.point_columns > COLUMNS:
            raise UserError(f"data.point_columns is {config.point_columns}. Use 4, or 3 to leave out the intensity.")
        self._folder, self._config = folder, config
        self._reported: set[str] = set()
        self._digests: dict[str, str] = {}
        self.intensity_scale = config.intensity_scale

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
            logger.warning("%s: %d intensities are NaN, infinite or huge, and count as 0.", path, cloud.bad_intensities)
        return cloud.points

    def digest(self, frame_id: str) -> str:
        if frame_id not in self._digests:
            self._digests[frame_id] = cloud_digest(self.stored_points(frame_id))
        return self._digests[frame_id]

    def check(self, ids: Sequence[str]) -> None:
        judge_clouds(ids, self.stored_points, self._folder.cloud, self._config)

    def info(self, frame_id: str) -> FrameInfo:
        return self._infos[frame_id]

    @cached_property
    def _infos(self) -> dict[str, FrameInfo]:
        return read_infos(self._folder)


class Custom(Dataset):
    """The validation frames are those of a fixed list, so a cloud that is added later joins the training split."""

    name = "custom"
    Options = CustomConfig
    config: CustomConfig
    scans: CustomScans

    def __init__(self, config: CustomConfig, given_up: Collection[str] = ()) -> None:
        """A validation frame may have lost its cloud if it is skipped, or about to be `given_up`."""
        super().__init__(config)
        imports = _read_imports(config.imports)
        self.folder = CloudFolder.scan(config.root, config.cloud_folder)
        self.scans = CustomScans(self.folder, config)
        self.splits = _split(self.folder, config, {*imports.skipped, *given_up})
        """These include the frames that have been skipped."""
        self.store = LabelStore(self.folder, imports, self.scans.digest, config.label_conventions)
        self._class_keys = set(map(class_key, config.classes))
        self._probe()

    def listed_ids(self, split: Split) -> list[str]:
        return [frame_id for frame_id in self.splits[split] if frame_id not in self.store.imports.skipped]

    def has_labels(self, frame_id: str) -> bool:
        return self.store.has_labels(frame_id)

    def labels(self, frame_id: str) -> Labels:
        boxes, known = self.store.boxes(frame_id), self._class_keys
        numbered = [name for name in set(boxes.names) if class_key(name) not in known and stem_of(name) in known]
        if numbered and frame_id not in self.store.imports.files:
            raise UserError(
                f"{self.folder.label_file(frame_id)}: '{min(numbered)}' is a class with a number beside it, so its box "
                f"would count as background. {NUMBERED} Otherwise rename it, or add it to data.classes."
            )
        return boxes.labels(self.config.classes)

    def other_names(self, frame_id: str) -> list[str]:
        boxes = unpacked(self.store.boxes(frame_id))
        return [
            box.name for box in boxes if class_key(box.name) not in self._class_keys and "role=" not in box.attributes
        ]

    def recorded_clouds(self) -> Mapping[str, str]:
        return self.store.imports.clouds

    def check_labels(self, labels: Mapping[str, Labels]) -> None:
        """Imports are judged together too, since each may have been too small to tell by."""
        imports, ids = self.store.imports, list(filter(self.has_labels, labels))

        def written(frame_id: str) -> np.ndarray:
            return read_boxes(self.store.origin(frame_id)).objects

        own, remedy = [one for one in ids if one not in imports.files], "Set data.label_conventions: [{}]."
        require_fit(own, self.scans.stored_points, written, self.config.label_conventions, self.config.root, remedy)
        imported = [one for one in ids if one in imports.files and one not in imports.overruled]
        remedy = "Import their exports again, with --replace --label-conventions '{}'."
        require_fit(imported, self.scans.stored_points, written, (), imports.folder, remedy)

    def _probe(self) -> None:
        """Clouds in a map's frame are refused at once. A damaged file can wait until it is needed."""
        path = self.folder.cloud(next(iter(self.folder.names)))
        try:
            points = read_cloud(path, self.config.bin_columns).points
        except UserError:
            return
        require_centred(points, path)


def _split(folder: CloudFolder, config: CustomConfig, skipped: Collection[str]) -> dict[Split, list[str]]:
    if config.split_lists:
        return read_split_lists(folder, config.split_lists, skipped)
    ids = list(folder.names)
    if config.val_ids is not None:
        listed = read_validation_ids(config.val_ids, folder, skipped)
        validation = [*(one for one in ids if one in listed), *sorted(listed.difference(ids))]
        return {"train": [one for one in ids if one not in listed], "val": validation}
    training = len(ids) - config.val_last - config.val_gap
    if training < 1:
        raise UserError(
            f"data.val_last and data.val_gap leave none of the {len(ids)} clouds in {folder.clouds} to train on. "
            "Lower them, or check data.root."
        )
    return {"train": ids[:training], "val": ids[training + config.val_gap :]}


def read_validation_ids(path: Path, folder: CloudFolder, skipped: Collection[str] = ()) -> set[str]:
    if not path.is_file():
        raise UserError(f"{path}, the list of validation frames, is missing. Restore it, or correct data.val_ids.")
    ids = read_ids(path, folder.names)
    if missing := [frame_id for frame_id in ids if frame_id not in folder.names and frame_id not in skipped]:
        raise UserError(
            f"{len(missing)} of the {len(ids)} frames in {path} have no cloud in {folder.clouds} "
            f"({sample_of(missing)}). Restore the clouds, or take their lines out of the list. "
            "A run that people label can give them up, with `pcdet import RUN --skip ID...`."
        )
    return set(ids)


def _read_imports(folder: Path | None) -> Imports:
    imports = Imports(folder)
    if folder and not imports.last_number and not (folder.name == IMPORTS and is_run(folder.parent)):
        raise UserError(f"data.imports: {folder} holds no import. Give a run's folder `imports`, or null.")
    if imports.last_number:
        logger.info("Using the labels of %d frame(s) from %s.", len(imports.files.keys() - imports.skipped), folder)
    return imports
