"""The active-learning loop. It skips every stage that the run folder shows to be done, which is how it resumes."""

import itertools
import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path

from pcdet.active.oracle import Labelled, Oracle
from pcdet.active.rounds import Outcome, Round
from pcdet.active.summarising import summarise
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import train_detector
from pcdet.reports.publishing import publish
from pcdet.reports.summary import RunSummary
from pcdet.run_files import CHECKPOINT
from pcdet.strategies.selecting import select_frames

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loop:
    config: Config
    dataset: Dataset
    oracle: Oracle
    runtime: Runtime
    folder: Path

    def run(self) -> RunSummary:
        """Until the budget is spent, or the oracle must be waited for."""
        self.oracle.validation.check_validation()
        labelled: Labelled = {}
        summary = self._summarise(rounds=0)

        for index in itertools.count():
            this = Round(self.folder, index)
            if not this.is_ordered() and not self._order(this, labelled, summary):
                break
            if (delivered := self.oracle.deliver(this, labelled)) is None:
                break
            labelled = delivered

            if not this.outcome.exists():
                self._train(this, labelled)
            if not this.is_scored_on(self.oracle.validation_digest):
                self._evaluate(this)
            summary = self._summarise(rounds=index + 1)
            if not this.shifted(1).outcome.exists():  # Or a resumed run would cut its report short for a while.
                publish(summary, self.folder)
            logger.info("%s", summary.latest_line())
        return replace(summary, waiting=self.oracle.waiting())

    def _order(self, this: Round, labelled: Labelled, so_far: RunSummary) -> bool:
        """Choose a round's frames and ask for their labels. False if there is to be no such round."""
        if this.index == 0:
            self.oracle.order_first(this, self.config)
            return True
        active, pool = self.config.active, self.oracle.pool(labelled)
        boxes_left = (active.box_budget or math.inf) - so_far.queried_boxes(so_far.last)
        if this.index > active.rounds or boxes_left <= 0 or not pool:
            return self.oracle.order_leftovers(this, labelled)
        count = min(active.per_round, len(pool))
        with this.timing("select"):
            detector = load_detector(self.config, this.shifted(-1).folder / CHECKPOINT, self.runtime)
            selection = select_frames(self.config, detector, self.dataset.scans, pool, labelled, count, this.index)
        self.oracle.order(this, selection, labelled, detector, boxes_left)
        return True

    def _train(self, this: Round, labelled: Labelled) -> None:
        config = self.config.for_round(this.index)
        if config.train.warm_start and this.index:
            config = config.starting_from(this.shifted(-1).folder / CHECKPOINT)
        steps = config.train.total_steps(len(labelled))
        logger.info("Round %d: training on %d frames for %d steps.", this.index, len(labelled), steps)
        with this.timing("train"):
            train_detector(config, self.dataset.scans, labelled, this.folder, self.runtime, this.index)

    def _evaluate(self, this: Round) -> None:
        with this.timing("evaluate"):
            detector = load_detector(self.config, this.folder / CHECKPOINT, self.runtime)
            scores = validate(detector, self.oracle.validation, self.config, self.runtime)
        scores.write(this.folder)
        Outcome.of(scores, self.oracle.validation_digest).write(this.outcome)

    def _summarise(self, rounds: int) -> RunSummary:
        frames = len(self.dataset.ids("train")), len(self.oracle.validation.ids("val"))
        return summarise(self.folder, rounds, self.config, *frames, self.dataset.simulated)
