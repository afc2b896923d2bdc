"""A study's folder: one study at a time, only runs that can be compared, and round 0 made once."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pcdet.active.claiming import claim_run, describe
from pcdet.active.oracle import DatasetOracle, Labelled, held_labels
from pcdet.config.data import DataConfig
from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import Change, Settings, differences, settings_of
from pcdet.datasets.base import Dataset
from pcdet.errors import UserError
from pcdet.files import creating, read_text
from pcdet.records import Version, format_of
from pcdet.run_files import is_run
from pcdet.runs.fingerprints import TRAINING, require_unchanged
from pcdet.runs.folder import locked, require_resumable
from pcdet.runs.manifest import file_digests, plugin_digests
from pcdet.runs.migration import read_manifest, upgrade_study
from pcdet.runs.rounds import Round, has_trained
from pcdet.studies.planning import Plan
from pcdet.studies.runs import StudyRun

FORMAT_VERSION = 2

_MANIFEST = "study.json"
_ELSEWHERE = "Choose another --output"
_LEFT_TO_EACH_RUN = Role.SETUP | Role.STRATEGY | Role.EXTENT | Role.UNTIL_FIRST_SELECTION


class _Manifest(Version):
    common: Config
    digests: dict[str, str]


@dataclass(frozen=True)
class StudyFolder:
    runs: Sequence[StudyRun]
    """The planned runs come first, and then those of earlier calls."""
    open_data: Callable[[DataConfig], Dataset]
    digests: Mapping[str, Mapping[str, str]]
    """Each variant has the digests that its files and plugins had when the study began."""

    def prepare(self, run: StudyRun) -> StudyRun | None:
        """Give a run its folder and its settings. Returns the run from which it got round 0, if there is one."""
        if (now := _digests(run.config)) != self.digests.get(run.variant, now):
            raise UserError("A plugin or train.pretrained has changed since the study began. Restore it to resume.")
        with claim_run(run.folder, run.command, run.config, self.open_data(run.config.data)):
            if donor := self._donor(run):
                first = Round(run.folder, 0).folder
                for unfinished in run.folder.glob(f"*{first.name}*"):
                    shutil.rmtree(unfinished)
                with creating(first) as scratch:
                    source = Round(donor.folder, 0).folder  # Its files may be read-only.
                    shutil.copytree(source, scratch, copy_function=shutil.copyfile, dirs_exist_ok=True)
        return donor

    def _donor(self, run: StudyRun) -> StudyRun | None:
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
        digests = {
            variant: _digests(config) for variant, config in {run.variant: run.config for run in plan.runs}.items()
        }
        planned = {run.name: run for run in plan.runs}
        folder = StudyFolder([*plan.runs, *(run for run in stored if run.name not in planned)], open_data, digests)
        for run in stored:
            if run.config.data != (now := planned.get(run.name, run)).config.data:
                folder.prepare(now)  # Even a finished run must know where its data has moved, for the report.
        yield folder


def _stored_runs(output: Path) -> Iterator[StudyRun]:
    for folder in filter(is_run, sorted(output.glob("*/seed_*"))):
        if (run := StudyRun(output, folder.parent.name, read_manifest(folder).config)).folder == folder:
            yield run


def _digests(config: Config) -> dict[str, str]:
    return file_digests(config) | plugin_digests(config)


def _read_manifest(path: Path) -> _Manifest:
    if format_of(path, FORMAT_VERSION) == FORMAT_VERSION:
        return _Manifest.read(path)
    try:
        return _Manifest(**upgrade_study(json.loads(read_text(path))))
    except (ValueError, KeyError):
        raise UserError(f"{path} is damaged. Restore it, or choose another --output.") from None


def _keep_common_settings(output: Path, plan: Plan, is_bound: bool) -> None:
    """A strategy that joins later must meet the others on equal terms. Training on all labels has its own."""
    path = output / _MANIFEST
    if path.exists():
        format_of(path, FORMAT_VERSION)
    if not is_bound:
        _Manifest(format_version=FORMAT_VERSION, common=plan.common, digests=file_digests(plan.common)).write(path)
    elif any(run.has_rounds for run in plan.runs):
        began = _read_manifest(path)
        is_same_path = began.common.train.pretrained == plan.common.train.pretrained
        digests = (began.digests if is_same_path else {}) | file_digests(plan.common)
        changes = _changes(settings_of(began.common, began.digests), settings_of(plan.common, digests))
        if listed := "".join(f"\n  {line}" for line in changes):
            raise UserError(
                f"{output} holds a study with other settings:{listed}\n"
                f"{_ELSEWHERE}, restore them to resume, or give the change a name under study.variants."
            )


def _require_comparable(stored: StudyRun, plan: Plan, open_data: Callable[[DataConfig], Dataset]) -> None:
    """A variant means the same for every seed, and the same data settings mean the same frames."""
    variants = {run.variant: run.config for run in plan.runs}
    if stored.variant in variants:
        config = variants[stored.variant].model_copy(update={"seed": stored.config.seed})
    elif alike := [one.data for one in variants.values() if _has_same_data(stored.config, one)]:
        config = stored.config.model_copy(update={"data": alike[0]})
    else:
        return
    try:
        dataset = open_data(config.data)
        require_resumable(stored.folder, describe(stored.command, config, dataset))
        _require_same_labels(stored, dataset)
    except UserError as error:
        raise UserError(f"{error}\nOr move {stored.folder.parent} out of the study, to run it afresh.") from None


def _require_same_labels(run: StudyRun, dataset: Dataset) -> None:
    """A run that is finished does not look at its frames again, but later ones will be compared with it."""
    if run.has_rounds:
        oracle, labelled = DatasetOracle(dataset, run.config), cast(Labelled, {})
        for index in range(run.results()):
            labelled = oracle.deliver(Round(run.folder, index), labelled)
    elif run.results():
        require_unchanged(run.folder / TRAINING, held_labels(dataset), dataset.scans.points, is_used=True)


def _has_same_data(one: Config, other: Config) -> bool:
    return not any(change.key.startswith("data.") for change in _changes(settings_of(one), settings_of(other)))


def _changes(old: Settings, new: Settings) -> list[Change]:
    return [
        one
        for one in differences(old, new)
        if not one.role & _LEFT_TO_EACH_RUN and not one.key.startswith(("seed", "active.strategy."))
    ]
