"""Squared Euclidean distances between long vectors, by matrix products."""

import numpy as np

Rows = np.ndarray | list[int] | slice

_ROUNDING = 1e-5
"""Below this share of two vectors' squared norms, a distance from float32 products is noise."""
_TABLE_ROWS = 4096
_BLOCK_ROWS = 256


class Distances:
    """Squared distances to a fixed set of points. With `tabulate`, a small set's own are computed once."""

    def __init__(self, points: np.ndarray, tabulate: bool = False) -> None:
        self.points = points
        self.squared_norms = np.vecdot(points, points)
        self._table = self.from_points(points) if tabulate and len(points) <= _TABLE_ROWS else None

    def __len__(self) -> int:
        return len(self.points)

    def from_points(self, others: np.ndarray) -> np.ndarray:
        """(others, points)."""
        norms = np.vecdot(others, others)[:, None] + self.squared_norms
        distances = norms - 2 * (others @ self.points.T)
        return np.where(distances > _ROUNDING * norms, distances, 0)

    def from_rows(self, rows: Rows) -> np.ndarray:
        """(rows, points)."""
        return self.from_points(self.points[rows]) if self._table is None else self._table[rows]

    def among(self, rows: np.ndarray) -> np.ndarray:
        """(rows, rows)."""
        if self._table is None:
            return Distances(self.points[rows]).from_rows(slice(None))
        return self._table[np.ix_(rows, rows)]

    def to_nearest(self, others: np.ndarray) -> np.ndarray:
        """(points,): how far each is from the nearest of `others`."""
        nearest = np.full(len(self), np.inf)
        for start in range(0, len(others), _BLOCK_ROWS):
            nearest = np.minimum(nearest, self.from_points(others[start : start + _BLOCK_ROWS]).min(0))
        return nearest
