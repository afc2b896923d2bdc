"""From a detector's boxes to their scores. A data set with a metric of its own registers it here."""

from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path

from pcdet.datasets.base import Dataset
from pcdet.datasets.kitti import Kitti, PlainKitti
from pcdet.datasets.waymo import Waymo
from pcdet.evaluation.kitti.detections import score_kitti_detections
from pcdet.evaluation.plain.detections import score_plain_detections
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.waymo.detections import score_waymo_detections
from pcdet.structures.boxes import Detections


@singledispatch
def score_detections(
    dataset: Dataset, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    """Score validation frames by the data set's own metric, or else by plain AP. Given a folder, save their boxes."""
    return score_plain_detections(dataset, detections, predictions_folder)


score_detections.register(Kitti, score_kitti_detections)
score_detections.register(PlainKitti, score_plain_detections)
score_detections.register(Waymo, score_waymo_detections)
