"""CRB: Luo et al., "Exploring Active 3D Object Detection from a Generalization Perspective", ICLR 2023."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from pcdet.selection.density import AbsentClass, BoxDensities, balance_densities
from pcdet.selection.prototypes import Clustering, choose_prototypes
from pcdet.strategies.base import Picks
from pcdet.strategies.staged import Filter, StagedStrategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View
    from pcdet.structures.outputs import Refinement

logger = logging.getLogger(__name__)

Percentile = Annotated[float, Field(ge=0, le=100)]


class Crb(StagedStrategy):
    """Concise labels, then representative gradients, then balanced point densities."""

    name = "crb"
    gradient_stage = 2

    candidates: PositiveInt | None = None
    """Stage 1 keeps so many frames (K1). The default is five times the number to pick."""
    prototypes: PositiveInt | None = None
    """Stage 2 keeps so many frames (K2). The default is three times the number to pick."""
    clustering: Clustering = "kmeans++"
    bandwidth: PositiveFloat = 5
    """Stage 3's density estimates have this bandwidth, in points per cubic metre."""
    percentiles: tuple[Percentile, Percentile] = (5, 95)
    """Stage 3's target is uniform between these percentiles of the pool's densities."""
    absent_class: AbsentClass = "candidate"
    """Stage 3 counts a class as missing when the candidate lacks it, or when its union with the picks does."""

    @field_validator("percentiles")
    @classmethod
    def _ascending(cls, percentiles: tuple[float, float]) -> tuple[float, float]:
        if percentiles[0] >= percentiles[1]:
            raise ValueError("the lower percentile must come first")
        return percentiles

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        if not self.stages:
            return Picks(range(count))
        densities = BoxDensities(
            *pool.map_detections(lambda view: view.densities, keep=self.gradient_stage in self.stages)
        )
        steps = (
            Filter("concise_labels", self.candidates or 5 * count, partial(self.most_even, pool)),
            Filter("prototypes", self.prototypes or 3 * count, partial(self._representative, pool, rng)),
            Filter("density_balance", count, partial(self._balanced, pool, densities)),
        )
        return self.funnel(pool, count, steps)

    def gradient(self, view: View) -> Tensor:
        """The gradient of one more dropout pass, against the mean of the others."""
        passes = view.dropout_passes(self.passes)
        confidence, residuals = view.confidence_of(passes).mean(0), view.residuals_of(passes)

        def loss(refinement: Refinement) -> Tensor:
            total = view.confidence_loss(refinement.confidence_logits, confidence)
            if residuals is None or refinement.residuals is None:
                return total
            errors = view.residual_errors(refinement.residuals, residuals.mean(0))
            return total + view.mean_over_candidates(errors.mean(-1))

        return view.gradients(loss, "shared", dropout_pass=self.passes)

    def _representative(self, pool: Pool, rng: np.random.Generator, survivors: np.ndarray, size: int) -> np.ndarray:
        shortlist = pool.subset(survivors)
        sketch = shortlist.sketch()
        gradients = shortlist.map(lambda view: sketch(self.gradient(view)))
        return survivors[choose_prototypes(gradients, size, self.clustering, rng)]

    def _balanced(self, pool: Pool, densities: BoxDensities, survivors: np.ndarray, size: int) -> np.ndarray:
        if self.gradient_stage not in self.stages:
            survivors = self.most_even(pool, survivors, len(survivors))
        estimates = densities.estimates(survivors, self.percentiles, self.bandwidth)
        if not estimates:
            logger.warning(
                "crb has no class with a range of point densities, and fell back to the earlier stages' order."
            )
        return survivors[balance_densities(estimates, len(survivors), size, self.absent_class)]
