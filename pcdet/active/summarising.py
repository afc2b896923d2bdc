"""From a run's records to its summary."""

from pathlib import Path

from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.config.schema import Config
from pcdet.reports.summary import RoundSummary, RunSummary


def summarise(
    run: Path, rounds: int, config: Config, train_frames: int, val_frames: int, simulated: bool
) -> RunSummary:
    """The first `rounds` rounds, which are finished."""
    finished = [Round(run, index) for index in range(rounds)]
    notes = Outcome.read(finished[-1].outcome).notes if finished else ()
    return RunSummary(config, tuple(map(_summarise_round, finished)), train_frames, val_frames, simulated, notes)


def _summarise_round(this: Round) -> RoundSummary:
    purchase, outcome = Purchase.read(this.purchase), Outcome.read(this.outcome)
    counts = purchase.frames, purchase.boxes, purchase.frames_with
    return RoundSummary(this.index, *counts, outcome.mean_ap, outcome.class_ap, this.seconds().model_dump())
