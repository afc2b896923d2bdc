"""DDFH: distribution discrepancy and feature heterogeneity."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from pcdet.selection.balance import entropy
from pcdet.selection.discrepancy import LABELLED, ClassBoxes, pick_in_instalments, tsne_layout
from pcdet.strategies.base import Picks, Signal, Strategy

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.pool import DetectionRows, LabelledSet, Pool
    from pcdet.strategies.view import View

logger = logging.getLogger(__name__)

MIN_DETECTIONS = 4
_CONFIDENCE, _GEOMETRY, _EMBEDDING = 0, slice(1, 8), slice(8, None)


class Ddfh(Strategy):
    """Frames whose boxes are unlike the labelled ones, varied, and confident across classes."""

    name = "ddfh"

    instalments: PositiveInt = 10
    components: PositiveInt = 10
    """Each Gaussian mixture has so many components."""
    perplexity: PositiveFloat = 100
    tsne_sample: int = Field(3000, ge=MIN_DETECTIONS)
    """The most detections of a class that t-SNE is fitted on. The others are placed by their nearest neighbours."""

    @property
    def needs(self) -> Signal:
        return Signal.DETECTIONS | Signal.EMBEDDINGS

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        from pcdet.progress import track

        frames, classes, values = self._detections(pool, labelled)
        boxes = []
        for index, name in enumerate(track(pool.classes, "Fitting t-SNE and mixtures", unit="class")):
            rows = np.flatnonzero(classes == index)
            if len(rows) < MIN_DETECTIONS:
                logger.warning("ddfh found only %d of %s, and fell back to the other classes.", len(rows), name)
                continue
            if len(rows) > self.tsne_sample:
                logger.info("t-SNE is fitted on %d of the %d detections of %s.", self.tsne_sample, len(rows), name)
            layout = tsne_layout(values[rows, _EMBEDDING], self.perplexity, self.tsne_sample, rng)
            boxes.append(ClassBoxes(np.c_[layout, values[rows, _GEOMETRY]], frames[rows], self.components, rng))
        in_pool = frames != LABELLED
        confidence = np.zeros(pool.class_counts.shape)
        np.add.at(confidence, (frames[in_pool], classes[in_pool]), values[in_pool, _CONFIDENCE])
        balance = entropy(confidence) / np.log(max(2, len(pool.classes)))
        factors = np.where(pool.class_counts.any(1), 1 + balance, np.nan)
        return Picks(*pick_in_instalments(boxes, factors, count, self.instalments))

    def _detections(self, pool: Pool, labelled: LabelledSet) -> DetectionRows:
        """The labelled set's, then the pool's."""
        import torch

        sketch = pool.sketch((len(pool) + len(labelled)) * pool.candidate_count)

        def describe(view: View) -> Tensor:
            scalars = torch.stack([view.confidence, view.point_counts.float(), view.volumes, view.densities], -1)
            return torch.cat([scalars, view.detections.boxes[..., 3:], sketch(view.embeddings)], -1)

        # t-SNE magnifies the rounding that a batch size brings. A CPU gains next to nothing from batches.
        pool.batched = pool.device.type != "cpu"
        rows = pool.map_detections(describe)
        if not labelled:
            return rows
        known = labelled.map_detections(describe)
        known.frames[:] = LABELLED
        return type(rows)(*map(np.concatenate, zip(known, rows, strict=True)))
