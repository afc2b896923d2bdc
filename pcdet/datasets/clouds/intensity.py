"""The scale on which a sensor stores its intensities."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pcdet.errors import UserError

_USUAL_SCALES = (1, 255, 4095, 65_535)
_LEAST_POINTS = 100
_DIM = 1 / 100
"""On its own scale, no cloud's brightness is under this share of the whole."""
_MOST_CLIPPED = 0.3
_STRAYS = 0.1
"""This share of the clouds may be off the scale, as with a covered sensor."""


def brightness(points: np.ndarray) -> float:
    """The greatest intensity, without stray points."""
    return float(np.quantile(np.abs(points[:, 3]), 0.99)) if points.shape[1] > 3 and len(points) else 0


def scale_for(brightnesses: Iterable[float]) -> float:
    """The usual full scale that suits most clouds, or else their brightness."""
    level = float(np.median([one for one in brightnesses if one > 0] or [1]))
    return next((one for one in _USUAL_SCALES if 3 * _DIM * one < level <= 1.001 * one), float(f"{level:.3g}"))


def off_scale(clouds: Mapping[Path, np.ndarray], scale: float) -> list[Path]:
    """Those whose intensities the scale would nearly all turn to 0, or many to 0 or 1, unless they are a few strays."""
    lit = {path: points[points[:, 3] != 0] for path, points in clouds.items()}
    lit = {path: points for path, points in lit.items() if len(points) >= _LEAST_POINTS}
    clipped = {path: np.mean((one[:, 3] < 0) | (one[:, 3] > 1.001 * scale)) for path, one in lit.items()}
    off = [path for path, points in lit.items() if brightness(points) < _DIM * scale or clipped[path] > _MOST_CLIPPED]
    return off if len(off) > _STRAYS * len(lit) else []


def require_scaled(clouds: Mapping[Path, np.ndarray], scale: float) -> None:
    if not (off := off_scale(clouds, scale)):
        return
    better = scale_for(map(brightness, clouds.values()))
    remedy = "Store all clouds on one scale from 0, or leave intensity out with data.point_columns=3."
    raise UserError(
        f"The intensities in {off[0]} reach {brightness(clouds[off[0]]):.3g}, and in {len(off)} of the {len(clouds)} "
        f"clouds looked at they do not run from 0 to {scale:g}. "
        + (remedy if off_scale(clouds, better) else f"Set data.intensity_scale to {better:g}.")
    )
