"""From a run's records to its summary."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.config.schema import Config
from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.records import Record
from pcdet.reports.measures import metric_of
from pcdet.reports.summary import RoundSummary, RunSummary
from pcdet.run_files import METRICS

RESULT = "result.json"
_METRICS = TypeAdapter(dict[str, FiniteFloat])


class Result(Record):
    """What a run of `train` has learnt from, and reached."""

    purchase: Purchase
    outcome: Outcome


def summarise(
    run: Path, rounds: int, config: Config, train_frames: int, val_frames: int, simulated: bool
) -> RunSummary:
    """The first `rounds` rounds, which are finished."""
    finished = [Round(run, index) for index in range(rounds)]
    notes = Outcome.read(finished[-1].outcome).notes if finished else ()
    return RunSummary(config, tuple(map(_summarise_round, finished)), train_frames, val_frames, simulated, notes)


def _summarise_round(this: Round) -> RoundSummary:
    purchase, outcome = Purchase.read(this.purchase), Outcome.read(this.outcome)
    return _summarise_training(this.folder, this.index, purchase, outcome, this.seconds().model_dump())


def summarise_supervised(run: Path, config: Config, train_frames: int, val_frames: int, simulated: bool) -> RunSummary:
    """A finished run of `train`, as one round. Without its result.json, its metrics tell the scores."""
    if (run / RESULT).exists():
        result = Result.read(run / RESULT)
        only, notes = _summarise_training(run, 0, result.purchase, result.outcome, {}), result.outcome.notes
    else:
        metrics, classes = _read_metrics(run), config.data.classes
        metric = metric_of(metrics, classes)
        class_ap = metric.figures(metrics, classes, metric.headline)
        mean_ap = fmean(class_ap.values()) if class_ap else None
        only, notes = RoundSummary(0, train_frames, (), (), mean_ap, class_ap, {}, metrics), ()
    return RunSummary(config, (only,), train_frames, val_frames, simulated, notes)


def _summarise_training(
    folder: Path, index: int, purchase: Purchase, outcome: Outcome, seconds: Mapping[str, float]
) -> RoundSummary:
    return RoundSummary(
        index=index,
        frames=purchase.frames,
        class_boxes=purchase.boxes,
        class_frames=purchase.frames_with,
        mean_ap=outcome.mean_ap,
        class_ap=outcome.class_ap,
        seconds=seconds,
        metrics=_read_metrics(folder),
        ids=purchase.ids,
        label_digest=purchase.label_digest,
        validation_digest=outcome.validation_digest,
    )


def _read_metrics(folder: Path) -> dict[str, float]:
    """Empty if there is no metrics.json."""
    if not (path := folder / METRICS).exists():
        return {}
    try:
        return _METRICS.validate_json(read_text(path))
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None
