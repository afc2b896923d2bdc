"""Scoring a .bin file of predictions against one of labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pcdet.datasets.ids import read_ids
from pcdet.datasets.waymo_format.segment import TYPES, require_point_counts, segment_name
from pcdet.datasets.waymo_format.submission import FrameKey, ObjectsFile
from pcdet.errors import UserError, sample_of
from pcdet.evaluation.saved import NOTHING_DETECTED, gap_notes
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.waymo.metric import score_objects, summarise_counts
from pcdet.evaluation.waymo.official import official_metrics


def score_files(labels: Path, predictions: Path, split: Path | None, official: Path | None) -> Scores:
    """As in Waymo's own tool, every frame of either file is scored, unless `split` lists some."""
    for flag, path in {"--labels": labels, "--predictions": predictions}.items():
        if path.is_dir():
            raise UserError(f"{flag} {path} is a folder. Give two Waymo .bin files, or two KITTI folders.")
    labelled, truth = _read(labels, ObjectsFile.labels)
    predicted, found = _read(predictions, ObjectsFile.predictions)
    if not len(truth):
        raise UserError(f"--labels {labels} is empty, so there is nothing to score against.")
    require_point_counts(truth, f"--labels {labels}")
    if predicted and set(labelled).isdisjoint(predicted):
        raise UserError(
            f"{predictions} and {labels} share no frame: one starts with {predicted[0]}, the other with {labelled[0]}. "
            "A prediction's context_name and frame_timestamp_micros must be those of its frame."
        )
    frames = list(dict.fromkeys(labelled + predicted))
    if split is not None:
        frames = _listed(frames, split)
    truth, found = _renumbered(truth, labelled, frames), _renumbered(found, predicted, frames)
    classes = [name for name, kind in TYPES.items() if name != "Sign" or kind in found["type"]]
    names = sorted(map(str, frames))
    notes = gap_notes(names, set(map(str, labelled)), "have no labels", "Whatever is predicted there counts as false.")
    notes += gap_notes(names, set(map(str, predicted)), "have no predictions", NOTHING_DETECTED)
    if strangers := np.count_nonzero(~np.isin(found["type"], list(TYPES.values()))):
        notes.append(f"{strangers} prediction(s) have a type other than 1 to 4, and are not scored.")
    if official is None:
        return score_objects(truth, found, classes, len(frames), notes)
    metrics = official_metrics(official, labels, predictions, frames).metrics
    wanted = {key: figure for key, figure in metrics.items() if key.split("_")[0] in classes}
    return summarise_counts(wanted, classes, f"AP and APH by Waymo's own package on {len(frames)} frame(s)", notes)


def _read(path: Path, rows_of: Callable[[ObjectsFile], np.ndarray]) -> tuple[list[FrameKey], np.ndarray]:
    file = ObjectsFile(path)
    return file.frames, rows_of(file)


def _listed(frames: list[FrameKey], split: Path) -> list[FrameKey]:
    names = set(map(segment_name, read_ids(split)))
    chosen = [frame for frame in frames if frame.context in names or str(frame) in names]
    unknown = sorted(names - {name for frame in chosen for name in (frame.context, str(frame))})
    if unknown or not names:
        fault = f"{len(unknown)} name(s) that are in neither file ({sample_of(unknown)})" if names else "nothing"
        raise UserError(
            f"{split} lists {fault}. Write one segment a line, as in {frames[0].context}, "
            f"or one frame, as in {frames[0]}."
        )
    return chosen


def _renumbered(objects: np.ndarray, own: Sequence[FrameKey], frames: Sequence[FrameKey]) -> np.ndarray:
    positions = {frame: position for position, frame in enumerate(frames)}
    objects["frame"] = np.array([positions.get(frame, -1) for frame in own], int)[objects["frame"]]
    return objects[objects["frame"] >= 0]
