"""The points' verdict on the way in which some labels were written."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from pcdet.config.data import Convention
from pcdet.datasets.ids import read_some
from pcdet.datasets.readings import READINGS, Reading, converted, described
from pcdet.errors import UserError, sample_of

_MOVES = [*((degrees, 0) for degrees in (90, 180, 270)), *((0, lift) for lift in (-2.2, -1.7, -1.2, 1.2, 1.7, 2.2))]
"""Turns and lifts, as between a sensor's coordinates and its vehicle's. No setting makes up for them."""
_CONVERT = "They are in other coordinates or units than their clouds, as `pcdet show` will show. Convert them."
_ONE_WAY = "Write all of them in one way."
_FRAMES, _BOXES_PER_FRAME, _LEAST_BOXES, _LEAST_POINTS, _MOST_POINTS = 48, 20, 12, 10, 500
_CLEARANCE = 0.3
"""Points within so many metres of the lowest near a box are ground, which any reading may hold."""
_FAR_BETTER, _SURE, _TIE = 1.15, 4, 0.01
"""A reading must beat the given one by this factor, and by so many standard errors. Closer fits than the last tie."""
_GOOD, _POOR = 0.7, 0.5
"""Real labels hold over 0.8 of the points that their best variants do, and those of other clouds about 0.3."""
_FEW_OBJECTS = 12
"""Among fewer, one that is drawn oddly and tracked through many frames could decide."""
_FULL_TURN, _MOST_RADIANS = 6.4, 20
"""Some tools let a heading run on past a full turn, but not this far."""
_TELLING = 0.1
"""A box tells two readings apart if they differ by this share of its points."""
_DISSENT = 0.25
"""If this share of the frames speak against a reading, the labels were written in more than one way."""
_PARTS = 4
"""A stretch of the frames may come from another tool, so each of so many is also judged alone."""
_LEAST_FILLED = 0.15
"""Of real labels, even those drawn for a radar, far more than this share hold some points."""


class _Fit(NamedTuple):
    """How some boxes fit their clouds under each reading, and then when each of `_MOVES` is added to the first."""

    held: np.ndarray
    """(boxes, variants): the points above the ground."""
    is_lengthwise: np.ndarray
    """(boxes, variants): whether it is longer than it is wide."""
    filled: np.ndarray
    """(boxes,): whether it holds any point under the first reading."""
    written: np.ndarray
    """(boxes, 7): as in its file."""
    twins: np.ndarray
    """(boxes,): how many boxes before it in its frame have its size."""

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
                near = points[slice(*np.searchsorted(xs, np.array([x - reach, x + reach], xs.dtype)))]
                if len(near := near[np.abs(near[:, 1] - y) < reach]):
                    above = near[near[:, 2] > np.sort(near[:, 2])[len(near) // 20] + _CLEARANCE]
                    here, step = (box[:, 0] == x) & (box[:, 1] == y), len(above) // _MOST_POINTS + 1
                    counts[here] = step * points_per_box(above[::step], box[here])
        twins = np.tril((boxes[:, None, 3:6] == boxes[:, 3:6]).all(axis=-1), -1).sum(axis=1)
        return cls(held, variants[..., 3] >= variants[..., 4], points_per_box(points, variants[:, 0]) > 0, boxes, twins)

    @classmethod
    def joined(cls, fits: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*fits, strict=True)))

    @property
    def seen(self) -> np.ndarray:
        """(boxes,): whether it is near enough points to be judged."""
        return self.held.max(axis=1) >= _LEAST_POINTS

    @property
    def objects(self) -> int:
        """How many different ones are seen. A tracked object keeps its size."""
        return len(np.unique(np.c_[self.written[:, 3:6], self.twins][self.seen], axis=0))

    def shares(self) -> np.ndarray:
        """For the boxes that are seen, each variant's share of the most that any holds."""
        held = self.held[self.seen]
        return held / held.max(axis=1, keepdims=True)


def _moved(boxes: np.ndarray, degrees: float, lift: float) -> np.ndarray:
    moved, centres = boxes.copy(), (boxes[:, 0] + 1j * boxes[:, 1]) * np.exp(1j * np.radians(degrees))
    moved[:, 0], moved[:, 1] = centres.real, centres.imag
    moved[:, [2, 6]] += np.array([lift, np.radians(degrees)], boxes.dtype)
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
    readings, known = [tuple(given), *READINGS], set[bytes]()

    def measure(frame_id: str) -> _Fit:
        # A box that is the same in every frame is no new evidence.
        boxes = written(frame_id)[:_BOXES_PER_FRAME]
        boxes = boxes[np.array([box.tobytes() not in known for box in boxes], bool)]
        known.update(box.tobytes() for box in boxes)
        return _Fit.of(points_of(frame_id)[:, :3] if len(boxes) else boxes, boxes, readings)

    if not (frames := read_some(ids, _FRAMES, measure)):
        return
    whole, names = _Fit.joined(frames.values()), list(frames)
    turned = [name for name, fit in frames.items() if (np.abs(fit.written[:, 6]) > _MOST_RADIANS).any()]
    best = _better(whole, readings)
    if best is None and turned and "degrees" not in given:
        best = readings.index((*given, "degrees")) if (*given, "degrees") in readings else readings.index(("degrees",))
    if best is not None:
        raise UserError(_diagnosis(frames, readings, best, source, remedy))
    for part in np.array_split(np.array(names), min(_PARTS, len(names))):
        if (best := _better(_Fit.joined(frames[name] for name in part), readings)) is not None:
            raise UserError(
                f"The boxes in {source}, from frame '{part[0]}' to '{part[-1]}', hold far more points if "
                f"{_way(readings, best)}, and the others do not. {_ONE_WAY}"
            )
    if len(whole.filled) >= 2 * _LEAST_BOXES and whole.filled.mean() < _LEAST_FILLED:
        raise UserError(
            f"Only {whole.filled.sum()} of {len(whole.filled)} boxes looked at in {source} hold a point. {_CONVERT}"
        )
    if whole.seen.sum() >= 4 * _LEAST_BOXES and whole.objects >= _FEW_OBJECTS and whole.shares()[:, 0].mean() < _POOR:
        raise UserError(
            f"The boxes in {source} miss their objects, however they are read. Each label file may belong to another "
            "cloud, as `pcdet show` will show. Give each its own cloud's name, and that cloud's coordinates."
        )


def _diagnosis(frames: Mapping[str, _Fit], readings: Sequence[Reading], best: int, source: object, remedy: str) -> str:
    """A setting is named only if it would put all of the labels right."""
    whole = _Fit.joined(frames.values())
    shares, turns = whole.shares(), np.abs(whole.written[:, 6])
    reading = readings[best] if best < len(readings) else None
    is_in_degrees = reading is not None and "degrees" in reading
    finding = f"The boxes in {source} hold far more points if {_way(readings, best)}."
    if is_in_degrees and turns.max() > _MOST_RADIANS and "degrees" not in readings[0]:
        finding = f"The headings in {source} reach {turns.max():.0f}, so the boxes must be {_way(readings, best)}."
    # Degrees that all lie within a full turn of radians would make every box face one way.
    in_radians = [
        name
        for name, fit in frames.items()
        if len(fit.written) > 1 and 1 < np.abs(fit.written[:, 6]).max() < _FULL_TURN
    ]
    gains = {name: (fit.shares()[:, best] - fit.shares()[:, 0]).sum() for name, fit in frames.items()}
    losers = [name for name, gain in gains.items() if gain < -_TELLING * 3]
    others = in_radians if is_in_degrees and len(in_radians) > len(losers) else losers
    if is_in_degrees and turns.max() < _FULL_TURN:
        return f"The boxes in {source} do not fit their points with headings in radians, or in degrees. Convert them."
    if len(others) >= max(2, _DISSENT * sum(len(fit.written) > 1 for fit in frames.values())):
        return f"{finding} Those of {sample_of(others)} must not. {_ONE_WAY}"
    if reading is None or (len(shares) >= _LEAST_BOXES and shares[:, best].mean() < _GOOD):
        return f"{finding} {_CONVERT}"
    back = " Add `backwards` if a heading of 0 is along -y, as KITTI's is: points cannot tell." * ("from_y" in reading)
    return f"{finding} {remedy.format(', '.join(reading))}{back}"


def _way(readings: Sequence[Reading], variant: int) -> str:
    if variant < len(readings):
        return f"read with {described(readings[variant])}"
    degrees, lift = _MOVES[variant - len(readings)]
    return f"turned by {degrees}° about the sensor" if degrees else f"moved by {lift:+g} m along z"


def _better(fit: _Fit, readings: Sequence[Reading]) -> int | None:
    """A variant that clearly beats the first."""
    if len(fits := fit.shares()) < _LEAST_BOXES or fits.mean(axis=0).max() < _POOR:
        return None
    means, is_lengthwise = fits.mean(axis=0), fit.is_lengthwise.mean(axis=0) > 0.5
    of_readings = means[: len(readings)]
    if means.max() > _FAR_BETTER * of_readings.max():
        best = int(means.argmax())
    else:  # A box that is turned by a right angle, with its sides swapped, holds the same points.
        ties = np.flatnonzero(of_readings >= of_readings.max() - _TIE).tolist()
        best = min(ties, key=lambda at: (~is_lengthwise[at], len(readings[at])))
    # Most objects lie along the road, where some readings agree. The others decide.
    given, better = fits[np.abs(fits[:, best] - fits[:, 0]) > _TELLING][:, [0, best]].T
    gains = better - given
    is_sure = len(gains) >= _LEAST_BOXES and gains.mean() > _SURE * gains.std() / np.sqrt(len(gains))
    if fit.objects < _FEW_OBJECTS:
        is_sure &= best < len(readings) and len(readings[best]) <= 1 and 2 * given.sum() < better.sum()
    return best if is_sure and better.sum() > _FAR_BETTER * given.sum() else None
