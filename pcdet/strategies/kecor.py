"""KECOR: kernel coding rate maximisation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import NonNegativeFloat

from pcdet.selection.balance import LabelEntropy, label_entropy
from pcdet.selection.information import greedy_log_determinant, posterior_covariance
from pcdet.strategies.base import Picks
from pcdet.strategies.tangent import TangentStrategy

if TYPE_CHECKING:
    from pcdet.strategies.pool import LabelledSet, Pool


class Kecor(TangentStrategy):
    """Frames that span the most new volume in a proxy's tangent kernel, with a bonus for mixed classes."""

    name = "kecor"

    entropy_weight: NonNegativeFloat = 0.1
    """The label entropy has this weight (λ): 0.1 on KITTI, and 0.5 on Waymo."""
    label_entropy: LabelEntropy = "softmax"
    """The label entropy follows CRB's equation, or the released code's."""

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        features, known = self.features(pool, labelled)
        covariance = self.noise**2 * posterior_covariance(known, self.noise)
        diagonal = self.noise**2 + self.entropy_weight * label_entropy(pool.class_counts, self.label_entropy)
        return Picks(*greedy_log_determinant(features, covariance, diagonal, count))
