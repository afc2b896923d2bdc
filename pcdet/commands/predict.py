"""Predicting on clouds that have no labels."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from pcdet.config.data import DataConfig, KittiConfig, WaymoConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset, Scans, open_dataset
from pcdet.datasets.benchmark import TEST, Benchmark
from pcdet.datasets.custom import Custom, CustomScans
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.fitness import require_sound
from pcdet.datasets.kitti import named_test_frames, with_test_set
from pcdet.datasets.kitti_format.layout import TESTING, as_test_set
from pcdet.datasets.waymo import Waymo
from pcdet.datasets.waymo_format.catalogue import ALL, segments_at
from pcdet.datasets.waymo_format.clouds import WaymoClouds
from pcdet.datasets.waymo_format.packing import FEATURES
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import detect
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.evaluation.plain.detections import write_predictions
from pcdet.evaluation.scoring import save_detections, saved_names
from pcdet.runs.outputs import writing_into
from pcdet.structures.boxes import Detections

logger = logging.getLogger(__name__)

_Save = Callable[[Mapping[str, Detections], Path], object]


@on_all_processes
def predict(
    config: Config, checkpoint: Path | str, output: Path | str | None = None, clouds: Sequence[Path | str] = ()
) -> dict[str, Detections]:
    """Detect in the given files and folders, or else in the data set's frames that have no labels.

    With `output`, the boxes are saved there under `predictions/`: as a submission for KITTI's test set and for Waymo's
    segments, and otherwise as plain text, in `ID.txt`.
    """
    paths = [Path(path) for path in ([clouds] if isinstance(clouds, str | Path) else clouds)]
    scans, ids, save = _frames(config.data, paths)
    require_sound(scans, ids, config.data)
    runtime = Runtime.from_config(config)
    detector = load_detector(config, Path(checkpoint), runtime, scans, ids)
    with nullcontext() if output is None else writing_into(Path(output), "predict", saved_names(ids)) as draft:
        logger.info("Predicting with %s on %d clouds, on %s.", config.model.name, len(ids), runtime)
        detections = detect(detector, scans, ids, config, runtime)
        if draft:
            save(detections, draft / "predictions")
    return detections


def _frames(data: DataConfig, paths: Sequence[Path]) -> tuple[Scans, list[str], _Save]:
    if found := _named_in_format(data, paths) if paths else _unlabelled(data):
        dataset, ids = found
        return dataset.scans, ids, partial(save_detections, dataset)
    folder = CloudFolder.gather(paths)
    scans = (WaymoClouds if isinstance(data, WaymoConfig) and data.point_columns == FEATURES else CustomScans)(
        folder, data
    )
    return scans, list(folder.names), lambda detections, to: write_predictions(to, detections, data.classes)


def _named_in_format(data: DataConfig, paths: Sequence[Path]) -> tuple[Dataset, list[str]] | None:
    """The frames that the paths name, if they are in the format of the config's benchmark."""
    if isinstance(data, KittiConfig) and (named := named_test_frames(paths)):
        folder, ids = named
        return open_dataset(data.model_copy(update={"root": folder})), ids
    if isinstance(data, WaymoConfig) and any(segments := [segments_at(path, data) for path in paths]):
        if not all(segments):
            raise UserError(f"{paths[segments.index([])]} is no Waymo segment, as the others are. Name it by itself.")
        dataset = Waymo(data, list(chain.from_iterable(segments)))
        return dataset, dataset.submission_ids(ALL)
    return None


def _unlabelled(data: DataConfig) -> tuple[Dataset, list[str]]:
    if isinstance(data, KittiConfig):
        data = with_test_set(data.model_copy(update={"val_split": TEST}) if as_test_set(data.root / TESTING) else data)
    dataset = open_dataset(data)
    if isinstance(dataset, Waymo):
        is_default = dataset.config.val_split == WaymoConfig.model_fields["val_split"].default
        split = TEST if is_default and dataset.catalogue.names(TEST) else dataset.config.val_split
        logger.info("Taking every frame of the split '%s'.", split)
        return dataset, dataset.submission_ids(split)
    if isinstance(dataset, Benchmark):
        ids = dataset.submission_ids()
    elif isinstance(dataset, Custom) and dataset.config.split_lists:
        ids = list(dataset.folder.names)  # Those without labels are on neither list.
    else:
        ids = dataset.ids("train") + dataset.ids("val")
    if not (ids := [frame_id for frame_id in ids if not dataset.has_labels(frame_id)]):
        raise UserError(f"Every frame in {data.root} has labels. Name the clouds, or a folder, to predict on.")
    return dataset, ids
