"""Finding run folders, and reading them for a report. Nothing here writes, locks, or imports a run's plugins."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pcdet.active.fingerprints import VALIDATION, Fingerprint
from pcdet.active.rounds import Round, finished_rounds
from pcdet.active.run_folder import read_config, read_manifest
from pcdet.active.summarising import summarise, summarise_supervised
from pcdet.config.schema import StrategyConfig
from pcdet.datasets.simulator import MARKER
from pcdet.errors import UserError
from pcdet.evaluation.scores import SIMULATED_NOTE
from pcdet.files import read_text
from pcdet.reports.comparison.runs import LeftOut, Run
from pcdet.reports.versions import read_versions
from pcdet.run_files import CONFIG, METRICS, is_run
from pcdet.strategies.base import BUILT_IN, STRATEGIES
from pcdet.strategies.staged import StagedStrategy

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
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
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
    manifest, config = read_manifest(folder), read_config(folder / CONFIG)
    supervised, splits = manifest.command == "train", (manifest.train_ids, manifest.val_ids)
    train_frames, val_frames = (int(size[0]) if (size := re.match(r"\d+", split)) else 0 for split in splits)
    simulation = _simulation(config.data.root)
    simulated = config.data.name == "simulated" if simulation is None else bool(simulation)
    rounds = [Round(folder, index) for index in range(finished_rounds(folder))]
    upcoming = Round(folder, len(rounds))
    waiting = upcoming.request.exists() and not upcoming.purchase.exists()
    if supervised and (folder / METRICS).exists():
        summary = summarise_supervised(folder, config, train_frames, val_frames, simulated)
    elif rounds:
        summary = summarise(folder, len(rounds), config, train_frames, val_frames, simulated)
    else:
        cause = "is waiting for its first labels" if waiting else "is still running, was stopped or has failed"
        raise UserError(f"It has no score yet: it {cause}.")
    if any(len(one.class_boxes) != len(config.data.classes) for one in summary.rounds if one.ids):
        raise UserError("Its config.yaml has other classes than its rounds. Restore the file.")
    if summary.rounds[0].ids:
        # What the run saw outranks what its data folder holds today.
        summary = replace(summary, simulated=SIMULATED_NOTE in summary.ap_notes)
    trainings = [folder] if supervised else [one.folder for one in rounds]
    return Run(
        folder=folder,
        summary=summary,
        supervised=supervised,
        given_name=_given_name(folder),
        options={} if supervised else _own_options(config.active.strategy),
        splits=splits,
        simulation=simulation,
        validation=Fingerprint.read(validation) if (validation := trainings[0] / VALIDATION).exists() else None,
        versions=tuple(dict.fromkeys(used for one in trainings for used in read_versions(one) or [None])),
        waiting=waiting,
    )


def _given_name(folder: Path) -> str | None:
    place = Path(os.path.normpath(folder.absolute()))
    return place.parent.name if _SEED_FOLDER.fullmatch(place.name) else None


def _simulation(root: Path) -> str | None:
    with suppress(OSError, UserError):
        if root.is_dir():
            return read_text(root / MARKER) if (root / MARKER).exists() else ""
    return None


def _own_options(strategy: StrategyConfig) -> dict[str, Any]:
    if strategy.name in BUILT_IN:
        with suppress(ValidationError):
            checked = STRATEGIES[strategy.name].model_validate(strategy.options)
            if isinstance(checked, StagedStrategy):
                checked = checked.model_copy(update={"stages": tuple(sorted(set(checked.stages)))})
            return checked.model_dump(mode="json", exclude_defaults=True)
    return strategy.options
