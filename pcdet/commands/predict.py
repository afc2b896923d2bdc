"""Predicting on clouds that have no labels."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans, open_dataset
from pcdet.datasets.custom import CustomScans
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import detect
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.evaluation.plain.detections import write_predictions
from pcdet.runs.outputs import writing_into
from pcdet.structures.boxes import Detections

logger = logging.getLogger(__name__)


@on_all_processes
def predict(
    config: Config, checkpoint: Path | str, output: Path | str | None = None, clouds: Sequence[Path | str] = ()
) -> dict[str, Detections]:
    """Detect in the given files and folders, or else in the data set's frames that have no label file.

    With `output`, each frame's boxes are saved there as plain text, in `predictions/ID.txt`.
    """
    scans, ids = _frames(config, [clouds] if isinstance(clouds, str | Path) else clouds)
    scans.check(ids)
    runtime = Runtime.from_config(config)
    detector = load_detector(config, Path(checkpoint), runtime, scans, ids)
    names = [f"predictions/{frame_id}.txt" for frame_id in ids]
    with nullcontext() if output is None else writing_into(Path(output), "predict", names) as draft:
        logger.info("Predicting with %s on %d clouds, on %s.", config.model.name, len(ids), runtime)
        detections = detect(detector, scans, ids, config, runtime)
        if draft:
            write_predictions(draft / "predictions", detections, config.data.classes)
    return detections


def _frames(config: Config, clouds: Sequence[Path | str]) -> tuple[Scans, list[str]]:
    if clouds:
        folder = CloudFolder.gather([Path(path) for path in clouds])
        return CustomScans(folder, config.data), list(folder.names)
    dataset = open_dataset(config.data)
    ids = [frame_id for frame_id in dataset.ids("train") + dataset.ids("val") if not dataset.has_labels(frame_id)]
    if not ids:
        raise UserError(f"Every frame in {config.data.root} has labels. Name the clouds, or a folder, to predict on.")
    return dataset.scans, ids
