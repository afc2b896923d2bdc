"""Scoring a folder of result files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.ids import read_ids
from pcdet.datasets.kitti_format.layout import TESTING, Layout, as_test_set
from pcdet.datasets.kitti_format.objects import CLASSES, DONT_CARE, Objects, parse_results, read_labels, why_uncounted
from pcdet.errors import UserError, sample_of
from pcdet.evaluation.kitti.metric import score_objects
from pcdet.evaluation.plain.folders import score_named_boxes
from pcdet.evaluation.saved import NOTHING_DETECTED, OWN_THRESHOLDS, frames_to_score, gap_notes, unlabelled_class_notes
from pcdet.evaluation.scores import Scores, simulation_notes
from pcdet.files import read_text

_BENCHMARK_CLASSES = CLASSES[:3]
_COUNT_THEM = "If nothing was detected there, the AP flatters: give that list as --split."


def score_folders(
    labels: Path, predictions: Path, split: Path | None, iou: float | Mapping[str, float] | None = None
) -> Scores:
    """KITTI's AP. Files that it cannot score, for want of rectangles, get plain AP at the overlap `iou`."""
    label_folder, labelled = _find_files("--labels", labels, ("training/label_2", "label_2"))
    result_folder, predicted = _find_files("--predictions", predictions, ("predictions", "data"))
    layout = Layout(label_folder.resolve().parent.parent)
    if label_folder.parent.name == "training" and (test_set := as_test_set(layout.root / TESTING)):
        is_whole = predicted.keys() == test_set.scans.ids() and not predicted.keys() <= labelled.keys()
        if is_whole or (split and split.stem == "test"):
            raise UserError(
                f"The frames of {result_folder if is_whole else split} are KITTI's test set, whose labels only the "
                f"benchmark's server has. The files in {label_folder} have the same names, but are of other frames."
            )
    ids = frames_to_score(predicted, result_folder, split)
    if unknown := [frame_id for frame_id in ids if frame_id not in labelled]:
        raise UserError(
            f"{len(unknown)} of the {len(ids)} frames in {split or result_folder} have no label file in "
            f"{label_folder} ({sample_of(unknown)}). Check --labels, or give a --split without them."
        )
    notes = simulation_notes(layout.is_simulated)
    notes += gap_notes(ids, predicted, f"in {split} have no prediction file", NOTHING_DETECTED)
    if split is None and (usual := layout.split("val")).is_file() and set(ids) < set(listed := read_ids(usual)):
        notes += gap_notes(listed, predicted, f"in {usual} have no prediction file, and are not scored", _COUNT_THEM)
    truth = read_labels([labelled[frame_id] for frame_id in ids])
    results = parse_results([(path, read_text(path)) if path else (Path(), "") for path in map(predicted.get, ids)])
    classes, strangers = _classes(truth, results)
    if not np.isin(truth.names, classes).any():
        raise UserError(
            f"None of the {len(truth)} labels of these {len(ids)} frames in {label_folder} is of a class to score "
            f"({', '.join(classes)}). Check --labels, and the classes' names in both folders."
        )
    boxes = {f"boxes in {label_folder}": truth, f"boxes in {result_folder}": results}
    if cause := next(filter(None, (why_uncounted(found, classes, what) for what, found in boxes.items())), None):
        if iou is None:
            raise UserError(f"{cause} If your files do not fill in those fields, add --iou 0.5 for plain AP.")
        return score_named_boxes(_upright(truth, ids), _upright(results, ids), iou, label_folder, notes)
    if iou is not None:
        raise UserError(OWN_THRESHOLDS)
    return score_objects(truth, results, classes, len(ids), notes + unlabelled_class_notes(strangers, classes))


def _upright(objects: Objects, ids: Sequence[str]) -> dict[str, NamedBoxes]:
    """Each frame's boxes with the camera's axes renamed to ours, which changes no overlap."""
    objects = objects[objects.names != DONT_CARE]
    height, width, length, right, down, ahead, rotation = objects.boxes.T
    geometry = np.stack([ahead, -right, height / 2 - down, length, width, height, -rotation - np.pi / 2], 1, dtype="f4")
    frames = np.split(np.arange(len(objects)), np.searchsorted(objects.frames, np.arange(1, len(ids))))
    scores = np.nan_to_num(objects.scores, nan=1).astype(np.float32)
    return {
        frame_id: NamedBoxes(geometry[rows], tuple(objects.names[rows].tolist()), scores[rows])
        for frame_id, rows in zip(ids, frames, strict=True)
    }


def _find_files(flag: str, path: Path, subfolders: tuple[str, ...]) -> tuple[Path, dict[str, Path]]:
    if not path.is_dir():
        raise UserError(f"{flag} {path} is not a folder. Give one with a KITTI .txt file for each frame.")
    for folder in (*(path / name for name in subfolders), path):
        if files := {file.stem: file for file in folder.glob("[!.]*.[tT][xX][tT]")}:
            return folder, files
    raise UserError(f"{flag} {path} holds no .txt file, nor does its {subfolders[0]}/. Give the folder that does.")


def _classes(labels: Objects, results: Objects) -> tuple[list[str], list[str]]:
    """The benchmark's classes and any other that is both predicted and labelled; then the rest of those predicted."""
    others = set(results.names.tolist()) - set(_BENCHMARK_CLASSES)
    labelled = set(labels.names.tolist())
    return [*_BENCHMARK_CLASSES, *sorted(others & labelled)], sorted(others - labelled)
