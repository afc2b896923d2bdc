"""Detecting in each scan and in its mirror image, whose errors partly cancel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.engine.inference import detect
from pcdet.engine.runtime import Runtime
from pcdet.models.base import Detector
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.structures.boxes import Detections

_SAME_OBJECT = 0.3
_MIRROR = np.array([1, -1, 1, 1, 1, 1, -1], np.float32)


@dataclass(frozen=True)
class _Mirrored(Scans):
    scans: Scans

    def points(self, frame_id: str) -> np.ndarray:
        points = self.scans.points(frame_id).copy()
        points[:, 1] *= -1
        return points


def detect_twice(
    detector: Detector, scans: Scans, ids: Sequence[str], config: Config, runtime: Runtime
) -> dict[str, Detections]:
    """It detects only once if the detector was not trained on mirror images."""
    found = detect(detector, scans, ids, config, runtime)
    if "y" not in config.augment.mirror:
        return found
    reach = min(-config.data.range[1], config.data.range[4])
    mirrored = detect(detector, _Mirrored(scans), ids, config, runtime)
    return {frame_id: averaged(found[frame_id], mirrored[frame_id], reach) for frame_id in ids}


def averaged(found: Detections, mirrored: Detections, reach: float) -> Detections:
    """A box with no twin keeps half of its score. Beyond `reach` to either side, none could have had one."""
    twins = np.concatenate([mirrored.geometry * _MIRROR, np.zeros((1, 7), np.float32)])
    overlaps = pairwise_bev_iou(found.geometry, twins[:-1]) * (found.classes[:, None] == mirrored.classes)
    best = np.column_stack([overlaps, np.full(len(found), _SAME_OBJECT)]).argmax(axis=1)
    gaps = (twins[best] - found.geometry) * (best < len(mirrored))[:, None]
    gaps[:, 6] = (gaps[:, 6] + np.pi / 2) % np.pi - np.pi / 2  # Front and back are often mistaken.
    second = np.where(
        np.abs(found.geometry[:, 1]) < reach, np.append(mirrored.scores, np.float32(0))[best], found.scores
    )
    both = replace(found, geometry=found.geometry + gaps / 2, scores=(found.scores + second) / 2)
    return both[np.argsort(-both.scores, kind="stable")]
