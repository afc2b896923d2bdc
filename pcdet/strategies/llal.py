"""LLAL: a learned prediction of the detector's loss."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from pcdet.strategies.base import RankingStrategy, Signal

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.models.loss_predictor import LossPredictor
    from pcdet.strategies.pool import LabelledSet
    from pcdet.strategies.view import View

logger = logging.getLogger(__name__)


class Llal(RankingStrategy):
    """The loss that a small module, trained on the labelled frames, expects."""

    name = "llal"

    epochs: PositiveInt = 10
    """The loss module trains for so many epochs."""
    batch_size: int = Field(6, ge=2)
    learning_rate: PositiveFloat = 0.003

    _predictor: LossPredictor | None = None

    @property
    def needs(self) -> Signal:
        return Signal.EMBEDDINGS | Signal.LOSSES

    def fit(self, labelled: LabelledSet, rng: np.random.Generator) -> None:
        from pcdet.models.loss_predictor import train_loss_predictor

        def signals(view: View) -> tuple[Tensor, ...]:
            return view.valid, view.true_losses(labelled.targets(view)), *view.refinement.shared

        examples = labelled.examples(signals)
        if not examples or len(examples[0]) < 2:
            logger.warning("llal needs two labelled frames with points to learn from, so it cannot score any frame.")
            return
        valid, losses, *layers = examples
        self._predictor = train_loss_predictor(
            layers, valid, losses, self.epochs, self.batch_size, self.learning_rate, rng
        )

    def score(self, view: View) -> Tensor:
        if self._predictor is None:
            return view.confidence[:, 0] * np.nan
        return self._predictor(view.refinement.shared, view.valid)
