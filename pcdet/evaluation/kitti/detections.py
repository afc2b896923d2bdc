"""Scoring a detector's boxes through the very text of their result files, so that `evaluate` agrees to the digit."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pcdet.datasets.kitti import Kitti
from pcdet.datasets.kitti_format.camera import read_camera
from pcdet.datasets.kitti_format.objects import DONT_CARE, format_result, parse_results, read_labels
from pcdet.evaluation.kitti.metric import score_objects
from pcdet.evaluation.scores import Scores, simulation_notes
from pcdet.structures.boxes import Detections

logger = logging.getLogger(__name__)


def score_kitti_detections(
    dataset: Kitti, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    texts = save_kitti_detections(dataset, detections, predictions_folder)
    notes = simulation_notes(dataset.simulated)
    labels = read_labels([dataset.label_file(frame_id) for frame_id in texts if dataset.has_labels(frame_id)])
    if (labels.names == DONT_CARE).all():
        return Scores.unlabelled(notes)
    results = parse_results([(Path(frame_id), text) for frame_id, text in texts.items()])
    return score_objects(labels, results, dataset.config.classes, len(texts), notes)


def save_kitti_detections(dataset: Kitti, detections: Mapping[str, Detections], folder: Path | None) -> dict[str, str]:
    """The text of each frame's result file, which is written if there is a folder."""
    texts = {frame_id: _result_text(dataset, frame_id, boxes) for frame_id, boxes in detections.items()}
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        for frame_id, text in texts.items():
            (folder / f"{frame_id}.txt").write_text(text, encoding="utf-8")
    return texts


def _result_text(dataset: Kitti, frame_id: str, detections: Detections) -> str:
    calibration, image_size = read_camera(dataset.layout, frame_id)
    with np.errstate(all="ignore"):
        views = calibration.view(detections.geometry, image_size)
    finite = np.isfinite(views).all(axis=1) & np.isfinite(detections.scores)
    if not finite.all():
        logger.warning("Frame %s: left out %d detection(s) with a NaN or infinite value.", frame_id, (~finite).sum())
    columns = (column[finite].tolist() for column in (detections.classes, views, detections.scores))
    return "".join(
        format_result(dataset.class_names[position], view, score)
        for position, view, score in zip(*columns, strict=True)
    )
