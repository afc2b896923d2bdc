"""Labels and predictions as rows of NumPy records. A box is as in `structures.boxes`, in double precision."""

import numpy as np

TYPES = {"Vehicle": 1, "Pedestrian": 2, "Sign": 3, "Cyclist": 4}
MAX_VALUE, MAX_PER_FRAME = 1e6, 10_000
UNCOUNTED = -1
"""The points of a label from a release before v1.2."""

_SHARED = [("frame", "<i4"), ("type", "<i4"), ("box", "<f8", 7)]
LABEL = np.dtype([*_SHARED, ("points", "<i4"), ("difficulty", "<i4")])
PREDICTION = np.dtype([*_SHARED, ("score", "<f4"), ("in_zone", "?")])
"""`in_zone`: it overlaps a no-label zone."""


def table(dtype: np.dtype, count: int, **columns: object) -> np.ndarray:
    """Columns left out are zero."""
    rows = np.zeros(count, dtype)
    for name, values in columns.items() if count else ():
        rows[name] = values
    return rows


def is_finite(objects: np.ndarray) -> np.ndarray:
    return (np.abs(objects["box"]) < MAX_VALUE).all(axis=1)
