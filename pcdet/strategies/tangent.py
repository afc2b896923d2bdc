"""The proxy network's tangent features, which KECOR and BAIT share."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from pcdet.strategies.base import Signal, Strategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.models.proxy import Proxy
    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View

logger = logging.getLogger(__name__)


class TangentStrategy(Strategy):
    sketch_width: int = Field(512, ge=1, le=8192)
    """A frame's features have this length (D)."""
    noise: PositiveFloat = 0.1
    """The noise has this standard deviation (σ)."""
    proxy_steps: NonNegativeInt = 10
    """The proxy takes so many steps of full-batch Adam on the labelled frames."""
    proxy_learning_rate: PositiveFloat = 0.02

    _proxy: Proxy | None = None
    _seed: int = 0

    @property
    def needs(self) -> Signal:
        return Signal.EMBEDDINGS | Signal.LOSSES

    def fit(self, labelled: LabelledSet, rng: np.random.Generator) -> None:
        import torch

        def signals(view: View) -> tuple[Tensor, Tensor]:
            targets = view.roi_targets(labelled.targets(view))
            values = targets.confidence[..., None]
            if view.refinement.residuals is not None:
                values = torch.cat([targets.residuals, values], -1)
            self._proxy_for(view)
            return view.embeddings.flatten(1), view.zero_padding(values).flatten(1)

        self._seed, self._proxy = int(rng.integers(2**63)), None
        examples = labelled.examples(signals)
        if examples and self._proxy is not None:
            self._proxy.fit(examples[0], examples[1], self.proxy_steps, self.proxy_learning_rate)
        else:
            logger.warning("%s has no labelled frames to learn from, and fell back to an untrained proxy.", self.name)

    def features(self, pool: Pool, labelled: LabelledSet) -> tuple[np.ndarray, np.ndarray]:
        """Of the pool and of the labelled set, whose mean squared norm is 1. With no labelled set, the pool's is."""
        unknown, known = (
            each.map(lambda view: self._proxy_for(view).features(view.embeddings.flatten(1)))
            for each in (pool, labelled)
        )
        reference = known if len(known) else unknown
        scale = np.sqrt(np.vecdot(reference, reference).mean())
        unknown /= scale
        return unknown, known.reshape(-1, self.sketch_width) / scale

    def _proxy_for(self, view: View) -> Proxy:
        """Built at the first view, which shows its sizes."""
        from pcdet.models.proxy import Proxy

        if self._proxy is None:
            _, candidates, width = view.refinement.shared[-1].shape
            outputs = 1 if view.refinement.residuals is None else 8
            proxy = Proxy(candidates * width, candidates * outputs, self.sketch_width, self._seed)
            self._proxy = proxy.to(view.valid.device)
        return self._proxy
