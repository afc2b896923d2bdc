"""The active-learning loop."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path

from pcdet.active.claiming import claim_run, with_fitted_range
from pcdet.active.forecast import forecast
from pcdet.active.loop import Loop
from pcdet.active.oracle import DatasetOracle
from pcdet.active.people import HumanOracle
from pcdet.config.data import CustomConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom import Custom
from pcdet.engine.pretrained import starting_detector
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.reports.publishing import publish
from pcdet.reports.summary import RunSummary, summarise
from pcdet.run_files import IMPORTS, is_run
from pcdet.runs.rounds import Round
from pcdet.runs.status import STATUS, Status

logger = logging.getLogger(__name__)


@on_all_processes
def train_active(config: Config, output: Path | str) -> RunSummary:
    """Train, evaluate, select and label, round after round. Called again, it resumes.

    Where people label, it returns once it must wait for them. The summary's `waiting` says for what.
    """
    output, runtime = Path(output), Runtime.from_config(config)
    if config.data.asks_people:
        config = _with_own_imports(config, output)
    dataset = open_dataset(config.data)
    if config.data.asks_people and (fitted := with_fitted_range(config, dataset, output)) != config:
        config, dataset = fitted, open_dataset(fitted.data)
    with claim_run(output, "train-active", config, dataset) as manifest:
        logger.info("Running %s with %s on %s, in %s.", config.model.name, config.active.strategy.name, runtime, output)
        if config.train.pretrained and not Round(output, 0).folder.exists():
            starting_detector(config)  # A misfit should show before any label is paid for.
        people = None
        if isinstance(dataset, Custom) and manifest.asks_people:
            if not dataset.config.imports:  # The folder has only now become a run.
                dataset = Custom(dataset.config.model_copy(update={"imports": output / IMPORTS}))
            people = HumanOracle(dataset, config, runtime, output)
        logger.info("%s", forecast(config, dataset, runtime, output))

        scored = sum(map(dataset.has_labels, dataset.ids("val")))
        summary = replace(summarise(output, manifest, 0), train_frames=len(dataset.ids("train")), val_frames=scored)
        for this in Loop(config, dataset, people or DatasetOracle(dataset, config), runtime, output).rounds():
            summary = replace(
                summarise(output, manifest, this.index + 1), train_frames=summary.train_frames, val_frames=scored
            )
            if not this.shifted(1).outcome.exists():  # Or a resumed run would cut its report short for a while.
                publish(summary, output)
            logger.info("%s", summary.latest_line())
        waiting = people.waiting() if people else None
        Status(stage="waiting" if waiting else "finished", round=max(len(summary.rounds) - 1, 0)).write(output / STATUS)
        return replace(summary, waiting=waiting)


def _with_own_imports(config: Config, run: Path) -> Config:
    """A run that asks people keeps every label that it uses in imports of its own."""
    assert isinstance(config.data, CustomConfig)
    if (imports := config.data.imports) and imports.exists() and imports.parent.resolve() != run.resolve():
        command = shlex.join(["pcdet", "import", str(run), str(imports.parent)])
        logger.warning("This run does not read another's labels. To take them over, run: %s", command)
    return config.changed("data", imports=run / IMPORTS if is_run(run) else None)
