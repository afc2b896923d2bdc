"""Which true box each anchor should learn."""

import math

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.jit import HALF, ZERO, jitable, single
from pcdet.ops.kernels import Kernel

BACKGROUND, IGNORED = -1, -2
_TIE = single(1 - 1e-6)


@jitable
def _half_extents(box: np.ndarray) -> tuple[float, float]:
    """Along x and y, once the box is snapped to the nearest axis."""
    if abs(math.cos(box[6])) > abs(math.sin(box[6])):
        return HALF * box[3], HALF * box[4]
    return HALF * box[4], HALF * box[3]


@jitable
def _shared_length(gap: float, half_a: float, half_b: float) -> float:
    return max(min(half_a + half_a, half_b + half_b, half_a + half_b - abs(gap)), ZERO)


@jitable
def _snapped_iou(along_x: float, along_y: float, anchor: np.ndarray, box: np.ndarray) -> float:
    return along_x * along_y / (anchor[3] * anchor[4] + box[3] * box[4] - along_x * along_y)


@Kernel
def _best_overlap(index: int, anchors: np.ndarray, boxes: np.ndarray, classes: np.ndarray, best: np.ndarray) -> None:
    frame, number = index // boxes.shape[1], index % boxes.shape[1]
    box, kind, top = boxes[frame, number], classes[frame, number], ZERO
    if kind >= 0:
        box_x, box_y = _half_extents(box)
        for heading in range(anchors.shape[3]):
            anchor = anchors[0, 0, kind, heading]
            anchor_x, anchor_y = _half_extents(anchor)
            along_x = along_y = ZERO
            for column in range(anchors.shape[1]):
                along_x = max(along_x, _shared_length(anchors[0, column, 0, 0, 0] - box[0], anchor_x, box_x))
            for line in range(anchors.shape[0]):
                along_y = max(along_y, _shared_length(anchors[line, 0, 0, 0, 1] - box[1], anchor_y, box_y))
            top = max(top, _snapped_iou(along_x, along_y, anchor, box))
    best[frame, number] = top


@Kernel
def _match_line(
    index: int,
    anchors: np.ndarray,
    thresholds: np.ndarray,
    boxes: np.ndarray,
    classes: np.ndarray,
    best: np.ndarray,
    overlaps: np.ndarray,
    nearest: np.ndarray,
    states: np.ndarray,
) -> None:
    lines, columns, kinds, headings, _ = anchors.shape
    heading, kind = index % headings, index // headings % kinds
    line, frame = index // (headings * kinds) % lines, index // (headings * kinds * lines)
    anchor = anchors[line, 0, kind, heading]
    anchor_x, anchor_y = _half_extents(anchor)
    for number in range(boxes.shape[1]):
        if classes[frame, number] != kind:
            continue
        box = boxes[frame, number]
        box_x, box_y = _half_extents(box)
        along_y = _shared_length(anchor[1] - box[1], anchor_y, box_y)
        for column in range(columns if along_y > ZERO else 0):
            along_x = _shared_length(anchors[0, column, 0, 0, 0] - box[0], anchor_x, box_x)
            if along_x > ZERO:
                at, iou = (frame, line, column, kind, heading), _snapped_iou(along_x, along_y, anchor, box)
                if iou > overlaps[at]:
                    overlaps[at], nearest[at] = iou, number
                if iou >= thresholds[kind, 0] or iou >= best[frame, number] * _TIE or states[at] >= 0:
                    states[at] = nearest[at]
                elif iou >= thresholds[kind, 1]:
                    states[at] = IGNORED


def match_anchors(anchors: Tensor, thresholds: Tensor, boxes: Tensor, classes: Tensor) -> Tensor:
    """(frames, anchors) int32: the box that each anchor learns, or BACKGROUND, or IGNORED.

    Anchors are (lines, columns, classes, headings, 7), and thresholds (classes, 2): positive, then negative.
    Each box also takes the anchors that it overlaps best.
    """
    best = torch.empty_like(boxes[..., 0])
    _best_overlap(best.numel(), anchors, boxes, classes, best)
    shape = (len(boxes), *anchors.shape[:-1])
    states = boxes.new_full(shape, BACKGROUND, dtype=torch.int32)
    scratch = boxes.new_zeros(shape), torch.empty_like(states)
    _match_line(states.numel() // anchors.shape[1], anchors, thresholds, boxes, classes, best, *scratch, states)
    return states.flatten(1)
