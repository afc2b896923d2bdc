"""Picks that lie far apart: k-centre and k-means++ seeding."""

import numpy as np

from pcdet.selection.distances import Distances
from pcdet.selection.ranking import Chosen, first_least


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
