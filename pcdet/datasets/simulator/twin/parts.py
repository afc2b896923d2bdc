"""The convex solids that every shape is built of. A shape faces along x, and stands on the origin."""

import math
from collections.abc import Iterable
from typing import NamedTuple

Span = tuple[float, float]
Size = tuple[float, float, float]

DARK = 0.12
"""The albedo at and below which the sensor reports a reflectance of 0."""
RUBBER, REFLECTOR = 0.1, 0.95


class Part(NamedTuple):
    """A block, or the ellipsoid inside it. A tuple, so that a list of them converts to an array."""

    x: float
    y: float
    z: float
    length: float
    width: float
    height: float
    albedo: float
    rounded: bool = False
    pitch: float = 0
    """How far its top leans forward, in radians."""
    gaps: float = 0
    """The share of rays that pass through: glass, leaves or spokes. A block's top and corners let none through."""
    depth: float = 0
    """How many metres a ray may sink in before it echoes."""
    front: float = 0
    back: float = 0
    side: float = 0
    """Each of these faces leans inward by this share of the block's length or width."""
    corner: float = 0
    """So many metres are cut off a block's upright edges."""


def block(x: Span, width: float, z: Span, albedo: float, y: float = 0) -> Part:
    return Part((x[0] + x[1]) / 2, y, (z[0] + z[1]) / 2, x[1] - x[0], width, z[1] - z[0], albedo)


def rod(start: Span, end: Span, thickness: float, albedo: float, y: float = 0) -> Part:
    """An eight-sided bar between two (x, z) points."""
    dx, dz = end[0] - start[0], end[1] - start[1]
    size = thickness, thickness, math.hypot(dx, dz)
    return Part(
        start[0] + dx / 2, y, start[1] + dz / 2, *size, albedo, pitch=math.atan2(dx, dz), corner=0.3 * thickness
    )


def stretched(parts: Iterable[Part], size: Size) -> list[Part]:
    """A copy in metres, of a part that is measured in shares of `size`."""
    x, y, z = size
    return [
        Part(one.x * x, one.y * y, one.z * z, one.length * x, one.width * y, one.height * z, *one[6:]) for one in parts
    ]
