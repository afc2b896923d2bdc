"""The output folder of a command that is no run. It lies outside runs, and nobody else's file in it is replaced."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pcdet.errors import UserError
from pcdet.files import file_digest, read_text, write_text
from pcdet.run_files import IMPORTS, run_around

_ONE_RESULT = ("report", "test", "select")
"""The files of these commands belong together, so those of an earlier call may not stay among them."""


@contextmanager
def writing_into(folder: Path, command: str, expected: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files then move into `folder`. Those `expected` are checked before the work.

    Only the command's own earlier files are ever replaced or removed, and only if nobody has edited them.
    """
    require_outside_runs(folder)
    receipt = folder / ("report_files.json" if command == "report" else f".{command}_files.json")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(".partial", ".", folder)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Choose another --output.") from None
    with scratch:
        old = {(name, found) for name, found in _read(receipt) if not {"..", "/"} & set(Path(name).parts)}
        _require_ours(folder, command, _present(folder, expected) - old)
        yield (draft := Path(scratch.name))
        new = _present(draft, [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()])
        names, kept = {name for name, _ in new}, old & _present(folder, [name for name, _ in old])
        present = _present(folder, names)
        _require_ours(folder, command, present - old - new)
        # Interrupted from here on, each file is still known to be ours.
        _write(receipt, new | kept)
        for name, _ in sorted(new - present):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(draft / name, folder / name)
        others = {(name, found) for name, found in kept if name not in names}
        for name, _ in others if command in _ONE_RESULT else ():
            (folder / name).unlink()
        _write(receipt, new if command in _ONE_RESULT else new | others)


def require_outside_runs(folder: Path) -> None:
    """A new folder of its own within a run does no harm."""
    target = folder.resolve()
    run = run_around(target)
    if run and (run == target or target.relative_to(run).parts[0].startswith(("round_", "tensorboard", IMPORTS))):
        raise UserError(
            f"{folder} belongs to the run {run}, whose files must stay as they are. Choose another --output."
        )


def _read(receipt: Path) -> list[tuple[str, str]]:
    """What one command has written in a folder: each file's path, and a digest of what it held."""
    try:
        return (
            [(str(name), str(found)) for name, found in json.loads(read_text(receipt))["digests"]]
            if receipt.exists()
            else []
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UserError(f"{receipt} is damaged. Restore it, or choose another --output.") from None


def _write(receipt: Path, digests: Iterable[tuple[str, str]]) -> None:
    write_text(receipt, json.dumps({"digests": sorted(digests)}) + "\n")


def _present(folder: Path, names: Iterable[str]) -> set[tuple[str, str]]:
    paths = {name: folder / name for name in names if os.path.lexists(folder / name)}
    return {(name, file_digest(path) if path.is_file() else "not a file") for name, path in paths.items()}


def _require_ours(folder: Path, command: str, foreign: Collection[tuple[str, str]]) -> None:
    if foreign:
        raise UserError(
            f"{folder / min(foreign)[0]} was not written by `pcdet {command}`, or has been changed since, and is never "
            "overwritten. Move it away, or choose another --output."
        )
