"""Carrying out a plan: the runs go to the slots in order, and those that fail stop no other."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pcdet.config.data import DataConfig
from pcdet.datasets.base import Dataset, open_dataset
from pcdet.errors import UserError
from pcdet.studies.folder import StudyFolder, claim_study
from pcdet.studies.jobs import Job
from pcdet.studies.planning import Plan
from pcdet.studies.progress import Progress, Sizes
from pcdet.studies.runs import StudyRun
from pcdet.studies.slots import Machine, Slot

logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.2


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


class Scheduler:
    def __init__(
        self, runs: Sequence[StudyRun], slots: Sequence[Slot], folder: StudyFolder, progress: Progress
    ) -> None:
        self._waiting, self._idle = list(runs), list(slots)
        self._folder, self._progress = folder, progress
        self._jobs: list[Job] = []
        self._failures: dict[str, str] = {}

    def run(self) -> dict[str, str]:
        """Returns the cause of each failure, by the run's name. No process outlives the call."""
        try:
            while self._waiting or self._jobs:
                while self._idle and (run := next(filter(self._can_start, self._waiting), None)):
                    self._start(run)
                time.sleep(_POLL_SECONDS)
                ended = [job for job in self._jobs if job.has_ended()]
                self._progress.update(self._jobs, self._waiting)
                for job in ended:
                    self._finish(job)
        finally:
            for job in self._jobs:
                job.interrupt()
            for job in self._jobs:
                job.close()
        return self._failures

    def _can_start(self, run: StudyRun) -> bool:
        """Not while another run is making the round 0 that it lacks."""
        making = (job.run.round_0 for job in self._jobs if not job.run.results())
        return run.round_0 not in making or run.results() > 0

    def _start(self, run: StudyRun) -> None:
        self._waiting.remove(run)
        try:
            donor = self._folder.prepare(run)
            self._jobs.append(Job(run, self._idle[0]))
        except (UserError, OSError) as error:
            self._fail(run, str(error))
        else:
            self._progress.started(run, self._idle.pop(0), donor)

    def _finish(self, job: Job) -> None:
        job.close()
        self._jobs.remove(job)
        self._idle.append(job.slot)
        if cause := job.failure():
            self._fail(job.run, cause)
        else:
            job.run.mark_finished()
            self._progress.ended(job.run, None)

    def _fail(self, run: StudyRun, cause: str) -> None:
        self._failures[run.name] = cause
        self._progress.ended(run, cause)
