"""STONE: Mao et al., "A Submodular Optimization Framework for Active 3D Object Detection", NeurIPS 2024."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import PositiveInt

from pcdet.selection.balance import balance_classes
from pcdet.selection.ranking import top_k
from pcdet.selection.submodular import lazy_greedy
from pcdet.strategies.base import Picks
from pcdet.strategies.staged import Filter, StagedStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View
    from pcdet.structures.outputs import Refinement


class Stone(StagedStrategy):
    """A submodular subset by gradients, then concise labels, then balance with the labelled set's classes."""

    name = "stone"
    gradient_stage = 1

    candidates: PositiveInt | None = None
    """Stage 1 keeps so many frames (Γ1). The default is four times the number to pick."""
    shortlist: PositiveInt | None = None
    """Stage 2 keeps so many frames (K1). The default is three times the number to pick."""
    objective: Literal["feature", "rank"] = "feature"
    """Stage 1 maximises the function of the paper's prose, or ranks by its equation."""
    reweight_regression: bool = True
    reweight_classification: bool = True

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        if not self.stages:
            return Picks(range(count))
        features = self._scan(pool)
        steps = (
            Filter("gradient_subset", self.candidates or 4 * count, lambda _, size: self._subset(features, size)),
            Filter("concise_labels", self.shortlist or 3 * count, partial(self.most_even, pool)),
            Filter("class_balance", count, partial(self._balanced, pool, labelled)),
        )
        return self.funnel(pool, count, steps)

    def gradient(self, view: View) -> Tensor:
        """As CRB's, under a loss in which a frame's rarer classes count for more."""
        passes = view.dropout_passes(self.passes)
        confidence, residuals = view.confidence_of(passes).mean(0), view.residuals_of(passes)
        classes = view.candidates.classes
        sizes = view.sum_per_class(view.valid.float(), classes)
        own_size = sizes.gather(1, classes).clamp(min=1)
        margin = own_size.rsqrt() if self.reweight_classification else 0
        # A candidate's weight in the mean over present classes of each class's mean.
        weights = view.valid / own_size / (sizes > 0).sum(1, keepdim=True).clamp(min=1)
        if self.reweight_regression:
            weights = weights * sizes.where(sizes > 0, classes.shape[1]).amin(1, keepdim=True) / own_size

        def loss(refinement: Refinement) -> Tensor:
            total = view.confidence_loss(refinement.confidence_logits - margin, confidence)
            if residuals is None or refinement.residuals is None:
                return total
            return total + (view.residual_errors(refinement.residuals, residuals.mean(0)).sum(-1) * weights).sum(1)

        return view.gradients(loss, "shared", dropout_pass=self.passes)

    def _scan(self, pool: Pool) -> np.ndarray:
        """What stage 1 needs of each frame: its gradient's entropy, whole or by coordinate."""
        if self.gradient_stage not in self.stages:
            return pool.class_counts
        if self.objective == "rank":
            return pool.map(lambda view: entropy_terms(self.gradient(view)).double().sum(1))
        sketch = pool.sketch(signed=False)
        return pool.map(lambda view: sketch(entropy_terms(self.gradient(view))))

    def _subset(self, features: np.ndarray, size: int) -> np.ndarray:
        if self.objective == "rank":
            return top_k(features, size)
        features /= features.mean(1).mean() or 1
        return lazy_greedy(features, size).indices

    def _balanced(self, pool: Pool, labelled: LabelledSet, survivors: np.ndarray, size: int) -> np.ndarray:
        survivors = np.sort(survivors)
        return survivors[balance_classes(pool.class_counts[survivors], labelled.true_class_counts, size).indices]


def entropy_terms(gradients: Tensor) -> Tensor:
    """−q ln q, where q is each coordinate's share of its gradient's magnitude. A zero gradient gives zeros."""
    q = gradients.abs()
    q /= q.sum(1, keepdim=True).clamp(min=1e-30)
    return q.clamp(min=1e-30).log_().mul_(q).neg_()
