"""Drawing frames with their labels and detections."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset, open_dataset
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.kitti import Kitti
from pcdet.datasets.kitti_format.camera import read_camera
from pcdet.datasets.kitti_format.objects import parse_results
from pcdet.errors import UserError, did_you_mean, sample_of
from pcdet.evaluation.plain.folders import is_plain_text
from pcdet.files import read_text
from pcdet.reports.scene import Scene, write_page, write_picture
from pcdet.runs.outputs import writing_into
from pcdet.structures.boxes import OTHER_CLASS, Detections


def show(
    config: Config,
    output: Path | str,
    frames: Sequence[str] = (),
    checkpoint: Path | str | None = None,
    predictions: Path | str | None = None,
    min_score: float = 0.3,
) -> list[Path]:
    """Write `ID.png` and `ID.html` for each frame, by default the first validation frame, and return the files.

    Detections come from a checkpoint, or from the folder in which `test` or `predict` saved them.
    """
    if checkpoint is not None and predictions is not None:
        raise UserError("Give either --ckpt or --predictions, not both.")
    dataset = open_dataset(config.data)
    ids = _known_frames(dataset, [frames] if isinstance(frames, str) else frames)
    detections: Mapping[str, Detections] = {}
    if checkpoint is not None:
        detections = _detect(config, Path(checkpoint), dataset, ids)
    elif predictions is not None:
        detections = {frame_id: _read_saved(dataset, Path(predictions), frame_id) for frame_id in ids}
    names = [f"{frame_id}.{suffix}" for frame_id in ids for suffix in ("png", "html")]
    with writing_into(Path(output), "show", names) as draft:
        for frame_id in ids:
            found = detections.get(frame_id)
            scene = Scene(
                title=f"{frame_id} (simulated)" if dataset.simulated else frame_id,
                points=dataset.scans.points(frame_id),
                labels=dataset.labels(frame_id) if dataset.has_labels(frame_id) else None,
                detections=None
                if found is None
                else found[(found.scores >= min_score) & (found.classes != OTHER_CLASS)],
                min_score=min_score,
                classes=config.data.classes,
                range=config.data.range,
            )
            write_picture(scene, draft / f"{frame_id}.png")
            write_page(scene, draft / f"{frame_id}.html")
    return [Path(output, name) for name in names]


def _known_frames(dataset: Dataset, frames: Sequence[str]) -> list[str]:
    known = dataset.ids("val") + dataset.ids("train")
    if unknown := sorted(set(frames) - set(known)):
        hint = did_you_mean(unknown[0], known) or f"Its ids are {sample_of(known)}"
        raise UserError(f"{dataset.config.root} has no frame '{unknown[0]}'. {hint}")
    return list(dict.fromkeys(frames)) or known[:1]


def _detect(config: Config, checkpoint: Path, dataset: Dataset, ids: list[str]) -> dict[str, Detections]:
    # Imported here, since drawing alone needs no torch.
    from pcdet.engine.checkpoints import load_detector
    from pcdet.engine.inference import detect
    from pcdet.engine.runtime import Runtime

    runtime = Runtime.from_config(config)
    return detect(load_detector(config, checkpoint, runtime, dataset.scans, ids), dataset.scans, ids, config, runtime)


def _read_saved(dataset: Dataset, folder: Path, frame_id: str) -> Detections:
    path = (folder / "predictions" if (folder / "predictions").is_dir() else folder) / f"{frame_id}.txt"
    if not path.is_file():
        raise UserError(f"{path} is missing. Name a frame that has predictions there, or detect anew with --ckpt.")
    if isinstance(dataset, Kitti) and not is_plain_text([path]):
        results = parse_results([(path, read_text(path))])
        geometry = read_camera(dataset.layout, frame_id)[0].lidar_boxes(results.boxes)
        scores = None if np.isnan(results.scores).all() else results.scores
        return NamedBoxes(geometry, tuple(results.names.tolist()), scores).detections(dataset.config.classes)
    return read_boxes(path, scored=True).detections(dataset.config.classes)
