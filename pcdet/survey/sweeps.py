"""What a cloud's points say about the sensor: its height, its reach and its scale of intensity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

T = TypeVar("T")

_GROUND_CELL, _GROUND_REACH, _GROUND_BAND = 1.0, 30, 0.3
_USUAL_SCALES = (1, 255, 4095, 65_535)


@dataclass(frozen=True, eq=False)
class SweepStatistics:
    points: int
    extent: np.ndarray
    """(2, 3): the least x, y and z, then the greatest, without stray points."""
    ground: float
    brightest: float
    """The greatest intensity, without stray points."""

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """Measure a cloud of one point or more."""
        sample = points[:: len(points) // 20_000 + 1]
        brightest = float(np.quantile(sample[:, 3], 0.99)) if points.shape[1] > 3 else 0
        return cls(len(points), np.quantile(sample[:, :3], (0.005, 0.995), axis=0), _ground_height(sample), brightest)


def intensity_scale(sweeps: Sequence[SweepStatistics]) -> float:
    """The usual full scale that holds most clouds' intensities."""
    brightest = float(np.median([sweep.brightest for sweep in sweeps if sweep.brightest > 0] or [0]))
    return next((scale for scale in _USUAL_SCALES if brightest <= scale * 1.001), round(brightest))


def lacking_intensity(sweeps: Sequence[SweepStatistics]) -> str | None:
    """A warning, if any clouds have none."""
    if not (dark := sum(sweep.brightest <= 0 for sweep in sweeps)):
        return None
    return (
        f"{dark} of {len(sweeps)} clouds sampled have no intensity, so it counts as 0. If a field holds it, name that "
        "field 'intensity'. If the sensor has none, nothing needs doing."
    )


def ground_height(sweeps: Sequence[SweepStatistics]) -> float:
    return round(float(np.median([sweep.ground for sweep in sweeps])), 2)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count`, evenly spaced."""
    return [items[int(position)] for position in np.linspace(0, len(items) - 1, min(count, len(items)))]


def _ground_height(points: np.ndarray) -> float:
    """The height that the lowest points of most cells share. Roofs, walls and reflections each claim fewer."""
    near = points[np.hypot(points[:, 0], points[:, 1]) < _GROUND_REACH]
    points = near if len(near) > len(points) // 10 else points
    points = points[np.argsort(points[:, 2], kind="stable")]
    cells = np.floor(points[:, :2] / _GROUND_CELL).astype(np.int64)
    floors = np.sort(points[np.unique(cells[:, 0] * 2**32 + cells[:, 1], return_index=True)[1], 2])
    ends = np.searchsorted(floors, floors + _GROUND_BAND, side="right")
    start = (ends - np.arange(len(floors))).argmax()
    return float(np.median(floors[start : ends[start]]))
