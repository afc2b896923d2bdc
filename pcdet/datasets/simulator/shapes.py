"""What stands where in a scene, and each kind of thing, built of blocks and ellipsoids."""

from dataclasses import dataclass

import numpy as np

_BLOCK, _BLOB = 0, 1

# Form; centre, then size, as shares of the thing's box (forward, left, up); reflectance.
_SHAPES: dict[str, list[tuple[float, ...]]] = {
    "Car": [
        (_BLOCK, 0, 0, -0.15, 0.96, 0.94, 0.42, 0.25),  # body
        (_BLOCK, -0.1, 0, 0.26, 0.54, 0.82, 0.42, 0.08),  # cabin
        (_BLOB, 0.16, 0, 0.06, 0.44, 0.84, 0.66, 0.08),  # windscreen
        *[(_BLOB, x, y, -0.29, 0.17, 0.16, 0.42, 0.04) for x in (-0.3, 0.3) for y in (-0.4, 0.4)],  # wheels
    ],
    "Pedestrian": [
        (_BLOB, 0, 0, 0.42, 0.28, 0.32, 0.16, 0.35),  # head
        (_BLOB, 0, 0, 0.14, 0.44, 0.74, 0.48, 0.3),  # trunk
        *[(_BLOB, 0.24 * side, 0.16 * side, -0.25, 0.32, 0.32, 0.5, 0.22) for side in (-1, 1)],  # legs
        *[(_BLOB, -0.2 * side, 0.38 * side, 0.12, 0.24, 0.2, 0.38, 0.3) for side in (-1, 1)],  # arms
    ],
    "Cyclist": [
        (_BLOB, 0.06, 0, 0.42, 0.14, 0.36, 0.15, 0.35),  # head
        (_BLOB, -0.04, 0, 0.2, 0.28, 0.8, 0.4, 0.3),  # trunk
        (_BLOCK, 0.17, 0, 0.12, 0.2, 0.9, 0.06, 0.3),  # arms and handlebar
        (_BLOCK, 0, 0, -0.12, 0.56, 0.12, 0.08, 0.5),  # frame
        *[(_BLOB, -0.04, y, -0.14, 0.16, 0.32, 0.48, 0.22) for y in (-0.24, 0.24)],  # legs
        *[(_BLOB, x, 0, -0.3, 0.39, 0.16, 0.4, 0.12) for x in (-0.3, 0.3)],  # wheels
    ],
    "tree": [(_BLOCK, 0, 0, -0.25, 0.1, 0.1, 0.5, 0.3), (_BLOB, 0, 0, 0.18, 1, 1, 0.64, 0.4)],
    "bush": [(_BLOB, 0, 0, -0.1, 1, 1, 1.2, 0.4)],
    "pole": [(_BLOCK, 0, 0, 0, 1, 1, 1, 0.45)],
    "crate": [(_BLOCK, 0, 0, 0, 1, 1, 1, 0.3)],
    "building": [(_BLOCK, 0, 0, 0, 1, 1, 1, 0.35)],
}


@dataclass(frozen=True, eq=False)
class StreetScene:
    ground: np.ndarray
    """(a, b, c) with z = ax + by + c."""
    kinds: tuple[str, ...]
    """Each thing's shape: a KITTI class, which is labelled, or a kind of clutter."""
    boxes: np.ndarray
    """(things, 7)."""


@dataclass(frozen=True, eq=False)
class Solids:
    boxes: np.ndarray
    """(n, 7)."""
    rounded: np.ndarray
    """(n,) bool: the ellipsoid inside the box, not the box itself."""
    reflectance: np.ndarray
    things: np.ndarray
    """(n,): the thing of the scene that each is a part of."""


def build_solids(scene: StreetScene, rng: np.random.Generator) -> Solids:
    parts = np.array([part for kind in scene.kinds for part in _SHAPES[kind]]).reshape(-1, 8)
    things = np.repeat(np.arange(len(scene.kinds)), [len(_SHAPES[kind]) for kind in scene.kinds])
    boxes = scene.boxes[things]
    forward, left, up = (parts[:, 1:4] * boxes[:, 3:6]).T
    cos, sin = np.cos(boxes[:, 6]), np.sin(boxes[:, 6])
    boxes[:, :3] += np.stack([forward * cos - left * sin, forward * sin + left * cos, up], 1)
    boxes[:, 3:6] *= parts[:, 4:7]
    paint = rng.uniform(0.5, 1.5, len(scene.kinds))
    return Solids(boxes, parts[:, 0] == _BLOB, parts[:, 7] * paint[things], things)
