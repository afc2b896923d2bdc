"""Coreset: k-centre over the frames' embeddings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pcdet.selection.spread import k_centre
from pcdet.strategies.base import Picks, Signal, Strategy

if TYPE_CHECKING:
    from pcdet.strategies.pool import LabelledSet, Pool


class Coreset(Strategy):
    """The frames farthest from all that is labelled or picked."""

    name = "coreset"

    @property
    def needs(self) -> Signal:
        return Signal.EMBEDDINGS

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        sketch = pool.sketch(len(pool) + len(labelled))
        points, centres = (each.map(lambda view: sketch(view.embeddings.flatten(1))) for each in (pool, labelled))
        return Picks(*k_centre(points, centres, count))
