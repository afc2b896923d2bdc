"""How large the usual kinds of object are."""

import re

import numpy as np

from pcdet.errors import UserError

_TYPICAL_SIZES = {
    ("car", "vehicle", "suv"): (4.2, 1.75, 1.6),
    ("van",): (5.1, 1.9, 2.2),
    ("truck", "lorry"): (7.5, 2.5, 3.0),
    ("bus", "trailer", "tram"): (11.5, 2.9, 3.5),
    ("pedestrian", "person", "human"): (0.8, 0.65, 1.73),
    ("cyclist", "rider", "motorcyclist", "bicyclist"): (1.8, 0.7, 1.73),
    ("bicycle", "bike", "motorcycle", "motorbike", "scooter"): (1.9, 0.7, 1.35),
    ("cone", "bollard"): (0.4, 0.4, 0.8),
}
_UNIFORM = ("car", "vehicle", "pedestrian", "person", "cyclist")
"""These vary little in size. A mine's truck is twice as large as a road's."""
_FACTOR, _LEAST_BOXES = 1.6, 5


def typical_size(name: str) -> tuple[float, float, float] | None:
    # The last word is the noun in "traffic cone" and the narrowest kind in "vehicle.bus".
    for word in reversed(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)):
        if size := next((size for words, size in _TYPICAL_SIZES.items() if word.lower() in words), None):
            return size
    return None


def require_metres(name: str, boxes: np.ndarray) -> None:
    """Refuse a class whose usual box is far too large, or far too small, on every side."""
    if len(boxes) < _LEAST_BOXES or name.lower() not in _UNIFORM:
        return
    size = np.median(boxes[:, 3:6], axis=0)
    if (factors := size / typical_size(name)).min() > _FACTOR or factors.max() < 1 / _FACTOR:
        raise UserError(
            f"The usual '{name}' in the labels measures {' by '.join(f'{side:.2f}' for side in size)}, which is "
            f"{np.median(factors):.1f} times its size in metres. Convert the clouds and the labels to metres, "
            "and give each box its whole length, width and height."
        )
