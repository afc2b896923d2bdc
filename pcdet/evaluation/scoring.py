"""From a detector's boxes to their scores. A data set with a metric of its own registers it here."""

from collections.abc import Iterable, Mapping
from functools import singledispatch
from pathlib import Path

from pcdet.datasets.base import Dataset
from pcdet.datasets.kitti import Kitti, PlainKitti
from pcdet.datasets.waymo import Waymo
from pcdet.evaluation.kitti.detections import save_kitti_detections, score_kitti_detections
from pcdet.evaluation.plain.detections import score_plain_detections, write_predictions
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.waymo.detections import SUBMISSION, save_waymo_detections, score_waymo_detections
from pcdet.structures.boxes import Detections


@singledispatch
def score_detections(
    dataset: Dataset, detections: Mapping[str, Detections], predictions_folder: Path | None = None
) -> Scores:
    """Score validation frames by the data set's own metric, or else by plain AP. Given a folder, save their boxes."""
    return score_plain_detections(dataset, detections, predictions_folder)


@singledispatch
def save_detections(dataset: Dataset, detections: Mapping[str, Detections], folder: Path) -> object:
    """Save boxes in the data set's own format, or else as plain text. No label is opened."""
    write_predictions(folder, detections, dataset.config.classes)
    return None


def saved_names(ids: Iterable[str]) -> list[str]:
    """The files of an output folder that these frames' boxes may go to."""
    return [f"predictions/{name}" for name in (SUBMISSION, *(f"{frame_id}.txt" for frame_id in ids))]


score_detections.register(Kitti, score_kitti_detections)
score_detections.register(PlainKitti, score_plain_detections)
score_detections.register(Waymo, score_waymo_detections)
save_detections.register(Kitti, save_kitti_detections)
save_detections.register(PlainKitti, save_detections.dispatch(Dataset))
save_detections.register(Waymo, save_waymo_detections)
