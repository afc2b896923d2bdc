"""Whether clouds are as a detector needs them: in metres, around the sensor, and with z up."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pcdet.errors import UserError

_MAX_OFFSET = 200
"""The middle of a sweep lies within so many metres of the origin. No sensor sees most of its points further away."""
_CLOUDS, _POINTS, _PLANES, _LEAST_POINTS = 8, 1000, 400, 300
_CELL, _THICKNESS = 0.5, 0.1
_LEAST_SHARE, _OVER_LEVEL, _WALL_OVER_LEVEL = 0.15, 1.5, 4
"""The ground holds this share of a cloud, and so many times as much as any level plane. A steep one may be a wall."""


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


def require_upright(
    ids: Sequence[str],
    points_of: Callable[[str], np.ndarray],
    max_tilt: float,
    path_of: Callable[[str], Path],
    override: str,
) -> None:
    """Refuse clouds whose ground is tilted by over `max_tilt` degrees in most of a sample."""
    sample, normals = ids[:: len(ids) // _CLOUDS + 1], {}
    for frame_id in sample:
        with suppress(UserError):  # A damaged file is named when it is needed.
            if (normal := _tilted_ground(points_of(frame_id), max_tilt)) is not None:
                normals[frame_id] = normal
    if 2 * len(normals) <= len(sample):
        return
    frame_id, normal = next(iter(normals.items()))
    axis, tilt = np.abs(normal).argmax(), np.degrees(np.arccos(min(abs(normal[2]), 1)))
    cause = f"is tilted by {tilt:.0f}°" if axis == 2 else f"faces along {'xy'[axis]}, and not along z"
    raise UserError(
        f"The ground in {path_of(frame_id)} {cause}, and {len(normals)} of the {len(sample)} clouds looked at are not "
        "level. Boxes are upright, so they would not fit. Turn the clouds and their labels until z points up; a PCD's "
        f"VIEWPOINT is not applied. If z does point up, {override}."
    )


def _tilted_ground(points: np.ndarray, max_tilt: float) -> np.ndarray | None:
    """The normal of the plane that holds most of a cloud, found by RANSAC, unless a level one would do."""
    rng = np.random.default_rng(0)
    points = points[:: len(points) // (20 * _POINTS) + 1, :3].astype(np.float64)
    # One point for each cell, so that a surface counts by its area and not by how near it is.
    points = points[np.unique(np.floor(points / _CELL) @ (1, 1e4, 1e8), return_index=True)[1]]
    if len(points) < _LEAST_POINTS:
        return None
    points = rng.permutation(points)[:_POINTS]
    a, b, c = points[rng.integers(len(points), size=(3, _PLANES))]
    normals = np.cross(b - a, c - a)
    normals[: _PLANES // 8] = 0, 0, 1
    normals[~normals.any(axis=1)] = 0, 0, 1
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    shares = (np.abs(points @ normals.T - (a * normals).sum(axis=1)) < _THICKNESS).mean(axis=0)
    level, best = shares[np.abs(normals[:, 2]) >= np.cos(np.radians(max_tilt)) - 1e-9].max(), shares.argmax()
    factor = _OVER_LEVEL if np.abs(normals[best]).argmax() == 2 else _WALL_OVER_LEVEL
    return normals[best] if shares[best] > max(_LEAST_SHARE, factor * level) else None
