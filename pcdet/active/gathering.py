"""Finding run folders, and reading them for a report. Nothing here writes, locks, or imports a run's plugins."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from pcdet.active.rounds import Round
from pcdet.active.run_folder import is_run, read_config, read_manifest
from pcdet.active.summarising import read_metrics, summarise
from pcdet.config.schema import Config, StrategyConfig
from pcdet.datasets.simulator import MARKER
from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.reports.comparison.runs import LeftOut, Run
from pcdet.reports.measures import metric_of
from pcdet.reports.summary import RoundSummary, RunSummary
from pcdet.strategies.base import BUILT_IN, STRATEGIES

MAX_DEPTH = 4

_SEED_FOLDER = re.compile(r"seed_\d+")


def gather(paths: Iterable[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Each run at or below the paths, once. One that has no result is left out, with the reason."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise UserError(f"{path} is not a folder. Give the --output of `train-active`, `train` or `study`.")
        if not any(map(is_run, found := list(_candidates(path, MAX_DEPTH)))):
            raise UserError(
                f"{path} is not a pcdet run, and holds none within {MAX_DEPTH} levels: there is no run.json. "
                "Give the --output of `train-active`, `train` or `study`."
            )
        folders |= {folder.resolve(): folder for folder in found}
    runs, left_out = [], []
    for folder in folders.values():
        try:
            runs.append(read_run(folder))
        except UserError as error:
            left_out.append(LeftOut(folder, str(error)))
    return runs, left_out


def _candidates(folder: Path, depth: int) -> Iterator[Path]:
    try:
        if is_run(folder) or _SEED_FOLDER.fullmatch(folder.name):
            yield folder
        elif depth:
            for child in sorted(child for child in folder.iterdir() if child.is_dir() and child.name[0] != "."):
                yield from _candidates(child, depth - 1)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Name the runs one by one.") from None


def read_run(folder: Path) -> Run:
    if not is_run(folder):
        raise UserError("It has not begun, or failed before its first round.")
    manifest, config = read_manifest(folder), read_config(folder / "config.yaml")
    supervised, splits = manifest.command == "train", (manifest.train_ids, manifest.val_ids)
    simulation = _simulation(config.data.root)
    train_frames, val_frames = (int(size[0]) if (size := re.match(r"\d+", split)) else 0 for split in splits)
    if supervised:
        summary = RunSummary(config, (_only_round(folder, config, train_frames),), train_frames, val_frames, False)
    else:
        summary = summarise(folder, _finished_rounds(folder), config, train_frames, val_frames, False)
    said = "The data is simulated." in summary.ap_notes
    summary = replace(summary, simulated=said or (supervised and bool(simulation)))
    place = folder.absolute() if _SEED_FOLDER.fullmatch(folder.name) else folder.resolve()
    name = place.parent.name if _SEED_FOLDER.fullmatch(place.name) else None
    options = {} if supervised else _own_options(config.active.strategy)
    return Run(folder, summary, supervised, name, options, splits, simulation)


def _finished_rounds(folder: Path) -> int:
    if finished := len(list(takewhile(lambda index: Round(folder, index).outcome.exists(), count()))):
        return finished
    first = Round(folder, 0)
    if first.request.exists() and not first.purchase.exists():
        raise UserError("It is waiting for its first labels.")
    raise UserError("No round is finished. It is still running, was stopped or has failed.")


def _only_round(folder: Path, config: Config, frames: int) -> RoundSummary:
    if not (metrics := read_metrics(folder)):
        raise UserError("It has no scores. It is still running, was stopped or has failed.")
    metric = metric_of(metrics, config.data.classes)
    class_ap = metric.figures(metrics, config.data.classes, metric.headline)
    return RoundSummary(0, frames, (), (), fmean(class_ap.values()) if class_ap else None, class_ap, {}, metrics)


def _simulation(root: Path) -> str | None:
    with suppress(OSError, UserError):
        if root.is_dir():
            return read_text(root / MARKER) if (root / MARKER).exists() else ""
    return None


def _own_options(strategy: StrategyConfig) -> dict[str, Any]:
    if strategy.name in BUILT_IN:
        with suppress(ValidationError):
            checked = STRATEGIES[strategy.name].model_validate(strategy.options)
            return checked.model_dump(mode="json", exclude_defaults=True)
    return strategy.options
