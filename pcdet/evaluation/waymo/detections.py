"""Scoring a detector's boxes, and saving them as Waymo takes them."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcdet.datasets.waymo import Waymo
from pcdet.datasets.waymo_format.segment import LABEL, PREDICTION, TYPES, is_finite, require_point_counts, table
from pcdet.datasets.waymo_format.submission import FrameKey, write_objects
from pcdet.evaluation.scores import Scores, simulation_notes
from pcdet.evaluation.waymo.metric import score_objects
from pcdet.structures.boxes import Detections

logger = logging.getLogger(__name__)

SUBMISSION, LABELS = "submission.bin", "labels.bin"

_UNTIMED = (
    f"The processed folders have no timestamps, so {SUBMISSION} has frame numbers in their place and is not fit for "
    "upload. For that, read Waymo's own files (data.waymo.layout)."
)


def score_waymo_detections(
    dataset: Waymo, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    """The scored frames' labels are saved too, since Waymo's own file of labels covers every frame."""
    ids, notes = list(detections), simulation_notes(dataset.simulated)
    predictions, frames = save_waymo_detections(dataset, detections, predictions_folder)
    if not any(map(dataset.has_labels, ids)):
        return Scores.unlabelled(notes)
    labels = _join(LABEL, list(map(dataset.objects, ids)))
    require_point_counts(labels, dataset.config.root)
    if predictions_folder is not None:
        write_objects(predictions_folder / LABELS, labels, frames)
    scores = score_objects(labels, predictions, dataset.class_names, len(ids), notes)
    return replace(scores, class_ap=dict(zip(dataset.config.classes, scores.class_ap.values(), strict=True)))


def save_waymo_detections(
    dataset: Waymo, detections: Mapping[str, Detections], folder: Path | None
) -> tuple[np.ndarray, list[FrameKey]]:
    """The rows of the submission and their frames' keys. It is written if there is a folder."""
    predictions = _join(PREDICTION, [_rows(dataset, frame_id, boxes) for frame_id, boxes in detections.items()])
    frames, timed = _keys(dataset, list(detections))
    if folder is not None:
        write_objects(folder / SUBMISSION, predictions, frames)
        if not timed:
            logger.warning(_UNTIMED)
    return predictions, frames


def _rows(dataset: Waymo, frame_id: str, detections: Detections) -> np.ndarray:
    types = np.array([TYPES[name] for name in dataset.class_names])[detections.classes]
    rows = table(PREDICTION, len(detections), type=types, box=detections.geometry, score=detections.scores)
    finite = is_finite(rows) & np.isfinite(rows["score"])
    if not finite.all():
        logger.warning("Frame %s: left out %d detection(s) with a NaN or infinite value.", frame_id, (~finite).sum())
    return rows[finite]


def _join(dtype: np.dtype, frames: list[np.ndarray]) -> np.ndarray:
    rows = np.concatenate([np.empty(0, dtype), *frames])
    rows["frame"] = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    return rows


def _keys(dataset: Waymo, ids: list[str]) -> tuple[list[FrameKey], bool]:
    """Each frame's key, and whether all their timestamps are known."""
    keys, timed = [], True
    for segment, number in map(dataset.segments.frame, ids):
        timestamp = segment.index.entries[number].timestamp
        timed &= timestamp is not None
        keys.append(FrameKey(segment.index.context, number if timestamp is None else timestamp))
    return keys, timed
