"""KITTI's HDL-64E. Its geometry and its echoes are fitted to real scans: see docs/twin.md."""

import numpy as np
from numpy.random import Generator

from pcdet.datasets.simulator.twin.casting import GROUND, cast
from pcdet.datasets.simulator.twin.parts import DARK, Part
from pcdet.datasets.simulator.twin.surroundings import Street
from pcdet.datasets.simulator.twin.world import World

# Two blocks of 32 lasers, from the lowest up.
_SLOPES = np.tan(np.radians(np.r_[np.linspace(-24.85, -9.05, 32), np.linspace(-8.7, 1.94, 32)]))
_ORIGINS = np.repeat([0.122, 0.204], 32)
_AZIMUTH_STEP = np.radians(0.18)
_REACH = 80
_RANGE_NOISE, _BEAM_BIAS = 0.01, 0.012
"""Standard deviations in metres: of each return, and of what a beam adds to all of its own."""
_FADED = 55
"""Beyond this many metres, echoes fade no more: far objects are labelled only where the real sensor saw them."""
_DROPOUT = 0.02
_FAINTEST, _FAINTEST_MEASURED = 3.7e-5, 1.1e-4
"""The weakest echo that gives a point, and the weakest that gives it a reflectance above 0."""


def scan(world: World, half_angle: float, rng: Generator) -> np.ndarray:
    """(n, 4) float32: the returns within `half_angle` of straight ahead, beam by beam from the top."""
    azimuths = np.arange(-half_angle + rng.uniform(0, _AZIMUTH_STEP), half_angle, _AZIMUTH_STEP)
    bearings = np.column_stack([np.cos(azimuths), np.sin(azimuths)])
    hits = cast(world, bearings, _SLOPES, _ORIGINS, rng)
    beams, columns = (axis[::-1] for axis in np.nonzero(hits.distances.T < _REACH))
    rays = columns * len(_SLOPES) + beams
    distances, struck, facing = hits.distances.take(rays), hits.struck.take(rays), hits.facing.take(rays)
    distances += rng.normal(0, _BEAM_BIAS, len(_SLOPES))[beams] + rng.normal(0, _RANGE_NOISE, len(rays))

    points = np.empty((len(rays), 4), np.float32)
    points[:, :2] = bearings.take(columns, axis=0) * distances[:, None]
    points[:, 2] = _ORIGINS[beams] + _SLOPES[beams] * distances
    ground_albedo, roughness = _ground_surface(world.street, points, rng)
    on_ground = struck == GROUND
    points[:, 2] += on_ground * roughness
    albedo = np.where(on_ground, ground_albedo, np.append(world.parts[:, Part._fields.index("albedo")], 0)[struck])

    gain = np.exp(rng.normal(0, 0.45, len(rays))) / (np.minimum(distances, _FADED) + 5) ** 2
    echoes = gain * albedo * (0.3 + 0.7 * facing)
    reflectance = albedo - DARK + rng.normal(0, 0.04, len(_SLOPES))[beams] + rng.normal(0, 0.045, len(rays))
    points[:, 3] = np.where(echoes > _FAINTEST_MEASURED, reflectance.clip(0, 0.99).round(2), 0)
    # Dark, glossy paint mirrors a glancing beam away, and a square one back.
    glints = gain * 0.035 * facing**2
    mirrored = np.maximum(1 - albedo / (1.25 * DARK), 0) * (1.6 - facing)
    return points.compress((echoes + glints > _FAINTEST) & (rng.random(len(rays)) > _DROPOUT + mirrored), axis=0)


def _ground_surface(street: Street, points: np.ndarray, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Albedo and unevenness: asphalt with painted lines, and grass or paving beside it."""
    across = street.across(points)
    on_road = (across < street.left) & (across > -street.right)
    asphalt, verge, paint, lane, grass = rng.uniform((0.28, 0.36, 0.3, 1.4, 0), (0.42, 0.48, 0.8, 2, 0.06))
    albedo = np.where(on_road, np.where(np.abs(np.abs(across) - lane) < 0.07, paint, asphalt), verge)
    return albedo, np.where(on_road, 0.012, 0.012 + grass) * (rng.random(len(points)) - 0.5)
