"""The boxes that a detector gives unlabelled frames for a later training, and the scores that they need."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.custom_format.boxes import is_box
from pcdet.datasets.ids import spread
from pcdet.datasets.samples import TrainingSamples
from pcdet.models.base import Detector
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.records import Record
from pcdet.runs.rounds import Rows, as_boxes
from pcdet.structures.batches import Frames
from pcdet.structures.boxes import EVERYWHERE, PSEUDO, Coverage, Detections, Labels, grown

LEAST_SCORE = 0.1
"""The teacher is asked for no weaker boxes."""

_PROBES = 48
_MATCH, _SAME_OBJECT = 0.3, 0.1
_MISSED = 0.5
"""A class's threshold is the score that this share of its known objects fall short of."""
_DOUBTFUL = 0.35
"""Under this share of its threshold, nearly every box is false. Those are the background that teaches most."""
_LEAST_BOXES = 10
"""A detector that has seen fewer objects of a class is sure of many false ones."""
_DOUBT_MARGIN = 0.3


class Thresholds(NamedTuple):
    """Each has a score for each class."""

    sure: np.ndarray
    """Above this, a box is learnt. It is 1 for a class with too few labelled objects."""
    doubtful: np.ndarray
    """Up to this, it is background."""


class _Guess(Record):
    geometry: Rows
    classes: list[int]
    doubtful: Rows
    """These score too little to be learnt as objects, and too much to be learnt as background."""


class PseudoLabels(Record):
    """They are a detector's, and so are kept apart from anything that people have drawn."""

    origin: str = PSEUDO
    thresholds: dict[str, float]
    frames: dict[str, _Guess]

    @classmethod
    def of(cls, detections: Mapping[str, Detections], thresholds: Thresholds, classes: Sequence[str]) -> Self:
        frames = {}
        for frame_id, found in detections.items():
            found = found[is_box(found.geometry)]
            found = found[found.scores > thresholds.doubtful[found.classes]]
            is_sure = found.scores > thresholds.sure[found.classes]
            sure, doubtful = found[is_sure], grown(found.geometry[~is_sure], _DOUBT_MARGIN)
            frames[frame_id] = _Guess(
                geometry=sure.geometry.tolist(), classes=sure.classes.tolist(), doubtful=doubtful.tolist()
            )
        return cls(thresholds=dict(zip(classes, thresholds.sure.tolist(), strict=True)), frames=frames)

    def labels(self, frame_id: str, known: Labels | None) -> Labels:
        """People have the last word wherever they have looked, and the detector fills in the rest."""
        guess = self.frames[frame_id]
        boxes, doubtful, classes = as_boxes(guess.geometry), as_boxes(guess.doubtful), np.array(guess.classes, np.int64)
        known = Labels(boxes[:0], classes[:0], np.zeros(0, bool)) if known is None else known
        looked = known.coverage or Coverage(boxes[:0], boxes[:0])
        is_new, is_unsettled = (
            ~looked.holds(each) & ~(pairwise_bev_iou(each, known.geometry) > _SAME_OBJECT).any(axis=1)
            for each in (boxes, doubtful)
        )
        return Labels(
            np.concatenate([known.geometry, boxes[is_new]]),
            np.concatenate([known.classes, classes[is_new]]),
            pastable=np.concatenate([known.pastable, np.ones(is_new.sum(), bool)]),
            is_completed=True,
            origins=np.array([""] * len(known) + [PSEUDO] * int(is_new.sum()), str),
            coverage=Coverage(EVERYWHERE, np.concatenate([looked.ignored, doubtful[is_unsettled]])),
        )


@torch.no_grad()
def calibrate(detector: Detector, scans: Scans, labelled: Mapping[str, Labels], config: Config) -> Thresholds:
    """A detector knows its training frames by heart, so it is tried on new augmentations of them."""
    samples = TrainingSamples(scans, labelled, config, round_index=-1)
    ids = spread(sorted(labelled), _PROBES)
    classes, scores = [], []
    for visit in range(_PROBES):
        frame_id = ids[visit % len(ids)]
        points, truth = samples.sample(frame_id, visit, rotated=False)
        (found,) = detector(Frames.pack([frame_id], [points]).to(detector.device)).per_frame()
        matches = (pairwise_bev_iou(truth.geometry, found.geometry) > _MATCH) & (
            truth.classes[:, None] == found.classes
        )
        classes.append(truth.classes)
        scores.append((matches * found.scores).max(axis=1, initial=0))
    of_class, score = np.concatenate(classes), np.concatenate(scores)
    known = np.sum([labels.class_counts(len(config.data.classes)) for labels in labelled.values()], axis=0)
    by_class = (score[(of_class == index) & (score > 0)] for index in range(len(known)))
    usual = np.array([np.quantile(one, _MISSED) if len(one) else 0 for one in by_class])
    return Thresholds(np.where((known >= _LEAST_BOXES) & (usual > 0), usual, 1), _DOUBTFUL * usual)
