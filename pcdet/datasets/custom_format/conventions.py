"""The ways in which tools write a box, and the points' verdict on which way some labels were written."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, product

import numpy as np

from pcdet.config.data import Convention
from pcdet.errors import UserError

Reading = tuple[Convention, ...]

_CHOICES: tuple[tuple[Reading, ...], ...] = (
    ((), ("degrees",)),
    ((), ("clockwise",)),
    ((), ("from_y",)),
    ((), ("width_first",), ("height_first",)),
    ((), ("underside",)),
)
_READINGS = [tuple(chain(*choice)) for choice in product(*_CHOICES)]
_FRAMES, _BOXES_PER_FRAME, _LEAST_BOXES, _LEAST_POINTS = 48, 20, 12, 10
_CLEARANCE = 0.3
"""Points within so many metres of the lowest near a box are ground, which any reading may hold."""
_FAR_BETTER, _SURE, _TIE = 1.15, 4, 0.01
"""A reading must beat the given one by this factor, and by so many standard errors. Closer fits than the last tie."""


def converted(geometry: np.ndarray, reading: Collection[Convention]) -> np.ndarray:
    """Our (n, 7) boxes, from those that follow some other conventions."""
    sizes = [4, 3, 5] if "width_first" in reading else [5, 4, 3] if "height_first" in reading else [3, 4, 5]
    boxes = geometry[:, [0, 1, 2, *sizes, 6]].copy()
    if "underside" in reading:
        boxes[:, 2] += boxes[:, 5] / 2
    if "degrees" in reading:
        boxes[:, 6] = np.radians(boxes[:, 6])
    if "clockwise" in reading:
        boxes[:, 6] *= -1
    if "from_y" in reading:
        boxes[:, 6] += np.pi / 2
    return boxes


def require_fit(
    ids: Sequence[str],
    points_of: Callable[[str], np.ndarray],
    written: Callable[[str], np.ndarray],
    given: Collection[Convention],
    source: object,
    remedy: str,
) -> None:
    """Refuse labels that fit their points far better when read another way. `remedy` has {} for that reading."""
    readings, counts, shapes = [tuple(given), *_READINGS], [], []
    for frame_id in ids[:: len(ids) // _FRAMES + 1]:
        try:
            boxes = written(frame_id)[:_BOXES_PER_FRAME]
            points = points_of(frame_id)[:, :3] if len(boxes) else boxes
        except UserError:  # A damaged file is named when it is needed.
            continue
        for variants in np.stack([converted(boxes, reading) for reading in readings], 1):
            if (held := _points_held(points, variants)).max() >= _LEAST_POINTS:
                counts.append(held)
                shapes.append(variants[:, 3] >= variants[:, 4])
    if len(counts) < _LEAST_BOXES:
        return
    fits = np.array(counts) / np.max(counts, axis=1, keepdims=True)
    means, is_lengthwise = fits.mean(axis=0), np.mean(shapes, axis=0) > 0.5
    # A box that is turned by a right angle, with its sides swapped, holds the same points.
    best = min(np.flatnonzero(means >= means.max() - _TIE), key=lambda at: (~is_lengthwise[at], len(readings[at])))
    gains = fits[:, best] - fits[:, 0]
    if means[best] > _FAR_BETTER * means[0] and gains.mean() > _SURE * gains.std() / np.sqrt(len(gains)):
        raise UserError(
            f"The boxes in {source} hold {means[0] / means[best]:.0%} of the points that they would if read with "
            f"{_described(readings[best])}. {remedy.format(', '.join(readings[best]))}"
        )


def _points_held(points: np.ndarray, variants: np.ndarray) -> np.ndarray:
    """How many points above the ground each reading of one box holds."""
    from pcdet.ops.geometry import points_per_box  # Reading label files alone needs no numba.

    reach = variants[0, 3:6].max() + 1
    near = points[np.abs(points[:, 0] - variants[0, 0]) < reach]
    near = near[np.abs(near[:, 1] - variants[0, 1]) < reach]
    floor = np.quantile(near[:, 2], 0.05) if len(near) else 0
    return points_per_box(near[near[:, 2] > floor + _CLEARANCE], variants)


def _described(reading: Reading) -> str:
    words = {
        "degrees": "headings in degrees",
        "clockwise": "headings that run clockwise",
        "from_y": "headings that start from +y",
        "width_first": "the width before the length",
        "height_first": "sizes as height, width and length",
        "underside": "z at the box's underside",
    }
    return " and ".join(words[name] for name in reading) or "pcdet's own conventions"
