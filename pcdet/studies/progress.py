"""The short lines that a study shows while its runs write to their logs."""

import logging
import time
from collections.abc import Mapping, Sequence

from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.reports.tables import duration
from pcdet.studies.estimating import Sizes, seconds_left
from pcdet.studies.jobs import Job
from pcdet.studies.runs import Run
from pcdet.studies.slots import Slot

logger = logging.getLogger(__name__)

_FIRST_ESTIMATE_SECONDS, _ESTIMATE_SECONDS = 5, 300


class Progress:
    def __init__(self, runs: Sequence[Run], sizes: Mapping[str, Sizes], slots: int) -> None:
        self._runs, self._sizes, self._slots = runs, sizes, slots
        self._ended = sum(run.is_finished() for run in runs)
        self._shown: dict[Run, int] = {}
        self._next_estimate = 0.0

    def started(self, run: Run, slot: Slot, donor: Run | None) -> None:
        self._shown[run] = run.results()
        logger.info("%s: started on %s%s.", run.name, slot, f", with round 0 from {donor.name}" if donor else "")

    def ended(self, run: Run, failure: str | None) -> None:
        self._ended += 1
        count = f"{self._ended} of {len(self._runs)}"
        if failure:
            logger.warning("%s: failed (%s): %s", run.name, count, failure.splitlines()[0])
        else:
            logger.info("%s: finished (%s).", run.name, count)

    def update(self, jobs: Sequence[Job], waiting: Sequence[Run]) -> None:
        """A line for each round that has ended, with the time left. While none ends, that comes on its own."""
        lines = [line for job in jobs if job.run.has_rounds for line in self._new_rounds(job.run)]
        if not lines and time.monotonic() < self._next_estimate:
            return
        live = {job.run: training for job in jobs if (training := job.training())}
        seconds = seconds_left([*(job.run for job in jobs), *waiting], self._runs, self._sizes, live, self._slots)
        self._next_estimate = time.monotonic() + (_FIRST_ESTIMATE_SECONDS if seconds is None else _ESTIMATE_SECONDS)
        estimate = [f"The study has about {duration(seconds)} left."] if seconds else []
        for line in lines[:-1]:
            logger.info("%s", line)
        if last := " ".join(lines[-1:] + estimate):
            logger.info("%s", last)

    def _new_rounds(self, run: Run) -> list[str]:
        shown, self._shown[run] = self._shown[run], run.results()
        return [f"{run.name}: {describe_round(run, index)}." for index in range(shown, self._shown[run])]


def describe_round(run: Run, index: int) -> str:
    this = Round(run.folder, index)
    purchase, mean_ap = Purchase.read(this.purchase), Outcome.read(this.outcome).mean_ap
    score = "" if mean_ap is None else f", mAP {mean_ap:.2f}"
    return f"round {index} of {run.config.active.rounds}, {purchase.frames} frames, {sum(purchase.boxes)} boxes{score}"
