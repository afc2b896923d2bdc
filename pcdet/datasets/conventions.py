"""The ways in which tools write a box, and the points' verdict on which way some labels were written."""

from collections.abc import Callable, Collection, Sequence
from itertools import chain, product
from typing import NamedTuple, Self

import numpy as np

from pcdet.config.data import Convention
from pcdet.datasets.ids import read_some
from pcdet.errors import UserError

Reading = tuple[Convention, ...]

_CHOICES: tuple[tuple[Reading, ...], ...] = (
    ((), ("degrees",)),
    ((), ("clockwise",)),
    ((), ("from_y",)),
    ((), ("width_first",), ("height_first",)),
    ((), ("underside",), ("top",)),
    ((), ("left_handed",)),
)
_READINGS = [tuple(chain(*choice)) for choice in product(*_CHOICES)]
_MOVES = [*((degrees, 0) for degrees in (90, 180, 270)), *((0, lift) for lift in (-2.2, -1.7, -1.2, 1.2, 1.7, 2.2))]
"""Turns and lifts, as between a sensor's coordinates and its vehicle's. No setting makes up for them."""
_CONVERT = "They are in other coordinates or units than their clouds, as `pcdet show` will show. Convert them."
_FRAMES, _BOXES_PER_FRAME, _LEAST_BOXES, _LEAST_POINTS, _MOST_POINTS = 48, 20, 12, 10, 500
_CLEARANCE = 0.3
"""Points within so many metres of the lowest near a box are ground, which any reading may hold."""
_FAR_BETTER, _SURE, _TIE = 1.15, 4, 0.01
"""A reading must beat the given one by this factor, and by so many standard errors. Closer fits than the last tie."""
_GOOD = 0.5
"""Real labels hold over 0.8 of the points that their best variants do, and those of other clouds about 0.3."""
_TELLING = 0.1
"""A box tells two readings apart if they differ by this share of its points."""
_PARTS = 4
"""A stretch of the frames may come from another tool, so each of so many is also judged alone."""
_LEAST_FILLED = 0.15
"""Of real labels, even those drawn for a radar, far more than this share hold some points."""


def converted(geometry: np.ndarray, reading: Collection[Convention]) -> np.ndarray:
    """Our (n, 7) boxes, from those that follow some other conventions."""
    sizes = [4, 3, 5] if "width_first" in reading else [5, 4, 3] if "height_first" in reading else [3, 4, 5]
    boxes = geometry[:, [0, 1, 2, *sizes, 6]].copy()
    if "underside" in reading or "top" in reading:
        boxes[:, 2] += boxes[:, 5] / (2 if "underside" in reading else -2)
    if "degrees" in reading:
        boxes[:, 6] = np.radians(boxes[:, 6])
    if "clockwise" in reading:
        boxes[:, 6] *= -1
    if "from_y" in reading:
        boxes[:, 6] += np.pi / 2
    if "left_handed" in reading:
        boxes[:, [1, 6]] *= -1
    return boxes


class _Fit(NamedTuple):
    """How some boxes fit their clouds under each reading, and then when each of `_MOVES` is added to the first."""

    held: np.ndarray
    """(boxes, variants): the points above the ground."""
    is_lengthwise: np.ndarray
    """(boxes, variants): whether it is longer than it is wide."""
    filled: np.ndarray
    """(boxes,): whether it holds any point under the first reading."""

    @classmethod
    def of(cls, points: np.ndarray, boxes: np.ndarray, readings: Sequence[Reading]) -> Self:
        from pcdet.ops.geometry import points_per_box  # Reading label files alone needs no numba.

        read = [converted(boxes, reading) for reading in readings]
        variants = np.stack([*read, *(_moved(read[0], *move) for move in _MOVES)], 1)
        held, points = np.zeros(variants.shape[:2]), points[np.argsort(points[:, 0])]
        xs = np.ascontiguousarray(points[:, 0])
        for box, counts in zip(variants, held, strict=True):
            reach = box[0, 3:6].max() + 1
            for x, y in {*map(tuple, box[:, :2].tolist())}:
                near = points[slice(*np.searchsorted(xs, np.float32([x - reach, x + reach])))]
                if len(near := near[np.abs(near[:, 1] - y) < reach]):
                    above = near[near[:, 2] > np.sort(near[:, 2])[len(near) // 20] + _CLEARANCE]
                    here, step = (box[:, 0] == x) & (box[:, 1] == y), len(above) // _MOST_POINTS + 1
                    counts[here] = step * points_per_box(above[::step], box[here])
        return cls(held, variants[..., 3] >= variants[..., 4], points_per_box(points, variants[:, 0]) > 0)

    def shares(self) -> np.ndarray:
        """For the boxes near enough points, each variant's share of the most that any holds."""
        held = self.held[self.held.max(axis=1) >= _LEAST_POINTS]
        return held / held.max(axis=1, keepdims=True)


def _moved(boxes: np.ndarray, degrees: float, lift: float) -> np.ndarray:
    moved, centres = boxes.copy(), (boxes[:, 0] + 1j * boxes[:, 1]) * np.exp(1j * np.radians(degrees))
    moved[:, 0], moved[:, 1] = centres.real, centres.imag
    moved[:, [2, 6]] += np.float32([lift, np.radians(degrees)])
    return moved


def require_fit(
    ids: Sequence[str],
    points_of: Callable[[str], np.ndarray],
    written: Callable[[str], np.ndarray],
    given: Collection[Convention],
    source: object,
    remedy: str,
) -> None:
    """Refuse labels that fit their points far better when read another way, or that fit none.

    `remedy` has {} for the better reading.
    """
    readings = [tuple(given), *_READINGS]
    known: set[bytes] = set()

    def measure(frame_id: str) -> _Fit:
        # A box that is the same in every frame is no new evidence.
        boxes = written(frame_id)[:_BOXES_PER_FRAME]
        boxes = boxes[np.array([box.tobytes() not in known for box in boxes], bool)]
        known.update(box.tobytes() for box in boxes)
        return _Fit.of(points_of(frame_id)[:, :3] if len(boxes) else boxes, boxes, readings)

    if not (frames := read_some(ids, _FRAMES, measure)):
        return
    names = list(frames)
    parts = [names, *np.array_split(np.array(names), min(_PARTS, len(names)))]
    fits = [_Fit(*map(np.concatenate, zip(*(frames[name] for name in part), strict=True))) for part in parts]
    for part, fit in zip(parts, fits, strict=True):
        if not (verdict := _better(fit, readings)):
            continue
        best, share = verdict
        where = source if part is names else f"{source}, from frame '{part[0]}' to '{part[-1]}',"
        if best >= len(readings):
            degrees, lift = _MOVES[best - len(readings)]
            way = f"turned by {degrees}° about the sensor" if degrees else f"moved by {lift:+g} m along z"
            advice = _CONVERT
        else:
            way = f"read with {_described(readings[best])}"
            advice = remedy.format(", ".join(readings[best])) if part is names else "Write all of them in one way."
        raise UserError(f"Boxes in {where} hold {share:.0%} of the points that they would if {way}. {advice}")
    filled, shares = fits[0].filled, fits[0].shares()[:, 0]
    if len(filled) >= 2 * _LEAST_BOXES and filled.mean() < _LEAST_FILLED:
        raise UserError(f"Only {filled.sum()} of {len(filled)} boxes looked at in {source} hold a point. {_CONVERT}")
    if len(shares) >= 4 * _LEAST_BOXES and shares.mean() < _GOOD:
        raise UserError(
            f"The boxes in {source} miss their objects, however they are read. Each label file may belong to another "
            "cloud, as `pcdet show` will show. Give each its own cloud's name, and that cloud's coordinates."
        )


def _better(fit: _Fit, readings: Sequence[Reading]) -> tuple[int, float] | None:
    """A variant that clearly beats the first, and the share of its points that the first one holds."""
    if len(fits := fit.shares()) < _LEAST_BOXES or fits.mean(axis=0).max() < _GOOD:
        return None
    means, is_lengthwise = fits.mean(axis=0), fit.is_lengthwise.mean(axis=0) > 0.5
    of_readings = means[: len(readings)]
    if means.max() > _FAR_BETTER * of_readings.max():
        best = means.argmax()
    else:  # A box that is turned by a right angle, with its sides swapped, holds the same points.
        ties = np.flatnonzero(of_readings >= of_readings.max() - _TIE)
        best = min(ties, key=lambda at: (~is_lengthwise[at], len(readings[at])))
    # Most objects lie along the road, where some readings agree. The others decide.
    given, better = fits[np.abs(fits[:, best] - fits[:, 0]) > _TELLING][:, [0, best]].T
    gains = better - given
    is_sure = len(gains) >= _LEAST_BOXES and gains.mean() > _SURE * gains.std() / np.sqrt(len(gains))
    return (int(best), given.sum() / better.sum()) if is_sure and better.sum() > _FAR_BETTER * given.sum() else None


def _described(reading: Reading) -> str:
    words = {
        "degrees": "headings in degrees",
        "clockwise": "headings that run clockwise",
        "from_y": "headings that start from +y",
        "width_first": "the width before the length",
        "height_first": "sizes as height, width and length",
        "underside": "z at the box's underside",
        "top": "z at the box's top",
        "left_handed": "a y that points to the right",
    }
    return " and ".join(words[name] for name in reading) or "pcdet's own conventions"
