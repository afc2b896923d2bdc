"""Fully supervised training."""

import logging
from pathlib import Path

from pcdet.active.fingerprints import TRAINING, require_unchanged
from pcdet.active.holdings import Holdings
from pcdet.active.ledger import Ledger
from pcdet.active.oracle import Oracle
from pcdet.active.rounds import Outcome, Purchase, has_trained
from pcdet.active.run_folder import claim
from pcdet.active.summarising import RESULT, Result
from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.datasets.samples import require_learnable
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import train_detector
from pcdet.errors import UserError
from pcdet.evaluation.scores import Scores
from pcdet.progress import track

logger = logging.getLogger(__name__)


@on_all_processes
def train(config: Config, output: Path | str) -> Scores:
    """Train on the training frames that have labels, then score the validation split. Called again, it resumes."""
    output, dataset, runtime = Path(output), open_dataset(config.data), Runtime.from_config(config)
    ids = list(filter(dataset.has_labels, dataset.ids("train")))
    if config.data.imports:
        # Like the run that they come from, count no copy of its pre-labels as a label.
        ids = Holdings(dataset, Ledger.read(config.data.imports.parent)).ids("train")
    if not ids and dataset.labelled_by_people:
        raise UserError(
            f"No training frame in {config.data.root} has a label file. "
            "Add some, or let `pcdet train-active` choose the first frames to label."
        )
    with claim(output, "train", config, dataset):
        labelled = Oracle(dataset).sell(track(ids, "Reading labels", unit="frame"))
        require_learnable(labelled, config.data, more_frames=False)
        dataset.check_validation()
        require_unchanged(output / TRAINING, labelled, dataset.scans, has_trained(output))
        logger.info("Training %s on %d frames, on %s.", config.model.name, len(labelled), runtime)
        checkpoint = train_detector(config, dataset.scans, labelled, output, runtime)
        scores = validate(load_detector(config, checkpoint, runtime), dataset, config, runtime)
        purchase = Purchase.of(labelled, labelled, len(config.data.classes))
        Result(purchase=purchase, outcome=Outcome.of(scores, validation_digest="")).write(output / RESULT)
        scores.write(output)
    return scores
