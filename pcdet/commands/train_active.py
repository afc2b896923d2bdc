"""The active-learning loop."""

import logging
from pathlib import Path

from pcdet.active.loop import Loop
from pcdet.active.oracle import Oracle
from pcdet.active.run_folder import claim
from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.engine.runtime import Runtime
from pcdet.reports.summary import RunSummary

logger = logging.getLogger(__name__)


def train_active(config: Config, output: Path | str) -> RunSummary:
    """Train, evaluate, select and label, round after round. Called again, it resumes."""
    output, dataset, runtime = Path(output), open_dataset(config.data), Runtime.from_config(config)
    with claim(output, "train-active", config, dataset):
        logger.info("Running %s with %s on %s, in %s.", config.model.name, config.active.strategy.name, runtime, output)
        return Loop(config, dataset, Oracle(dataset), runtime, output).run()
