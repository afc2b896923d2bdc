"""Picks whose boxes cover each class's range of point densities evenly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

AbsentClass = Literal["candidate", "union"]
"""A class has the worst divergence when the candidate lacks it, or only when the whole set does."""

GRID_SIZE = 400


class ClassDensity:
    """One class's Gaussian kernel density estimate over a growing set of frames, against a uniform target.

    Kernel sums add up, so each frame's are computed once, and no estimate is ever refitted.
    """

    def __init__(self, frames: np.ndarray, densities: np.ndarray, bounds: tuple[float, float], bandwidth: float):
        """`frames` says, in ascending order, which frame each of the `densities` is from."""
        self.frames, starts, self._sizes = np.unique(frames, return_index=True, return_counts=True)
        grid = np.linspace(*bounds, GRID_SIZE)
        self._log_sums = np.empty((len(starts), GRID_SIZE))
        for row, (start, size) in enumerate(zip(starts, self._sizes, strict=True)):
            exponents = -0.5 * ((grid - densities[start : start + size, None]) / bandwidth) ** 2
            peak = exponents.max(0)
            self._log_sums[row] = peak + np.log(np.exp(exponents - peak).sum(0))
        self._offset = np.log(bandwidth * np.sqrt(2 * np.pi) / (bounds[1] - bounds[0]))
        self._held_log_sum = np.full(GRID_SIZE, -np.inf)
        self._held_size = 0

    def add(self, frame: int) -> None:
        for row in np.flatnonzero(self.frames == frame):
            self._held_log_sum = np.logaddexp(self._held_log_sum, self._log_sums[row])
            self._held_size += self._sizes[row]

    def divergence(self) -> float:
        """D of the set as it is: from 0 for a perfect match, to 1."""
        return float(self._squash(self._held_log_sum, np.array(self._held_size))) if self._held_size else 1.0

    def divergence_with_each(self) -> np.ndarray:
        """D once each of `self.frames` has joined the set."""
        # np.logaddexp, spelt out: its parts are vectorised, and it is not.
        gaps = np.minimum(np.abs(self._log_sums - self._held_log_sum), 50)
        log_sums = np.maximum(self._log_sums, self._held_log_sum) + np.log(1 + np.exp(-gaps))
        return self._squash(log_sums, self._sizes + self._held_size)

    def _squash(self, log_sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        kl = np.maximum(0, self._offset + np.log(sizes) - log_sums.mean(-1))
        return 2 / np.pi * np.arctan(np.pi / 2 * kl)


@dataclass(frozen=True, eq=False)
class BoxDensities:
    """The points per cubic metre of every box in a pool."""

    frames: np.ndarray
    classes: np.ndarray
    values: np.ndarray

    def estimates(self, frames: np.ndarray, percentiles: tuple[float, float], bandwidth: float) -> list[ClassDensity]:
        """For each class that has a range, over the given frames, numbered from 0. The targets span the whole pool."""
        number = np.full(max(frames.max(), self.frames.max(initial=0)) + 1, -1)
        number[frames] = np.arange(len(frames))
        numbers = number[self.frames]
        estimates = []
        for class_index in np.unique(self.classes):
            of_class = self.classes == class_index
            low, high = np.percentile(self.values[of_class].astype(float), percentiles)
            if low < high:
                rows = np.flatnonzero(of_class & (numbers >= 0))
                rows = rows[np.argsort(numbers[rows], kind="stable")]
                estimates.append(ClassDensity(numbers[rows], self.values[rows], (low, high), bandwidth))
        return estimates


def balance_densities(estimates: list[ClassDensity], frame_count: int, count: int, absent: AbsentClass) -> np.ndarray:
    """From frame 0 on, greedily add the frame that leaves the least total divergence. Frames with no box go last."""
    handicap = np.full(frame_count, len(estimates) + 1.0)
    for estimate in estimates:
        handicap[estimate.frames] = 0
    picks = [0]
    while len(picks) < min(count, frame_count):
        handicap[picks[-1]] = np.inf
        totals = handicap.copy()
        for estimate in estimates:
            estimate.add(picks[-1])
            divergences = np.full(frame_count, 1.0 if absent == "candidate" else estimate.divergence())
            divergences[estimate.frames] = estimate.divergence_with_each()
            totals += divergences
        picks.append(int(totals.argmin()))
    return np.array(picks)
