"""The time that a study has left, from the rates that its runs have shown so far."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pcdet.active.rounds import Round
from pcdet.studies.jobs import Training
from pcdet.studies.runs import Run

_INFERENCE_SHARE = 1 / 3
"""Of a training step's time for a frame. It stands in until an evaluation has been timed."""


class Sizes(NamedTuple):
    """The frames of a run's two splits."""

    train: int
    val: int


class _Work(NamedTuple):
    """A round's stages, named as in `Seconds`."""

    select: int
    """Frames in the pool."""
    train: int
    """Steps."""
    evaluate: int
    """Frames."""


def seconds_left(
    left: Sequence[Run], every: Sequence[Run], sizes: Callable[[Run], Sizes], live: Mapping[Run, Training], slots: int
) -> float | None:
    """For the runs that are `left`, or None before any step has been timed. A box budget may end them sooner."""
    rates = _Rates()
    for run in every:
        for index, work in enumerate(list(_rounds(run, sizes(run)))[: run.results() if run.has_rounds else 0]):
            for stage, seconds in Round(run.folder, index).seconds():
                rates.add(run, stage, seconds, getattr(work, stage))
    for run, training in live.items():
        rates.add(run, "train", training.seconds, training.steps)
    if rates.of(None, "train") is None:
        return None

    times = []
    for position, run in enumerate(left):
        rounds = list(_rounds(run, sizes(run)))[run.results() :]
        if not run.results() and any(run.shares_round_0_with(other) for other in (*left[:position], *_begun(every))):
            rounds = rounds[1:]
        if rounds and run in live:
            rounds[0] = rounds[0]._replace(select=0, train=live[run].steps_left)
        times.append(sum(rates.seconds(run, work) for work in rounds))
    return _makespan(times, slots)


def _begun(runs: Sequence[Run]) -> Iterator[Run]:
    return (run for run in runs if run.results())


def _rounds(run: Run, sizes: Sizes) -> Iterator[_Work]:
    active, batch_size = run.config.active, run.config.train.batch_size
    frames, pool = min(active.initial if run.has_rounds else sizes.train, sizes.train), 0
    for index in range(active.rounds + 1):
        yield _Work(pool, run.epochs(index) * math.ceil(frames / batch_size), sizes.val)
        if not (pool := sizes.train - frames):
            return
        frames += min(active.per_round, pool)


def _makespan(times: Sequence[float], slots: int) -> float:
    ends = [0.0] * slots
    for seconds in times:
        ends[ends.index(min(ends))] += seconds
    return max(ends)


class _Rates:
    """Seconds for a unit of each stage's work: a variant's own where it has been timed, or else the study's."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str | None, str], float] = {}
        self._units: Counter[tuple[str | None, str]] = Counter()

    def add(self, run: Run, stage: str, seconds: float, units: int) -> None:
        for key in ((run.variant, stage), (None, stage)) if units and seconds else ():
            self._seconds[key] = self._seconds.get(key, 0) + seconds
            self._units[key] += units

    def of(self, variant: str | None, stage: str) -> float | None:
        return self._seconds[variant, stage] / units if (units := self._units[variant, stage]) else None

    def seconds(self, run: Run, work: _Work) -> float:
        step = self.of(run.variant, "train") or self.of(None, "train") or 0
        guess = _INFERENCE_SHARE * step / run.config.train.batch_size
        frame = self.of(run.variant, "evaluate") or self.of(None, "evaluate") or guess
        # One strategy's time says little of another's, but nearly all of them run the detector over the pool.
        return work.select * (self.of(run.variant, "select") or frame) + work.train * step + work.evaluate * frame
