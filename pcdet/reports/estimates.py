"""Reading a value off a seed's curve, and summing up seeds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, stdev
from typing import Self

from pcdet.reports.tables import NOTHING, number


@dataclass(frozen=True)
class Curve:
    """One run's (cost, value) round by round, joined by straight lines. Nothing lies beyond its ends."""

    points: tuple[tuple[float, float], ...]

    @property
    def spent(self) -> float:
        return self.points[-1][0]

    @property
    def final(self) -> float:
        return self.points[-1][1]

    def at(self, cost: float) -> float | None:
        """Where rounds share a cost, because their frames were empty, the latest counts."""
        if self.points and self.spent == cost:
            return self.final
        for (start, before), (end, after) in reversed(list(pairwise(self.points))):
            if start <= cost < end:
                return before + (after - before) * (cost - start) / (end - start)
        return None

    def cost_to_reach(self, target: float) -> float | None:
        """Where it first gets that high."""
        for (start, before), (end, after) in pairwise(self.points[:1] + self.points):
            if after >= target:
                return end if before >= target else end - (end - start) * (after - target) / (after - before)
        return None

    def falls_back(self, target: float) -> bool:
        """A round that has reached the target is followed by one below it."""
        return any(before >= target > after for (_, before), (_, after) in pairwise(self.points))


@dataclass(frozen=True)
class Estimate:
    """A summary of the seeds that have a value."""

    values: tuple[float, ...]

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self:
        return cls(tuple(value for value in values if value is not None))

    @property
    def seeds(self) -> int:
        return len(self.values)

    @property
    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    @property
    def spread(self) -> float | None:
        """The sample standard deviation. One seed has none."""
        return stdev(self.values) if self.seeds > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the mean."""
        if self.mean is None or self.spread is None:
            return None
        from scipy.special import stdtrit  # A run's own page has no use for it.

        margin = float(stdtrit(self.seeds - 1, 0.975)) * self.spread / math.sqrt(self.seeds)
        return self.mean - margin, self.mean + margin

    def with_spread(self) -> str:
        return (
            NOTHING if self.mean is None else " ± ".join(f"{x:.2f}" for x in (self.mean, self.spread) if x is not None)
        )

    def with_interval(self, form: str) -> str:
        bounds = f" [{', '.join(number(bound, form) for bound in self.interval)}]" if self.interval else ""
        return NOTHING if self.mean is None else number(self.mean, form) + bounds
