"""Scoring a folder of result files."""

from pathlib import Path

from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import CLASSES, Objects, parse_results, read_labels
from pcdet.errors import UserError, sample_of
from pcdet.evaluation.kitti.metric import score_objects
from pcdet.evaluation.saved import NOTHING_DETECTED, frames_to_score, gap_notes, unlabelled_class_notes
from pcdet.evaluation.scores import Scores, simulation_notes
from pcdet.files import read_text

_BENCHMARK_CLASSES = CLASSES[:3]


def score_folders(labels: Path, predictions: Path, split: Path | None) -> Scores:
    label_folder, labelled = _find_files("--labels", labels, ("training/label_2", "label_2"))
    result_folder, predicted = _find_files("--predictions", predictions, ("predictions", "data"))
    ids = frames_to_score(predicted, result_folder, split)
    if unknown := [frame_id for frame_id in ids if frame_id not in labelled]:
        raise UserError(
            f"{len(unknown)} of the {len(ids)} frames in {split or result_folder} have no label file in "
            f"{label_folder} ({sample_of(unknown)}). Check --labels, or give a --split without them."
        )
    notes = simulation_notes(Layout(label_folder.resolve().parent.parent).is_simulated)
    notes += gap_notes(ids, predicted, f"in {split} have no prediction file", NOTHING_DETECTED)
    truth = read_labels([labelled[frame_id] for frame_id in ids])
    results = parse_results([(path, read_text(path)) if path else (Path(), "") for path in map(predicted.get, ids)])
    classes, strangers = _classes(truth, results)
    notes += unlabelled_class_notes(strangers, classes)
    return score_objects(truth, results, classes, len(ids), notes)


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
