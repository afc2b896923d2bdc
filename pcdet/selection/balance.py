"""How evenly boxes are spread over the classes."""

from typing import Literal

import numpy as np

from pcdet.selection.ranking import Chosen

LabelEntropy = Literal["softmax", "floor"]


def shares(weights: np.ndarray) -> np.ndarray:
    """Each row divided by its sum. A row of zeros stays as it is."""
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def entropy(weights: np.ndarray) -> np.ndarray:
    """H of each row's shares, in nats."""
    # Sorted, so that the same counts under other classes tie exactly.
    p = shares(np.sort(weights, axis=-1))
    return -(p * np.log(np.where(p > 0, p, 1))).sum(-1)


def label_entropy(counts: np.ndarray, form: LabelEntropy = "softmax") -> np.ndarray:
    """E of each row of boxes per class: H(softmax(n / B)), or H of the counts raised to 1. An empty row has 0."""
    weights = np.exp(shares(counts)) if form == "softmax" else np.maximum(counts, 1)
    return np.where(counts.any(-1), entropy(weights), 0)


def balance_classes(counts: np.ndarray, owned: np.ndarray, count: int) -> Chosen:
    """Greedily add the row of counts that most evens out the boxes `owned` per class. Empty rows go last."""
    handicap = np.where(counts.any(1), 0, -np.log(counts.shape[1]) - 1)
    picks = []
    for _ in range(min(count, len(counts))):
        evenness = label_entropy(owned + counts)
        best = int(np.argmax(evenness + handicap))
        picks.append((best, evenness[best]))
        owned = owned + counts[best]
        handicap[best] = -np.inf
    return Chosen.of(picks)
