"""What a detector was trained on, so that it is not shown clouds of another kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from pcdet.config.data import DataConfig
from pcdet.datasets.base import Scans
from pcdet.errors import UserError
from pcdet.records import Record

_SAMPLE = 256
_LEAST_POINTS = 100
_FACTOR = 16
"""Intensities differ less than this between scenes, and a wrong scale makes them differ a hundredfold or more."""


class InputRecord(Record):
    point_columns: int
    heights: tuple[float, float]
    """The range has this least and this greatest z."""
    intensities: tuple[float, float] | None
    """The brightness of the training clouds lay between these, if they had intensities."""

    @classmethod
    def of(cls, data: DataConfig, scans: Scans, ids: Sequence[str]) -> Self:
        levels = list(_brightness(data, scans, ids).values())
        intensities = (min(levels), max(levels)) if levels else None
        return cls(point_columns=data.point_columns, heights=(data.range[2], data.range[5]), intensities=intensities)

    def require_alike(self, data: DataConfig, scans: Scans, ids: Sequence[str], checkpoint: Path) -> None:
        """Look at an even sample of the clouds."""
        if self.intensities is None:
            return
        low, high = self.intensities
        for frame_id, level in _brightness(data, scans, ids[:: len(ids) // _SAMPLE + 1]).items():
            if not low / _FACTOR <= level <= high * _FACTOR:
                raise UserError(
                    f"The intensities of frame '{frame_id}' reach {level:.3g}, but {checkpoint} was trained on clouds "
                    f"whose intensities reach {low:.3g} to {high:.3g}. Store them on that scale, with the same "
                    "columns. For your own clouds, set data.intensity_scale and data.bin_columns to suit them."
                )


def _brightness(data: DataConfig, scans: Scans, ids: Sequence[str]) -> dict[str, float]:
    """The 99th percentile of each cloud's intensities, as the config scales them."""
    clouds = ((frame_id, scans.stored_points(frame_id)) for frame_id in (ids if data.point_columns > 3 else ()))
    return {
        frame_id: float(np.quantile(np.abs(points[:, 3]), 0.99)) / scans.intensity_scale
        for frame_id, points in clouds
        if len(points) >= _LEAST_POINTS
    }
