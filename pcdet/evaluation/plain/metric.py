"""Plain AP: the area under the envelope of the precision-recall curve, overall and by distance."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from pcdet.config.data import DEFAULT_BANDS, DEFAULT_IOU
from pcdet.evaluation.scores import Scores
from pcdet.ops.geometry import fill_iou
from pcdet.structures.boxes import Boxes, Detections

_KINDS = {"3d": "3D", "bev": "BEV"}
_FEW_OBJECTS = 20
_NO_BOXES = Boxes(np.empty((0, 7), np.float32), np.empty(0, np.int64))
_ROUNDING = 1e-5
"""So that a box matches itself at a threshold of 1."""


def plain_ap(
    labels: Mapping[str, Boxes],
    detections: Mapping[str, Detections],
    classes: Sequence[str],
    thresholds: Mapping[str, float] | None = None,
    bands: Sequence[float] = DEFAULT_BANDS,
    notes: Sequence[str] = (),
    ignored: Mapping[str, Boxes] | None = None,
) -> Scores:
    """Score the frames of `labels`. A class or band that has no true box has no AP, and no part in the mean.

    The `ignored` boxes need not be found, and a detection that matches one is neither a hit nor false.
    """
    if not labels:
        return Scores.unlabelled(notes)
    spans = _spans(bands)
    metrics, rows, remarks = {}, [["Class", "IoU", "Boxes", "AP", *spans]], list(notes)
    for position, name in enumerate(classes):
        threshold = (thresholds or {}).get(name, DEFAULT_IOU)
        frames = [_of_class(position, truth, detections.get(frame_id)) for frame_id, truth in labels.items()]
        optional = [_of_class(position, (ignored or {}).get(frame_id, _NO_BOXES), None)[0] for frame_id in labels]
        true_distances = np.concatenate([_distances(truth) for truth, _, _ in frames])
        scores = np.concatenate([scores for _, _, scores in frames])
        for kind, title in _KINDS.items():
            matches = [
                _match(truth, spare, boxes, threshold, kind == "3d")
                for (truth, boxes, _), spare in zip(frames, optional, strict=True)
            ]
            hits, distances = map(np.concatenate, zip(*matches, strict=True))
            cells = []
            for span, (near, far) in spans.items():
                inside = (distances >= near) & (distances < far)
                if total := int(np.count_nonzero((true_distances >= near) & (true_distances < far))):
                    metrics[f"{name}_{kind}/{span}"] = _average_precision(scores[inside], hits[inside], total)
                cells.append(f"{metrics[f'{name}_{kind}/{span}']:.2f}" if total else "-")
            rows.append([name, f"{threshold:g}", str(len(true_distances)), title, *cells])
        if not len(true_distances):
            remarks.append(f"No label is a '{name}', so it has no AP and no part in the mean.")
        elif len(true_distances) < _FEW_OBJECTS:
            remarks.append(f"The AP of '{name}' rests on {len(true_distances)} object(s): too few to trust.")
    class_ap = {name: metrics[key] for name in classes if (key := f"{name}_3d/all") in metrics}
    mean = f"\nMean 3D AP: {fmean(class_ap.values()):.2f}" if class_ap else ""
    return Scores(metrics, class_ap, f"Plain AP on {len(labels)} frames\n{_aligned(rows)}{mean}", tuple(remarks))


def _spans(bands: Sequence[float]) -> dict[str, tuple[float, float]]:
    edges = pairwise([0, *sorted(set(bands)), math.inf]) if bands else []
    named = {f"{near:g}m+" if far == math.inf else f"{near:g}-{far:g}m": (near, far) for near, far in edges}
    return {"all": (0, math.inf), **named}


def _of_class(position: int, truth: Boxes, found: Detections | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A frame's true boxes, then its detected ones with their scores, best first."""
    true_boxes = truth.geometry[truth.classes == position]
    if found is None:
        return true_boxes, np.empty((0, 7), np.float32), np.empty(0, np.float32)
    found = found[found.classes == position]
    # Equal scores are ordered by place, so that the order of a file's lines changes nothing.
    found = found[np.lexsort((*found.geometry.T, -found.scores))]
    return true_boxes, found.geometry, found.scores


def _distances(boxes: np.ndarray) -> np.ndarray:
    return np.hypot(boxes[:, 0], boxes[:, 1])


def _match(
    counted: np.ndarray, ignored: np.ndarray, boxes: np.ndarray, threshold: float, with_height: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each box in turn takes the free true box that it overlaps most.

    A hit counts at that one's distance, which for an ignored box is NaN and so lies in no band.
    """
    truth = np.concatenate([counted, ignored])
    overlaps = np.zeros((len(boxes), len(truth)), np.float32)
    groups = (np.ascontiguousarray(rows, np.float32)[None] for rows in (boxes, truth))
    fill_iou(len(boxes), *groups, with_height, overlaps[None])
    overlaps[overlaps < threshold - _ROUNDING] = 0
    hits, distances, true_distances = np.zeros(len(boxes), bool), _distances(boxes), _distances(truth)
    true_distances[len(counted) :] = np.nan
    for row in np.flatnonzero(overlaps.any(axis=1)):
        best = overlaps[row].argmax()
        if overlaps[row, best] > 0:
            hits[row], distances[row] = True, true_distances[best]
            overlaps[:, best] = 0
    return hits, distances


def _average_precision(scores: np.ndarray, hits: np.ndarray, total: int) -> float:
    order = np.argsort(-scores, kind="stable")
    # No threshold can part equal scores, so the curve has one point for each distinct score.
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    found = np.cumsum(hits[order])[ends]
    envelope = np.maximum.accumulate((found / (ends + 1))[::-1])[::-1]
    return float(100 * (np.diff(found, prepend=0) * envelope).sum() / total)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
