"""BAIT: selection by Fisher information, in the form of KECOR's baseline."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pcdet.selection.information import greedy_trace, posterior_covariance
from pcdet.strategies.base import Picks
from pcdet.strategies.tangent import TangentStrategy

if TYPE_CHECKING:
    from pcdet.strategies.pool import LabelledSet, Pool


class Bait(TangentStrategy):
    """Frames that most lower a proxy's predictive variance over all frames."""

    name = "bait"

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        features, known = self.features(pool, labelled)
        fisher = features.T @ features + known.T @ known
        return Picks(*greedy_trace(features, posterior_covariance(known, self.noise), fisher, count))
