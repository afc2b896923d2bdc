"""Maximises F(S) = Σ_d ln(1 + Σ_{i in S} m_id) for non-negative features m."""

import numpy as np

from pcdet.selection.ranking import Chosen, top_k

_GROUP = 4
"""Logarithms take most of a gain's time, so this many terms share one. More could overflow float32."""


class _Coverage:
    """1 + the sum of the picked rows."""

    def __init__(self, features: np.ndarray) -> None:
        self._features, self._width = features, features.shape[1]
        self._covered = np.ones(self._width + -self._width % _GROUP, features.dtype)
        self._trial, self._products = self._covered.copy(), _group_products(self._covered)

    def add(self, row: int) -> None:
        self._covered[: self._width] += self._features[row]
        self._products = _group_products(self._covered)

    def gain(self, row: int) -> float:
        np.add(self._covered[: self._width], self._features[row], out=self._trial[: self._width])
        return float(np.log(_group_products(self._trial) / self._products).sum())

    def gain_bounds(self) -> np.ndarray:
        """For every row, from one matrix product: by Jensen's inequality, with room for rounding."""
        linear_gains = self._features @ (1 / self._covered[: self._width])
        return 1.0001 * self._width * np.log1p(linear_gains / self._width)


def lazy_greedy(features: np.ndarray, count: int) -> Chosen:
    """Plain greedy's picks and gains. Gains only shrink, so a row is tried again only while its old gain leads.

    Among rows that are much alike, every old gain soon leads. So once the tries have cost as much as one matrix
    product, that product bounds all the gains afresh.
    """
    coverage, bounds = _Coverage(features), np.full(len(features), np.inf)
    # A try passes over a row about twice, and has the overhead of several thousand more values.
    tries_per_product, tries = features.size / (2 * features.shape[1] + 20_000), 0
    picks = []
    for _ in range(min(count, len(features))):
        best = int(bounds.argmax())
        bounds[best] = coverage.gain(best)
        if tries + np.count_nonzero(bounds > bounds[best]) > tries_per_product:
            bounds, tries = np.minimum(bounds, coverage.gain_bounds()), 0
        rivals = np.flatnonzero(bounds >= bounds[best])
        for row in rivals[top_k(bounds[rivals], len(rivals))]:
            if (bounds[row], -row) < (bounds[best], -best):
                break
            bounds[row], tries = coverage.gain(row), tries + 1
            if (bounds[row], -row) > (bounds[best], -best):
                best = int(row)
        picks.append((best, bounds[best]))
        coverage.add(best)
        bounds[best] = -np.inf
    return Chosen.of(picks)


def _group_products(values: np.ndarray) -> np.ndarray:
    return values.reshape(_GROUP, -1).prod(0)
