"""The only way to the labels of the training split."""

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
from pcdet.runs.rounds import Purchase, Round, Rows, as_boxes, has_trained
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
    """Plays the annotator with a data set's own labels. It opens those of a frame only to sell some of them."""

    validation_digest = ""

    def __init__(self, dataset: Dataset, config: Config) -> None:
        self._dataset, self._config = dataset, config
        self._open = cache(dataset.labels)

    def sell(self, ids: Iterable[str]) -> dict[str, Labels]:
        """Whole frames."""
        return {frame_id: self._open(frame_id) for frame_id in ids}

    def pool(self, labelled: Labelled) -> list[str]:
        return sorted(set(self._dataset.ids("train")) - closed(labelled, self._config))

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
        """The picks in order, up to and including the one that reaches the limit."""
        held, spent = dict(labelled), 0.0
        for count in range(1, len(chosen.frames) + 1):
            pick = Selection(chosen.frames[count - 1 : count])
            (frame_id,), before = pick.ids, self._cost(held.get(pick.ids[0]))
            held |= self._answers(pick.ids, pick.regions, held)
            if (spent := spent + self._cost(held[frame_id]) - before) >= box_limit:
                chosen = chosen.first(count)
                break
        chosen.write(this.folder)
        self._purchase(chosen.ids, held, chosen.regions).write(this.purchase)

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        return False

    def deliver(self, this: Round, labelled: Labelled) -> Labelled:
        purchase = Purchase.read(this.purchase)
        sold = self._answers(purchase.ids, purchase.asked, labelled)
        labelled = {**labelled, **sold}
        if self._purchase(purchase.ids, labelled, purchase.asked) != purchase:
            raise UserError(
                f"The labels of the frames in {this.folder / 'selection.csv'} have changed since they were bought. "
                f"Restore them under {self._dataset.config.root} to resume, or choose another --output."
            )
        points = self._dataset.scans.points
        require_unchanged(this.folder / TRAINING, sold, points, has_trained(this.folder))
        if this.index == 0:
            require_unchanged(this.folder / VALIDATION, validation_labels(self._dataset), points, this.outcome.exists())
        return labelled

    def _answers(self, ids: Iterable[str], regions: Mapping[str, Rows], labelled: Labelled) -> dict[str, Labels]:
        """Each frame whole, or else in the regions that are listed for it and those that were bought before."""
        sold = self.sell(ids)
        for frame_id, rows in regions.items():
            earlier = labelled[frame_id].regions if frame_id in labelled else None
            bought = as_boxes(rows) if earlier is None else np.concatenate([earlier, as_boxes(rows)])
            sold[frame_id] = sold[frame_id].within(bought)
        return sold

    def _cost(self, labels: Labels | None) -> float:
        if labels is None:
            return 0
        return self._config.active.cost(int(np.sum(labels.classes != OTHER_CLASS)), labels.empty_regions())

    def _purchase(self, added: Iterable[str], labelled: Labelled, regions: Mapping[str, Rows] = {}) -> Purchase:
        return Purchase.of(added, labelled, len(self._dataset.config.classes), regions)


def closed(labelled: Labelled, config: Config) -> set[str]:
    """The labelled frames of which no more can be bought."""
    return {one for one, labels in labelled.items() if labels.is_whole or config.active.unit == "frames"}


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
