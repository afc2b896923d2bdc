"""From a run's records to its summary."""

from pathlib import Path

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.config.schema import Config
from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.reports.summary import RoundSummary, RunSummary

_METRICS = TypeAdapter(dict[str, FiniteFloat])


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
    scores = outcome.mean_ap, outcome.class_ap
    details = read_metrics(this.folder), purchase.ids, purchase.label_digest, outcome.validation_digest
    return RoundSummary(this.index, *counts, *scores, this.seconds().model_dump(), *details)


def read_metrics(folder: Path) -> dict[str, float]:
    """Empty if there is no metrics.json."""
    if not (path := folder / "metrics.json").exists():
        return {}
    try:
        return _METRICS.validate_json(read_text(path))
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None
