"""The only way to the labels of the training split."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.fitness import require_learnable
from pcdet.errors import UserError
from pcdet.progress import track
from pcdet.runs.fingerprints import TRAINING, VALIDATION, require_unchanged
from pcdet.runs.rounds import Purchase, Round, has_trained
from pcdet.runs.selection import Selection
from pcdet.seeding import derive_seed
from pcdet.structures.boxes import OTHER_CLASS, Labels

if TYPE_CHECKING:
    from pcdet.models.base import Detector

Labelled = Mapping[str, Labels]
"""These are all the labels that a round trains on, by frame id."""


class Oracle(Protocol):
    """The loop orders a round's frames from it, and then takes delivery of their labels."""

    validation_digest: str
    """It changes when finished rounds must be scored again."""

    def pool(self, labelled: Labelled) -> list[str]:
        """The frames that may be ordered."""

    def order_first(self, this: Round) -> None:
        """Order round 0, which has no detector to choose with."""

    def order(
        self, this: Round, chosen: Selection, labelled: Labelled, detector: "Detector", box_limit: float
    ) -> None: ...

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        """With no more to choose, order a round of no frames if labels have come that none has trained on."""

    def deliver(self, this: Round, labelled: Labelled) -> Labelled | None:
        """From the previous round's labels to this one's, or None if it must wait for them."""


class DatasetOracle:
    """Plays the annotator with a data set's own labels. It opens those of a frame only to sell them."""

    validation_digest = ""

    def __init__(self, dataset: Dataset, config: Config) -> None:
        self._dataset, self._config = dataset, config
        self._open = cache(dataset.labels)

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
        return sorted(set(self._dataset.ids("train")) - set(labelled))

    def order_first(self, this: Round) -> None:
        def draw(pool: Sequence[str]) -> Selection:
            order = np.random.default_rng(derive_seed(self._config.seed, "initial")).permutation(len(pool))
            return Selection.of(pool[position] for position in order[: self._config.active.initial])

        pool = self.pool({})
        sold = self.sell(choose_originals(self._dataset, pool, draw).ids)
        require_learnable(sold, self._config.data, more_frames=len(sold) < len(pool))
        Selection.of(sold).write(this.folder)
        self._purchase(sold, sold).write(this.purchase)

    def order(self, this: Round, chosen: Selection, labelled: Labelled, detector: "Detector", box_limit: float) -> None:
        sold = self.sell(chosen.ids, box_limit)
        chosen.first(len(sold)).write(this.folder)
        self._purchase(sold, {**labelled, **sold}).write(this.purchase)

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        return False

    def deliver(self, this: Round, labelled: Labelled) -> Labelled:
        purchase = Purchase.read(this.purchase)
        sold = self.sell(purchase.ids)
        labelled = {**labelled, **sold}
        if self._purchase(purchase.ids, labelled) != purchase:
            raise UserError(
                f"The labels of the frames in {this.folder / 'selection.csv'} have changed since they were bought. "
                f"Restore them under {self._dataset.config.root} to resume, or choose another --output."
            )
        points = self._dataset.scans.points
        require_unchanged(this.folder / TRAINING, sold, points, has_trained(this.folder))
        if this.index == 0:
            require_unchanged(this.folder / VALIDATION, validation_labels(self._dataset), points, this.outcome.exists())
        return labelled

    def _purchase(self, added: Iterable[str], labelled: Labelled) -> Purchase:
        return Purchase.of(added, labelled, len(self._dataset.config.classes))


def validation_labels(dataset: Dataset) -> dict[str, Labels]:
    return {frame_id: dataset.labels(frame_id) for frame_id in dataset.ids("val") if dataset.has_labels(frame_id)}


def choose_originals(dataset: Dataset, pool: Sequence[str], choose: Callable[[Sequence[str]], Selection]) -> Selection:
    """Choose among the frames that are no copies. The whole pool is searched for them only if one was chosen."""
    chosen = choose(pool)
    return chosen if dataset.originals(chosen.ids) == chosen.ids else choose(dataset.originals(pool))


def held_labels(dataset: Dataset) -> dict[str, Labels]:
    """All the training labels that there are, for a training on all of them or for a run that people label."""
    ids = dataset.originals(filter(dataset.has_labels, dataset.ids("train")))
    return {frame_id: dataset.labels(frame_id) for frame_id in track(ids, "Reading labels", unit="frame")}
