"""The active-learning loop. It skips every stage that the run folder shows to be done, which is how it resumes."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcdet.active.oracle import Oracle
from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.active.summarising import summarise
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.samples import require_learnable
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import CHECKPOINT, train_detector
from pcdet.errors import UserError
from pcdet.reports.publishing import publish
from pcdet.reports.summary import RunSummary
from pcdet.seeding import derive_seed
from pcdet.strategies.record import Selection
from pcdet.strategies.selecting import select_frames
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loop:
    config: Config
    dataset: Dataset
    oracle: Oracle
    runtime: Runtime
    folder: Path

    def run(self) -> RunSummary:
        active = self.config.active
        pool = sorted(self.dataset.ids("train"))
        labelled: dict[str, Labels] = {}
        boxes_left = active.box_budget or math.inf

        for index in range(active.rounds + 1):
            this = Round(self.folder, index)
            if this.purchase.exists():
                labelled |= self._recall(this)
            elif index == 0:
                labelled |= self._buy_initial(this, pool)
            else:
                labelled |= self._buy_selected(this, pool, labelled, boxes_left)

            if not this.outcome.exists():
                self._train(this, labelled)
                self._evaluate(this)
            summary = summarise(this, self.config, self.dataset)
            if not this.shifted(1).outcome.exists():
                publish(summary, self.folder)
            logger.info("%s", summary.latest_line())

            pool = [frame_id for frame_id in pool if frame_id not in labelled]
            boxes_left = (active.box_budget or math.inf) - summary.queried_boxes(summary.last)
            if not pool or boxes_left <= 0:
                break
        return summary

    def _buy_initial(self, this: Round, pool: list[str]) -> dict[str, Labels]:
        order = np.random.default_rng(derive_seed(self.config.seed, "initial")).permutation(len(pool))
        sold = self.oracle.sell(pool[position] for position in order[: self.config.active.initial])
        require_learnable(sold, self.config.data, more_frames=len(sold) < len(pool))
        self._record(this, Selection.of(list(sold)), sold)
        return sold

    def _buy_selected(
        self, this: Round, pool: list[str], labelled: Mapping[str, Labels], boxes_left: float
    ) -> dict[str, Labels]:
        count = min(self.config.active.per_round, len(pool))
        with this.timing("select"):
            detector = load_detector(self.config, this.shifted(-1).folder / CHECKPOINT, self.runtime)
            selection = select_frames(self.config, detector, self.dataset.scans, pool, labelled, count, this.index)
        sold = self.oracle.sell(selection.ids, boxes_left)
        self._record(this, selection.first(len(sold)), sold)
        return sold

    def _record(self, this: Round, selection: Selection, sold: Mapping[str, Labels]) -> None:
        selection.write(this.folder)
        Purchase.of(sold, len(self.config.data.classes)).write(this.purchase)

    def _recall(self, this: Round) -> dict[str, Labels]:
        purchase = Purchase.read(this.purchase)
        sold = self.oracle.sell(purchase.ids)
        if Purchase.of(sold, len(self.config.data.classes)) != purchase:
            raise UserError(
                f"The labels of the frames in {this.folder / 'selection.csv'} have changed since they were bought. "
                f"Restore them under {self.config.data.root} to resume, or choose another --output."
            )
        return sold

    def _train(self, this: Round, labelled: Mapping[str, Labels]) -> None:
        config = self.config
        if this.index == 0 and (epochs := config.active.initial_epochs):
            config = config.model_copy(update={"train": config.train.model_copy(update={"epochs": epochs})})
        logger.info("Round %d: training on %d frames for %d epochs.", this.index, len(labelled), config.train.epochs)
        with this.timing("train"):
            train_detector(config, self.dataset.scans, labelled, this.folder, self.runtime, this.index)

    def _evaluate(self, this: Round) -> None:
        with this.timing("evaluate"):
            detector = load_detector(self.config, this.folder / CHECKPOINT, self.runtime)
            scores = validate(detector, self.dataset, self.config, self.runtime)
        scores.write(this.folder)
        Outcome(mean_ap=scores.mean_ap, class_ap=scores.class_ap, notes=scores.notes).write(this.outcome)
