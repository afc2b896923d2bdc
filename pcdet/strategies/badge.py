"""BADGE: k-means++ seeding over gradients under the detector's own labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pcdet.selection.spread import Distances, kmeans_seeds
from pcdet.strategies.base import Picks, Signal, Strategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View


class Badge(Strategy):
    """Frames whose gradients are large and unlike each other."""

    name = "badge"

    @property
    def needs(self) -> Signal:
        return Signal.GRADIENTS

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        sketch = pool.sketch()
        distances = Distances(pool.map(lambda view: sketch(self.gradient(view))))
        seeds = kmeans_seeds(distances, int(distances.squared_norms.argmax()), count, rng)
        return Picks(seeds, np.sqrt(distances.squared_norms[seeds]))

    def gradient(self, view: View) -> Tensor:
        labels = (view.confidence > 0.5).float()
        return view.gradients(lambda head: view.confidence_loss(head.confidence_logits, labels), "confidence")
