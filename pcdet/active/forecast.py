"""What a campaign will ask of people and of this machine, before it begins."""

from contextlib import suppress
from dataclasses import dataclass

from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.engine.pace import measure_pace
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.launch import Place


@dataclass(frozen=True)
class Forecast:
    rounds: int
    """Round 0 included."""
    training_frames: int
    """To be labelled, at most."""
    validation_frames: int
    """To be labelled."""
    pool: int
    finished_rounds: int
    seconds: float | None
    """Of computing, for the rounds that are left. None if it could not be timed."""

    def __str__(self) -> str:
        validation = f", and for {self.validation_frames:,} validation frames" if self.validation_frames else ""
        text = f"The campaign asks for up to {self.training_frames:,} of the {self.pool:,} training frames{validation}."
        if self.finished_rounds >= self.rounds:
            return text
        if self.seconds is None:
            return f"{text} It has {self.rounds} round(s), whose time could not be measured on this machine."
        left = f"last {self.rounds - self.finished_rounds}" if self.finished_rounds else self.rounds
        return f"{text} Its {left} round(s) will take about {_roughly(self.seconds)} of computing on this machine."


def forecast(config: Config, dataset: Dataset, runtime: Runtime | None, finished_rounds: int = 0) -> Forecast:
    """Without a runtime, or if a trial scan cannot be read, it tells only the frames."""
    pool, validation = dataset.ids("train"), dataset.ids("val")
    own = list(filter(dataset.has_labels, pool)) if dataset.labelled_by_people else []
    has_boxes = any(len(dataset.labels(frame_id)) for frame_id in own)
    sizes = labelled_per_round(config, len(own) + (0 if has_boxes else config.active.initial), len(pool))
    seconds = None
    if runtime and pool and finished_rounds < len(sizes):
        with suppress(UserError):  # A damaged scan is reported when it is needed.
            pace = measure_pace(config, dataset.scans, pool, runtime)
            left = range(finished_rounds, len(sizes))
            steps = sum(config.for_round(index).train.total_steps(sizes[index]) for index in left)
            scanned = sum(len(pool) - sizes[index - 1] for index in left if index)
            frames = len(left) * len(validation) + scanned * (config.active.strategy.name != "random")
            seconds = (steps * pace.step + frames * pace.frame) / Place.here().size
    unlabelled = sum(not dataset.has_labels(frame_id) for frame_id in validation) * dataset.labelled_by_people
    return Forecast(len(sizes), sizes[-1] - len(own), unlabelled, len(pool), finished_rounds, seconds)


def labelled_per_round(config: Config, first: int, pool: int) -> list[int]:
    """The frames that each round trains on, if no box budget stops the run early."""
    sizes = [min(first, pool)]
    while len(sizes) <= config.active.rounds and sizes[-1] < pool:
        sizes.append(min(sizes[-1] + config.active.per_round, pool))
    return sizes


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
