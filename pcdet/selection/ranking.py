"""Picking by score. Throughout this package, a tie goes to the lowest index."""

from typing import NamedTuple

import numpy as np


class Chosen(NamedTuple):
    """Rows in the order in which they were picked, with the score that each had at its turn."""

    indices: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, picks: list[tuple[int, float]]) -> "Chosen":
        return cls(np.array([index for index, _ in picks], int), np.array([score for _, score in picks], float))


def top_k(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest scores, best first. NaN stands for no score, and ranks last."""
    return np.argsort(np.where(np.isnan(scores), np.inf, -scores), kind="stable")[:count]


def first_least(values: np.ndarray) -> int:
    """The first of the least non-negative values. Those that only rounding tells apart are equal."""
    return int(np.argmax(values <= values.min() * (1 + 1e-4)))
