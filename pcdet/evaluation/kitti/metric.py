"""Which labels and detections count, for each class, difficulty and kind of overlap."""

from collections.abc import Sequence

import numpy as np

from pcdet.datasets.kitti_format.objects import DONT_CARE, EASY, HARD, MODERATE, UNKNOWN_ALPHA, Objects, kitti_name
from pcdet.evaluation.kitti.curves import STEPS, Cell, Curve, trace_curves
from pcdet.evaluation.kitti.overlaps import bev_iou, find_pairs, image_cover, image_iou, iou_3d
from pcdet.evaluation.scores import Scores

_DIFFICULTIES = (EASY, MODERATE, HARD)
_MEASURES = {"3d": iou_3d, "bev": bev_iou, "image": image_iou}
_LOOKALIKES = {"Car": "Van", "Pedestrian": "Person_sitting"}

Rows = dict[str, list[Curve]]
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
    threshold = 0.7 if name in ("Car", "Van", "Truck") else 0.5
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


def _named_figures(row: str, curves: list[Curve]) -> dict[str, float]:
    """OpenPCDet's name for an 11-step figure has no suffix."""
    cells = [(f"{row}/{difficulty.name}", curve) for difficulty, curve in zip(_DIFFICULTIES, curves, strict=True)]
    return {f"{key}_R40": curve.r40 for key, curve in cells} | {
        f"{key}{suffix}": curve.r11 for suffix in ("_R11", "") for key, curve in cells
    }


def _figures(curves: list[Curve], counts: list[int]) -> str:
    figures = [curve.r40 for curve in curves] + [curve.r11 for curve in curves]
    marks = ["*" if count < STEPS else "" for count in counts]
    return "".join(f"{f'{mark}{figure:.2f}':>10}" for figure, mark in zip(figures, 2 * marks, strict=True))


def _too_few(name: str, counts: list[int]) -> str:
    tally = ", ".join(f"{count} {difficulty.name}" for count, difficulty in zip(counts, _DIFFICULTIES, strict=True))
    return f"* {name} has too few objects ({tally}): with under {STEPS}, even perfect boxes score below 100."
