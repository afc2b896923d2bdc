"""The active-learning loop."""

import logging
import shlex
from pathlib import Path

from pcdet.active.forecast import forecast
from pcdet.active.loop import Loop
from pcdet.active.oracle import Oracle
from pcdet.active.people import People
from pcdet.active.rounds import Round
from pcdet.active.run_folder import claim
from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.engine.pretrained import starting_detector
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.reports.summary import RunSummary

logger = logging.getLogger(__name__)


@on_all_processes
def train_active(config: Config, output: Path | str) -> RunSummary:
    """Train, evaluate, select and label, round after round. Called again, it resumes.

    Where people label, it returns once it must wait for them. The summary's `waiting` says for what.
    """
    output = Path(output)
    config = _without_imports(config, output)
    dataset, runtime = open_dataset(config.data), Runtime.from_config(config)
    with claim(output, "train-active", config, dataset):
        logger.info("Running %s with %s on %s, in %s.", config.model.name, config.active.strategy.name, runtime, output)
        if config.train.pretrained and not Round(output, 0).folder.exists():
            starting_detector(config)  # A misfit should show before any label is paid for.
        oracle = People(dataset, config, runtime, output) if dataset.labelled_by_people else Oracle(dataset)
        holdings = oracle.holdings if isinstance(oracle, People) else None
        logger.info("%s", forecast(config, dataset, holdings, runtime, output))
        return Loop(config, dataset, oracle, runtime, output).run()


def _without_imports(config: Config, run: Path) -> Config:
    """A run that asks people keeps every label that it uses in imports of its own."""
    if (imports := config.data.imports) is None or not config.data.labelled_by_people:
        return config
    if imports.exists() and imports.parent.resolve() != run.resolve():
        command = shlex.join(["pcdet", "import", str(run), str(imports.parent)])
        logger.warning("This run does not read another's labels. To take them over, run: %s", command)
    return config.with_imports(None)
