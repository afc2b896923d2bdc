"""What a campaign will ask of people and of this machine, before it begins."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.engine.pace import measure_pace
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.launch import Place
from pcdet.runs.rounds import Request, Round, finished_rounds


@dataclass(frozen=True)
class Forecast:
    rounds: int
    """The campaign has so many rounds, round 0 included."""
    training_frames: int
    """The most that will be asked for whole. Frames that people have labelled already do not count."""
    regions: int
    """The most that will be asked for, if single boxes are bought."""
    validation_frames: int
    """People have yet to label so many validation frames."""
    pool: int
    finished_rounds: int
    seconds: float | None
    """The rounds that are left will compute for so long. It is None if that could not be timed."""

    def __str__(self) -> str:
        validation = f", and for {self.validation_frames:,} validation frames" if self.validation_frames else ""
        asked = f"up to {self.training_frames:,}" if self.training_frames else "none"
        regions = f" whole, and for up to {self.regions:,} regions of the others" if self.regions else ""
        text = f"The campaign asks for {asked} of the {self.pool:,} training frames{regions}{validation}."
        if self.finished_rounds >= self.rounds:
            return text
        if self.seconds is None:
            return f"{text} It has {self.rounds} round(s), whose time could not be measured on this machine."
        left = f"last {self.rounds - self.finished_rounds}" if self.finished_rounds else self.rounds
        return f"{text} Its {left} round(s) will take about {_roughly(self.seconds)} of computing on this machine."


def forecast(config: Config, dataset: Dataset, runtime: Runtime | None, run: Path) -> Forecast:
    """The run need not have begun."""
    pool, validation = dataset.ids("train"), dataset.ids("val")
    own = list(filter(dataset.has_labels, pool)) if config.data.asks_people else []
    scored = list(filter(dataset.has_labels, validation)) if config.data.asks_people else validation
    if (request := Round(run, 0).request).exists():
        first = len(Request.read(request).training)
    else:
        first = len(own) + (0 if any(len(dataset.labels(one)) for one in own) else config.active.initial)
    sizes = config.active.frames_by_round(first, len(pool))
    by_box = config.active.unit == "boxes"
    whole, finished = sizes[:1] * len(sizes) if by_box else sizes, finished_rounds(run)

    seconds = None
    if runtime and pool and (left := range(finished, len(sizes))):
        # If these faults last, the run reports them when it meets them.
        with suppress(UserError, torch.OutOfMemoryError):
            pace = measure_pace(config, dataset.scans, pool, runtime)
            steps = sum(config.for_round(index).train.total_steps(sizes[index]) for index in left)
            scanned = sum(len(pool) - whole[index - 1] for index in left if index)
            frames = len(left) * len(validation) + scanned * (config.active.strategy.name != "random" or by_box)
            learning = config.train.self_training
            frames += 2 * len(left) * learning.stages * min(learning.frames, len(pool))
            seconds = (steps * pace.step + frames * pace.frame) / Place.here().size
    regions = by_box * (len(sizes) - 1) * config.active.per_round
    asked = max(whole[-1] - len(own), 0), regions, len(validation) - len(scored)
    return Forecast(len(sizes), *asked, len(pool), finished, seconds)


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
