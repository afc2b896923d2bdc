"""Finding run folders, and reading them for a report. Nothing here writes, locks, or imports a run's plugins."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pcdet.config.section import Role
from pcdet.errors import UserError
from pcdet.registry import STRATEGIES, STRATEGY_NAMES
from pcdet.reports.comparison.runs import STRATEGY_KEYS, LeftOut, Run
from pcdet.reports.summary import summarise
from pcdet.run_files import METRICS, is_run
from pcdet.runs.fingerprints import VALIDATION, Fingerprint
from pcdet.runs.manifest import Manifest
from pcdet.runs.migration import read_manifest
from pcdet.runs.rounds import Round, finished_rounds, require_no_gap
from pcdet.runs.status import read_versions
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
    manifest = read_manifest(folder)
    supervised = manifest.command == "train"
    require_no_gap(folder)
    rounds = [Round(folder, index) for index in range(finished_rounds(folder))]
    upcoming = Round(folder, len(rounds))
    waiting = upcoming.request.exists() and not upcoming.purchase.exists()
    if not ((folder / METRICS).exists() if supervised else rounds):
        cause = "is waiting for its first labels" if waiting else "is still running, was stopped or has failed"
        raise UserError(f"It has no score yet: it {cause}.")
    summary = summarise(folder, manifest, len(rounds))
    if any(len(one.class_boxes) != len(manifest.config.data.classes) for one in summary.rounds if one.ids):
        raise UserError("Its settings have other classes than its rounds. Restore run.json and config.yaml.")
    trainings = [folder] if supervised else [one.folder for one in rounds]
    return Run(
        folder=folder,
        manifest=manifest,
        summary=summary,
        given_name=_given_name(folder),
        options={} if supervised else _own_options(manifest),
        validation=Fingerprint.read(validation) if (validation := trainings[0] / VALIDATION).exists() else None,
        versions=tuple(dict.fromkeys(used for one in trainings for used in read_versions(one) or [None])),
        waiting=waiting,
    )


def _given_name(folder: Path) -> str | None:
    place = Path(os.path.normpath(folder.absolute()))
    return place.parent.name if _SEED_FOLDER.fullmatch(place.name) else None


def _own_options(manifest: Manifest) -> dict[str, Any]:
    strategy, settings = manifest.config.active.strategy, manifest.settings()
    if strategy.name in STRATEGY_NAMES:
        with suppress(ValidationError):
            checked = STRATEGIES[strategy.name].model_validate(strategy.options)
            if isinstance(checked, StagedStrategy):
                checked = checked.model_copy(update={"stages": tuple(sorted(set(checked.stages)))})
            return checked.model_dump(mode="json", exclude_defaults=True)
    own = {key.removeprefix(STRATEGY_KEYS): one for key, one in settings.items() if key.startswith(STRATEGY_KEYS)}
    return {name: value for name, (value, role) in own.items() if name != "name" and Role.SETUP not in role}
