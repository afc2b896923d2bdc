"""Whether training on some data could give a meaningful score."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import numpy as np

from pcdet.config.data import DataConfig
from pcdet.datasets.base import Dataset, Scans
from pcdet.datasets.ids import read_some, spread
from pcdet.datasets.samples import crop, learnable, within
from pcdet.datasets.sizes import require_metres
from pcdet.errors import UserError, judging, sample_of
from pcdet.structures.boxes import OTHER_CLASS, Labels

_ENOUGH_TO_TELL, _FRAMES = 10, 24
_LEAST_IN_RANGE = 0.2
_ALIKE, _MOST_MISSPELT = 0.85, 0.2
"""A name that is this like a class's, and has this share of that class's boxes, is meant as that class."""


def require_learnable(labelled: Mapping[str, Labels], data: DataConfig, *, more_frames: bool) -> None:
    """Refuse labels that can teach nothing. With `more_frames` to be had, that may be an unlucky draw."""
    objects = sum(map(len, labelled.values()))
    centres = np.concatenate(
        [np.empty((0, 3)), *(one.geometry[one.classes != OTHER_CLASS, :3] for one in labelled.values())]
    )
    kept, near = (within(centres, data.range, axes).sum() for axes in (3, 2))
    classes = f"data.classes ({', '.join(data.classes)})"
    # A range may be cut to the nearer objects, but not to a few of them, and not in height.
    is_cut_off = near >= _ENOUGH_TO_TELL and 2 * kept < near
    is_narrow = len(centres) >= 4 * _ENOUGH_TO_TELL and kept < _LEAST_IN_RANGE * len(centres)
    if kept and not (data.judge and (is_cut_off or is_narrow)):
        return
    if len(centres):
        lows, highs = centres.min(axis=0), centres.max(axis=0)
        spans = ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in zip("xyz", lows, highs, strict=True))
        problem = (
            f"{f'{len(centres) - kept} of the' if kept else 'all'} {len(centres)} boxes of {classes} lie outside "
            f"data.range {list(data.range)}. Their centres span {spans}. Set data.range to cover them."
        )
    elif objects:
        problem = f"none of the {objects} objects is of {classes}. Set data.classes to the names in the label files."
    else:
        problem = f"there are 0 objects. Check that the label files under {data.root} are the right ones."
    luck = " If these frames are just an unlucky draw, raise active.initial or change the seed." if more_frames else ""
    little = "Too little" if kept else "Nothing"
    raise UserError(f"{little} to learn from: in the {len(labelled)} labelled frames, {problem}{luck}")


def require_trainable(dataset: Dataset) -> None:
    """Refuse faulty clouds and validation labels. It opens no label of a training frame."""
    dataset.check_validation()
    data, ids = dataset.config, dataset.ids("train")
    for split in ids, dataset.ids("val"):
        require_sound(dataset.scans, split, data)

    def is_blank(frame_id: str) -> bool:
        try:
            return not len(crop(dataset.scans.points(frame_id), data.range))
        except UserError:  # A damaged file is named when it is needed.
            return False

    if ids and all(map(is_blank, ids)):
        validation = {one: dataset.labels(one) for one in dataset.ids("val") if dataset.has_labels(one)}
        if any(map(len, validation.values())):  # If the range misses the boxes too, they tell where it should be.
            require_learnable(validation, data, more_frames=False)
        raise UserError(
            f"None of the {len(ids)} training clouds in {data.root} has a point within {data.field_of_view}. "
            "`pcdet show` draws what is left of one."
        )
    clouds = [
        points for points in read_some(ids if data.judge else (), _FRAMES, dataset.scans.points).values() if len(points)
    ]
    if (missed := sum(not within(points, data.range, axes=3).any() for points in clouds)) > max(1, len(clouds) / 2):
        with judging():
            raise UserError(
                f"{missed} of {len(clouds)} training clouds looked at in {data.root} have no point within "
                f"{data.field_of_view}. Check that they are in metres, and set the range to cover them."
            )


def require_sound(scans: Scans, ids: Sequence[str], data: DataConfig) -> None:
    """Refuse clouds that a detector would misread."""
    if data.judge:
        with judging():
            scans.check(ids)


def require_fitting(dataset: Dataset, labelled: Mapping[str, Labels]) -> None:
    """Judge the labels that a training has been given, and about as many of those that will score it."""
    if not (data := dataset.config).judge:
        return
    scored = list(filter(dataset.has_labels, dataset.ids("val")))
    validation = read_some(scored, max(len(labelled), _FRAMES), dataset.labels)
    both = dict(sorted(labelled.items())) | validation
    with judging():
        for split, labels in ("training", labelled), ("validation", validation):
            _require_points(dataset, split, [frame_id for frame_id in sorted(labels) if len(labels[frame_id])])
        _require_spelling(dataset, both)
        if sum(map(len, validation.values())) >= _ENOUGH_TO_TELL and not any(
            len(learnable(dataset.labels(frame_id), data.range)) for frame_id in scored
        ):
            raise UserError(
                f"No validation box in {data.root} is both of data.classes and within data.range, so there would be no "
                "AP. Correct those, or the validation labels."
            )
        for position, name in enumerate(data.classes if both else ()):
            require_metres(name, np.concatenate([one.geometry[one.classes == position] for one in both.values()]))
        dataset.check_labels(both)


def _require_points(dataset: Dataset, split: str, ids: Sequence[str]) -> None:
    counts = read_some(ids, _FRAMES, lambda frame_id: len(dataset.scans.points(frame_id)))
    if len(empty := [frame_id for frame_id, count in counts.items() if not count]) > max(1, len(counts) / 2):
        raise UserError(
            f"{len(empty)} of {len(counts)} {split} frames looked at in {dataset.config.root} have boxes but no points "
            f"({sample_of(empty)}). Export their clouds again, or remove those frames."
        )


def _require_spelling(dataset: Dataset, labelled: Mapping[str, Labels]) -> None:
    """Boxes of a misspelt class would be learnt as background."""
    classes = dataset.config.classes
    ids = spread([frame_id for frame_id, labels in labelled.items() if labels.is_whole], 10 * _FRAMES)
    own = np.sum([np.zeros(len(classes)), *(labelled[one].class_counts(len(classes)) for one in ids)], axis=0)
    others = Counter(name for one in ids if OTHER_CLASS in labelled[one].classes for name in dataset.other_names(one))
    positions = {name.lower(): position for position, name in enumerate(classes)}
    for name, count in others.most_common():
        for near in get_close_matches(name.lower(), positions, 1, _ALIKE):
            if count > max(1, _MOST_MISSPELT * own[positions[near]]) and not re.search(r"\d", name):
                raise UserError(
                    f"{count} boxes in {dataset.config.root} are of the class '{name}', and would count as background. "
                    f"Rename them '{classes[positions[near]]}', or add that class to data.classes."
                )
