"""The classes to detect, and an anchor for each."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pcdet.config.model import AnchorConfig
from pcdet.datasets.custom_format.box_text import NUMBERED, stem_of
from pcdet.datasets.custom_format.boxes import class_key
from pcdet.datasets.sizes import typical_size
from pcdet.errors import UserError, sample_of, suggest
from pcdet.survey.sampling import ClassSample

logger = logging.getLogger(__name__)

DEFAULT_CLASSES = ("Car", "Pedestrian", "Cyclist")

_UNKNOWN_SIZE = (1.5, 1.5, 1.5)
_VEHICLE_AREA = 4
"""Square metres. Enough anchors overlap a box this large for the match to be stricter."""


def choose_classes(asked: Sequence[str], found: Sequence[ClassSample]) -> dict[str, ClassSample | None]:
    """Each class with its labels, if it has any."""
    if not asked and not found:
        logger.warning(
            "No label names a class, so they are %s. Name others with --classes.", ", ".join(DEFAULT_CLASSES)
        )
    stems = Counter(stem_of(sample.name) for sample in found)
    if not asked and (numbered := [sample.name for sample in found if stems[stem_of(sample.name)] > 1]):
        raise UserError(
            f"The labels name classes that differ only in a number ({sample_of(numbered)}). {NUMBERED} "
            "If they are classes of their own, name them with --classes."
        )
    names = [" ".join(name.split()) for name in asked] or [sample.name for sample in found] or list(DEFAULT_CLASSES)
    if not all(names) or len(set(map(class_key, names))) < len(names):
        raise UserError("--classes holds an empty name, or a name twice. Give each class once.")
    if joined := next((name for name in asked if "," in name), None):
        raise UserError(f"--classes holds '{joined}'. Part the names with spaces, and quote a name that has one.")
    by_key = {class_key(sample.name): sample for sample in found}
    classes = {name: by_key.get(class_key(name)) for name in names}
    for name, sample in classes.items():
        if found and sample is None:
            logger.warning("--classes: no label is a '%s'. %s", name, suggest(name, [other.name for other in found]))
    return classes


def propose_anchor(name: str, sample: ClassSample | None, ground: float) -> AnchorConfig:
    """The median of the class's boxes, or else a size that its name suggests, standing on the ground."""
    typical = typical_size(name)
    if sample is None:
        if typical is None:
            logger.warning("No label shows how large a '%s' is. Correct its guessed size in model.anchors.", name)
        size, bottom = typical or _UNKNOWN_SIZE, ground
    else:
        length, width, height = (max(round(float(side), 2), 0.01) for side in np.median(sample.boxes[:, 3:6], axis=0))
        size, bottom = (length, width, height), float(np.median(sample.boxes[:, 2] - sample.boxes[:, 5] / 2))
    strict = {"positive_iou": 0.6, "negative_iou": 0.45} if size[0] * size[1] > _VEHICLE_AREA else {}
    return AnchorConfig(size=size, bottom=round(bottom, 2), **strict)
