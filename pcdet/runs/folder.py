"""Claiming a folder for one run, so that nothing else is overwritten or mixed into it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pcdet.config.loading import dump_config
from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import Change, differences, settings_of
from pcdet.errors import UserError
from pcdet.files import write_text
from pcdet.run_files import CONFIG, LABEL_RECORD, MANIFEST, VAL_IDS, is_run
from pcdet.runs.manifest import Manifest, file_digests
from pcdet.runs.migration import read_manifest
from pcdet.runs.rounds import Round, has_trained, require_no_gap
from pcdet.runs.status import STATUS, Status

_ELSEWHERE = "Choose another --output"
_BEGINNINGS = {MANIFEST, CONFIG, VAL_IDS, STATUS}
"""A run that has no other files has nothing to keep."""


@contextmanager
def claim(folder: Path, manifest: Manifest, validation: Sequence[str] = ()) -> Iterator[Manifest]:
    """Hold `folder`, which must be empty or hold this same run, against other processes.

    The run keeps its own list of the `validation` frames, since the user's may change. Yields what is now on record.
    """
    _make_folder(folder)
    with locked(folder):
        if is_run(folder):
            manifest = require_resumable(folder, manifest)
        else:
            manifest.write(folder / MANIFEST)  # From now on, the folder is a run.
        write_text(folder / CONFIG, dump_config(manifest.config))
        manifest.write(folder / MANIFEST)
        if validation:
            write_text(folder / VAL_IDS, "".join(f"{frame_id}\n" for frame_id in validation))
        for unfinished in folder.glob("round_*/.*.partial/"):  # A package, whose process was killed.
            shutil.rmtree(unfinished, ignore_errors=True)
        try:
            yield manifest
        except BaseException as error:
            with suppress(OSError, UserError):  # On a full disk, this error would hide the block's own.
                if (status := Status.read(folder / STATUS)).stage not in ("waiting", "finished"):
                    Status(stage="stopped", round=status.round).write(folder / STATUS)
            # A run that failed before it had anything to keep must not bind the folder to its faulty settings.
            if isinstance(error, UserError) and _contents(folder) <= _BEGINNINGS:
                for name in *_BEGINNINGS, LABEL_RECORD:
                    (folder / name).unlink(missing_ok=True)
            raise


def require_resumable(folder: Path, now: Manifest) -> Manifest:
    """Refuse to go on with the run in `folder` under other settings. Returns the manifest to go on with."""
    began = read_manifest(folder)
    if began.command != now.command:
        raise UserError(f"{folder} holds a run of `pcdet {began.command}`. {_ELSEWHERE}.")
    require_no_gap(folder)
    now = _carried_over(folder, began, now)
    changes = [str(one) for one in differences(began.settings(), now.settings()) if not _may_change(one, folder, began)]
    for split, was, is_now in ("training", began.train, now.train), ("validation", began.validation, now.validation):
        if was != is_now:
            changes.append(
                f"the frames of the {split} split: were {was or 'an open pool'}, now {is_now or 'an open pool'}"
            )
    if listed := "".join(f"\n  {line}" for line in changes):
        raise UserError(f"{folder} holds a run with other settings:{listed}\n{_ELSEWHERE}, or restore them to resume.")
    return now


def require_same_files(folder: Path, config: Config) -> None:
    """Refuse a file that has changed while the run was under way."""
    recorded = read_manifest(folder).digests
    if key := next((key for key, found in file_digests(config).items() if recorded.get(key, found) != found), None):
        raise UserError(f"{key} names a file that has changed since {folder} began. Restore it to resume.")


def _carried_over(folder: Path, began: Manifest, now: Manifest) -> Manifest:
    """Keep what cannot be told today: the digest of a file that is gone, and where the validation list came from."""
    config, before, after = now.config, settings_of(began.config), settings_of(now.config)
    gone = {key: found for key, found in began.digests.items() if before.get(key) == after.get(key)}
    if (own := getattr(config.data, "val_ids", None)) and own.resolve() == (folder / VAL_IDS).resolve():
        config = config.changed("data", val_ids=getattr(began.config.data, "val_ids", None))
    return now.model_copy(update={"config": config, "digests": gone | now.digests})


def _may_change(change: Change, folder: Path, began: Manifest) -> bool:
    """Whether nothing in the folder rests on the setting."""
    role, has_rounds = change.role, began.command == "train-active"
    if Role.SETUP in role:
        return True
    if not has_rounds and change.key.startswith("active."):
        return True
    if Role.EXTENT in role:
        return not Round(folder, change.new + 1).is_ordered()
    if Role.UNTIL_FIRST_SELECTION in role:
        return not Round(folder, 1).is_ordered()
    if has_trained(Round(folder, 0).folder if has_rounds else folder):
        return False
    # People's first labels may show the classes or anchors to be wrong. Only the choice of frames is made so far.
    return Role.UNTIL_FIRST_EPOCH in role or (began.asks_people and Role.FIRST_BATCH not in role)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One process writes at a time. The system frees the lock when that process ends, however that comes about."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise UserError(
            f"{folder} is in use by another pcdet process. Choose another --output, or wait for it."
        ) from None
    with held:
        yield


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = _contents(folder)
    except OSError as error:
        raise UserError(f"{folder} cannot be a run folder: {error.strerror}. {_ELSEWHERE}.") from None
    if names and MANIFEST not in names:
        raise UserError(f"{folder} is not empty (it holds '{min(names)}'), and is not a pcdet run. {_ELSEWHERE}.")


def _contents(folder: Path) -> set[str]:
    """Without hidden files: the lock, unfinished writes and a file manager's litter."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}
