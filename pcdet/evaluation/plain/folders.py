"""Scoring a folder of predictions in plain text."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pcdet.datasets.custom_format.box_text import read_boxes, words_of
from pcdet.datasets.custom_format.boxes import MAX_CLASSES, NamedBoxes, class_key
from pcdet.datasets.custom_format.folder import LABELS, find_files, name_frames
from pcdet.errors import UserError, sample_of, suggest
from pcdet.evaluation.saved import frames_to_score, gap_notes, unlabelled_class_notes
from pcdet.evaluation.scores import Scores
from pcdet.files import read_text

if TYPE_CHECKING:
    from pcdet.datasets.custom import Custom

_UNPREDICTED = "have no prediction file, so nothing was detected there"
_IMPORTED = "Check --labels: to count the labels that a run has imported, give the run's folder."


def is_plain_text(files: Iterable[Path]) -> bool:
    """By the first box, which starts with a number where KITTI's starts with a class."""
    lines = (words_of(line) for path in files for line in read_text(path).split("\n"))
    return next((words for words in lines if len(words) > 7), ["Car"])[0][:1] in "+-.0123456789#"


def holds_plain_labels(folder: Path) -> bool:
    """A KITTI root does not count, whatever lists lie in it."""
    if any((folder / name).is_dir() for name in ("training/label_2", "label_2")):
        return False
    folder = folder / LABELS if (folder / LABELS).is_dir() else folder
    return folder.is_dir() and is_plain_text(folder / name for name in find_files(folder, (".txt",)))


def score_plain_folders(
    labels: Path, predictions: Path, split: Path | None, iou: float | Mapping[str, float] | None
) -> Scores:
    label_files, result_files = (
        text_files("--labels", labels, LABELS),
        text_files("--predictions", predictions, "predictions"),
    )
    ids = frames_to_score(result_files, predictions, split)
    # Clouds in one folder beside the labels have ids that start with that folder's name.
    if label_files.keys().isdisjoint(ids) and len(heads := {name.partition("__")[0] for name in ids}) == 1:
        label_files = {f"{head}__{name}": path for head in heads for name, path in label_files.items()}
    if label_files.keys().isdisjoint(ids):
        raise UserError(f"No frame to score ({sample_of(ids)}) has a label file in {labels}. {_IMPORTED}")
    notes = gap_notes(ids, label_files, "have no label file, and are not scored", _IMPORTED)
    notes += gap_notes(ids, result_files, _UNPREDICTED)
    truth = {name: read_boxes(label_files[name]) for name in ids if name in label_files}
    return score_named_boxes(truth, _read_predictions(result_files, truth), iou, labels, notes)


def score_named_boxes(
    truth: Mapping[str, NamedBoxes],
    found: Mapping[str, NamedBoxes],
    iou: float | Mapping[str, float] | None,
    labels: Path,
    notes: list[str],
) -> Scores:
    """Plain AP for every class that is labelled."""
    # Imported here, since `evaluate` looks at KITTI's folders with this module too, and they need no numba.
    from pcdet.evaluation.plain.metric import plain_ap

    labelled, predicted = _classes(truth.values()), _classes(found.values())
    # A detector spells a class as its config does, so its keys agree with those of `test`.
    classes = [predicted.get(key, name) for key, name in labelled.items()]
    if not 0 < len(classes) <= MAX_CLASSES:
        raise UserError(f"The labels in {labels} name {len(classes)} classes, and 1 to {MAX_CLASSES} can be scored.")
    strangers = [name for key, name in predicted.items() if key not in labelled]
    return plain_ap(
        {name: boxes.labels(classes) for name, boxes in truth.items()},
        {name: boxes.detections(classes) for name, boxes in found.items()},
        classes,
        _thresholds(iou, classes),
        notes=notes + unlabelled_class_notes(strangers, classes),
    )


def score_against_dataset(
    dataset: "Custom", predictions: Path, split: Path | None, iou: float | Mapping[str, float] | None
) -> Scores:
    """The validation frames, or those of `split`, with the labels, classes, thresholds and bands that `test` uses."""
    from pcdet.evaluation.plain.detections import score_as_configured

    data, result_files = dataset.config, text_files("--predictions", predictions, "predictions")
    ids, notes = dataset.ids("val"), []
    if split is not None or result_files.keys().isdisjoint(ids):
        ids = frames_to_score(result_files, predictions, split)
        notes = gap_notes(ids, set(dataset.ids("val")), "are not for validation, so the run may have trained on them")
    truth = {name: dataset.labels(name) for name in ids if dataset.has_labels(name)}
    if not truth:
        raise UserError(f"No frame to score ({sample_of(ids)}) has labels in {data.root}, or imported ones.")
    return score_as_configured(
        dataset,
        truth,
        {name: boxes.detections(data.classes) for name, boxes in _read_predictions(result_files, truth).items()},
        data.iou_thresholds | _thresholds(iou, data.classes),
        notes
        + gap_notes(ids, truth, "have no labels, and are not scored")
        + gap_notes(ids, result_files, _UNPREDICTED),
    )


def _read_predictions(files: Mapping[str, Path], ids: Iterable[str]) -> dict[str, NamedBoxes]:
    return {name: read_boxes(files[name], scored=True, strict=True) for name in ids if name in files}


def text_files(flag: str, folder: Path, subfolder: str) -> dict[str, Path]:
    folder = folder / subfolder if (folder / subfolder).is_dir() else folder
    names = name_frames(sorted(find_files(folder, (".txt",))), folder) if folder.is_dir() else {}
    if not names:
        raise UserError(f"{flag} {folder} is no folder of .txt files. Give one with a file for each frame.")
    return {frame_id: folder / name for frame_id, name in names.items()}


def _classes(frames: Iterable[NamedBoxes]) -> dict[str, str]:
    names = sorted({name for boxes in frames for name in boxes.names}, reverse=True)
    return dict(sorted({class_key(name): name for name in names}.items()))


def _thresholds(iou: float | Mapping[str, float] | None, classes: Sequence[str]) -> dict[str, float]:
    given = iou if isinstance(iou, Mapping) else {} if iou is None else dict.fromkeys(classes, iou)
    spellings = {class_key(name): name for name in classes}
    for name, threshold in given.items():
        if class_key(name) not in spellings:
            raise UserError(f"--iou: no label is a '{name}'. {suggest(name, classes)}")
        if not 0 < threshold <= 1:
            raise UserError(f"--iou is {threshold:g} for '{name}'. Give an overlap above 0 and up to 1, such as 0.7.")
    return {spellings[class_key(name)]: threshold for name, threshold in given.items()}
