"""Turns a dense head's class logits into the chance that an object is there."""

import numpy as np

SHARPNESS = 2.0
"""Focal loss leaves scores too close to one half. Doubling the logits undoes that."""
_MAX_OFFSET, _HALVINGS = 10.0, 40
_UNSEEN = 0.5
"""Added to each count, so that a class with no box yet is still looked for."""


def fit_offsets(logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(classes,): those with which σ(SHARPNESS × logits + offsets) sums to `counts` over the rows."""
    low, high = np.full(len(counts), -_MAX_OFFSET), np.full(len(counts), _MAX_OFFSET)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        expected = (1 + np.tanh((SHARPNESS * logits + middle) / 2)).sum(0) / 2
        too_many = expected > counts + _UNSEEN
        low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
    return (low + high) / 2
