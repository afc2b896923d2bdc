"""Random: the baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pcdet.strategies.base import Picks, Signal, Strategy

if TYPE_CHECKING:
    from pcdet.strategies.box_pool import BoxPool
    from pcdet.strategies.pool import LabelledSet, Pool


class Random(Strategy):
    """Frames drawn uniformly, without a detector."""

    name = "random"

    @property
    def needs(self) -> Signal:
        return Signal.NONE

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        # A pool is already in a seeded random order.
        return Picks(range(count))

    def select_boxes(self, pool: BoxPool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        return Picks(rng.permutation(len(pool.boxes.frames))[:count])
