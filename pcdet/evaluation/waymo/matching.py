"""Waymo's matching at all 101 score cutoffs at once.

The official code solves an assignment for each frame and cutoff. But nearly every prediction can match one label at
most, and then the answer is the best overlap so far as the cutoff falls. Only the rest needs the Hungarian method.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pcdet.evaluation.pairs import Pairs, spans
from pcdet.ops.geometry import iou_3d
from pcdet.ops.kernels import Kernel

CUTOFFS = (np.arange(101) * 0.01).astype(np.float32)

_MIN_SIZE = 0.01
_WEIGHT_STEPS = 10**6
_FAR, _MARGIN = 10_000.0, 0.01


@dataclass(frozen=True, eq=False)
class Matches:
    """Each pair is matched at the cutoffs from `first` up to, but without, `last`."""

    labels: np.ndarray
    predictions: np.ndarray
    first: np.ndarray
    last: np.ndarray


def cutoffs_passed(scores: np.ndarray) -> np.ndarray:
    return np.searchsorted(CUTOFFS, scores, "right")


def find_pairs(labels: np.ndarray, predictions: np.ndarray, threshold: float) -> Pairs:
    """For a threshold of a half or more. A label's centre then lies within the prediction, so few need trying.

    Overlaps are in whole millionths, as the official matcher has them.
    """
    truth, boxes = np.ascontiguousarray(labels["box"]), np.ascontiguousarray(predictions["box"])
    keys = _along(labels["frame"], truth[:, 0])
    order, reach = np.argsort(keys), np.hypot(boxes[:, 3], boxes[:, 4]) / 2 + _MARGIN
    starts = np.searchsorted(keys[order], _along(predictions["frame"], boxes[:, 0] - reach), "left")
    counts = np.searchsorted(keys[order], _along(predictions["frame"], boxes[:, 0] + reach), "right") - starts
    found = []
    for columns, places in spans(starts, counts):
        rows = order[places]
        overlaps = np.empty(len(rows), np.float32)
        _fill_overlaps(len(rows), truth, rows, boxes, columns, overlaps)
        close = overlaps >= np.float32(threshold)
        found.append((rows[close], columns[close], np.rint(overlaps[close] * _WEIGHT_STEPS).astype(np.int64)))
    return Pairs(*map(np.concatenate, zip(*found, strict=True)))


def match(pairs: Pairs, passed: np.ndarray) -> Matches:
    """`passed` counts the cutoffs that each prediction reaches."""
    torn = np.bincount(pairs.detections)[pairs.detections] > 1
    tangled = np.isin(pairs.labels, pairs.labels[torn])
    parts = [_best_so_far(pairs[~tangled], passed), *_assignments(pairs[tangled], passed)]
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))


def _along(frames: np.ndarray, x: np.ndarray) -> np.ndarray:
    """One number that sorts by frame, then by x."""
    return frames * (3 * _FAR) + x.clip(-_FAR, _FAR)


@Kernel
def _fill_overlaps(
    index: int, labels: np.ndarray, rows: np.ndarray, predictions: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    a, b = labels[rows[index]], predictions[columns[index]]
    out[index] = iou_3d(a, b) if min(a[3], a[4], a[5], b[3], b[4], b[5]) > _MIN_SIZE else 0


def _best_so_far(pairs: Pairs, passed: np.ndarray) -> tuple[np.ndarray, ...]:
    pairs = pairs[np.argsort(pairs.labels * (len(CUTOFFS) + 1) - passed[pairs.detections], kind="stable")]
    best = np.maximum.accumulate(pairs.labels * (_WEIGHT_STEPS + 1) + pairs.overlaps)
    leaders = pairs[np.diff(best, prepend=-1) > 0]
    last = passed[leaders.detections]
    overtaken = np.diff(leaders.labels, append=-1) == 0
    return leaders.labels, leaders.detections, np.where(overtaken, np.roll(last, -1), 0), last


def _assignments(pairs: Pairs, passed: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """For each connected group, one assignment at each cutoff where it gains a prediction."""
    if not len(pairs.labels):
        return
    # Slow to import, and many sets of predictions have no need of it.
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = pairs.labels, pairs.detections + pairs.labels.max() + 1
    graph = coo_array((pairs.overlaps, ends), shape=(ends[1].max() + 1,) * 2)
    groups = connected_components(graph, directed=False)[1][pairs.labels]
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        labels, rows = np.unique(pairs.labels[members], return_inverse=True)
        predictions, columns = np.unique(pairs.detections[members], return_inverse=True)
        weights = np.zeros((len(labels), len(predictions)))
        weights[rows, columns] = pairs.overlaps[members]
        first = 0
        for last in sorted(set(passed[predictions].tolist())):
            weights[:, passed[predictions] < last] = 0
            rows, columns = linear_sum_assignment(weights, maximize=True)
            real = weights[rows, columns] > 0
            count = np.count_nonzero(real)
            yield labels[rows[real]], predictions[columns[real]], np.full(count, first), np.full(count, last)
            first = last
