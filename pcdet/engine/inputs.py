"""What a detector was trained on, so that it is not shown clouds of another kind."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np

from pcdet.config.data import DataConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.clouds.intensity import brightness
from pcdet.datasets.clouds.placement import find_ground
from pcdet.datasets.ids import spread
from pcdet.datasets.samples import crop
from pcdet.errors import UserError
from pcdet.records import Record

_SAMPLE, _GROUNDS = 256, 8
_LEAST_POINTS = 100
_FACTOR = 16
"""Intensities differ less than this between scenes, and a wrong scale makes them differ a hundredfold or more."""
_HEADROOM = 1.5
_SHIFT, _LEVELLED_SHIFT = 1.1, 2.5
"""A detector bears a ground that is so many metres off. One that levels it also bears a sensor's origin for a car's."""


class InputRecord(Record):
    point_columns: int
    heights: tuple[float, float]
    """The range has this least and this greatest z."""
    intensities: tuple[float, float] | None
    """The brightness of the training clouds lay between these, if they had intensities."""
    grounds: tuple[float, float] | None = None
    """Their ground lay between these heights, if they showed one."""

    @classmethod
    def of(cls, data: DataConfig, scans: Scans, ids: Sequence[str]) -> Self:
        levels, grounds = list(_brightness(data, scans, ids).values()), _grounds(data, scans, ids)
        return cls(
            point_columns=data.point_columns,
            heights=(data.range[2], data.range[5]),
            intensities=(min(levels), max(levels)) if levels else None,
            grounds=(min(grounds), max(grounds)) if grounds else None,
        )


def require_alike(trained: InputRecord | None, config: Config, scans: Scans, ids: Sequence[str], path: Path) -> None:
    """Look at an even sample of the clouds. Of a checkpoint with no record, only the config's range is known."""
    data = config.data
    if trained and trained.intensities:
        low, high = trained.intensities
        for frame_id, level in _brightness(data, scans, spread(ids, _SAMPLE)).items():
            if not low / _FACTOR <= level <= high * _FACTOR:
                raise UserError(
                    f"The intensities of frame '{frame_id}' reach {level:.3g}, but {path} was trained on clouds "
                    f"whose intensities reach {low:.3g} to {high:.3g}. Store them on that scale, with the same "
                    "columns. For your own clouds, set data.intensity_scale and data.bin_columns to suit them."
                )
    clouds = [points for points in map(scans.points, spread(ids, _GROUNDS)) if len(points) >= _LEAST_POINTS]
    if clouds and not any(len(crop(points, data.range)) for points in clouds):
        raise UserError(f"No cloud looked at has a point within {data.field_of_view}. Turn them, or change the range.")
    if trained is None:
        low, high = data.range[2] - _SHIFT, data.range[5] - _HEADROOM
    elif trained.grounds:
        shift = _LEVELLED_SHIFT if getattr(config.model, "level_ground", False) else _SHIFT
        low, high = trained.grounds[0] - shift, trained.grounds[1] + shift
    else:
        return
    if (grounds := _grounds(data, scans, ids)) and not low <= (ground := median(grounds)) <= high:
        raise UserError(
            f"The ground in these clouds lies at z = {ground:.1f}, but {path} needs it between {low:.1f} and "
            f"{high:.1f}. Either they are not in metres, or their origin is at another height than in its training. "
            "Convert or shift them."
        )


def _grounds(data: DataConfig, scans: Scans, ids: Sequence[str]) -> list[float]:
    """Near the sensor, since further out a field below the road may be larger than the road."""
    clouds = ((one, np.hypot(*one[:, :2].T)) for one in map(scans.stored_points, spread(ids, _GROUNDS)) if len(one))
    grounds = (find_ground(points[reach < np.quantile(reach, 0.7)], data.max_tilt) for points, reach in clouds)
    return [ground.height for ground in grounds if ground]


def _brightness(data: DataConfig, scans: Scans, ids: Sequence[str]) -> dict[str, float]:
    """The 99th percentile of each cloud's intensities, as the config scales them."""
    clouds = ((frame_id, scans.stored_points(frame_id)) for frame_id in (ids if data.point_columns > 3 else ()))
    return {
        frame_id: brightness(points) / scans.intensity_scale
        for frame_id, points in clouds
        if len(points) >= _LEAST_POINTS
    }
