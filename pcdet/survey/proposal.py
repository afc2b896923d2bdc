"""A config for a folder of clouds, with the measurements that led to it."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcdet.config.data import DEFAULT_IOU, DEFAULT_TILT
from pcdet.config.model import AnchorConfig, VoxelConfig
from pcdet.config.yaml_text import format_yaml
from pcdet.datasets.clouds import SUFFIXES, read_cloud
from pcdet.datasets.clouds.intensity import off_scale
from pcdet.datasets.clouds.placement import JUDGED, require_upright
from pcdet.datasets.conventions import require_fit
from pcdet.datasets.custom import read_validation_ids
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.datasets.custom_format.folder import CloudFolder, find_files
from pcdet.datasets.ids import read_ids, spread
from pcdet.datasets.readings import Reading
from pcdet.datasets.sizes import require_metres
from pcdet.errors import UserError, judging, sample_of
from pcdet.survey.anchors import choose_classes, propose_anchor
from pcdet.survey.grid import Grid, Hardware, propose_grid
from pcdet.survey.sampling import ClassSample, infer_bin_columns, sample_classes, sample_sweeps
from pcdet.survey.splitting import Validation, set_aside
from pcdet.survey.sweeps import ground_height, intensity_scale, lacking_intensity

logger = logging.getLogger(__name__)

_OPENPCDET_CLOUDS = "points"
_RECIPE = "recipes/efficient"
_ROUNDS, _LEAST_EPOCHS = 5, 10
_ROUND_SHARE, _ROUND_FRAMES = 1 / 40, (2, 50)
"""A round asks for this share of the pool, within these bounds."""
_PASTED_IN_ALL, _PASTED_PER_CLASS = 60, (1, 12)
_FEW_CLASSES = 5
"""Up to so many, each anchor scores every class, as in the published detectors."""
_LEAST_GROUND_AREA = 200
"""Square metres. In a smaller scene, a few reflections from under the floor could move the estimated ground."""


@dataclass(frozen=True, eq=False)
class Proposal:
    folder: CloudFolder
    labelled: int
    validation: Validation
    bin_columns: int
    conventions: Reading
    max_tilt: float
    judge: bool
    ground: float
    intensity_scale: float
    uses_intensity: bool
    classes: Mapping[str, ClassSample | None]
    anchors: Mapping[str, AnchorConfig]
    grid: Grid
    filled_voxels: int
    hardware: Hardware
    outlook: str = ""
    """How many frames the campaign will ask for, and how long it will take."""

    def table(self) -> str:
        return f"{self._findings()}\n\n{self.outlook}".rstrip()

    def _findings(self) -> str:
        counts = (f"{name} ({sample.count if sample else 0} boxes)" for name, sample in self.classes.items())
        rows = {
            "Clouds": f"{len(self.folder.names)}, of which {self.labelled} have labels",
            "Validation": f"{len(self.validation.ids)} frames: {self.validation.method}",
            "Classes": ", ".join(counts),
            "Ground height": f"z = {self.ground:.2f} m",
            "Intensity scale": f"0 to {self.intensity_scale:g}",
            "Range": f"{list(self.grid.range)}, in voxels of {list(self.grid.voxel)} m",
            "Model": f"{self.hardware.model}, for {self.hardware.name}",
        }
        return "\n".join(f"{name:<17}{value}" for name, value in rows.items())

    def config_text(self, val_ids: Path) -> str:
        remarks = "".join(f"# {line}\n" for line in ["Written by `pcdet init`.", *self._findings().splitlines()])
        return remarks + format_yaml(self._settings(val_ids))

    def _settings(self, val_ids: Path) -> dict[str, Any]:
        pool = len(self.folder.names) - len(self.validation.ids)
        per_round = int(np.clip(round(_ROUND_SHARE * pool), *_ROUND_FRAMES))
        # Many labels that exist already need longer, and `pcdet train` has no later rounds to make up for it.
        labelled_batches = math.ceil(min(self.labelled, pool) / self.hardware.batch_size)
        steps = max(self.hardware.steps, _LEAST_EPOCHS * labelled_batches)
        room, usual = 1000 * math.ceil(self.filled_voxels * 1.25 / 1000), VoxelConfig()
        pasted = int(np.clip(_PASTED_IN_ALL // len(self.classes), *_PASTED_PER_CLASS))
        shows_ground = bool(np.subtract(self.grid.range[3:5], self.grid.range[:2]).prod() >= _LEAST_GROUND_AREA)
        return {
            "base": [self.hardware.model, _RECIPE],
            "data": {
                "name": "custom",
                "root": str(self.folder.root),
                "cloud_folder": "/".join(self.folder.clouds.relative_to(self.folder.root).parts),
                "val_ids": str(val_ids),
                "bin_columns": self.bin_columns,
                "intensity_scale": self.intensity_scale,
                **({} if self.uses_intensity else {"point_columns": 3}),
                **({"label_conventions": list(self.conventions)} if self.conventions else {}),
                **({"max_tilt": self.max_tilt} if self.max_tilt != DEFAULT_TILT else {}),
                **({} if self.judge else {"judge": False}),
                "classes": list(self.classes),
                "iou_thresholds": dict.fromkeys(self.classes, DEFAULT_IOU),
                "range": list(self.grid.range),
                "provisional_range": list(self.grid.range),
            },
            "augment": {
                "mirror": self.grid.mirror_axes(),
                "paste": {"anywhere": shows_ground, "default_count": pasted},
            },
            "model": {
                "level_ground": shows_ground,
                "own_class_anchors": len(self.classes) > _FEW_CLASSES,
                "voxels": {
                    "size": list(self.grid.voxel),
                    "max_train": max(usual.max_train, min(room, self.hardware.max_voxels)),
                    "max_test": max(usual.max_test, room),
                },
                "anchors": {name: anchor.model_dump(mode="json") for name, anchor in self.anchors.items()},
            },
            "train": {"steps": steps, "batch_size": self.hardware.batch_size},
            "active": {"initial": per_round, "per_round": per_round, "rounds": _ROUNDS, "strategy": {"name": "thrift"}},
        }


def propose(
    root: Path,
    classes: Sequence[str],
    val_share: float | None,
    bin_columns: int | None,
    hardware: Hardware,
    conventions: Reading,
    max_tilt: float,
    judge: bool,
) -> Proposal:
    folder = CloudFolder.scan(root, _cloud_folder(root))
    bin_columns = bin_columns or infer_bin_columns(folder)
    sweeps = sample_sweeps(folder, bin_columns)
    labelled = list(filter(folder.label_files, folder.names))
    validation = _listed_validation(folder) if val_share is None else None
    validation = validation or set_aside(folder.names, set(labelled), val_share)

    def points_of(frame_id: str) -> np.ndarray:
        return read_cloud(folder.cloud(frame_id), bin_columns).points

    def written(frame_id: str) -> np.ndarray:
        return read_boxes(folder.label_file(frame_id)).objects

    judged = {folder.cloud(frame_id): points_of(frame_id) for frame_id in spread(list(sweeps), JUDGED)}
    measured = list(sweeps.values())
    if warning := lacking_intensity(measured):
        logger.warning(warning)
    if mixed := off_scale(judged, scale := intensity_scale(measured)):
        logger.warning(
            "The intensities of some clouds do not run from 0 to %g, as in %s. The detector will not use any.",
            *(scale, mixed[0]),
        )
    ground, samples = ground_height(measured), choose_classes(classes, sample_classes(folder, labelled, conventions))
    with judging("add --no-judge") if judge else suppress(UserError):
        require_upright(judged, max_tilt, "raise --max-tilt")
        for name, sample in samples.items():
            require_metres(name, sample.boxes if sample else np.empty((0, 7)))
        require_fit(labelled, points_of, written, conventions, root, "Say so with --label-conventions '{}'.")
    anchors = {name: propose_anchor(name, sample, ground) for name, sample in samples.items()}
    boxes = np.concatenate([np.empty((0, 7)), *(sample.boxes for sample in samples.values() if sample)])
    grid = propose_grid(measured, boxes, list(anchors.values()), hardware)
    grid = grid.covering(np.concatenate([boxes[:, :3], *(sample.centres for sample in samples.values() if sample)]))
    return Proposal(
        folder=folder,
        labelled=len(labelled),
        validation=validation,
        bin_columns=bin_columns,
        conventions=conventions,
        max_tilt=max_tilt,
        judge=judge,
        ground=ground,
        intensity_scale=scale,
        uses_intensity=not mixed,
        classes=samples,
        anchors=anchors,
        grid=grid,
        filled_voxels=max(map(grid.filled_voxels, judged.values())),
        hardware=hardware,
    )


def _cloud_folder(root: Path) -> str:
    """OpenPCDet's layout has its clouds in one folder, and cut-out objects, which are no frames, beside it."""
    if not (root / _OPENPCDET_CLOUDS).is_dir():
        return ""
    known = (f"{_OPENPCDET_CLOUDS}/", "gt_database")
    alone = (root / "ImageSets").is_dir() or all(path.startswith(known) for path in find_files(root, SUFFIXES))
    return _OPENPCDET_CLOUDS if alone else ""


def _listed_validation(folder: CloudFolder) -> Validation | None:
    train_list, val_list, test_list = (folder.root / f"ImageSets/{name}.txt" for name in ("train", "val", "test"))
    if folder.clouds == folder.root or not val_list.is_file():
        return None
    val = read_validation_ids(val_list, folder)
    if train_list.is_file():
        train = set(read_ids(train_list, folder.names))
        if val >= folder.names.keys():
            logger.warning("%s lists every cloud, which leaves none to train on. Choosing anew.", val_list)
            return None
        if both := sorted(train & val):
            logger.warning(
                "%d frame(s) are in both lists (%s). They are only validated on.", len(both), sample_of(both)
            )
        if rest := sorted(folder.names.keys() - train - val):
            if test_list.is_file() and (held_out := sorted(set(read_ids(test_list, folder.names)).intersection(rest))):
                raise UserError(
                    f"{test_list} lists {len(held_out)} cloud(s) ({sample_of(held_out)}) that would be trained on, "
                    f"as every cloud outside val.txt is. Move them out of {folder.clouds}, or remove that list."
                )
            logger.warning(
                "%d cloud(s) are in neither train.txt nor val.txt (%s), and join the training split.",
                *(len(rest), sample_of(rest)),
            )
    return Validation(tuple(frame_id for frame_id in folder.names if frame_id in val), f"those of {val_list}")
