"""Waymo's AP and heading-weighted APH, for each class, level and range, matched at all 101 score cutoffs at once.

The official code solves an assignment for each frame and cutoff. But nearly every prediction can match one label at
most, and then the answer is the best overlap so far as the cutoff falls. Only the rest needs the Hungarian method.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pcdet.datasets.waymo_format.segment import TYPES
from pcdet.evaluation.pairs import Pairs, spans
from pcdet.evaluation.scores import Scores
from pcdet.ops.geometry import iou_3d
from pcdet.ops.kernels import Kernel

LEVELS = (1, 2)
RANGES = {"": (0, np.inf), "_0_30": (0, 30), "_30_50": (30, 50), "_50_inf": (50, np.inf)}
"""Each range is given in metres, under the suffix of its keys."""

_FEW_POINTS = 5
_RECALL_STEP = 0.05
CUTOFFS = (np.arange(101) * 0.01).astype(np.float32)

_MIN_SIZE = 0.01
_WEIGHT_STEPS = 10**6
_FAR, _MARGIN = 10_000.0, 0.01


def score_objects(
    labels: np.ndarray, predictions: np.ndarray, classes: Sequence[str], frame_count: int, notes: Sequence[str] = ()
) -> Scores:
    labels = labels[labels["points"] > 0]
    metrics: dict[str, float] = {}
    for name in classes:
        kind = TYPES[name]
        figures = _class_figures(labels[labels["type"] == kind], predictions[predictions["type"] == kind], name)
        metrics.update(figures)
    absent = [f"No {name} is labelled, so it scores 0." for name in classes if TYPES[name] not in labels["type"]]
    return summarise_counts(metrics, classes, f"Waymo AP and APH on {frame_count} frame(s)", [*notes, *absent])


def summarise_counts(metrics: dict[str, float], classes: Sequence[str], title: str, notes: Sequence[str]) -> Scores:
    """A class's headline is its level 2 AP, which counts every label."""
    headings = ("all", "0 to 30 m", "30 to 50 m", "past 50 m")
    lines = [f"{title}, in percent", f"{'':14}" + "".join(f"{heading:>18}" for heading in headings)]
    lines.append(f"{'':14}" + len(RANGES) * f"{'AP':>10}{'APH':>8}")
    for name in classes:
        for level in LEVELS:
            row = f"{name}_L{level}"
            cells = (f"{metrics[f'{row}/AP{span}']:10.2f}{metrics[f'{row}/APH{span}']:8.2f}" for span in RANGES)
            lines.append(f"{name:12}L{level}{''.join(cells)}")
    return Scores(metrics, {name: metrics[f"{name}_L2/AP"] for name in classes}, "\n".join(lines), tuple(notes))


def _class_figures(labels: np.ndarray, predictions: np.ndarray, name: str) -> Iterator[tuple[str, float]]:
    pairs = find_pairs(labels, predictions, 0.7 if name == "Vehicle" else 0.5)
    distances = [np.linalg.norm(objects["box"][:, :3], axis=1).astype(np.float32) for objects in (labels, predictions)]
    for span, (near, far) in RANGES.items():
        labelled, predicted = ((distance >= near) & (distance < far) for distance in distances)
        within = pairs[labelled[pairs.labels] & predicted[pairs.detections]]
        for key, figure in _range_figures(labels, labelled, predictions, predicted, within):
            yield f"{name}_{key}{span}", 100 * figure


def _range_figures(
    labels: np.ndarray, labelled: np.ndarray, predictions: np.ndarray, predicted: np.ndarray, pairs: Pairs
) -> Iterator[tuple[str, float]]:
    passed, judged = cutoffs_passed(predictions["score"]), ~predictions["in_zone"]
    matches = match(pairs, passed)

    def matched(weights: np.ndarray | None = None) -> np.ndarray:
        return _reaching(matches.last, weights) - _reaching(matches.first, weights)

    turn = labels["box"][matches.labels, 6] - predictions["box"][matches.predictions, 6]
    hits, aligned = matched(), matched(np.abs(turn / np.pi % 2 - 1))
    claims = np.maximum(hits + _reaching(passed[predicted & judged]) - matched(judged[matches.predictions]), 1)
    stated = np.isin(labels["difficulty"], LEVELS)
    levels = np.where(stated, labels["difficulty"], np.where(labels["points"] <= _FEW_POINTS, 2, 1))
    for level in LEVELS:
        # A match counts at either level. Only what is missed depends on it.
        needed = labelled & (levels <= level)
        recall = hits / np.maximum(hits + needed.sum() - matched(needed[matches.labels]), 1)
        yield f"L{level}/AP", average_precision(recall, hits / claims)
        yield f"L{level}/APH", average_precision(recall, aligned / claims)


def _reaching(passed: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The total of the things that pass each cutoff."""
    return np.bincount(passed, weights, len(CUTOFFS) + 1)[::-1].cumsum()[::-1][1:]


def average_precision(recall: np.ndarray, precision: np.ndarray) -> float:
    """The area under the best precision so far, from the highest recall down, never sloping over more than a step."""
    area, best, at = 0.0, 0.0, float(recall.max())
    for value in np.unique(recall[recall > 0])[::-1].tolist():
        while at - value > _RECALL_STEP + 1e-6:
            area, at = area + _RECALL_STEP * best, at - _RECALL_STEP
        higher = max(best, float(precision[recall == value].max()))
        area, best, at = area + (at - value) * (best + higher) / 2, higher, value
    return area + at * best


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
