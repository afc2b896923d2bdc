"""The funnel that CRB and STONE share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from pcdet.selection.balance import LabelEntropy, label_entropy
from pcdet.selection.ranking import top_k
from pcdet.strategies.base import DropoutStrategy, Picks, Signal, Stage

if TYPE_CHECKING:
    from pcdet.strategies.pool import Pool


class Filter(NamedTuple):
    name: str
    size: int
    """Frames kept, unless it is the last step that is on."""
    narrow: Callable[[np.ndarray, int], np.ndarray]
    """Given the pool positions that are left and a size, it returns the positions to keep."""


class StagedStrategy(DropoutStrategy):
    """Narrows the pool in three stages, one of which compares gradients."""

    gradient_stage: ClassVar[int]

    stages: tuple[Literal[1, 2, 3], ...] = (1, 2, 3)
    """These stages are on. The others pass their input through, so with none the picks are Random's."""
    label_entropy: LabelEntropy = "softmax"
    """The label entropy follows the papers' equation, or the released codes'."""

    @property
    def needs(self) -> Signal:
        if self.gradient_stage in self.stages:
            return Signal.DETECTIONS | Signal.DROPOUT_PASSES | Signal.GRADIENTS
        return Signal.DETECTIONS if self.stages else Signal.NONE

    def funnel(self, pool: Pool, count: int, steps: tuple[Filter, Filter, Filter]) -> Picks:
        """Run the steps that are on. The pool must have been scanned."""
        survivors = np.arange(len(pool))
        record = []
        for number, step in enumerate(steps, 1):
            if number in self.stages:
                size = count if number == max(self.stages) else max(step.size, count)
                survivors = step.narrow(survivors, min(size, len(survivors)))
                record.append(Stage(step.name, survivors))
        return Picks(survivors, label_entropy(pool.class_counts[survivors], self.label_entropy), tuple(record))

    def most_even(self, pool: Pool, survivors: np.ndarray, size: int) -> np.ndarray:
        """The frames of highest label entropy. Those with no detections go last."""
        survivors = np.sort(survivors)
        counts = pool.class_counts[survivors]
        return survivors[top_k(np.where(counts.any(1), label_entropy(counts, self.label_entropy), np.nan), size)]
