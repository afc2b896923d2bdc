"""The active-learning loop. It skips every stage that the run folder shows to be done, which is how it resumes."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pcdet.active.oracle import Labelled, Oracle, choose_originals
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.fitness import require_fitting, require_trainable
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.runtime import Runtime
from pcdet.engine.self_training import Training
from pcdet.evaluation.scores import Scores
from pcdet.run_files import CHECKPOINT
from pcdet.runs.folder import require_same_files
from pcdet.runs.rounds import Outcome, Purchase, Round
from pcdet.runs.status import StepReporter
from pcdet.strategies.selecting import select_frames

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loop:
    config: Config
    dataset: Dataset
    oracle: Oracle
    runtime: Runtime
    folder: Path

    def rounds(self) -> Iterator[Round]:
        """Each round once it is scored, until the budget is spent or the oracle must be waited for."""
        require_trainable(self.dataset)
        labelled: Labelled = {}

        for index in itertools.count():
            this = Round(self.folder, index)
            if not this.is_ordered() and not self._order(this, labelled):
                return
            if (delivered := self.oracle.deliver(this, labelled)) is None:
                return
            labelled = delivered

            if not this.outcome.exists():
                if index == 0 or self.config.data.asks_people:
                    require_fitting(self.dataset, labelled)
                self._train(this, labelled)
            if not this.is_scored_on(self.oracle.validation_digest):
                self._evaluate(this)
            yield this

    def _order(self, this: Round, labelled: Labelled) -> bool:
        """Choose a round's frames and ask for their labels. False if there is to be no such round."""
        if this.index == 0:
            self.oracle.order_first(this)
            return True
        config, pool = self.config, self.oracle.pool(labelled)
        purchases = (Purchase.read(one.purchase) for one in (Round(self.folder, 0), this.shifted(-1)))
        first, last = (config.active.cost(sum(one.boxes), one.empty_regions) for one in purchases)
        boxes_left = (config.active.box_budget or math.inf) - config.active.charged(first, last)
        if this.index > config.active.rounds or boxes_left <= 0 or not pool:
            return self.oracle.order_leftovers(this, labelled)
        with this.timing("select"):
            detector = load_detector(config, this.shifted(-1).folder / CHECKPOINT, self.runtime)
            choose = partial(select_frames, config, detector, self.dataset.scans)
            selection = choose_originals(
                self.dataset, pool, lambda ids: choose(ids, labelled, config.active.per_round, this.index)
            )
        if not selection.ids:
            return self.oracle.order_leftovers(this, labelled)
        self.oracle.order(this, selection, labelled, detector, boxes_left)
        return True

    def _train(self, this: Round, labelled: Labelled) -> None:
        config = self.config.for_round(this.index)
        if config.train.warm_start and this.index:
            config = config.changed("train", pretrained=this.shifted(-1).folder / CHECKPOINT)
        else:
            require_same_files(self.folder, config)
        steps = config.train.total_steps(len(labelled))
        logger.info("Round %d: training on %d frames for %d steps.", this.index, len(labelled), steps)
        with this.timing("train"):
            dataset = self.dataset
            training = Training(
                config, dataset.scans, labelled, dataset.ids("train"), dataset.originals, self.runtime, this.index
            )
            training.run(this.folder, StepReporter(self.folder, this.index))

    def _evaluate(self, this: Round) -> None:
        with this.timing("evaluate"):
            detector = load_detector(self.config, this.folder / CHECKPOINT, self.runtime)
            scores = validate(detector, self.dataset, self.config, self.runtime)
        if this.outcome.exists():  # It must never stand beside the metrics of other labels.
            Outcome.unscored().write(this.outcome)
        scores.write(this.folder)
        outcome_of(scores, self.oracle.validation_digest).write(this.outcome)


def outcome_of(scores: Scores, validation_digest: str = "") -> Outcome:
    mean_ap = scores.mean_ap if scores.class_ap else None
    return Outcome(mean_ap=mean_ap, class_ap=scores.class_ap, notes=scores.notes, validation_digest=validation_digest)
