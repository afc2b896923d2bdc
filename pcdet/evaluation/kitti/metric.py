"""Which labels and detections count, for each class, difficulty and kind of overlap, and their precision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcdet.datasets.kitti_format.objects import (
    DONT_CARE,
    EASY,
    HARD,
    MODERATE,
    UNKNOWN_ALPHA,
    Objects,
    kitti_name,
    least_overlap,
)
from pcdet.evaluation.kitti.overlaps import bev_iou, find_pairs, image_cover, image_iou, iou_3d
from pcdet.evaluation.pairs import Pairs
from pcdet.evaluation.scores import Scores

_DIFFICULTIES = (EASY, MODERATE, HARD)
_MEASURES = {"3d": iou_3d, "bev": bev_iou, "image": image_iou}
_LOOKALIKES = {"Car": "Van", "Pedestrian": "Person_sitting"}

STEPS = 41


@dataclass(frozen=True, eq=False)
class PrecisionCurve:
    values: np.ndarray

    @classmethod
    def envelope(cls, ratios: np.ndarray) -> Self:
        return cls(np.maximum.accumulate(np.pad(ratios, (0, STEPS - len(ratios)))[::-1])[::-1])

    @property
    def r40(self) -> float:
        return float(100 * self.values[1:].mean())

    @property
    def r11(self) -> float:
        return float(100 * self.values[::4].mean())


Rows = dict[str, list[PrecisionCurve]]
"""A class's curves by kind (3d, bev, image, aos), each from easy to hard."""


def score_objects(
    labels: Objects, detections: Objects, classes: Sequence[str], frame_count: int, notes: Sequence[str] = ()
) -> Scores:
    notes = list(notes)
    if np.isnan(detections.scores).any():
        notes.append("The predictions have no scores, so all count as equally sure. Are they label files?")
    oriented = not (detections.alpha == UNKNOWN_ALPHA).any()
    if not oriented:
        notes.append(f"Orientation is not scored, since a prediction has alpha {UNKNOWN_ALPHA}, meaning unknown.")
    metrics: dict[str, float] = {}
    lines = [f"KITTI AP on {frame_count} frame(s), in percent", f"{'':20}{'40 recall steps':>30}{'11 steps':>30}"]
    lines.append(f"{'':20}" + 2 * "".join(f"{difficulty.name:>10}" for difficulty in _DIFFICULTIES))
    for name in map(kitti_name, classes):
        counts = [int(((labels.names == name) & difficulty.admits(labels)).sum()) for difficulty in _DIFFICULTIES]
        for kind, curves in _class_rows(name, labels, detections, oriented).items():
            metrics |= _named_figures(f"{name}_{kind}", curves)
            lines.append(f"{name:14} {kind:5}{_figures(curves, counts)}")
        if min(counts) < STEPS:
            notes.append(_too_few(name, counts))
    class_ap = {name: metrics[f"{kitti_name(name)}_3d/moderate_R40"] for name in classes}
    return Scores(metrics, class_ap, "\n".join(lines), tuple(notes))


def _class_rows(name: str, all_labels: Objects, all_detections: Objects, oriented: bool) -> Rows:
    threshold = least_overlap(name)
    labels = all_labels[np.isin(all_labels.names, (name, _LOOKALIKES.get(name, name)))]
    # A small detection of any class can use a label up.
    detections = all_detections[(all_detections.names == name) | (all_detections.pixel_heights < EASY.min_height)]
    of_class, scores = detections.names == name, np.nan_to_num(detections.scores)
    in_dont_care = np.zeros(len(detections), bool)
    regions = all_labels[all_labels.names == DONT_CARE]
    in_dont_care[find_pairs(regions, detections, image_cover, threshold).detections] = True

    rows: Rows = {}
    for kind, measure in _MEASURES.items():
        overlapping = find_pairs(labels, detections, measure, threshold)
        for difficulty in _DIFFICULTIES:
            small = detections.pixel_heights < difficulty.min_height
            pairs = overlapping[(of_class | small)[overlapping.detections]]
            cell = Cell(
                pairs,
                turns=labels.alpha[pairs.labels] - detections.alpha[pairs.detections],
                admitted=(labels.names == name) & difficulty.admits(labels),
                scores=scores,
                judged=of_class & ~small,
                forgiven=in_dont_care & (kind == "image"),
            )
            precision, orientation = trace_curves(cell)
            rows.setdefault(kind, []).append(precision)
            if kind == "image" and oriented:
                rows.setdefault("aos", []).append(orientation)
    return rows


def _named_figures(row: str, curves: list[PrecisionCurve]) -> dict[str, float]:
    """OpenPCDet's name for an 11-step figure has no suffix."""
    cells = [(f"{row}/{difficulty.name}", curve) for difficulty, curve in zip(_DIFFICULTIES, curves, strict=True)]
    return {f"{key}_R40": curve.r40 for key, curve in cells} | {
        f"{key}{suffix}": curve.r11 for suffix in ("_R11", "") for key, curve in cells
    }


def _figures(curves: list[PrecisionCurve], counts: list[int]) -> str:
    figures = [curve.r40 for curve in curves] + [curve.r11 for curve in curves]
    marks = ["*" if count < STEPS else "" for count in counts]
    return "".join(f"{f'{mark}{figure:.2f}':>10}" for figure, mark in zip(figures, 2 * marks, strict=True))


def _too_few(name: str, counts: list[int]) -> str:
    tally = ", ".join(f"{count} {difficulty.name}" for count, difficulty in zip(counts, _DIFFICULTIES, strict=True))
    return f"* {name} has too few objects ({tally}): with under {STEPS}, even perfect boxes score below 100."


@dataclass(frozen=True, eq=False)
class Cell:
    """One class at one difficulty, under one kind of overlap."""

    pairs: Pairs
    """These pairs may match. A match counts only if its label is admitted and its detection is judged."""
    turns: np.ndarray
    """Each pair differs in alpha by so much."""
    admitted: np.ndarray
    """Each label is admitted or not."""
    scores: np.ndarray
    """Per detection, as are the two below."""
    judged: np.ndarray
    forgiven: np.ndarray
    """A detection that is forgiven is no false positive, even without a match."""

    @property
    def counting(self) -> np.ndarray:
        return self.admitted[self.pairs.labels] & self.judged[self.pairs.detections]


def trace_curves(cell: Cell) -> tuple[PrecisionCurve, PrecisionCurve]:
    """Precision, and orientation similarity."""
    pairs, counting = cell.pairs, cell.counting
    pair_scores = cell.scores[pairs.detections]
    first_pass = _match(pairs, pair_scores, np.ones((len(counting), 1), bool))[:, 0]
    thresholds = _thresholds(pair_scores[first_pass & counting], int(cell.admitted.sum()))

    preference = np.where(cell.judged[pairs.detections], pairs.overlaps, 0)
    matched = _match(pairs, preference, pair_scores[:, None] >= thresholds)
    liable = cell.judged & ~cell.forgiven
    liable_above = liable.sum() - np.searchsorted(np.sort(cell.scores[liable]), thresholds)
    false = liable_above - matched[liable[pairs.detections]].sum(axis=0)
    hits = matched[counting]
    true = hits.sum(axis=0)
    similarity = (1 + np.cos(cell.turns[counting])) / 2 @ hits
    claimed = np.maximum(true + false, 1)
    return PrecisionCurve.envelope(true / claimed), PrecisionCurve.envelope(similarity / claimed)


def _match(pairs: Pairs, preference: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each label in turn takes the free detection that it prefers, the first among equals.

    `present` says which pairs take part in each of up to 64 trials, and the result which of them matched.
    """
    contested = np.flatnonzero(_repeated(pairs.labels) | _repeated(pairs.detections))
    order = contested[np.lexsort((-preference[contested], pairs.labels[contested]))]
    # Each trial is one bit, so they all run at once.
    bits = 1 << np.arange(present.shape[1], dtype=np.uint64)
    columns = pairs.labels[order], pairs.detections[order], present[order] @ bits
    served: dict[int, int] = defaultdict(int)
    taken: dict[int, int] = defaultdict(int)
    wins = []
    for label, detection, trials in zip(*(column.tolist() for column in columns), strict=True):
        won = trials & ~(served[label] | taken[detection])
        served[label] |= won
        taken[detection] |= won
        wins.append(won)
    matched = present.copy()
    matched[order] = np.array(wins, np.uint64)[:, None] & bits
    return matched


def _repeated(rows: np.ndarray) -> np.ndarray:
    return np.bincount(rows)[rows] > 1


def _thresholds(true_scores: np.ndarray, admitted: int) -> np.ndarray:
    """The scores at which recall comes nearest to each step."""
    kept, recall = [], 0.0
    for rank, score in enumerate(np.sort(true_scores)[::-1].tolist(), 1):
        if rank == len(true_scores) or (rank + 1) / admitted - recall >= recall - rank / admitted:
            kept.append(score)
            recall += 1 / (STEPS - 1)
    return np.array(kept)
