"""A spinning LiDAR at the origin, which casts its rays at solids and the ground."""

import math
from dataclasses import dataclass

import numpy as np

from pcdet.datasets.simulator.shapes import Solids
from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel

_GROUND = -1
_GROUND_REFLECTANCE = 0.25


@dataclass(frozen=True, eq=False)
class Sweep:
    points: np.ndarray
    """(n, 4) float32."""
    echoed: np.ndarray
    """(beams, azimuths) bool: the rays that the points came from."""
    returns: np.ndarray
    """(things,): the points on each thing."""
    hidden: np.ndarray
    """(things,): of the rays aimed at each, the share that something else stopped."""


@dataclass(frozen=True, eq=False)
class Lidar:
    elevations: np.ndarray
    azimuths: np.ndarray
    """Both in radians."""
    reach: float = 70.0
    noise: float = 0.015
    """The standard deviation of a distance, in metres."""
    dropout: float = 0.03

    def scan(self, solids: Solids, ground: np.ndarray, rng: np.random.Generator) -> Sweep:
        azimuth, elevation = self.azimuths[None, :], self.elevations[:, None]
        flat = np.cos(elevation)
        rays = np.stack(np.broadcast_arrays(flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)), -1)
        descent = rays @ (ground[0], ground[1], -1)
        distances = np.divide(-ground[2], descent, out=np.full(descent.shape, np.inf), where=descent > 0)
        struck = np.full(distances.shape, _GROUND)
        thing_count = solids.things.max(initial=-1) + 1
        aimed = np.zeros((thing_count, *distances.shape), np.bool_)
        _cast(len(self.azimuths), rays, solids.boxes, solids.rounded, solids.things, distances, struck, aimed)

        def per_thing(parts: np.ndarray) -> np.ndarray:
            return np.bincount(solids.things[parts[parts != _GROUND]], minlength=thing_count)

        kept = (distances < self.reach) & (rng.random(distances.shape) >= self.dropout)
        positions = rays[kept] * rng.normal(distances[kept], self.noise)[:, None]
        reflectance = rng.normal(np.append(solids.reflectance, _GROUND_REFLECTANCE)[struck[kept]], 0.04)
        targeted = np.array([np.count_nonzero(mask) for mask in aimed])
        return Sweep(
            points=np.column_stack([positions, reflectance.clip(0, 1)]).astype(np.float32),
            echoed=kept,
            returns=per_thing(struck[kept]),
            hidden=1 - per_thing(struck) / np.maximum(targeted, 1),
        )


@jitable
def _slab(start: float, step: float) -> tuple[float, float]:
    """When a coordinate enters [-1, 1], and when it leaves."""
    first, second = (-1 - start) / step, (1 - start) / step
    return min(first, second), max(first, second)


@jitable
def _entry(rounded: bool, x: float, y: float, z: float, dx: float, dy: float, dz: float) -> float:
    """When a ray enters the unit ball or the cube around it. Not positive if it never does."""
    if rounded:
        speed, approach = dx * dx + dy * dy + dz * dz, -(x * dx + y * dy + z * dz)
        discriminant = approach * approach - speed * (x * x + y * y + z * z - 1)
        return (approach - math.sqrt(discriminant)) / speed if discriminant > 0 else 0.0
    (x_in, x_out), (y_in, y_out), (z_in, z_out) = _slab(x, dx), _slab(y, dy), _slab(z, dz)
    entry = max(x_in, y_in, z_in)
    return entry if entry < min(x_out, y_out, z_out) else 0.0


@Kernel
def _cast(
    column: int,
    rays: np.ndarray,
    boxes: np.ndarray,
    rounded: np.ndarray,
    things: np.ndarray,
    distances: np.ndarray,
    struck: np.ndarray,
    aimed: np.ndarray,
) -> None:
    """All the beams of one azimuth, which pass most solids by together."""
    for solid in range(len(boxes)):
        box = boxes[solid]
        if abs(box[0] * rays[0, column, 1] - box[1] * rays[0, column, 0]) > (box[3] + box[4]) / 2:
            continue
        # In the solid's own frame, scaled so that it fills the cube from -1 to 1.
        cos, sin = math.cos(box[6]), math.sin(box[6])
        along, across, up = 2 / box[3], 2 / box[4], 2 / box[5]
        x, y, z = -(box[0] * cos + box[1] * sin) * along, -(box[1] * cos - box[0] * sin) * across, -box[2] * up
        for beam in range(len(rays)):
            ray = rays[beam, column]
            dx, dy = (ray[0] * cos + ray[1] * sin) * along, (ray[1] * cos - ray[0] * sin) * across
            distance = _entry(rounded[solid], x, y, z, dx, dy, ray[2] * up)
            if distance > 0:
                aimed[things[solid], beam, column] = True
                if distance < distances[beam, column]:
                    distances[beam, column], struck[beam, column] = distance, solid
