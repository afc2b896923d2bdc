"""A study's folder: one study at a time, only runs that can be compared, and round 0 made once."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from pcdet.active.rounds import Round
from pcdet.active.run_folder import claim, is_run, read_config, require_resumable
from pcdet.config.loading import FREE_SETTINGS, differences
from pcdet.config.schema import Config, DataConfig
from pcdet.datasets.base import Dataset
from pcdet.errors import UserError
from pcdet.files import creating
from pcdet.records import Version
from pcdet.studies.planning import Plan
from pcdet.studies.runs import Run

FORMAT_VERSION = 1

_MANIFEST, _LOCK = "study.json", ".lock"
_ELSEWHERE = "Choose another --output"


class _Manifest(Version):
    common: Config


@dataclass(frozen=True)
class StudyFolder:
    runs: Sequence[Run]
    """Those that are planned, then those of earlier calls."""
    open_data: Callable[[DataConfig], Dataset]

    def prepare(self, run: Run) -> Run | None:
        """Give a run its folder and its settings. Returns the run from which it got round 0, if there is one."""
        with claim(run.folder, run.command, run.config, self.open_data(run.config.data)):
            if donor := self.donor(run):
                first = Round(run.folder, 0).folder
                with creating(first) as scratch:
                    shutil.copytree(Round(donor.folder, 0).folder, scratch, dirs_exist_ok=True)
                    shutil.rmtree(first, ignore_errors=True)
        return donor

    def donor(self, run: Run) -> Run | None:
        """A run that has finished the round 0 which this one lacks."""
        twins = () if run.results() else filter(run.shares_round_0_with, self.runs)
        return next((twin for twin in twins if _has_first_detector(twin)), None)


@contextmanager
def claim_study(output: Path, plan: Plan, open_data: Callable[[DataConfig], Dataset]) -> Iterator[StudyFolder]:
    """Hold `output`, which must be empty or hold a study with these settings, against other studies."""
    output.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in output.iterdir() if not path.name.startswith(".")}
    if names and _MANIFEST not in names:
        raise UserError(f"{output} is not empty (it holds '{min(names)}'), and is not a pcdet study. {_ELSEWHERE}.")
    try:
        lock = FileLock(output / _LOCK, blocking=False).acquire()
    except Timeout:
        raise UserError(f"{output} is in use by another pcdet process. {_ELSEWHERE}, or wait for it.") from None
    with lock:
        stored = list(_stored_runs(output))
        _keep_common_settings(output, plan, is_bound=any(run.has_rounds for run in stored))
        for run in stored:
            _require_comparable(run, plan, open_data)
        planned = {run.name for run in plan.runs}
        yield StudyFolder([*plan.runs, *(run for run in stored if run.name not in planned)], open_data)


def _stored_runs(output: Path) -> Iterator[Run]:
    for path in sorted(output.glob("*/seed_*/config.yaml")):
        if is_run(path.parent) and (run := Run(output, path.parts[-3], read_config(path))).folder == path.parent:
            yield run


def _keep_common_settings(output: Path, plan: Plan, is_bound: bool) -> None:
    """A strategy that joins later must meet the others on equal terms. Training on all labels has its own."""
    path = output / _MANIFEST
    if path.exists() and (version := Version.read(path).format_version) != FORMAT_VERSION:
        raise UserError(f"{output} is a study of format {version}; this pcdet reads {FORMAT_VERSION}. Upgrade pcdet.")
    if not is_bound:
        _Manifest(format_version=FORMAT_VERSION, common=plan.common).write(path)
    elif any(run.has_rounds for run in plan.runs):
        free = (*FREE_SETTINGS, "seed", "active.rounds", "active.strategy")
        changes = [line for line in differences(_Manifest.read(path).common, plan.common) if not line.startswith(free)]
        if listed := "".join(f"\n  {line}" for line in changes):
            raise UserError(
                f"{output} holds a study with other settings:{listed}\n"
                f"{_ELSEWHERE}, restore them to resume, or give the change a name under study.variants."
            )


def _require_comparable(stored: Run, plan: Plan, open_data: Callable[[DataConfig], Dataset]) -> None:
    """A variant means the same for every seed, and the same data settings mean the same frames."""
    if namesake := next((run for run in plan.runs if run.variant == stored.variant), None):
        stored = replace(stored, config=namesake.config.model_copy(update={"seed": stored.config.seed}))
    if any(run.config.data == stored.config.data for run in plan.runs):
        require_resumable(stored.folder, stored.command, stored.config, open_data(stored.config.data))


def _has_first_detector(run: Run) -> bool:
    return run.results() > 0 and (Round(run.folder, 0).folder / "checkpoint.pth").exists()
