"""What a cloud's points say about the sensor: its height, its reach and its scale of intensity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcdet.datasets.clouds.intensity import brightness, scale_for

_GROUND_CELL, _GROUND_REACH, _GROUND_BAND = 1.0, 30, 0.3


@dataclass(frozen=True, eq=False)
class SweepStatistics:
    points: int
    extent: np.ndarray
    """(2, 3): the least x, y and z, then the greatest, without stray points."""
    ground: float
    brightest: float

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """Measure a cloud of one point or more."""
        sample = points[:: len(points) // 20_000 + 1]
        extent = np.quantile(sample[:, :3], (0.005, 0.995), axis=0)
        return cls(len(points), extent, _ground_height(sample), brightness(sample))


def intensity_scale(sweeps: Sequence[SweepStatistics]) -> float:
    return scale_for(sweep.brightest for sweep in sweeps)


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
