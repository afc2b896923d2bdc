"""Scoring and saving a detector's boxes, on a data set that has no metric of its own."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pcdet.config.data import PlainApConfig
from pcdet.datasets.base import Dataset
from pcdet.datasets.custom_format.box_text import format_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes, is_box
from pcdet.datasets.samples import crop, learnable
from pcdet.evaluation.plain.metric import plain_ap
from pcdet.evaluation.scores import Scores, simulation_notes
from pcdet.ops.geometry import points_per_box
from pcdet.structures.boxes import OTHER_CLASS, Coverage, Detections, Labels

logger = logging.getLogger(__name__)


def score_plain_detections(
    dataset: Dataset, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    data = _plain_options(dataset)
    detections = {frame_id: _usable(frame_id, boxes) for frame_id, boxes in detections.items()}
    if predictions_folder is not None:
        write_predictions(predictions_folder, detections, data.classes)
    labels = {frame_id: dataset.labels(frame_id) for frame_id in detections if dataset.has_labels(frame_id)}
    notes = simulation_notes(dataset.simulated)
    if waiting := len(detections) - len(labels):
        notes.append(f"{waiting} of the {len(detections)} validation frames have no labels, and are not scored.")
    return score_as_configured(dataset, labels, detections, data.iou_thresholds, notes)


def score_as_configured(
    dataset: Dataset,
    labels: Mapping[str, Labels],
    detections: Mapping[str, Detections],
    thresholds: Mapping[str, float],
    notes: Sequence[str],
) -> Scores:
    """Plain AP with the data set's classes, bands and least number of points."""
    data, counted, ignored = _plain_options(dataset), dict(labels), {}
    wanted = [boxes[boxes.classes != OTHER_CLASS] for boxes in labels.values()]
    if outside := sum(len(boxes) - len(learnable(boxes, data.range)) for boxes in wanted):
        total = sum(map(len, wanted))
        notes = [*notes, f"{outside} of the {total} labels lie outside data.range, where the detector cannot see them."]
    detections = {
        one: _in_coverage(found, labels[one].coverage) if one in labels else found for one, found in detections.items()
    }
    if data.min_points:
        for frame_id, boxes in labels.items():
            points = crop(dataset.scans.points(frame_id), data.range)
            is_sparse = (points_per_box(points, boxes.geometry) < data.min_points) & (boxes.classes != OTHER_CLASS)
            counted[frame_id], ignored[frame_id] = boxes[~is_sparse], boxes[is_sparse]
        count = sum(map(len, ignored.values()))
        notes = [*notes, f"{count} label(s) hold fewer than {data.min_points} point(s) in range, and do not count."]
    return plain_ap(counted, detections, data.classes, thresholds, data.distance_bands, notes, ignored)


def _plain_options(dataset: Dataset) -> PlainApConfig:
    """A plugin whose options lack those of plain AP is scored with their defaults."""
    data = dataset.config
    return data if isinstance(data, PlainApConfig) else PlainApConfig.model_construct(**dict(data))


def _in_coverage(found: Detections, coverage: Coverage | None) -> Detections:
    """Nothing is known of a detection outside the part of its frame that was labelled."""
    return found if coverage is None else found[coverage.holds(found.geometry)]


def write_predictions(folder: Path, detections: Mapping[str, Detections], classes: Sequence[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for frame_id, boxes in detections.items():
        text = format_boxes(NamedBoxes.of(_usable(frame_id, boxes), classes))
        (folder / f"{frame_id}.txt").write_text(text, encoding="utf-8")


def _usable(frame_id: str, boxes: Detections) -> Detections:
    usable = is_box(boxes.geometry) & np.isfinite(boxes.scores)
    if not usable.all():
        logger.warning("Frame %s: left out %d detection(s) with no finite size or place.", frame_id, (~usable).sum())
    return boxes[usable]
