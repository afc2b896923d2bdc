"""Whether clouds are as a detector needs them: in metres, around the sensor, and with z up."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcdet.errors import UserError

JUDGED = 16
"""So many clouds speak for a data set."""

_MAX_OFFSET = 200
"""The middle of a sweep lies within so many metres of the origin. No sensor sees most of its points further away."""
_POINTS, _PLANES, _LEAST_POINTS = 1000, 800, 300
_CELL, _THICKNESS, _BENEATH = 0.5, 0.15, 0.4
_LEAST_SUPPORT, _OVER_LEVEL, _STEEP_OVER_LEVEL = 0.12, 1.5, 4
"""A ground has this support, and so many times that of any level plane. A steep one may be a wall or a ceiling."""
_LEAST_TILTED = 1 / 8
"""At the foot of a ramp, a level sensor sees tilted ground, so over this share of the clouds must agree."""


class Ground(NamedTuple):
    up: np.ndarray
    height: float
    """It lies so far above the origin."""


def require_centred(points: np.ndarray, path: Path) -> None:
    sample = points[:: len(points) // 500 + 1, :3]
    sample = sample[sample.any(axis=1)]  # Some drivers put missed returns at the origin.
    if len(sample) and np.linalg.norm(centre := np.median(sample, axis=0)) > _MAX_OFFSET:
        x, y, z = centre
        raise UserError(
            f"{path} is centred on ({x:.0f}, {y:.0f}, {z:.0f}), far from the origin, so it is in a map's coordinates "
            "or not in metres. The range, the anchors and the augmentation need the sensor at the origin. "
            "Move each cloud and its labels into the sensor's frame, in metres."
        )
    if len(sample) and (reach := np.median(np.linalg.norm(sample, axis=1))) > _MAX_OFFSET:
        raise UserError(
            f"Half of the points in {path} are over {reach:.0f} from the sensor, so they are not in metres. "
            "Convert each cloud and its labels to metres."
        )


def require_upright(clouds: Mapping[Path, np.ndarray], max_tilt: float, override: str) -> None:
    """Refuse clouds whose ground is tilted by over `max_tilt` degrees. A limit of 90 allows any."""
    grounds = {path: find_ground(points, max_tilt) for path, points in clouds.items() if max_tilt < 90}
    tilted = {path: ground.up for path, ground in grounds.items() if ground and _tilt(ground.up) > max_tilt}
    if len(tilted) <= _LEAST_TILTED * len(clouds):
        return
    path, up = next(iter(tilted.items()))
    axis = np.abs(up).argmax()
    cause = (
        f"is tilted by {_tilt(up):.0f}°" if _tilt(up) < 45 else f"faces along {'-' * int(up[axis] < 0)}{'xyz'[axis]}"
    )
    raise UserError(
        f"The ground in {path} {cause}, and {len(tilted)} of the {len(clouds)} clouds looked at are not level. Boxes "
        "are upright, so they would not fit. Turn the clouds and their labels until z points up; a PCD's VIEWPOINT is "
        f"not applied. For a slope, {override}."
    )


def find_ground(points: np.ndarray, max_tilt: float) -> Ground | None:
    """The plane that the cloud stands on, by RANSAC. One within `max_tilt` of level has the benefit of the doubt.

    A plane's support is the share of the points on it, less the share beneath it. That tells the ground from a wall,
    which has points on both sides, and up from down.
    """
    rng = np.random.default_rng(0)
    points = points[:: len(points) // (20 * _POINTS) + 1, :3].astype(np.float64)
    # One point for each cell, so that a surface counts by its area and not by how near it is.
    points = points[np.unique(np.floor(points / _CELL) @ (1, 1e4, 1e8), return_index=True)[1]]
    if len(points) < _LEAST_POINTS:
        return None
    points = rng.permutation(points)[:_POINTS].astype(np.float32)
    a, b, c = points[rng.integers(len(points), size=(3, _PLANES))]
    ups = np.cross(b - a, c - a)
    along_axes = np.flatnonzero((np.arange(_PLANES) < _PLANES // 4) | ~ups.any(axis=1))
    ups[along_axes] = np.eye(3)[along_axes % 3]
    ups /= np.linalg.norm(ups, axis=1, keepdims=True)
    levels = (a * ups).sum(axis=1)
    heights = ups @ points.T - levels[:, None]
    # Either side of a plane may be its top.
    beneath = np.r_[(heights < -_BENEATH).mean(axis=1), (heights > _BENEATH).mean(axis=1)]
    ups, levels = np.r_[ups, -ups], np.r_[levels, -levels]
    supports = np.tile((np.abs(heights) < _THICKNESS).mean(axis=1), 2) - beneath
    tilts = _tilt(ups)
    best = (supports / np.select([tilts <= max_tilt, tilts < 45], [1, _OVER_LEVEL], _STEEP_OVER_LEVEL)).argmax()
    return Ground(ups[best], float(levels[best])) if supports[best] >= _LEAST_SUPPORT else None


def _tilt(up: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(up[..., 2], -1, 1)))
