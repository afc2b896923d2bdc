"""Claiming a folder for one run, so that nothing else is overwritten or mixed into it."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pcdet.active.locking import locked
from pcdet.active.rounds import Round, has_trained
from pcdet.config.loading import FREE_SETTINGS, differences, dump_config
from pcdet.config.schema import ActiveConfig, Config
from pcdet.config.yaml_text import read_layer
from pcdet.datasets.base import Dataset
from pcdet.errors import UserError
from pcdet.files import write_text
from pcdet.records import Version, require_format
from pcdet.run_files import CONFIG, MANIFEST, is_run

FORMAT_VERSION = 1

Command = Literal["train", "train-active"]

_OPEN_POOL = "open to new clouds, and labelled by people"
_ELSEWHERE = "Choose another --output"


class Manifest(Version):
    command: Command
    train_ids: str
    val_ids: str


@contextmanager
def claim(folder: Path, command: Command, config: Config, dataset: Dataset) -> Iterator[None]:
    """Hold `folder`, which must be empty or hold this same run, against other processes."""
    manifest = _manifest(command, dataset)
    _make_folder(folder)
    with locked(folder):
        if (folder / MANIFEST).exists():
            _require_same_run(folder, manifest, config)
        else:
            manifest.write(folder / MANIFEST)
        write_text(folder / CONFIG, dump_config(config))
        for unfinished in folder.glob("round_*/.*.partial/"):  # A package, whose process was killed.
            shutil.rmtree(unfinished, ignore_errors=True)
        try:
            yield
        except UserError:
            # A run that failed before it had anything to keep must not bind the folder to its faulty settings.
            if _contents(folder) == {MANIFEST, CONFIG}:
                (folder / CONFIG).unlink()
                (folder / MANIFEST).unlink()
            raise


def require_resumable(folder: Path, command: Command, config: Config, dataset: Dataset) -> None:
    """Refuse the run in `folder` as `claim` would, but write nothing."""
    _require_same_run(folder, _manifest(command, dataset), config)


def _manifest(command: Command, dataset: Dataset) -> Manifest:
    asks_people = command == "train-active" and dataset.labelled_by_people
    return Manifest(
        format_version=FORMAT_VERSION,
        command=command,
        train_ids=_OPEN_POOL if asks_people else _describe_split(dataset.ids("train")),
        val_ids=_describe_split(dataset.ids("val")),
    )


def read_people_run(folder: Path) -> Config:
    """The settings of a run that takes labels from people. It may be in use."""
    if not is_run(folder):
        raise UserError(f"{folder} is not a pcdet run. Give the --output of `pcdet train-active`, then the export.")
    if read_manifest(folder).train_ids != _OPEN_POOL:
        raise UserError(
            f"{folder} is a run that asks for no labels. Only `pcdet train-active` does, on data that `pcdet init` "
            "has set up, with data.labelled_by_people on."
        )
    return read_config(folder / CONFIG)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = _contents(folder)
    except OSError as error:
        raise UserError(f"{folder} cannot be a run folder: {error.strerror}. {_ELSEWHERE}.") from None
    if names and MANIFEST not in names:
        raise UserError(f"{folder} is not empty (it holds '{min(names)}'), and is not a pcdet run. {_ELSEWHERE}.")


def read_manifest(folder: Path) -> Manifest:
    require_format(folder / MANIFEST, FORMAT_VERSION)
    return Manifest.read(folder / MANIFEST)


def _require_same_run(folder: Path, manifest: Manifest, config: Config) -> None:
    began = read_manifest(folder)
    if began.command != manifest.command:
        raise UserError(f"{folder} holds a run of `pcdet {began.command}`. {_ELSEWHERE}.")
    changes = []
    # Only a run that was stopped between its first two writes may lack its settings.
    if _contents(folder) != {MANIFEST}:
        free = tuple(_free_settings(folder, began, config))
        changes += [line for line in differences(read_config(folder / CONFIG), config) if not line.startswith(free)]
    if began.train_ids != manifest.train_ids:
        changes.append(f"the frames of the training split: were {began.train_ids}, now {manifest.train_ids}")
    if began.val_ids != manifest.val_ids:
        changes.append(f"the frames of the validation split: were {began.val_ids}, now {manifest.val_ids}")
    if changes:
        listed = "".join(f"\n  {line}" for line in changes)
        raise UserError(f"{folder} holds a run with other settings:{listed}\n{_ELSEWHERE}, or restore them to resume.")


def _free_settings(folder: Path, began: Manifest, config: Config) -> Iterator[str]:
    """Those that nothing in the folder depends on. Each is the start of a key."""
    yield from FREE_SETTINGS
    if not has_trained(folder if began.command == "train" else Round(folder, 0).folder):
        yield "train.batch_size"
        if began.train_ids == _OPEN_POOL:
            # The first labels may show the classes or anchors to be wrong. Only the choice of frames is made so far.
            yield from (name for name in Config.model_fields if name not in ("seed", "active"))
            yield from (f"active.{name}" for name in ActiveConfig.model_fields if name != "initial")
    if began.command == "train":
        yield "active."
    if not Round(folder, 1).is_ordered():
        yield "active.memory_cap_gib"
    if not Round(folder, config.active.rounds + 1).is_ordered():
        yield "active.rounds"


def read_config(path: Path) -> Config:
    # Not `load_config`, which would import the plugins that the file names.
    try:
        return Config.model_validate(read_layer(path).settings)
    except (OSError, ValidationError):
        raise UserError(f"{path} is missing or damaged, so the run cannot resume. {_ELSEWHERE}.") from None


def _contents(folder: Path) -> set[str]:
    """Without hidden files: the lock, unfinished writes and a file manager's litter."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def _describe_split(ids: Iterable[str]) -> str:
    ordered = sorted(ids)
    digest = hashlib.blake2b("\0".join(ordered).encode(), digest_size=6).hexdigest()
    return f"{len(ordered)} ids with digest {digest}"
