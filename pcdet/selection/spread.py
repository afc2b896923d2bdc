"""Distances between long vectors, and picks that lie far apart: k-centre and k-means++ seeding."""

import numpy as np

from pcdet.selection.ranking import Chosen, first_least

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


def k_centre(points: np.ndarray, centres: np.ndarray, count: int) -> Chosen:
    """Repeatedly take the point farthest from all centres so far. With none, start farthest from the mean."""
    distances = Distances(points)
    nearest = distances.to_nearest(centres if len(centres) else points.mean(0, keepdims=True))
    picks: list[tuple[int, float]] = []
    for _ in range(min(count, len(points))):
        best = int(nearest.argmax())
        from_best = distances.from_rows([best])[0]
        is_only_centre = not picks and not len(centres)
        picks.append((best, nearest[best]))
        nearest = from_best if is_only_centre else np.minimum(nearest, from_best)
        nearest[best] = -1
    return Chosen.of(picks)


def kmeans_seeds(distances: Distances, first: int, count: int, rng: np.random.Generator, trials: int = 1) -> np.ndarray:
    """From `first` on, draw points by their squared distance from the nearest seed; uniformly once all are zero.

    Of each step's `trials` draws, the one that leaves the least total distance stays.
    """
    seeds = [first]
    nearest = distances.from_rows([first])[0].astype(float)
    unused = np.ones(len(distances), bool)
    while len(seeds) < min(count, len(distances)):
        unused[seeds[-1]] = False
        weights = nearest * unused
        if not weights.any():
            weights = unused.astype(float)
        drawn = rng.choice(len(weights), trials, p=weights / weights.sum())
        outcomes = np.minimum(nearest, distances.from_rows(drawn))
        best = first_least(outcomes.sum(1))
        seeds.append(int(drawn[best]))
        nearest = outcomes[best]
    return np.array(seeds)
