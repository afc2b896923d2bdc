"""Maximises F(S) = Σ_d ln(1 + Σ_{i in S} m_id) for non-negative features m."""

import heapq

import numpy as np

from pcdet.selection.ranking import Chosen


def lazy_greedy(features: np.ndarray, count: int) -> Chosen:
    """Plain greedy's picks and gains. Gains only shrink, so a row is tried again only when its old gain leads."""
    covered = np.ones(features.shape[1], features.dtype)
    room, scratch = covered.copy(), covered.copy()

    def gain(row: int) -> float:
        return float(np.log1p(np.multiply(features[row], room, out=scratch), out=scratch).sum())

    # Each entry: minus the gain, the row, and the number of picks when the gain was computed.
    heap = [(-gain(row), row, 0) for row in range(len(features))]
    heapq.heapify(heap)
    picks: list[tuple[int, float]] = []
    while heap and len(picks) < count:
        negative_gain, row, age = heap[0]
        if age < len(picks):
            heapq.heapreplace(heap, (-gain(row), row, len(picks)))
        else:
            heapq.heappop(heap)
            picks.append((row, -negative_gain))
            covered += features[row]
            np.reciprocal(covered, out=room)
    return Chosen.of(picks)
