"""The short lines that a study shows, with the time that it has left at the rates seen so far."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pcdet.reports.tables import duration
from pcdet.runs.rounds import Outcome, Purchase, Round
from pcdet.runs.status import Status
from pcdet.studies.jobs import Job
from pcdet.studies.runs import StudyRun
from pcdet.studies.slots import Slot

logger = logging.getLogger(__name__)

_FIRST_ESTIMATE_SECONDS, _ESTIMATE_SECONDS = 5, 300
_INFERENCE_SHARE = 1 / 3
"""Detecting is taken to need this share of training's time for a frame, until an evaluation has been timed."""


class Sizes(NamedTuple):
    """The frames of the two splits."""

    train: int
    val: int


class _Work(NamedTuple):
    """A round's stages, named as in `Seconds`."""

    select: int
    """The pool has so many frames."""
    train: int
    """The training has so many steps."""
    evaluate: int
    """So many frames are scored."""


def seconds_left(
    left: Sequence[StudyRun],
    every: Sequence[StudyRun],
    sizes: Mapping[str, Sizes],
    live: Mapping[StudyRun, Status],
    slots: int,
) -> float | None:
    """For the runs that are `left`, in order, or None before any step has been timed. `sizes` is by variant."""
    rates = _measure(every, sizes, live)
    if rates.of(None, "train") is None:
        return None
    first_rounds = {run.round_0 for run in every if run.results()}
    ends = [0.0] * slots
    for run in left:
        done = run.results() or int(run.has_rounds and run.round_0 in first_rounds)
        first_rounds.add(run.round_0)
        rounds = list(_rounds(run, sizes[run.variant], rates.of(run.variant, "boxes") or 0))[done:]
        if rounds and run.has_checkpoint(done):
            rounds[0] = rounds[0]._replace(select=0, train=0)
        elif rounds and run in live:
            rounds[0] = rounds[0]._replace(select=0, train=live[run].steps_left)
        ends[ends.index(min(ends))] += sum(rates.seconds(run, work) for work in rounds)
    return max(ends)


def _rounds(run: StudyRun, sizes: Sizes, boxes_per_frame: float = 0) -> Iterator[_Work]:
    active = run.config.active
    first, pool = active.initial if run.has_rounds else sizes.train, 0
    for index, frames in enumerate(active.frames_by_round(first, sizes.train)):
        yield _Work(pool, run.steps(index, frames), sizes.val)
        pool = sizes.train - frames
        if index * active.per_round * boxes_per_frame >= (active.box_budget or math.inf):
            return


class _Rates:
    """Seconds for a unit of each stage's work, and boxes to a frame: a variant's own, or else the whole study's."""

    def __init__(self) -> None:
        self._amounts: defaultdict[tuple[str | None, str], float] = defaultdict(float)
        self._units: defaultdict[tuple[str | None, str], float] = defaultdict(float)

    def add(self, variant: str, kind: str, amount: float, units: float) -> None:
        for key in ((variant, kind), (None, kind)) if amount and units else ():
            self._amounts[key] += amount
            self._units[key] += units

    def own(self, variant: str | None, kind: str) -> float | None:
        return self._amounts[variant, kind] / units if (units := self._units[variant, kind]) else None

    def of(self, variant: str | None, kind: str) -> float | None:
        return self.own(variant, kind) or self.own(None, kind)

    def seconds(self, run: StudyRun, work: _Work) -> float:
        step = self.of(run.variant, "train") or 0
        frame = self.of(run.variant, "evaluate") or _INFERENCE_SHARE * step / run.config.train.batch_size
        # One strategy's time says little of another's, but nearly all of them run the detector over the pool.
        return work.select * (self.own(run.variant, "select") or frame) + work.train * step + work.evaluate * frame


def _measure(runs: Sequence[StudyRun], sizes: Mapping[str, Sizes], live: Mapping[StudyRun, Status]) -> _Rates:
    rates = _Rates()
    for run in runs:
        finished = [Round(run.folder, index) for index in range(run.results() if run.has_rounds else 0)]
        for this, work in zip(finished, _rounds(run, sizes[run.variant]), strict=False):
            for stage, units in work._asdict().items():
                rates.add(run.variant, stage, getattr(this.seconds(), stage), units)
        if finished:
            purchase = Purchase.read(finished[-1].purchase)
            rates.add(run.variant, "boxes", sum(purchase.boxes), purchase.frames)
    for run, training in live.items():
        rates.add(run.variant, "train", training.seconds, training.steps)
    return rates


class Progress:
    def __init__(self, runs: Sequence[StudyRun], sizes: Mapping[str, Sizes], slots: int) -> None:
        self._runs, self._sizes, self._slots = runs, sizes, slots
        self._ended = sum(run.is_finished() for run in runs)
        self._shown: dict[StudyRun, int] = {}
        self._next_estimate = 0.0

    def started(self, run: StudyRun, slot: Slot, donor: StudyRun | None) -> None:
        self._shown[run] = run.results()
        logger.info("%s: started on %s%s.", run.name, slot, f", with round 0 from {donor.name}" if donor else "")

    def ended(self, run: StudyRun, failure: str | None) -> None:
        self._ended += 1
        count = f"{self._ended} of {len(self._runs)}"
        if failure:
            logger.warning("%s: failed (%s): %s", run.name, count, failure.splitlines()[0])
        else:
            logger.info("%s: finished (%s).", run.name, count)

    def update(self, jobs: Sequence[Job], waiting: Sequence[StudyRun]) -> None:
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

    def _new_rounds(self, run: StudyRun) -> list[str]:
        shown, self._shown[run] = self._shown[run], run.results()
        return [f"{run.name}: {describe_round(run, index)}." for index in range(shown, self._shown[run])]


def describe_round(run: StudyRun, index: int) -> str:
    this = Round(run.folder, index)
    purchase, mean_ap = Purchase.read(this.purchase), Outcome.read(this.outcome).mean_ap
    score = "" if mean_ap is None else f", mAP {mean_ap:.2f}"
    return f"round {index} of {run.config.active.rounds}, {purchase.frames} frames, {sum(purchase.boxes)} boxes{score}"
