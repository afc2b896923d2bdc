"""Carrying out a plan."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pcdet.config.schema import DataConfig
from pcdet.datasets import open_dataset
from pcdet.datasets.base import Dataset
from pcdet.studies.estimating import Sizes
from pcdet.studies.folder import claim_study
from pcdet.studies.planning import Plan
from pcdet.studies.progress import Progress
from pcdet.studies.scheduling import Scheduler
from pcdet.studies.slots import Machine

logger = logging.getLogger(__name__)


@contextmanager
def running(plan: Plan, output: Path, jobs: int | None) -> Iterator[Mapping[str, str]]:
    """Run what is not finished, then yield the failures' causes while the folder is still held."""
    # From all the runs and not those that are left, so that a resumed run keeps its threads and its last bits.
    slots = Machine.here(plan.common.device).slots([run.config for run in plan.runs], jobs)
    # Here, so that faulty data shows once, and what is simulated or decoded on first use is made once.
    opened: dict[str, Dataset] = {}

    def open_data(config: DataConfig) -> Dataset:
        if (key := config.model_dump_json()) not in opened:
            opened[key] = open_dataset(config)
        return opened[key]

    datasets = {run.variant: open_data(run.config.data) for run in plan.runs}
    sizes = {variant: Sizes(len(data.ids("train")), len(data.ids("val"))) for variant, data in datasets.items()}
    with claim_study(output, plan, open_data) as folder:
        left = [run for run in plan.runs if not run.is_finished()]
        logger.info(
            "%d of %d run(s) to do, %d at a time. Each has a log beside its folder in %s.",
            *(len(left), len(plan.runs), len(slots), output),
        )
        progress = Progress(plan.runs, sizes, len(slots))
        yield Scheduler(left, slots, folder, progress).run()
