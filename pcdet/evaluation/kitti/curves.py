"""Precision at 41 steps of recall, as the official devkit computes it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcdet.evaluation.pairs import Pairs

STEPS = 41


@dataclass(frozen=True, eq=False)
class Cell:
    """One class at one difficulty, under one kind of overlap."""

    pairs: Pairs
    """Those that may match. A match counts only if its label is admitted and its detection is judged."""
    turns: np.ndarray
    """Per pair, the difference in alpha."""
    admitted: np.ndarray
    """Per label."""
    scores: np.ndarray
    """Per detection, as are the two below."""
    judged: np.ndarray
    forgiven: np.ndarray
    """No false positive, even without a match."""

    @property
    def counting(self) -> np.ndarray:
        return self.admitted[self.pairs.labels] & self.judged[self.pairs.detections]


@dataclass(frozen=True, eq=False)
class Curve:
    values: np.ndarray

    @classmethod
    def envelope(cls, ratios: np.ndarray) -> Self:
        return cls(np.maximum.accumulate(np.pad(ratios, (0, STEPS - len(ratios)))[::-1])[::-1])

    @property
    def r40(self) -> float:
        return float(100 * self.values[1:].mean())

    @property
    def r11(self) -> float:
        return float(100 * self.values[::4].mean())


def trace_curves(cell: Cell) -> tuple[Curve, Curve]:
    """Precision, and orientation similarity."""
    pairs, counting = cell.pairs, cell.counting
    pair_scores = cell.scores[pairs.detections]
    first_pass = _match(pairs, pair_scores, np.ones((len(counting), 1), bool))[:, 0]
    thresholds = _thresholds(pair_scores[first_pass & counting], int(cell.admitted.sum()))

    preference = np.where(cell.judged[pairs.detections], pairs.overlaps, 0)
    matched = _match(pairs, preference, pair_scores[:, None] >= thresholds)
    liable = cell.judged & ~cell.forgiven
    liable_above = liable.sum() - np.searchsorted(np.sort(cell.scores[liable]), thresholds)
    false = liable_above - matched[liable[pairs.detections]].sum(axis=0)
    hits = matched[counting]
    true = hits.sum(axis=0)
    similarity = (1 + np.cos(cell.turns[counting])) / 2 @ hits
    claimed = np.maximum(true + false, 1)
    return Curve.envelope(true / claimed), Curve.envelope(similarity / claimed)


def _match(pairs: Pairs, preference: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each label in turn takes the free detection that it prefers, the first among equals.

    `present` says which pairs take part in each of up to 64 trials, and the result which of them matched.
    """
    contested = np.flatnonzero(_repeated(pairs.labels) | _repeated(pairs.detections))
    order = contested[np.lexsort((-preference[contested], pairs.labels[contested]))]
    # Each trial is one bit, so they all run at once.
    bits = 1 << np.arange(present.shape[1], dtype=np.uint64)
    columns = pairs.labels[order], pairs.detections[order], present[order] @ bits
    served: dict[int, int] = defaultdict(int)
    taken: dict[int, int] = defaultdict(int)
    wins = []
    for label, detection, trials in zip(*(column.tolist() for column in columns), strict=True):
        won = trials & ~(served[label] | taken[detection])
        served[label] |= won
        taken[detection] |= won
        wins.append(won)
    matched = present.copy()
    matched[order] = np.array(wins, np.uint64)[:, None] & bits
    return matched


def _repeated(rows: np.ndarray) -> np.ndarray:
    return np.bincount(rows)[rows] > 1


def _thresholds(true_scores: np.ndarray, admitted: int) -> np.ndarray:
    """The scores at which recall comes nearest to each step."""
    kept, recall = [], 0.0
    for rank, score in enumerate(np.sort(true_scores)[::-1].tolist(), 1):
        if rank == len(true_scores) or (rank + 1) / admitted - recall >= recall - rank / admitted:
            kept.append(score)
            recall += 1 / (STEPS - 1)
    return np.array(kept)
