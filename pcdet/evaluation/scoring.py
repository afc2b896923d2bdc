"""From a detector's boxes to their scores. Each kind of data set registers its metric here."""

from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path

from pcdet.datasets.base import Dataset
from pcdet.datasets.custom import Custom
from pcdet.datasets.kitti import Kitti
from pcdet.datasets.waymo import Waymo
from pcdet.errors import UserError
from pcdet.evaluation.kitti.detections import score_kitti_detections
from pcdet.evaluation.plain.detections import score_plain_detections
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.waymo.detections import score_waymo_detections
from pcdet.structures.boxes import Detections


@singledispatch
def score_detections(
    dataset: Dataset, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    """Score validation frames by the data set's own metric, and save their boxes in its format if given a folder."""
    raise UserError(f"The data set '{dataset.name}' has no metric. Add one with `score_detections.register`.")


score_detections.register(Kitti, score_kitti_detections)
score_detections.register(Waymo, score_waymo_detections)
score_detections.register(Custom, score_plain_detections)
