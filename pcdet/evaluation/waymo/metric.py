"""AP and heading-weighted APH, for each class, level and range."""

from collections.abc import Iterator, Sequence

import numpy as np

from pcdet.datasets.waymo_format.objects import TYPES
from pcdet.errors import UserError
from pcdet.evaluation.pairs import Pairs
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.waymo.matching import CUTOFFS, cutoffs_passed, find_pairs, match

LEVELS = (1, 2)
RANGES = {"": (0, np.inf), "_0_30": (0, 30), "_30_50": (30, 50), "_50_inf": (50, np.inf)}
"""By the suffix of their keys, in metres."""

_FEW_POINTS = 5
_RECALL_STEP = 0.05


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
    return summarise(metrics, classes, f"Waymo AP and APH on {frame_count} frame(s)", [*notes, *absent])


def require_point_counts(labels: np.ndarray, source: object) -> None:
    if len(labels) and labels["points"].max() <= 0:
        raise UserError(
            f"None of the {len(labels)} labels in {source} has a count of its points (num_lidar_points_in_box), "
            "which the metric needs. Use labels from release v1.2 or later."
        )


def summarise(metrics: dict[str, float], classes: Sequence[str], title: str, notes: Sequence[str]) -> Scores:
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
    """At each cutoff, the total of the things that pass it."""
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
