"""The only way to the labels of the training split."""

import math
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from pcdet.active.fingerprints import TRAINING, VALIDATION, require_unchanged
from pcdet.active.rounds import Purchase, Round, has_trained
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.samples import require_learnable
from pcdet.errors import UserError
from pcdet.models.detectors.base import Detector
from pcdet.reports.waiting import Waiting
from pcdet.seeding import derive_seed
from pcdet.strategies.record import Selection
from pcdet.structures.boxes import OTHER_CLASS, Labels

Labelled = Mapping[str, Labels]
"""All that a round trains on, by frame id."""


class Oracle:
    """Plays the annotator with a data set's own labels. It opens those of a frame only to sell them.

    The loop orders a round's frames, then takes delivery. Here the one follows the other at once; `People` take time.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._open = cache(dataset.labels)
        self.validation = dataset
        """Its validation split is what rounds are scored on."""
        self.validation_digest = ""
        """Changes when finished rounds must be scored again."""

    def sell(self, ids: Iterable[str], box_limit: float = math.inf) -> dict[str, Labels]:
        """Whole frames in order, up to and including the one whose boxes reach the limit."""
        sold, boxes = {}, 0
        for frame_id in ids:
            sold[frame_id] = labels = self._open(frame_id)
            boxes += int((labels.classes != OTHER_CLASS).sum())
            if boxes >= box_limit:
                break
        return sold

    def pool(self, labelled: Labelled) -> list[str]:
        """The frames that may be ordered."""
        return sorted(set(self._dataset.ids("train")) - set(labelled))

    def order_first(self, this: Round, config: Config) -> None:
        """Round 0, which has no detector to choose with."""
        pool = self.pool({})
        order = np.random.default_rng(derive_seed(config.seed, "initial")).permutation(len(pool))
        sold = self.sell(pool[position] for position in order[: config.active.initial])
        require_learnable(sold, config.data, more_frames=len(sold) < len(pool))
        Selection.of(sold).write(this.folder)
        self._purchase(sold, sold).write(this.purchase)

    def order(self, this: Round, chosen: Selection, labelled: Labelled, detector: Detector, box_limit: float) -> None:
        sold = self.sell(chosen.ids, box_limit)
        chosen.first(len(sold)).write(this.folder)
        self._purchase(sold, {**labelled, **sold}).write(this.purchase)

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        """With no more to choose: order a round of no frames if labels have come that none has trained on."""
        return False

    def deliver(self, this: Round, labelled: Labelled) -> Labelled | None:
        """From the previous round's labels to this one's, or None if it must wait for them."""
        purchase = Purchase.read(this.purchase)
        sold = self.sell(purchase.ids)
        labelled = {**labelled, **sold}
        if self._purchase(purchase.ids, labelled) != purchase:
            raise UserError(
                f"The labels of the frames in {this.folder / 'selection.csv'} have changed since they were bought. "
                f"Restore them under {self._dataset.config.root} to resume, or choose another --output."
            )
        require_unchanged(this.folder / TRAINING, sold, self._dataset.scans, has_trained(this.folder))
        if this.index == 0:
            scored = {
                one: self._dataset.labels(one) for one in self._dataset.ids("val") if self._dataset.has_labels(one)
            }
            require_unchanged(this.folder / VALIDATION, scored, self._dataset.scans, this.outcome.exists())
        return labelled

    def waiting(self) -> Waiting | None:
        """What has been ordered and has not come."""
        return None

    def _purchase(self, added: Iterable[str], labelled: Labelled) -> Purchase:
        return Purchase.of(added, labelled, len(self._dataset.config.classes))
