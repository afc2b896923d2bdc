"""Hands the runs to the slots in order, and goes on past those that fail."""

import time
from collections.abc import Sequence

from pcdet.errors import UserError
from pcdet.studies.folder import StudyFolder
from pcdet.studies.jobs import Job
from pcdet.studies.progress import Progress
from pcdet.studies.runs import Run
from pcdet.studies.slots import Slot

_POLL_SECONDS = 0.2


class Scheduler:
    def __init__(self, runs: Sequence[Run], slots: Sequence[Slot], folder: StudyFolder, progress: Progress) -> None:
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

    def _can_start(self, run: Run) -> bool:
        """Not while another run is making the round 0 that it lacks."""
        making = (job.run.round_0 for job in self._jobs if not job.run.results())
        return run.round_0 not in making or run.results() > 0

    def _start(self, run: Run) -> None:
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

    def _fail(self, run: Run, cause: str) -> None:
        self._failures[run.name] = cause
        self._progress.ended(run, cause)
