"""Where the rays of a spinning sensor first meet the ground or a part."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pcdet.datasets.simulator.twin.terrain import EXTENT, height_at
from pcdet.datasets.simulator.twin.world import World
from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel

GROUND = -1

_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Hits:
    """Each is (azimuths, beams)."""

    distances: np.ndarray
    """Seen from above, and infinite for a ray that meets nothing."""
    struck: np.ndarray
    """A row of `World.parts`, or `GROUND`."""
    facing: np.ndarray
    """The cosine of the angle of incidence."""


def cast(world: World, bearings: np.ndarray, slopes: np.ndarray, origins: np.ndarray, rng: Generator) -> Hits:
    """`bearings` are (n, 2) unit vectors. Beams are given from the lowest up, by rise per metre and starting height."""
    shape = len(bearings), len(slopes)
    hits = Hits(np.full(shape, np.inf), np.full(shape, GROUND), np.zeros(shape))
    _meet_ground(len(bearings), bearings, slopes, origins, world.terrain.heights, hits.distances, hits.facing)
    sensor = bearings, slopes, origins, rng.random(shape)
    _meet_part(len(world.parts), world.parts, world.poses, *sensor, hits.distances, hits.struck, hits.facing)
    return hits


@Kernel
def _meet_ground(
    column: int,
    bearings: np.ndarray,
    slopes: np.ndarray,
    origins: np.ndarray,
    heights: np.ndarray,
    distances: np.ndarray,
    facing: np.ndarray,
) -> None:
    """Walk outward a metre at a time. Each beam lands beyond the one below it."""
    cos, sin = bearings[column]
    beam, near = 0, height_at(heights, 0.0, 0.0)
    for step in range(1, EXTENT):
        far = height_at(heights, step * cos, step * sin)
        while beam < len(slopes) and origins[beam] + slopes[beam] * step <= far:
            closing = max(far - near - slopes[beam], 1e-6)
            distances[column, beam] = step - min((far - origins[beam] - slopes[beam] * step) / closing, 1)
            facing[column, beam] = min(closing, 1)
            beam += 1
        near = far


@jitable
def _into_ball(start: tuple, step: tuple) -> tuple[float, tuple, bool]:
    """When a ray enters the unit ball (not positive if never), the normal there, and whether gaps may be there."""
    speed = step[0] ** 2 + step[1] ** 2 + step[2] ** 2
    approach = -(start[0] * step[0] + start[1] * step[1] + start[2] * step[2])
    discriminant = approach**2 - speed * (start[0] ** 2 + start[1] ** 2 + start[2] ** 2 - 1)
    when = (approach - math.sqrt(discriminant)) / speed if discriminant > 0 else 0.0
    return when, (start[0] + when * step[0], start[1] + when * step[1], start[2] + when * step[2]), True


@jitable
def _into_block(start: tuple, step: tuple, faces: tuple) -> tuple[float, tuple, bool]:
    """The same for the space behind `faces`, each (a, b, c, d) with ax + by + cz <= d. The four sides come first."""
    entry, leaving, entered = 0.0, math.inf, 0
    for index in range(len(faces)):
        a, b, c, d = faces[index]
        room, speed = d - a * start[0] - b * start[1] - c * start[2], a * step[0] + b * step[1] + c * step[2]
        if speed >= 0:
            leaving = min(leaving, room / speed)
        elif room / speed > entry:
            entry, entered = room / speed, index
        if entry >= leaving:
            return 0.0, start, False
    return entry, faces[entered][:3], entered < 4


@jitable
def _faces(length: float, width: float, front: float, back: float, side: float, corner: float) -> tuple:
    """Of a block, scaled so that it lies within the cube from -1 to 1."""
    ahead, behind = (1.0, 0.0, front, 1 - front), (-1.0, 0.0, back, 1 - back)
    left, right = (0.0, 1.0, side, 1 - side), (0.0, -1.0, side, 1 - side)
    cut = length, width, 2 * corner - 1e-6
    corners = _cut(ahead, left, cut), _cut(ahead, right, cut), _cut(behind, left, cut), _cut(behind, right, cut)
    return (ahead, behind, left, right, (0.0, 0.0, 1.0, 1.0), (0.0, 0.0, -1.0, 1.0), *corners)


@jitable
def _cut(end: tuple, side: tuple, cut: tuple) -> tuple:
    length, width, depth = cut
    return (
        end[0] * length,
        side[1] * width,
        end[2] * length + side[2] * width,
        end[3] * length + side[3] * width - depth,
    )


@Kernel
def _meet_part(
    index: int,
    parts: np.ndarray,
    poses: np.ndarray,
    bearings: np.ndarray,
    slopes: np.ndarray,
    origins: np.ndarray,
    luck: np.ndarray,
    distances: np.ndarray,
    struck: np.ndarray,
    facing: np.ndarray,
) -> None:
    """Parts share the rays, so this kernel must run on one thread, as it does for NumPy arrays."""
    x, y, z, length, width, height, _, rounded, pitch, gaps, depth, front, back, side, corner = parts[index]
    east, north, floor, heading = poses[index]
    # The sensor's place in the frame of the shape, from the part's centre.
    forward, leftward = math.cos(heading), math.sin(heading)
    x, y = -east * forward - north * leftward - x, east * leftward - north * forward - y
    cos, sin = math.cos(pitch), math.sin(pitch)
    radius = math.hypot(length * abs(cos) + height * abs(sin), width) / 2
    nearest = math.hypot(x, y) - radius
    faces = _faces(length, width, front, back, side, corner)
    along, across, up = 2 / length, 2 / width, 2 / height
    for column in range(len(bearings)):
        dx = bearings[column, 0] * forward + bearings[column, 1] * leftward
        dy = bearings[column, 1] * forward - bearings[column, 0] * leftward
        if abs(x * dy - y * dx) > radius:
            continue
        for beam in range(len(slopes)):
            if distances[column, beam] < nearest:
                continue
            rise, dz = origins[beam] - floor - z, slopes[beam]
            start = (x * cos - rise * sin) * along, y * across, (x * sin + rise * cos) * up
            step = (dx * cos - dz * sin) * along, dy * across, (dx * sin + dz * cos) * up
            when, normal, porous = _into_ball(start, step) if rounded else _into_block(start, step, faces)
            if when <= 0:
                continue
            chance = (luck[column, beam] * (1 + index) + _GOLDEN * index) % 1
            when += depth * (chance * 64 % 1) ** 2
            if when < distances[column, beam] and not (porous and chance < gaps):
                steepness = normal[0] * step[0] + normal[1] * step[1] + normal[2] * step[2]
                norm = (normal[0] * along) ** 2 + (normal[1] * across) ** 2 + (normal[2] * up) ** 2
                distances[column, beam], struck[column, beam] = when, index
                facing[column, beam] = -steepness / math.sqrt(norm * (1 + dz * dz))
