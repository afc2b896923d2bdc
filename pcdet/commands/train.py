"""Fully supervised training."""

import logging
from pathlib import Path

from pcdet.active.claiming import claim_run
from pcdet.active.loop import outcome_of
from pcdet.active.oracle import held_labels
from pcdet.config.schema import Config
from pcdet.datasets.base import open_dataset
from pcdet.datasets.fitness import require_fitting, require_learnable, require_trainable
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.engine.self_training import Training
from pcdet.errors import UserError
from pcdet.evaluation.scores import Scores
from pcdet.runs.fingerprints import TRAINING, require_unchanged
from pcdet.runs.rounds import RESULT, Purchase, Result, has_trained
from pcdet.runs.status import STATUS, Status, StepReporter

logger = logging.getLogger(__name__)


@on_all_processes
def train(config: Config, output: Path | str) -> Scores:
    """Train on the training frames that have labels, then score the validation split. Called again, it resumes."""
    output, dataset, runtime = Path(output), open_dataset(config.data), Runtime.from_config(config)
    if config.data.asks_people and not any(map(dataset.has_labels, dataset.ids("train"))):
        raise UserError(
            f"No training frame in {config.data.root} has a label file. "
            "Add some, or let `pcdet train-active` choose the first frames to label."
        )
    with claim_run(output, "train", config, dataset):
        labelled = held_labels(dataset)
        require_learnable(labelled, config.data, more_frames=False)
        require_trainable(dataset)
        require_fitting(dataset, labelled)
        require_unchanged(output / TRAINING, labelled, dataset.scans.points, has_trained(output))
        logger.info("Training %s on %d frames, on %s.", config.model.name, len(labelled), runtime)
        training = Training(config, dataset.scans, labelled, dataset.ids("train"), dataset.originals, runtime)
        checkpoint = training.run(output, StepReporter(output, 0))
        scores = validate(load_detector(config, checkpoint, runtime), dataset, config, runtime)
        purchase = Purchase.of(labelled, labelled, len(config.data.classes))
        Result(purchase=purchase, outcome=outcome_of(scores)).write(output / RESULT)
        scores.write(output)
        Status(stage="finished").write(output / STATUS)
    return scores
