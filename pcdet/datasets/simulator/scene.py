"""What stands where. A scene knows nothing of sensors."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scene:
    ground: np.ndarray
    """(a, b, c) with z = ax + by + c."""
    kinds: tuple[str, ...]
    """Each thing's shape: a KITTI class, which is labelled, or a kind of clutter."""
    boxes: np.ndarray
    """(things, 7)."""
