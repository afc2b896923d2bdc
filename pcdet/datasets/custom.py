"""The user's own clouds, of which some, all or none have labels."""

import logging
import os
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from pcdet.config.data import CustomConfig, DataConfig
from pcdet.datasets.base import Dataset, FrameInfo, Scans, Split
from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.clouds.placement import require_centred, require_upright
from pcdet.datasets.custom_format.boxes import NUMBERED, class_key, read_boxes, stem_of, unpacked
from pcdet.datasets.custom_format.conventions import require_fit
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.custom_format.store import Imports, LabelStore, cloud_digest
from pcdet.datasets.ids import read_ids
from pcdet.errors import UserError, sample_of
from pcdet.files import read_text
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
        remedy = "raise data.max_tilt"
        require_upright(ids, self.stored_points, self._config.max_tilt, self._folder.cloud, remedy)

    def info(self, frame_id: str) -> FrameInfo:
        return self._infos[frame_id]

    @cached_property
    def _infos(self) -> dict[str, FrameInfo]:
        """A drive is a folder of clouds. Its times.txt and poses.txt lie in that folder, or beside it."""
        infos = {}
        for folder, frames in groupby(self._folder.names, lambda frame_id: self._folder.cloud(frame_id).parent):
            ids, tracks = list(frames), {}
            for name, widths in ("times.txt", (1,)), ("poses.txt", (12, 8)):
                if path := next(filter(Path.is_file, (folder / name, folder.parent / name)), None):
                    tracks[name] = _read_track(path, widths, len(ids))
            for row, frame_id in enumerate(ids):
                time = float(tracks["times.txt"][row, 0]) if "times.txt" in tracks else None
                pose = _pose(tracks["poses.txt"][row]) if "poses.txt" in tracks else None
                infos[frame_id] = FrameInfo(os.path.relpath(folder, self._folder.root), time, pose)
        return infos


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
        self._reported_copies: set[str] = set()
        self._probe()

    def listed_ids(self, split: Split) -> list[str]:
        return [frame_id for frame_id in self.splits[split] if frame_id not in self.store.imports.skipped]

    def has_labels(self, frame_id: str) -> bool:
        return self.store.has_labels(frame_id)

    def labels(self, frame_id: str) -> Labels:
        boxes, known = self.store.boxes(frame_id), set(map(class_key, self.config.classes))
        numbered = [name for name in set(boxes.names) if class_key(name) not in known and stem_of(name) in known]
        if numbered and frame_id not in self.store.imports.files:
            raise UserError(
                f"{self.folder.label_file(frame_id)}: '{min(numbered)}' is a class with a number after it, so its box "
                f"would count as background. {NUMBERED} Otherwise rename it, or add it to data.classes."
            )
        return boxes.labels(self.config.classes)

    def other_names(self, frame_id: str) -> list[str]:
        known, boxes = set(map(class_key, self.config.classes)), unpacked(self.store.boxes(frame_id))
        return [box.name for box in boxes if class_key(box.name) not in known and "role=" not in box.attributes]

    def originals(self, ids: Iterable[str]) -> list[str]:
        """A package that is unpacked among the scans brings copies of the validation clouds, and of those asked for."""
        recorded = self.store.imports.clouds
        validation, known = {*map(self.scans.digest, self.ids("val"))} - {""}, {*recorded.values()} - {""}
        if not validation and not known:
            return list(ids)
        digests = {frame_id: self.scans.digest(frame_id) for frame_id in ids}
        copies = {
            one for one, found in digests.items() if found in validation or (found in known and one not in recorded)
        }
        if unreported := sorted(copies - self._reported_copies):
            self._reported_copies |= copies
            logger.warning(
                "%d cloud(s) are copies of validation clouds, or of clouds that the run knows under other names (%s). "
                "They are never chosen or trained on.",
                *(len(unreported), sample_of(unreported)),
            )
        return [frame_id for frame_id in digests if frame_id not in copies]

    def check_validation(self) -> None:
        """The training frames' labels are judged too, unless they are yet to be bought."""
        super().check_validation()
        ids = self.ids("val") + (self.ids("train") if self.config.asks_people else [])
        own = [one for one in ids if self.has_labels(one) and one not in self.store.imports.files]

        def written(frame_id: str) -> np.ndarray:
            return read_boxes(self.store.origin(frame_id)).geometry

        remedy = "Set data.label_conventions: [{}]."
        require_fit(own, self.scans.stored_points, written, self.config.label_conventions, self.config.root, remedy)

    def _probe(self) -> None:
        """Clouds in a map's frame are refused at once. A damaged file can wait until it is needed."""
        path = self.folder.cloud(next(iter(self.folder.names)))
        try:
            points = read_cloud(path, self.config.bin_columns).points
        except UserError:
            return
        require_centred(points, path)


def _split(folder: CloudFolder, config: CustomConfig, skipped: Collection[str]) -> dict[Split, list[str]]:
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


def _read_track(path: Path, widths: Collection[int], frames: int) -> np.ndarray:
    """A file with one line of numbers for each frame of a drive."""
    try:
        rows = np.loadtxt(read_text(path).replace(",", " ").splitlines(), ndmin=2)
    except ValueError as error:
        raise UserError(
            f"{path}: {str(error).partition(';')[0].rstrip('.')}. Write one line of numbers for each cloud."
        ) from None
    if len(rows) != frames or rows.shape[1] not in widths or not np.isfinite(rows).all():
        raise UserError(
            f"{path} has {len(rows)} line(s) of {rows.shape[1]} value(s). Write one for each of the drive's {frames} "
            f"clouds, with {' or '.join(map(str, widths))} finite number(s)."
        )
    return rows


def _pose(row: np.ndarray) -> np.ndarray:
    """From a line in KITTI odometry's form, or in TUM's: a time, a place and a quaternion."""
    from scipy.spatial.transform import Rotation

    return row.reshape(3, 4) if len(row) == 12 else np.c_[Rotation.from_quat(row[4:]).as_matrix(), row[1:4]]
