"""Regions for a class that the detector cannot find yet: things that stand free, and have the class's size."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from pcdet.engine.inference import read_frames
from pcdet.models.detectors import AnchorDetector
from pcdet.ops.ground import ground_planes
from pcdet.progress import track
from pcdet.runs.selection import PickedFrame
from pcdet.strategies.scanner import Scanner

LEAST_BOXES = 3
"""With fewer labelled, the detector is not trusted to find more of a class."""
_FRAMES = 500
_KERB_HEIGHT, _CELL = 0.3, 0.2
_LEAST_POINTS, _FEW_POINTS = 10, 20
_SIDE_WEIGHTS = (1, 1, 4)
"""A scan shows an object's height more surely than its length or width."""


def pick_lookalikes(scanner: Scanner, ids: Sequence[str], wanted: Mapping[int, int]) -> list[PickedFrame]:
    """So many regions for each class's position, in the first of these frames. No frame is picked twice."""
    config, ids = scanner.config, ids[:_FRAMES]
    if not ids or not any(wanted.values()) or not isinstance(config.model, AnchorDetector):
        return []
    found = []
    for frame_id in track(ids, "Looking for new classes", unit="frame"):
        frames = read_frames(scanner.scans, config.data.range, [frame_id])
        found.append(free_standing(frames.points.numpy(), ground_planes(frames)[0].numpy()))
    boxes, points = map(np.concatenate, zip(*found, strict=True))
    owners = np.repeat(ids, [len(counts) for _, counts in found]).tolist()

    picks: dict[str, PickedFrame] = {}
    for index, count in wanted.items():
        size, goal = config.model.anchors[config.data.classes[index]].size, len(picks) + count
        misfits = np.abs(np.log(boxes[:, 3:6] / size)) @ _SIDE_WEIGHTS + _FEW_POINTS / points
        alone = tuple(int(other == index) for other in range(len(config.data.classes)))
        for row in np.argsort(misfits, kind="stable"):
            if len(picks) == goal:
                break
            x, y, z, _, _, height, heading = boxes[row].tolist()
            box = (x, y, z + (size[2] - height) / 2, *size, heading)
            picks.setdefault(owners[row], PickedFrame(owners[row], predicted=alone, box=box))
    return list(picks.values())


def free_standing(points: np.ndarray, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A box from the ground up for each group of points that touch when seen from above, and its number of points."""
    heights = points[:, 2] - points[:, :2] @ ground[:2] - ground[2]
    plan, heights = points[heights > _KERB_HEIGHT, :2].astype(float), heights[heights > _KERB_HEIGHT]
    if not len(plan):
        return np.zeros((0, 7)), np.zeros(0, int)
    cells = ((plan - plan.min(axis=0)) / _CELL).astype(int)
    is_taken = np.zeros(cells.max(axis=0) + 1, bool)
    is_taken[*cells.T] = True
    groups = ndimage.label(is_taken, np.ones((3, 3)))[0][*cells.T]

    order = np.argsort(groups, kind="stable")
    places, counts = plan[order] @ [1, 1j], np.bincount(groups)[1:]
    starts = counts.cumsum() - counts
    offsets = places - (np.add.reduceat(places, starts) / counts).repeat(counts)
    headings = np.angle(np.add.reduceat(offsets**2, starts)) / 2  # That of the principal axis.
    turned = (places * np.exp(-1j * headings).repeat(counts)).view(float).reshape(-1, 2)
    low, high = np.minimum.reduceat(turned, starts), np.maximum.reduceat(turned, starts)
    centres, tops = (low + high) / 2 @ [1, 1j] * np.exp(1j * headings), np.maximum.reduceat(heights[order], starts)
    x, y = centres.real, centres.imag
    z = ground[0] * x + ground[1] * y + ground[2] + tops / 2
    boxes = np.column_stack([x, y, z, np.maximum(high - low, _CELL / 10), tops, headings])
    return boxes[counts >= _LEAST_POINTS], counts[counts >= _LEAST_POINTS]
