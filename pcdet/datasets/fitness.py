"""Whether training on some data could give a meaningful score."""

from collections.abc import Mapping

import numpy as np

from pcdet.config.data import DataConfig
from pcdet.datasets.base import Dataset
from pcdet.datasets.ids import read_some
from pcdet.datasets.samples import crop, within
from pcdet.errors import UserError
from pcdet.structures.boxes import OTHER_CLASS, Labels

_ENOUGH_TO_TELL, _VALIDATION_FRAMES = 10, 24


def require_learnable(labelled: Mapping[str, Labels], data: DataConfig, *, more_frames: bool) -> None:
    """Refuse labels that can teach nothing. With `more_frames` to be had, that may be an unlucky draw."""
    objects = sum(map(len, labelled.values()))
    centres = np.concatenate(
        [np.empty((0, 3)), *(one.geometry[one.classes != OTHER_CLASS, :3] for one in labelled.values())]
    )
    kept, near = (within(centres, data.range, axes).sum() for axes in (3, 2))
    classes = f"data.classes ({', '.join(data.classes)})"
    # A range may be cut to the nearer objects, but nobody means to cut most of those off in height.
    if kept and (2 * kept >= near or near < _ENOUGH_TO_TELL):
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
        dataset.scans.check(split)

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


def require_fitting(dataset: Dataset, labelled: Mapping[str, Labels]) -> None:
    """Let the points judge the labels that a training has been given, and about as many that will score it."""
    scored = list(filter(dataset.has_labels, dataset.ids("val")))
    validation = read_some(scored, max(len(labelled), _VALIDATION_FRAMES), dataset.labels)
    dataset.check_labels(dict(sorted(labelled.items())) | validation)
