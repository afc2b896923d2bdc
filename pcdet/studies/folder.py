"""A study's folder: one study at a time, only runs that can be compared, and round 0 made once."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pcdet.active.locking import locked
from pcdet.active.rounds import Round, has_trained
from pcdet.active.run_folder import claim, read_config, require_resumable
from pcdet.config.loading import FREE_SETTINGS, differences
from pcdet.config.schema import Config, DataConfig
from pcdet.datasets.base import Dataset
from pcdet.errors import UserError
from pcdet.files import creating
from pcdet.records import Version, require_format
from pcdet.run_files import CONFIG, is_run
from pcdet.studies.planning import Plan
from pcdet.studies.runs import Run

FORMAT_VERSION = 1

_MANIFEST = "study.json"
_ELSEWHERE = "Choose another --output"
_LEFT_TO_EACH_RUN = (*FREE_SETTINGS, "seed", "active.rounds", "active.memory_cap_gib", "active.strategy")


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
            if donor := self._donor(run):
                first = Round(run.folder, 0).folder
                for unfinished in run.folder.glob(f"*{first.name}*"):
                    shutil.rmtree(unfinished)
                with creating(first) as scratch:
                    source = Round(donor.folder, 0).folder  # Its files may be read-only.
                    shutil.copytree(source, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
        return donor

    def _donor(self, run: Run) -> Run | None:
        """A run that has finished the round 0 which this one lacks."""
        alike = () if run.results() else (other for other in self.runs if other.round_0 == run.round_0)
        return next((other for other in alike if other.results() and other.has_checkpoint(0)), None)


@contextmanager
def claim_study(output: Path, plan: Plan, open_data: Callable[[DataConfig], Dataset]) -> Iterator[StudyFolder]:
    """Hold `output`, which must be empty or hold a study with these settings, against other studies."""
    output.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in output.iterdir() if not path.name.startswith(".")}
    if names and _MANIFEST not in names:
        raise UserError(f"{output} is not empty (it holds '{min(names)}'), and is not a pcdet study. {_ELSEWHERE}.")
    with locked(output):
        stored = list(_stored_runs(output))
        _keep_common_settings(output, plan, is_bound=any(has_trained(Round(run.folder, 0).folder) for run in stored))
        for run in stored:
            _require_comparable(run, plan, open_data)
        planned = {run.name: run for run in plan.runs}
        folder = StudyFolder([*plan.runs, *(run for run in stored if run.name not in planned)], open_data)
        for run in stored:
            if run.config.data != (now := planned.get(run.name, run)).config.data:
                folder.prepare(now)  # Even a finished run must know where its data has moved, for the report.
        yield folder


def _stored_runs(output: Path) -> Iterator[Run]:
    for path in sorted(output.glob(f"*/seed_*/{CONFIG}")):
        if is_run(path.parent) and (run := Run(output, path.parts[-3], read_config(path))).folder == path.parent:
            yield run


def _keep_common_settings(output: Path, plan: Plan, is_bound: bool) -> None:
    """A strategy that joins later must meet the others on equal terms. Training on all labels has its own."""
    path = output / _MANIFEST
    if path.exists():
        require_format(path, FORMAT_VERSION)
    if not is_bound:
        _Manifest(format_version=FORMAT_VERSION, common=plan.common).write(path)
    elif any(run.has_rounds for run in plan.runs):
        changes = _changes(_Manifest.read(path).common, plan.common)
        if listed := "".join(f"\n  {line}" for line in changes):
            raise UserError(
                f"{output} holds a study with other settings:{listed}\n"
                f"{_ELSEWHERE}, restore them to resume, or give the change a name under study.variants."
            )


def _require_comparable(stored: Run, plan: Plan, open_data: Callable[[DataConfig], Dataset]) -> None:
    """A variant means the same for every seed, and the same data settings mean the same frames."""
    variants = {run.variant: run.config for run in plan.runs}
    if stored.variant in variants:
        config = variants[stored.variant].model_copy(update={"seed": stored.config.seed})
    elif alike := [one.data for one in variants.values() if not _changes(stored.config, one, within="data.")]:
        config = stored.config.model_copy(update={"data": alike[0]})
    else:
        return
    try:
        require_resumable(stored.folder, stored.command, config, open_data(config.data))
    except UserError as error:
        raise UserError(f"{error}\nOr move {stored.folder.parent} out of the study, to run it afresh.") from None


def _changes(old: Config, new: Config, within: str = "") -> list[str]:
    return [
        line for line in differences(old, new) if line.startswith(within) and not line.startswith(_LEFT_TO_EACH_RUN)
    ]
